"""What a live move sets up on the two servers, and its removal.

The slot, the publication, the subscription, the user and the marker's schema share one name, which
holds the job's token. That is the proof of who made them.
"""

import secrets
import time

from psycopg.conninfo import make_conninfo
from psycopg.errors import ObjectInUse

from tenancy.engines.base import Artifact, Login
from tenancy.engines.postgres import fence, roles
from tenancy.engines.postgres.connection import (
    END_SESSIONS_SECONDS,
    IMPATIENT,
    Server,
    Session,
    ident,
    literal,
    startup_options,
)
from tenancy.engines.postgres.live.tables import Split
from tenancy.errors import EngineError

# Rows travel as text. Since version 15 the subscriber asks for these by itself.
EXACT_TEXT = {"DateStyle": "ISO", "IntervalStyle": "postgres", "extra_float_digits": "3"}
# The server logs a statement that fails, so the password is no part of one. It also logs this one
# beside any warning, so it must never be given a publication that does not exist.
SUBSCRIBE = """DO $$ BEGIN
    EXECUTE format({statement}, current_setting('xolo.source'));
EXCEPTION WHEN query_canceled THEN RAISE 'no answer within {seconds} s';
          WHEN OTHERS THEN RAISE USING MESSAGE = SQLERRM, ERRCODE = SQLSTATE;
END $$"""
# A subscriber ignores connect_timeout.
ROUTE_SECONDS = 10


def name_of(token: str) -> str:
    return f"xolo_job_{token}"


def may_act_as_replica(server: Server) -> bool:
    query = "SELECT has_parameter_privilege('session_replication_role', 'SET')"
    return bool(server.account.rolsuper or (server.admin.major >= 15 and server.admin.value(query)))


def connect(server: Server, database: str, encoding: str = "UTF8") -> Session:
    """As a replica where it may, so that neither triggers nor foreign keys act on what it does."""
    replica = {"session_replication_role": "replica"} if may_act_as_replica(server) else {}
    return server.connect(database, encoding, IMPATIENT | replica)


def marker_table(name: str) -> str:
    """Anyone may read it, or the tenant's own pg_dump would fail."""
    return f"""CREATE SCHEMA {name};
               CREATE TABLE {name}.marker (id int PRIMARY KEY, number bigint NOT NULL);
               INSERT INTO {name}.marker VALUES (1, 0);
               GRANT USAGE ON SCHEMA {name} TO PUBLIC; GRANT SELECT ON {name}.marker TO PUBLIC;"""


def publish(session: Session, name: str, split: Split) -> None:
    def for_tables(tables: list[str]) -> str:
        return "FOR TABLE " + ", ".join(f"ONLY {each}" for each in [f"{name}.marker", *tables])

    session.run(
        f"""{marker_table(name)}
            CREATE PUBLICATION {name} {for_tables(split.streamed)};
            CREATE PUBLICATION {name}_truncate {for_tables(split.truncated)}
            WITH (publish = 'truncate')""",
        "publishing the tables",
    )


def may_create_user(source: Server) -> bool:
    admin = source.account
    return bool(
        admin.rolsuper
        or (source.admin.major >= 16 and admin.rolcreaterole and admin.rolreplication)
    )


def choose_login(source: Server, name: str) -> Login:
    """The target stores this password, so it is the admin's only if there is no other way."""
    return (
        Login(name, secrets.token_urlsafe(32)) if may_create_user(source) else source.address.admin
    )


def create_user(source: Server, database: str, login: Login) -> None:
    if login == source.address.admin:
        return
    password = literal(roles.hash_password(source, login))
    source.admin.run(f"CREATE ROLE {login.user} LOGIN REPLICATION PASSWORD {password}")
    query = "SELECT has_database_privilege(%s::name, %s::text, 'CONNECT')"
    if not source.admin.value(query, [login.user, database]):
        source.admin.run(f"GRANT CONNECT ON DATABASE {ident(database)} TO {login.user}")


