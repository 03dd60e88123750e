"""A tenant's file. Its fence is triggers, which the conversion sets aside with all the others."""

from migrator.stores.sqlite.store import SqliteStore
from tenancy.engines.base import Artifact, Login
from tenancy.engines.sqlite.engine import SqliteEngine


def open_tenant(
    engine: SqliteEngine, database: str, login: Login, fence: Artifact | None
) -> SqliteStore:
    server = engine.server
    return SqliteStore(server.path(database), interrupted=lambda: server.interrupted)
