"""The fence: three triggers on every table, which let a row change only while one gate is open.

Each writer holds the gate's row in share mode until it commits. So closing the gate waits for
those under way and refuses every later one, whatever its account, and it survives a restart.
Table locks would let their waiters through in the end, and REVOKE spares open connections.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing

from tenancy.engines.base import RESERVED_PREFIX, Artifact
from tenancy.engines.mysql import catalog, events, grants, ledger, locks
from tenancy.engines.mysql.connection import Server, Session, ident, literal
from tenancy.engines.workers import Crew
from tenancy.errors import EngineError

WRITES = ("INSERT", "UPDATE", "DELETE")
REFUSAL = "this database is fenced: its tenant is moving or has moved"
TABLES_PER_SESSION = 20
MOST_SESSIONS = 4
# How long an open gate's triggers wait for a quiet moment to be dropped in.
LIFT_GENTLY_SECONDS = 5

# Runs a statement that needs a table to itself: server, session, database, statement, purpose.
Manner = Callable[[Server, Session, str, str, str], None]


def gate_name(token: str) -> str:
    # A table for each fence: a client's LOCK TABLES takes the gate along with its own table.
    return f"gate_{token}"


def gate(token: str) -> str:
    return ident(ledger.DATABASE, gate_name(token))


def is_closed(server: Server, token: str) -> bool:
    if not ledger.has_table(server, gate_name(token)):
        return False
    return server.admin.column(f"SELECT is_open FROM {gate(token)} WHERE id = 1") == [0]


def triggers(server: Server, database: str, token: str = "") -> dict[str, str]:
    """One job's triggers or, without a token, any job's, with the table of each."""
    rows = catalog.listing(server.admin, "triggers", database, "trigger_name, event_object_table")
    return {
        row.trigger_name: row.event_object_table
        for row in rows
        if row.trigger_name.startswith(RESERVED_PREFIX + token)
    }


def closed_gate(server: Server, database: str) -> str | None:
    """The gate of any job that keeps this database closed."""
    names = triggers(server, database)
    tokens = {name.removeprefix(RESERVED_PREFIX).partition("-")[0] for name in names}
    return next((gate(token) for token in tokens if is_closed(server, token)), None)


def unguarded(server: Server, fence: Artifact) -> list[str]:
    guards = Counter(triggers(server, fence.name, fence.token).values())
    tables = catalog.table_names(server.admin, fence.name)
    return [table for table in tables if guards[table] < len(WRITES)]


def holds(server: Server, fence: Artifact) -> bool:
    return is_closed(server, fence.token) and not unguarded(server, fence)


def wait_gently(server: Server, session: Session, database: str, sql: str, doing: str) -> None:
    if not locks.gently(server, session, sql, locks.GENTLE_SECONDS):
        raise EngineError(locks.never_quiet(server, database, doing))


def insist_at_last(server: Server, session: Session, database: str, sql: str, doing: str) -> None:
    if not locks.gently(server, session, sql, LIFT_GENTLY_SECONDS):
        locks.insist(server, session, database, sql, doing)


def run_per_table(
    server: Server, database: str, work: dict[str, list[str]], doing: str, manner: Manner
) -> None:
    def perform(session: Session, table: str) -> None:
        for statement in work[table]:
            manner(server, session, database, statement, f"{doing} {table}")

    count = min(MOST_SESSIONS, 1 + len(work) // TABLES_PER_SESSION)
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(locks.impatient(server))) for _ in range(count)]
        stack.enter_context(closing(Crew(count, lambda: None))).run(sessions, work, perform)


def journal(server: Server, database: str) -> Artifact:
    server.require(database)
    # Before anything is installed, too: its locks would make the triggers hard to take away.
    locks.require_no_prepared_writer(server, database)
    server.supervisor.record(server.name, "fence", database)
    return Artifact(server.supervisor.token, database)


def install(server: Server, fence: Artifact, also: str = "", manner: Manner = locks.insist) -> None:
    """Put the triggers in place with the gate open. Writers go on, a little more slowly."""
    ledger.prepare(server)
    server.admin.run(
        f"CREATE TABLE {gate(fence.token)} (id int PRIMARY KEY, is_open bool NOT NULL) "
        f"ENGINE = InnoDB COMMENT {literal(fence.name)}"
    )
    server.admin.run(f"INSERT INTO {gate(fence.token)} VALUES (1, true)")
    check = f"""BEGIN
        DECLARE passable bool DEFAULT false;
        SELECT is_open INTO passable FROM {gate(fence.token)} WHERE id = 1 LOCK IN SHARE MODE;
        IF NOT passable THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = '{REFUSAL}'; END IF;
        {also}
    END"""

    def guards(number: int, table: str) -> Iterable[str]:
        for write in WRITES:
            name = ident(fence.name, f"{RESERVED_PREFIX}{fence.token}-{number}-{write.lower()}")
            on = ident(fence.name, table)
            yield f"CREATE TRIGGER IF NOT EXISTS {name} BEFORE {write} ON {on} FOR EACH ROW {check}"

    tables = catalog.table_names(server.admin, fence.name)
    work = {table: list(guards(number, table)) for number, table in enumerate(tables)}
    run_per_table(server, fence.name, work, "fencing table", manner)


def set_gate(server: Server, fence: Artifact, is_open: bool) -> None:
    with closing(locks.impatient(server)) as session:
        statement = f"UPDATE {gate(fence.token)} SET is_open = {is_open} WHERE id = 1"
        locks.insist(server, session, fence.name, statement, "switching the fence")


def raise_fence(server: Server, database: str) -> Artifact:
    fence = journal(server, database)
    install(server, fence)
    # First, or an event that runs once would fail against the gate and be gone.
    events.pause(server, database)
    set_gate(server, fence, is_open=False)
    locks.require_no_prepared_writer(server, database)
    if late := unguarded(server, fence):
        raise EngineError(
            f'table {late[0]} was created in database "{database}" while it was being fenced. '
            "Wait for whatever is changing the schema, and try again."
        )
    return fence


def forget(server: Server, fence: Artifact) -> None:
    ledger.forget(server, fence.token)
    if ledger.has_table(server, gate_name(fence.token)):
        with closing(locks.impatient(server)) as session:
            statement = f"DROP TABLE {gate(fence.token)}"
            locks.insist(server, session, fence.name, statement, "removing the fence")


def lift(server: Server, fence: Artifact) -> None:
    if is_closed(server, fence.token):
        set_gate(server, fence, is_open=True)
    events.resume(server, fence)
    work: dict[str, list[str]] = {}
    for name, table in triggers(server, fence.name, fence.token).items():
        work.setdefault(table, []).append(f"DROP TRIGGER IF EXISTS {ident(fence.name, name)}")
    run_per_table(server, fence.name, work, "unfencing table", insist_at_last)
    forget(server, fence)


def drop(server: Server, fence: Artifact) -> None:
    if server.find(fence.name):
        if not holds(server, fence):
            raise EngineError(
                f'database "{fence.name}" on server "{server.name}" was reopened by hand, or has a '
                "new table, and may be in use, so it was not dropped. Drop it by hand if you are "
                "sure."
            )
        grants.revoke_all(server, fence.name)
        drop_database(server, fence.name)
    forget(server, fence)


def drop_database(server: Server, database: str) -> None:
    with closing(locks.impatient(server)) as session:
        statement = f"DROP DATABASE IF EXISTS {ident(database)}"
        locks.insist(server, session, database, statement, "dropping the database")
