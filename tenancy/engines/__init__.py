"""What differs between database products. Nothing here knows of Django."""

from importlib import import_module

from tenancy.engines.base import Address, Engine, Supervisor


def open_engine(address: Address, supervisor: Supervisor | None = None) -> Engine:
    # Imported on demand, so that a command loads only the driver that it uses.
    module = import_module(f"tenancy.engines.{address.engine}.engine")
    engine: Engine = module.ENGINE(address, supervisor or Supervisor())
    return engine
