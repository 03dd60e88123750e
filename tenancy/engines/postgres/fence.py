"""The fence: the database refuses connections and, while it is being read, has another name.

Read-only defaults and connection limits can be overridden by a client. These cannot, not even by
a superuser, and they survive a restart.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psycopg.errors import ObjectInUse

from tenancy.engines.base import RESERVED_PREFIX, Artifact
from tenancy.engines.postgres.connection import Server, Session, ident, literal
from tenancy.engines.verification import some
from tenancy.errors import EngineError, VerificationFailed

ATTEMPTS = 3
# A client holds this lock from before it is let in until it shows in pg_stat_activity.
LOGGING_IN = """SELECT pid FROM pg_locks WHERE classid = 'pg_database'::regclass AND objid = %s::oid
                AND locktype = 'object' AND mode = 'RowExclusiveLock'"""


def fenced_name(fence: Artifact) -> str:
    return f"{RESERVED_PREFIX}{fence.token}-source"


def stand_in_name(fence: Artifact) -> str:
    return f"{RESERVED_PREFIX}{fence.token}-stand-in"


def prepared_transactions(server: Server, database: str, older_than_seconds: int = 0) -> list[str]:
    return server.admin.column(
        """SELECT quote_literal(gid) FROM pg_prepared_xacts
           WHERE database = %s AND prepared <= clock_timestamp() - make_interval(secs => %s)""",
        [database, older_than_seconds],
    )


def prepared_message(database: str, transactions: list[str]) -> str:
    return (
        f'database "{database}" has a prepared transaction ({some(transactions)}) that could '
        "commit after the copy. Finish it with COMMIT PREPARED or ROLLBACK PREPARED."
    )


def journal(server: Server, database: str) -> Artifact:
    found = server.require(database)
    if not found.datallowconn:
        # Lifting our fence must never reopen what someone else closed.
        raise EngineError(
            f'database "{database}" on server "{server.name}" accepts no connections. '
            "Find out who closed it, and reopen it first."
        )
    server.supervisor.record(server.name, "fence", database, found.oid)
    return Artifact(server.supervisor.token, database, found.oid)


def could_be_created_again(server: Server, fence: Artifact) -> bool:
    """Some frameworks create a database that they find missing, and then write to it."""
    return bool(
        server.admin.value(
            """SELECT true FROM pg_roles WHERE (rolsuper OR rolcreatedb) AND rolcanlogin AND (
               pg_has_role(oid, %(owner)s::name, 'MEMBER')
                   AND NOT rolsuper AND rolname <> current_user
               OR rolname = %(owner)s
               OR oid IN (SELECT usesysid FROM pg_stat_activity
                          WHERE datid = %(db)s AND application_name <> %(ours)s))""",
            {
                "owner": server.require(fence.name).owner,
                "db": fence.identity,
                "ours": server.application,
            },
        )
    )


def make_stand_in(server: Server, fence: Artifact) -> None:
    """An empty, closed database to hold the name."""
    name = stand_in_name(fence)
    server.admin.run(f"CREATE DATABASE {ident(name)} TEMPLATE template0 ALLOW_CONNECTIONS false")
    server.admin.run(f"COMMENT ON DATABASE {ident(name)} IS {literal(name)}")


def raise_fence(server: Server, fence: Artifact, stand_in: bool = False) -> None:
    assert fence.identity
    if stand_in := stand_in or could_be_created_again(server, fence):
        make_stand_in(server, fence)
    for attempts_left in reversed(range(ATTEMPTS)):
        server.allow_connections(fence.name, False)
        server.evict(fence.identity)
        if prepared := prepared_transactions(server, fence.name):
            if not attempts_left:
                raise EngineError(prepared_message(fence.name, prepared))
            # Its coordinator can finish it only from inside the database.
            server.allow_connections(fence.name, True)
            time.sleep(0.5)
            continue
        try:
            # The rename is also the proof: PostgreSQL refuses it while any session remains.
            with server.admin.transaction():
                server.rename(fence.name, fenced_name(fence))
                if stand_in:
                    server.rename(stand_in_name(fence), fence.name)
            return
        except EngineError as error:
            # A client that was logging in as the door closed shows up only afterwards.
            if not attempts_left or not isinstance(error.__cause__, ObjectInUse):
                raise


def close_in_place(server: Server, fence: Artifact, sparing: list[int], deadline: float) -> str:
    """The fence without its rename, which would need the listed processes gone too.

    Returns what was still in the way at the deadline, if anything was.
    """
    admin = server.admin
    server.allow_connections(fence.name, False)
    arriving = set(admin.column(LOGGING_IN, [fence.identity]))
    while True:
        # In this order, a client that was logging in is seen by one query or the other.
        if arriving:
            arriving &= set(admin.column(LOGGING_IN, [fence.identity]))
        inside = admin.column(
            """SELECT pid, pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE usesysid IS NOT NULL AND datid = %s AND pid <> ALL(%s)""",
            [fence.identity, sparing],
        )
        if not (inside or arriving):
            break
        if time.monotonic() > deadline:
            return f"process {[*inside, *arriving][0]} had not left the database."
        time.sleep(0.001)
    prepared = prepared_transactions(server, fence.name)
    return prepared_message(fence.name, prepared) if prepared else ""


def hide(server: Server, fence: Artifact) -> None:
    """From `close_in_place` to the whole fence. Safe to repeat."""
    if not server.find(fenced_name(fence)):
        drop_stand_in(server, fence)
        # Its clients are gone, so there is no telling whether one could create a database.
        raise_fence(server, fence, stand_in=True)


@contextmanager
def ajar(server: Server, fence: Artifact) -> Iterator[tuple[Any, list[Session]]]:
    """Open for the block only, under a name that no client knows. The listed sessions may stay."""
    database = server.require(fenced_name(fence))
    staying: list[Session] = []
    server.allow_connections(database.datname, True)
    yield database, staying
    server.allow_connections(database.datname, False)
    server.evict(database.oid, sparing=[session.pid for session in staying])


def confirm(server: Server, fence: Artifact) -> None:
    database = server.find(fenced_name(fence))
    if not database or database.oid != fence.identity or database.datallowconn:
        raise VerificationFailed(
            "the source was reopened by hand during the move, so it may hold newer writes."
        )


def give_name_back(server: Server, fence: Artifact) -> None:
    if database := server.find(fenced_name(fence)):
        server.allow_connections(database.datname, False)
        server.evict(database.oid)
        comment = server.admin.value(
            "SELECT shobj_description(oid, 'pg_database') FROM pg_database WHERE datname = %s",
            [fence.name],
        )
        with server.admin.transaction():
            if comment == stand_in_name(fence):
                server.rename(fence.name, comment)
            server.rename(database.datname, fence.name)


def drop_stand_in(server: Server, fence: Artifact) -> None:
    server.admin.run(f"DROP DATABASE IF EXISTS {ident(stand_in_name(fence))}")


def keep(server: Server, fence: Artifact) -> None:
    """Under its own name, and closed to everyone."""
    give_name_back(server, fence)
    drop_stand_in(server, fence)


def lift(server: Server, fence: Artifact) -> None:
    give_name_back(server, fence)
    database = server.find(fence.name)
    if database and database.oid == fence.identity and not database.datallowconn:
        server.allow_connections(fence.name, True)
    drop_stand_in(server, fence)


def drop(server: Server, fence: Artifact) -> None:
    hidden = server.find(fenced_name(fence))
    if not (hidden and hidden.datallowconn):
        keep(server, fence)
    database = server.find(fenced_name(fence)) or server.find(fence.name)
    if not database or database.oid != fence.identity:
        return
    if database.datallowconn:
        raise EngineError(
            f'database "{database.datname}" on server "{server.name}" was reopened by hand and '
            "may be in use, so it was not dropped. Drop it by hand if you are sure."
        )
    server.evict(database.oid)
    server.admin.run(f"DROP DATABASE {ident(database.datname)}")
