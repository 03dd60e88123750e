"""Replaying the tenant's changes on the target, on a thread of their own.

BINLOG statements apply rows as a replica does: cascades run, and triggers do not fire again.
"""

import base64
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tenancy.engines.base import Artifact
from tenancy.engines.live import schema_changed
from tenancy.engines.mysql import fence, locks
from tenancy.engines.mysql.connection import A_YEAR, Server, Session, code_of, ident, literal
from tenancy.engines.mysql.live.binlog import Position, Reader
from tenancy.engines.mysql.live.changes import Filter, Format, Marker, Rows, Truncate
from tenancy.errors import EngineError

NEEDS_PRIVILEGE = 1227
# Nobody reads the target yet, so many of the source's transactions can share one of its own.
BATCH_BYTES = 256 << 10
# For a target that logs a statement's whole text again with each event in it.
QUOTED_STATEMENT_BYTES = 2 << 10
DOING = "replaying the source's changes"


def stop_quoting(target: Server, session: Session) -> bool:
    """Whether the target's own log now leaves out the text of the session's statements."""
    name = "binlog_annotate_row_events" if target.is_mariadb else "binlog_rows_query_log_events"
    if target.settings["log_bin"] == target.settings[name] == "ON":
        try:
            session.set({name: 0})
        except EngineError as error:
            if code_of(error) != NEEDS_PRIVILEGE:
                raise
            return False
    return True


class Stream:
    def __init__(
        self,
        servers: tuple[Server, Server],
        fenced: Artifact,
        start: Position,
        replicated: Collection[str],
        others: Collection[str],
        emptied: Collection[str],
    ) -> None:
        """`emptied` are tables that the snapshot had lost before they could be read."""
        self.source, target = servers
        self.fence, self.replicated, self.others = fenced, replicated, others
        self.awaiting_truncate = set(emptied)
        self.session = target.connect(fenced.name)
        self.session.set({"innodb_lock_wait_timeout": A_YEAR})
        self.packet: int = self.session.value("SELECT @@max_allowed_packet")
        is_quiet = stop_quoting(target, self.session)
        self.statement_bytes = BATCH_BYTES if is_quiet else QUOTED_STATEMENT_BYTES
        # The events of each statement, and how many bytes they are together.
        self.batch: list[bytearray] = []
        self.batched = 0

        self.sent = 0
        self.arrived = Marker(0, False)
        # The marker after which nothing may be applied, because the switch may follow it.
        self.last: int | None = None
        self.progress = threading.Condition()
        self.is_over = False

        self.reader = Reader(self.source, start)
        folds_case = self.source.settings["lower_case_table_names"] != "0"
        gate, mover = fence.gate_name(fenced.token), self.source.admin.id
        self.filter = Filter(fenced.name, replicated, gate, mover, folds_case, self._savepoint_key)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="xolo-replay")
        self._running = self._thread.submit(self._run)

    def send_marker(self) -> None:
        self.source.admin.run(self._next_marker(as_last=False))

    def send_last_marker(self, session: Session, seconds: float) -> bool:
        """A client's LOCK TABLES takes the gate's table too, and may be waiting at the gate."""
        return locks.briefly(self.source, session, self._next_marker(as_last=True), seconds)

    def _next_marker(self, as_last: bool) -> str:
        with self.progress:
            # Row 1 is the gate itself.
            self.sent = max(self.sent, 1) + 1
            self.last = self.sent if as_last else None
            self.progress.notify_all()
        return f"INSERT INTO {fence.gate(self.fence.token)} VALUES ({self.sent}, 0)"

    def has_marker(self, seconds: float) -> bool:
        with self.progress:
            self.progress.wait_for(
                lambda: self.is_over or self.arrived.number == self.sent, seconds
            )
        if self.is_over:
            self._running.result()
        return self.arrived.number == self.sent

    def close(self) -> None:
        self._finish()
        self.reader.interrupt()
        self.session.interrupt()
        self._thread.shutdown()

    def _finish(self) -> None:
        with self.progress:
            self.is_over = True
            self.progress.notify_all()

    def _run(self) -> None:
        try:
            with closing(self.reader):
                self._replay()
        finally:
            self._finish()

    def _replay(self) -> None:
        # Their rows' deletion is skipped, so what was copied of them could hold a parent back.
        for table in self.awaiting_truncate:
            self._empty(table)
        for change in self.filter.changes(self.reader):
            if isinstance(change, Rows):
                if change.table not in self.awaiting_truncate:
                    self._add(change.events)
                continue
            self._flush()
            match change:
                case Truncate(table):
                    self._truncate(table)
                case Format(event):
                    self._apply(event)
                    if not self.session.is_mariadb:
                        self.session.set({"gtid_next": "AUTOMATIC"})
                case Marker():
                    self._reach(change)
            if self.is_over:
                return

    def _savepoint_key(self, name: str) -> str:
        """To the server, names that differ only in case or accents are one savepoint."""
        if name.isascii():
            return name.upper()
        weighed = f"CONVERT({literal(name)} USING utf8mb3) COLLATE utf8mb3_general_ci"
        return bytes.fromhex(self.session.value(f"SELECT HEX(WEIGHT_STRING({weighed}))")).decode(
            "utf-16-be"
        )

    def _truncate(self, table: str) -> None:
        if table in self.replicated:
            self.awaiting_truncate.discard(table)
            self._empty(table)
        elif table not in self.others:
            # Its name may have been written in another character set.
            raise schema_changed(self.fence.name)

    def _empty(self, table: str) -> None:
        self.session.set({"foreign_key_checks": 0})
        self.session.run(f"TRUNCATE TABLE {ident(table)}", DOING)

    def _reach(self, marker: Marker) -> None:
        if self.awaiting_truncate:
            raise schema_changed(self.fence.name)
        with self.progress:
            self.arrived = marker
            self.progress.notify_all()
            self.progress.wait_for(lambda: self.is_over or self.last != marker.number)

    def _add(self, events: bytes) -> None:
        if self.batched + len(events) > BATCH_BYTES:
            self._flush()
        if not self.batch or len(self.batch[-1]) + len(events) > self.statement_bytes:
            self.batch.append(bytearray())
        self.batch[-1] += events
        self.batched += len(events)

    def _flush(self) -> None:
        if self.batch:
            self.session.run("BEGIN", DOING)
            for events in self.batch:
                self._apply(events)
            self.session.run("COMMIT", DOING)
            self.batch, self.batched = [], 0

    def _apply(self, events: bytes | bytearray) -> None:
        text, room = base64.b64encode(events), self.packet - 100
        if len(text) <= room:
            self.session.run(b"BINLOG '%b'" % text, DOING)
        elif self.session.is_mariadb and len(text) <= 2 * room:
            self.session.run(b"SET @head = '%b'" % text[:room], DOING)
            self.session.run(b"SET @tail = '%b'" % text[room:], DOING)
            self.session.run("BINLOG @head, @tail", DOING)
        else:
            raise EngineError(
                f"a row that changed during the move is too large for the target. "
                f"Raise its max_allowed_packet to {len(text) + 1024:,} or more."
            )
