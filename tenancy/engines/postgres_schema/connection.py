"""Finding a schema, and working on it beside its neighbours' sessions."""

from typing import Any

from psycopg.errors import DeadlockDetected, LockNotAvailable

from tenancy.engines.postgres.connection import Server, ident
from tenancy.engines.postgres.fence import prepared_message
from tenancy.errors import EngineError

# How long an open transaction gets to finish before it is ended.
PATIENCE = "2s"
ATTEMPTS = 4
# Each object takes a lock until its transaction ends, and the server has room for a few thousand.
TABLES_AT_ONCE = 100

LOCKS = """
    FROM pg_locks
    WHERE granted AND pid IS DISTINCT FROM pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (relation IN (SELECT oid FROM pg_class WHERE relnamespace = %s) AND mode <> ALL(%s)
           OR classid = 'pg_namespace'::regclass AND objid = %s)
"""
READING = ["AccessShareLock", "RowShareLock"]


def find(server: Server, schema: str) -> Any:
    return server.admin.row(
        """SELECT oid, nspname, pg_get_userbyid(nspowner) AS owner FROM pg_namespace
           WHERE nspname::text = %s::text""",
        [schema],
    )


def require(server: Server, schema: str) -> Any:
    if found := find(server, schema):
        return found
    raise EngineError(
        f'schema "{schema}" does not exist on server "{server.name}". '
        "Check its name, whose letter case matters."
    )


def schemas(server: Server) -> list[str]:
    return server.admin.column(
        """SELECT nspname FROM pg_namespace n
           WHERE nspname !~ '^pg_' AND nspname NOT IN ('public', 'information_schema')
             AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_namespace'::regclass
                             AND objid = n.oid AND deptype = 'e')"""
    )


def size(server: Server, schema: str) -> int | None:
    try:
        with server.admin.transaction():
            server.admin.run("SET LOCAL lock_timeout = '100ms'")
            # Through pg_depend, because pg_class has no index by schema.
            measured: int | None = server.admin.value(
                """SELECT (SELECT coalesce(sum(pg_total_relation_size(objid)), 0)::bigint
                           FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass
                           AND refobjid = n.oid AND classid = 'pg_class'::regclass)
                   FROM pg_namespace n WHERE nspname = %s""",
                [schema],
            )
    except EngineError as error:
        if not isinstance(error.__cause__, LockNotAvailable):
            raise
        return None
    return measured


def name_of(server: Server, oid: int | None) -> str | None:
    """A journalled schema is followed by its OID: its owner could rename it."""
    query = "SELECT nspname FROM pg_namespace WHERE oid = %s::oid"
    name: str | None = server.admin.value(query, [oid])
    return name


def tables(server: Server, oid: int) -> list[str]:
    return server.admin.column(
        """SELECT oid::regclass::text FROM pg_class
           WHERE relnamespace = %s AND relkind IN ('r', 'p')""",
        [oid],
    )


def end_holders(server: Server, oid: int, readers_too: bool) -> None:
    """Only sessions with a lock in this schema. A neighbour's session never has one."""
    parameters = [oid, [] if readers_too else READING, oid]
    if server.admin.value(f"SELECT true {LOCKS} AND pid IS NULL", parameters):
        gids = server.admin.column(
            f"""SELECT quote_literal(gid) FROM pg_prepared_xacts JOIN pg_locks own
                ON own.transactionid = transaction
                WHERE own.virtualtransaction IN (SELECT virtualtransaction {LOCKS})""",
            parameters,
        )
        raise EngineError(prepared_message(server.address.path, gids))
    # By pid: a session that has moved on to a neighbour's work since is not followed.
    holders = server.admin.column(f"SELECT DISTINCT pid {LOCKS}", parameters)
    server.end_sessions("pid = ANY(%s::int[])", [holders])


def insist(server: Server, oid: int, statement: str, readers_too: bool = False) -> None:
    """Run DDL in the schema. Transactions in its way get a moment to finish, and are then ended."""
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            server.admin.run(f"SET LOCAL lock_timeout = '{PATIENCE}'; {statement}")
            return
        except EngineError as error:
            blocked = isinstance(error.__cause__, LockNotAvailable | DeadlockDetected)
            if not (blocked and attempts_left):
                raise
            end_holders(server, oid, readers_too)


def drop_schema(server: Server, oid: int, name: str) -> None:
    doomed = tables(server, oid)
    for start in range(0, len(doomed), TABLES_AT_ONCE):
        # An extension's table goes only with its extension, which the schema takes along.
        batch = server.admin.column(
            """SELECT name FROM unnest(%s::text[]) name WHERE to_regclass(name) NOT IN (
                   SELECT objid FROM pg_depend
                   WHERE classid = 'pg_class'::regclass AND deptype = 'e')""",
            [doomed[start : start + TABLES_AT_ONCE]],
        )
        if batch:
            insist(server, oid, f"DROP TABLE {', '.join(batch)} CASCADE", readers_too=True)
    insist(server, oid, f"DROP SCHEMA {ident(name)} CASCADE", readers_too=True)
