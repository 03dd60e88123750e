"""Getting past other connections' locks, and finding the writers that cannot be ended."""

import time
from contextlib import closing, suppress

from tenancy.engines.mysql import catalog
from tenancy.engines.mysql.connection import (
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
# Whom to end after each wait. An idle connection may hold LOCK TABLES, which nothing lists.
ESCALATION = (BUSY, "", "")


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


def insist(server: Server, session: Session, database: str, statement: str, doing: str) -> None:
    """Run a statement on an `impatient` session, ending this database's connections if need be.

    They are chosen by database and never by account, which other tenants may share.
    """
    for condition in ESCALATION:
        if not times_out(session, statement, doing):
            return
        # Without PROCESS the admin sees nobody. It can still wait.
        with suppress(EngineError):
            inside = f"FROM information_schema.processlist WHERE {named('db', database)}"
            ours = {each.id for each in server.sessions}
            for session_id in set(session.column(f"SELECT id {inside} {condition}")) - ours:
                server.end_session(session, session_id)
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
