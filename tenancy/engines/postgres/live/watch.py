"""Keeping an eye on the source, so that a live move stops before it does any harm."""

import time

from tenancy.engines.base import Observer
from tenancy.engines.live import GIVE_WAY_SECONDS, LiveLimits, gave_way, schema_changed
from tenancy.engines.postgres.connection import Server, Session
from tenancy.engines.postgres.live import drift
from tenancy.engines.postgres.live.preflight import wal_limit_mb
from tenancy.errors import EngineError

EVERY_SECONDS = 0.5
MEGABYTE = 1024 * 1024
SLOT = """SELECT pg_current_wal_lsn() - restart_lsn AS retained, wal_status, active_pid,
                 confirmed_flush_lsn IS NULL AS starting
          FROM pg_replication_slots WHERE slot_name = %s"""
# Ours, with each statement of another's that it holds up.
IN_THE_WAY = """
    SELECT ours.pid, waiting.pid AS waiter FROM pg_locks waiting, pg_stat_activity ours
    WHERE NOT waiting.granted AND ours.application_name = %(us)s
      AND ours.pid = ANY(pg_blocking_pids(waiting.pid))
      AND waiting.pid NOT IN (SELECT pid FROM pg_stat_activity WHERE application_name = %(us)s)
"""


def in_the_way(server: Server) -> list[tuple[int, int]]:
    return [tuple(row) for row in server.admin.rows(IN_THE_WAY, {"us": server.application})]


class Watch:
    def __init__(
        self, source: Server, database: str, name: str, limits: LiveLimits, observer: Observer
    ) -> None:
        self.source, self.database, self.name, self.observer = source, database, name, observer
        # The server cuts a slot off only at a checkpoint, and this gives the clearer error.
        allowed = [limits.max_wal_mb or -1, wal_limit_mb(source) * 0.9]
        self.most_bytes = min((each for each in allowed if each >= 0), default=0) * MEGABYTE
        self.schema = ""
        self.retained: int | None = None
        self._looked = self._began = time.monotonic()
        self._waiting_since: dict[tuple[int, int], float] = {}

    def require_same_schema(self, inside: Session) -> None:
        if drift.fingerprint(inside, self.name) != self.schema:
            raise schema_changed(self.database)

    def look(self, inside: Session) -> None:
        if time.monotonic() - self._looked > EVERY_SECONDS:
            self._check_slot()
            self._check_locks()
            self.require_same_schema(inside)
            self._looked = time.monotonic()

    def _check_slot(self) -> None:
        if not (slot := self.source.admin.row(SLOT, [self.name])):
            return
        self.retained = int(slot.retained or 0)
        if self.retained > self.most_bytes or slot.wal_status == "lost":
            raise EngineError(
                f'server "{self.source.name}" had to keep more than '
                f"{self.most_bytes / MEGABYTE:,.0f} MB of WAL for the move. Raise its "
                "max_slot_wal_keep_size and --max-wal-mb if its disk has room, or choose a "
                "quieter moment."
            )
        if slot.starting and time.monotonic() - self._began > 5:
            self._began = float("inf")
            blockers = self.source.admin.value("SELECT pg_blocking_pids(%s)", [slot.active_pid])
            self.observer.warn(
                "The snapshot waits for every write that was open on the source, in any database, "
                f"to end. Now it is waiting for process {', '.join(map(str, blockers or ['?']))}."
            )

    def _check_locks(self) -> None:
        now = time.monotonic()
        self._waiting_since = {
            pair: self._waiting_since.get(pair, now) for pair in in_the_way(self.source)
        }
        for (_, waiter), since in self._waiting_since.items():
            if now - since >= GIVE_WAY_SECONDS:
                raise gave_way(f"process {waiter}", self.source.name)
