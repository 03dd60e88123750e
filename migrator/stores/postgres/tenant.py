"""A tenant's database. Behind its fence it has a name that only the job knows."""

from collections.abc import Mapping

from migrator.stores.postgres.catalog import OURS, USER_RELATIONS, Session
from migrator.stores.postgres.store import PostgresStore
from tenancy.engines.base import Artifact, Login
from tenancy.engines.postgres.connection import UNHINDERED, Server
from tenancy.engines.postgres.engine import PostgresEngine
from tenancy.engines.postgres.fence import fenced_name

IS_ENOUGH = f"""SELECT bool_and(pg_has_role(relowner, 'USAGE') AND NOT row_security_active(c.oid))
                       AND has_database_privilege(current_database(), 'TEMPORARY')
                FROM {USER_RELATIONS} WHERE relkind IN ('r', 'p') AND {OURS}"""


def connect(server: Server, database: str, login: Login, settings: Mapping[str, str]) -> Session:
    # As the tenant where that is enough: it has the application's search path, and the functions
    # in its constraints do not get to run as the admin.
    if login.password is not None:
        session = server.connect(database, settings=settings, login=login)
        if session.value(IS_ENOUGH):
            return session.connection
        session.close()
    return server.connect(database, settings=settings).connection


def is_admin(session: Session, login: Login) -> bool:
    return login.password is None or session.info.user != login.user


def open_tenant(
    engine: PostgresEngine, database: str, login: Login, fence: Artifact | None
) -> PostgresStore:
    if fence:
        database = fenced_name(fence)
        engine.server.allow_connections(database, True)
    store = PostgresStore(connect(engine.server, database, login, UNHINDERED))
    store.borrows_rights = is_admin(store.session, login)
    return store
