"""Holding the fence's gate without closing it: writers wait, and go on if it is let go."""

import time
from contextlib import closing

from tenancy.engines.base import Artifact
from tenancy.engines.mysql import fence, locks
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

    def hold(self, seconds: float) -> bool:
        statement = f"UPDATE {fence.gate(self.fence.token)} SET is_open = false WHERE id = 1"
        return locks.briefly(self.server, self.session, statement, seconds)

    def seize(self, deadline: float) -> bool:
        if self.hold(min(GRACE_SECONDS, deadline - time.monotonic())):
            return True
        # Nobody's transaction is worth ending for an attempt that is already lost.
        if time.monotonic() >= deadline:
            return False
        locks.end_connections(self.server, self.server.admin, self.fence.name, locks.WRITING)
        return self.hold(deadline - time.monotonic())

    def let_go(self) -> None:
        self.session.run("ROLLBACK")

    def shut(self) -> None:
        self.session.run("COMMIT")

    def close(self) -> None:
        self.session.close()


def begin_snapshot(sessions: list[Session]) -> None:
    for session in sessions:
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
