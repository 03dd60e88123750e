"""Getting past other connections' locks, and finding the writers that cannot be ended."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress

from tenancy.engines.mysql import catalog
from tenancy.engines.mysql.connection import (
    INTERRUPTED,
    LOCK_TIMEOUT,
    Server,
    Session,
    code_of,
    ident,
    named,
)
from tenancy.engines.verification import some
from tenancy.errors import EngineError

# How long an open transaction gets to finish by itself.
GRACE_SECONDS = 2
BUSY = (
    "AND (command <> 'Sleep' OR id IN "
    "(SELECT trx_mysql_thread_id FROM information_schema.innodb_trx))"
)
WRITING = (
    "AND id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx "
    "WHERE trx_rows_modified > 0 OR trx_rows_locked > 0)"
)
# Whom to end after each wait. An idle connection may hold LOCK TABLES, which nothing lists.
ESCALATION = (BUSY, "", "")
# How long a live move goes on looking for a quiet moment.
GENTLE_SECONDS = 30


def impatient(server: Server, seconds: int = 0) -> Session:
    seconds = seconds or GRACE_SECONDS
    session = server.connect()
    session.set({"lock_wait_timeout": seconds, "innodb_lock_wait_timeout": seconds})
    return session


def times_out(session: Session, statement: str, doing: str = "") -> bool:
    try:
        session.run(statement, doing)
    except EngineError as error:
        if code_of(error) != LOCK_TIMEOUT:
            raise
        return True
    return False


def briefly(server: Server, session: Session, statement: str, seconds: float) -> bool:
    """Whether the statement finished in time. The servers' own timeouts count whole seconds."""
    stopped = threading.Event()

    def stop() -> None:
        stopped.set()
        # The admin's own thread is waiting for this statement, or for the workers that run them.
        with server.borrowing_admin, suppress(EngineError):
            server.admin.run(f"KILL QUERY {session.id}")

    timer = threading.Timer(max(seconds, 0.001), stop)
    timer.start()
    try:
        return not times_out(session, statement)
    except EngineError as error:
        if code_of(error) != INTERRUPTED:
            raise
        return False
    finally:
        timer.cancel()
        timer.join()
        if stopped.is_set():
            # A KILL that came too late could fall on the next statement.
            with suppress(EngineError):
                session.run("DO 0")


def gentle_waits(in_all: float) -> Iterator[float]:
    """Whoever waits for a lock holds up those behind it. So it waits briefly, and rests."""
    deadline, seconds = time.monotonic() + in_all, 0.1
    while time.monotonic() < deadline:
        yield seconds
        time.sleep(2 * seconds)
        seconds = min(1.5 * seconds, 0.5)


def gently(server: Server, session: Session, statement: str, in_all: float) -> bool:
    return any(briefly(server, session, statement, seconds) for seconds in gentle_waits(in_all))


def never_quiet(server: Server, database: str, doing: str) -> str:
    return (
        f'server "{server.name}", {doing}: a transaction in database "{database}" stayed open for '
        f"{GENTLE_SECONDS} s. Move the tenant again once it has ended (see SHOW PROCESSLIST)."
    )


def end_connections(server: Server, session: Session, database: str, condition: str) -> None:
    """They are chosen by database and never by account, which other tenants may share."""
    inside = f"FROM information_schema.processlist WHERE {named('db', database)}"
    ours = {each.id for each in server.sessions}
    for session_id in set(session.column(f"SELECT id {inside} {condition}")) - ours:
        server.end_session(session, session_id)


def insist(server: Server, session: Session, database: str, statement: str, doing: str) -> None:
    """Run a statement on an `impatient` session, ending this database's connections if need be."""
    for condition in ESCALATION:
        if not times_out(session, statement, doing):
            return
        # Without PROCESS the admin sees nobody. It can still wait.
        with suppress(EngineError):
            end_connections(server, session, database, condition)
    if times_out(session, statement, doing):
        raise EngineError(
            f'server "{server.name}", {doing}: a connection that Xolo cannot end holds a lock in '
            f'database "{database}". It works from another database, or the admin lacks PROCESS '
            "and the right to end connections. End it (see SHOW PROCESSLIST) and try again."
        )


def prepared_transactions(server: Server) -> set[str]:
    """Each as XA COMMIT takes it."""
    found = set()
    for chunk in server.admin.stream("XA RECOVER", 100, "listing prepared transactions"):
        for form, split, _, data in chunk:
            found.add(f"X'{data[:split].hex()}', X'{data[split:].hex()}', {form}")
    return found


def require_no_prepared_writer(server: Server, database: str) -> None:
    """A prepared XA transaction outlives its connection, and can commit behind the fence."""
    waiting = prepared_transactions(server)
    deadline = time.monotonic() + 1
    while waiting and time.monotonic() < deadline:
        time.sleep(0.05)
        waiting &= prepared_transactions(server)
    if not waiting:
        return
    # The server does not say what one has written, and a neighbour's must not stop this move.
    # Its locks tell: outside autocommit, LOCK TABLES waits for InnoDB's writers.
    with closing(impatient(server, 1)) as probe:
        probe.set({"autocommit": 0, "innodb_table_locks": 1})
        for table in catalog.table_names(probe, database):
            if times_out(probe, f"LOCK TABLES {ident(database, table)} READ"):
                raise EngineError(
                    f'table {table} of database "{database}" is locked while a prepared XA '
                    f"transaction is open ({some(waiting, separator='; ')}), which could commit "
                    "after the copy. Finish it with XA COMMIT or XA ROLLBACK."
                )