def subscribe(target: Session, source: Server, database: str, login: Login, name: str) -> None:
    """Call inside a transaction. The target connects to the source at once, to list the tables."""
    parameters = source.parameters(database, login)
    parameters["host"], parameters["port"] = source.address.for_replication
    del parameters["application_name"]
    address = make_conninfo(options=startup_options(EXACT_TEXT), **parameters)
    options = "create_slot = false, copy_data = false, enabled = false"
    if target.major >= 16:
        # As before version 16. The tables' owners could be stopped by their own row security.
        options += ", run_as_owner = true"
    statement = (
        f"CREATE SUBSCRIPTION {name} CONNECTION %L PUBLICATION {name}, {name}_truncate "
        f"WITH ({options})"
    )
    target.rows("SELECT set_config('xolo.source', %s, true) IS NULL", [address])
    target.run(f"SET LOCAL statement_timeout = '{ROUTE_SECONDS}s'")
    target.run(
        SUBSCRIBE.format(statement=literal(statement), seconds=ROUTE_SECONDS),
        f'connecting to server "{source.name}"',
    )


def remove(server: Server, replicated: Artifact) -> None:
    """On either side. Only the source's entry in the journal has an identity."""
    if replicated.identity is None:
        remove_subscription(server, name_of(replicated.token))
    else:
        remove_slot(server, name_of(replicated.token))
        remove_publication(server, replicated)


def remove_subscription(target: Server, name: str) -> None:
    database = target.admin.row(
        """SELECT datname, datallowconn FROM pg_subscription JOIN pg_database d ON d.oid = subdbid
           WHERE subname = %s""",
        [name],
    )
    if not database:
        return
    if not database.datallowconn:
        target.allow_connections(database.datname, True)
    inside = connect(target, database.datname)
    if not database.datallowconn:
        target.allow_connections(database.datname, False)
    # Detached first, so that none of this needs the source.
    inside.run(f"ALTER SUBSCRIPTION {name} DISABLE")
    inside.run(f"ALTER SUBSCRIPTION {name} SET (slot_name = NONE)")
    inside.run(f"DROP SUBSCRIPTION {name}; DROP SCHEMA IF EXISTS {name} CASCADE")
    inside.close()


def remove_slot(source: Server, name: str) -> None:
    slot = "FROM pg_replication_slots WHERE slot_name = %s"
    deadline = time.monotonic() + END_SESSIONS_SECONDS
    while True:
        source.admin.rows(f"SELECT pg_terminate_backend(active_pid) {slot}", [name])
        try:
            source.admin.rows(f"SELECT pg_drop_replication_slot(slot_name) {slot}", [name])
            return
        except EngineError as error:
            if not isinstance(error.__cause__, ObjectInUse) or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def remove_publication(source: Server, replicated: Artifact) -> None:
    name = name_of(replicated.token)

    def drop(inside: Session) -> None:
        inside.run(
            f"""DROP PUBLICATION IF EXISTS {name}, {name}_truncate;
                DROP SCHEMA IF EXISTS {name} CASCADE"""
        )
        inside.close()

    database = source.admin.row(
        "SELECT datname, datallowconn FROM pg_database WHERE oid = %s::oid", [replicated.identity]
    )
    has_user = roles.exists(source, name)
    if (
        database
        and has_user
        and source.admin.value("SELECT true FROM pg_shdepend WHERE refobjid = %s::regrole", [name])
    ):
        source.admin.run(f"REVOKE ALL ON DATABASE {ident(database.datname)} FROM {name}")
    if database and database.datallowconn and database.datname != fence.fenced_name(replicated):
        drop(connect(source, database.datname))
    elif database:
        fence.hide(source, replicated)
        with fence.ajar(source, replicated) as (hidden, _):
            drop(connect(source, hidden.datname))
        fence.keep(source, replicated)
    if has_user:
        source.admin.run(f"DROP ROLE {name}")
