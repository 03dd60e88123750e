"""A tenant's database. Behind its fence it has a name that only the job knows."""

from migrator.stores.postgres.catalog import USER_RELATIONS
from migrator.stores.postgres.store import PostgresStore
from tenancy.engines.base import Artifact, Login
from tenancy.engines.postgres.connection import UNHINDERED
from tenancy.engines.postgres.engine import PostgresEngine
from tenancy.engines.postgres.fence import fenced_name

OWNS_EVERY_TABLE = f"""SELECT bool_and(pg_has_role(relowner, 'USAGE')) FROM {USER_RELATIONS}
                       WHERE relkind IN ('r', 'p')"""


def open_tenant(
    engine: PostgresEngine, database: str, login: Login, fence: Artifact | None
) -> PostgresStore:
    server = engine.server
    if fence:
        database = fenced_name(fence)
        server.allow_connections(database, True)
    # As the tenant where that is enough: it has the application's search path, and the functions
    # in its constraints do not get to run as the admin.
    if login.password is not None:
        session = server.connect(database, settings=UNHINDERED, login=login)
        if session.value(OWNS_EVERY_TABLE):
            return PostgresStore(session.connection)
        session.close()
    return PostgresStore(server.connect(database, settings=UNHINDERED).connection)
