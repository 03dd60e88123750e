"""Opening a tenant's database through the engine that a job holds, so that it can be ended."""

from contextlib import AbstractContextManager, closing
from importlib import import_module

from migrator.errors import MysqlRefused
from migrator.stores.base import Store
from tenancy.engines.base import Artifact, Engine, Login


def require_convertible(engine: str) -> None:
    if engine == "mysql":
        raise MysqlRefused


def open_tenant(
    engine: Engine, database: str, login: Login, fence: Artifact | None = None
) -> AbstractContextManager[Store]:
    """With `fence`, gets behind it."""
    require_convertible(engine.address.engine)
    module = import_module(f"migrator.stores.{engine.address.engine}.tenant")
    store: Store = module.open_tenant(engine, database, login, fence)
    return closing(store)
