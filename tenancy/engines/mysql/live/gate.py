"""Holding the fence's gate without closing it: writers wait, and go on if it is let go."""

import time
from contextlib import closing, suppress

from tenancy.engines.base import Artifact
from tenancy.engines.mysql import fence, locks, privileges
from tenancy.engines.mysql.connection import Server, Session
from tenancy.engines.mysql.live import binlog
from tenancy.errors import EngineError

# How long a transaction that is open at the cutover gets to finish by itself.
GRACE_SECONDS = 0.05
SNAPSHOT = "START TRANSACTION WITH CONSISTENT SNAPSHOT"


class Gate:
    def __init__(self, server: Server, fenced: Artifact) -> None:
        self.server, self.fence = server, fenced
        self.session = server.connect()
        # Not BEGIN: a statement that is tried again after a deadlock must not commit.
        self.session.set({"autocommit": 0})
        self.is_shut = False

    def _set(self, is_open: bool, seconds: float) -> bool:
        statement = f"UPDATE {fence.gate(self.fence.token)} SET is_open = {is_open} WHERE id = 1"
        return locks.briefly(self.server, self.session, statement, seconds)

    def _end_writers(self) -> None:
        locks.end_connections(self.server, self.server.admin, self.fence.name, locks.WRITING)

    def hold(self, seconds: float) -> bool:
        return self._set(is_open=False, seconds=seconds)

    def seize(self, deadline: float) -> bool:
        if self.hold(min(GRACE_SECONDS, deadline - time.monotonic())):
            return True
        # Nobody's transaction is worth ending for an attempt that is already lost.
        if time.monotonic() >= deadline:
            return False
        self._end_writers()
        return self.hold(deadline - time.monotonic())

    def let_go(self) -> None:
        self.session.run("ROLLBACK")
        if self.is_shut:
            # A writer that was refused keeps its share of the gate until its transaction ends.
            if not self._set(is_open=True, seconds=GRACE_SECONDS):
                self._end_writers()
                fence.set_gate(self.server, self.fence, is_open=True)
            self.session.run("COMMIT")
            self.is_shut = False

    def shut(self) -> None:
        self.session.run("COMMIT")
        self.is_shut = True

    def close(self) -> None:
        self.session.close()


def can_release_tables(server: Server) -> bool:
    """MariaDB keeps a snapshot's table locks in any session that writes to the binary log."""
    return (
        not server.is_mariadb
        or server.settings["log_bin"] != "ON"
        or privileges.Held(server).has_any("SUPER", "BINLOG ADMIN")
    )


def allow_idle_snapshot(session: Session) -> Session:
    if session.is_mariadb:
        session.set({"idle_transaction_timeout": 0, "idle_readonly_transaction_timeout": 0})
    return session


def begin_snapshot(sessions: list[Session]) -> None:
    """The sessions must not write after this."""
    for session in sessions:
        if session.is_mariadb:
            # See `can_release_tables`. A lost connection is raised by the next statement.
            with suppress(EngineError):
                session.set({"sql_log_bin": 0})
        session.run(SNAPSHOT)
        session.run("SAVEPOINT unlocked")


def release_tables(session: Session) -> None:
    """Keeps the snapshot, but lets go of the tables that were read: DDL may be waiting."""
    session.run("ROLLBACK TO SAVEPOINT unlocked")


def take_snapshot(server: Server, fenced: Artifact, readers: list[Session]) -> binlog.Position:
    """One state of the database for every reader, and the place in the log that follows it."""
    # A prepared transaction's rows are logged before that place, and show only after it.
    harmless = locks.prepared_transactions(server)
    locks.require_no_prepared_writer(server, fenced.name)
    with closing(Gate(server, fenced)) as gate:
        for seconds in locks.gentle_waits(locks.GENTLE_SECONDS):
            try:
                if gate.hold(seconds) and locks.prepared_transactions(server) <= harmless:
                    start = binlog.end_of(server)
                    begin_snapshot(readers)
                    return start
            finally:
                gate.let_go()
    raise EngineError(locks.never_quiet(server, fenced.name, "taking the snapshot"))
