"""Opening a tenant's database through the engine that a job holds, so that it can be ended."""

from contextlib import AbstractContextManager, closing
from importlib import import_module

from migrator.errors import Refused
from migrator.stores.base import Store
from tenancy.engines.base import Artifact, Engine, Login

ENGINES = ("postgres", "sqlite")


def open_tenant(
    engine: Engine, database: str, login: Login, fence: Artifact | None = None
) -> AbstractContextManager[Store]:
    """With `fence`, gets behind it."""
    if engine.address.engine not in ENGINES:
        raise Refused("only PostgreSQL and SQLite databases can be converted.")
    module = import_module(f"migrator.stores.{engine.address.engine}.tenant")
    store: Store = module.open_tenant(engine, database, login, fence)
    return closing(store)
