"""The subscription on the target, and the marker that shows how far it has got."""

import time

from tenancy.engines.base import Login
from tenancy.engines.postgres.connection import Server, Session
from tenancy.engines.postgres.live import objects
from tenancy.errors import EngineError

POLL_SECONDS = 0.001
CHECK_WORKER_SECONDS = 0.2
# The launcher starts a worker that has failed every five seconds.
WORKER_SECONDS = 20
MOST_RESTARTS = 2

# What would act on a replicated row a second time. Event triggers are muted first and restored
# last, since the other statements would fire them.
FIRING = """
    SELECT format('ALTER %s DISABLE %s', holder, item) AS mute,
           format('ALTER %s ENABLE %s %s', holder,
                  CASE mode WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, item) AS restore
    FROM (
        SELECT 1, 'EVENT TRIGGER ' || quote_ident(evtname), '', evtenabled FROM pg_event_trigger
        UNION ALL SELECT 2, 'TABLE ONLY ' || tgrelid::regclass, 'TRIGGER ' || quote_ident(tgname),
                         tgenabled
                  FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid WHERE relkind IN ('r', 'p')
        UNION ALL SELECT 2, 'TABLE ONLY ' || ev_class::regclass, 'RULE ' || quote_ident(rulename),
                         ev_enabled
                  FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class WHERE relkind IN ('r', 'p')
    ) firing(turn, holder, item, mode) WHERE mode IN ('A', 'R') ORDER BY turn
"""
# Older rows may break a check that is NOT VALID, and must still be able to arrive again.
UNVALIDATED = """
    SELECT format('ALTER %s DROP CONSTRAINT %I', holder, conname) AS mute,
           format('ALTER %s ADD CONSTRAINT %I %s; COMMENT ON CONSTRAINT %2$I ON %4$s IS %5$L',
                  holder, conname, pg_get_constraintdef(oid), regexp_replace(holder, '^TABLE ', ''),
                  obj_description(oid, 'pg_constraint')) AS restore
    FROM (SELECT *, CASE contypid WHEN 0 THEN 'TABLE ' || conrelid::regclass
                    ELSE 'DOMAIN ' || contypid::regtype END AS holder FROM pg_constraint) c
    WHERE contype IN ('c', 'n') AND NOT convalidated AND coninhcount = 0
"""
# A publication of the tenant's own would refuse the emptying of a late table that has no key.
PUBLISHING = """
    SELECT format('ALTER PUBLICATION %I SET (publish = %L)', pubname, '') AS mute,
           format('ALTER PUBLICATION %I SET (publish = %L)', pubname, concat_ws(',',
                  CASE WHEN pubinsert THEN 'insert' END, CASE WHEN pubupdate THEN 'update' END,
                  'delete', CASE WHEN pubtruncate THEN 'truncate' END)) AS restore
    FROM pg_publication WHERE pubdelete
"""
WORKER = "SELECT pid FROM pg_stat_subscription WHERE subname = %s AND received_lsn IS NOT NULL"


class Stream:
    def __init__(self, target: Server, database: str, encoding: str, name: str) -> None:
        self.target, self.name, self.encoding = target, name, encoding
        self.database = target.require(database)
        self.sent = self._restarts = 0
        self._worker: int | None = None

    def connect(self) -> None:
        """Leaves the copy open. `await_worker` closes it again."""
        self.target.allow_connections(self.database.datname, True)
        self.receiver = objects.connect(self.target, self.database.datname, self.encoding)

    def start(self, source: Server, login: Login) -> None:
        firing = [
            row for query in (FIRING, UNVALIDATED, PUBLISHING) for row in self.receiver.rows(query)
        ]
        self.restore_muted = "".join(f"{each.restore};" for each in reversed(firing))
        with self.receiver.transaction():
            self.receiver.run("".join(f"{each.mute};" for each in firing))
            self.receiver.run(objects.marker_table(self.name))
            objects.subscribe(self.receiver, source, self.database.datname, login, self.name)
            self.receiver.run(f"ALTER SUBSCRIPTION {self.name} ENABLE")
        self.await_worker()

    def await_worker(self) -> None:
        """The copy is closed to clients, and is open only while its worker needs to come in."""
        deadline = time.monotonic() + WORKER_SECONDS
        while not (worker := self.target.admin.value(WORKER, [self.name])):
            if time.monotonic() > deadline:
                raise self._stopped()
            time.sleep(0.01)
        self._worker = worker
        self.target.allow_connections(self.database.datname, False)
        self.target.evict(self.database.oid, [self.receiver.pid, worker])

    def _stopped(self) -> EngineError:
        return EngineError(
            f'server "{self.target.name}" cannot apply the source\'s changes. Its own log says '
            f"why, under {self.name}; it also needs a free place in max_worker_processes."
        )

    def send_marker(self, source: Session) -> None:
        self.sent += 1
        # This commit waits for the disk, and so do the application's asynchronous ones before it.
        source.run(
            f"SET LOCAL synchronous_commit = local; "
            f"UPDATE {self.name}.marker SET number = {self.sent}"
        )

    def await_marker(self, mend: bool) -> None:
        """Commits are applied in order, so every earlier one has then arrived too."""
        began = checked = time.monotonic()
        while self.receiver.value(f"SELECT number FROM {self.name}.marker") < self.sent:
            now = time.monotonic()
            if mend and now - checked > CHECK_WORKER_SECONDS:
                checked = now
                self._mend()
            time.sleep(min(0.05, max(POLL_SECONDS, (now - began) / 20)))
        self._restarts = 0

    def _mend(self) -> None:
        if self.target.admin.value(WORKER, [self.name]) != self._worker:
            self._restarts += 1
            if self._restarts > MOST_RESTARTS:
                raise self._stopped()
            self.target.allow_connections(self.database.datname, True)
            self.await_worker()
