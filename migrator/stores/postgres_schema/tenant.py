"""A tenant's schema. Its fence is triggers, which the conversion sets aside with all the others."""

from migrator.stores.postgres.tenant import connect, is_admin
from migrator.stores.postgres_schema.store import SchemaStore
from tenancy.engines.base import Artifact, Login
from tenancy.engines.postgres.connection import UNHINDERED, ident
from tenancy.engines.postgres_schema import connection
from tenancy.engines.postgres_schema.engine import SchemaEngine


def open_tenant(
    engine: SchemaEngine, database: str, login: Login, fence: Artifact | None
) -> SchemaStore:
    server = engine.server
    oid = connection.require(server, database).oid

    def end_holders() -> None:
        if fence:
            connection.end_holders(server, oid, readers_too=True)

    # Without `public`, where a profile's unqualified name could find a table that all share.
    settings = UNHINDERED | {"search_path": ident(database), "xolo.schema": database}
    store = SchemaStore(connect(server, engine.address.path, login, settings), end_holders)
    store.borrows_rights = is_admin(store.session, login)
    return store
