"""A clone that reads from a snapshot, and then follows the binary log."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from tenancy.engines.base import Artifact, CloneRequest, Observer, TableProgress
from tenancy.engines.live import (
    GIVE_WAY_SECONDS,
    CutoverMissed,
    LiveClone,
    Verdict,
    gave_way,
    schema_changed,
)
from tenancy.engines.mysql import catalog, dump, events, fence, ledger, privileges, provision
from tenancy.engines.mysql.clone import MysqlClone
from tenancy.engines.mysql.connection import Server, Session
from tenancy.engines.mysql.inventory import read_inventory
from tenancy.engines.mysql.live import cutover, drift, gate, proof
from tenancy.engines.mysql.live.preflight import is_late
from tenancy.engines.mysql.live.stream import Stream
from tenancy.engines.mysql.pieces import Piece
from tenancy.engines.verification import Checksum
from tenancy.engines.workers import TICK_SECONDS
from tenancy.errors import EngineError

# A server logs a write as rows, even under MIXED, once a trigger of it has read a system variable.
ONLY_LOGGED_WRITES = """IF NOT @@session.sql_log_bin THEN SIGNAL SQLSTATE '45000'
    SET MESSAGE_TEXT = 'this database is moving, and would lose a write with sql_log_bin off';
    END IF;"""


class MysqlLiveClone(MysqlClone, LiveClone):
    def __init__(
        self, source: Server, target: Server, request: CloneRequest, observer: Observer
    ) -> None:
        fenced = Artifact(source.supervisor.token, request.database)
        super().__init__(source, target, fenced, request, observer)
        self.stream: Stream | None = None
        # Tables that a TRUNCATE took out of the snapshot before they were read.
        self.emptied: set[str] = set()
        # The readers that hold a lock on some table.
        self.in_snapshot: set[Session] = set()
        self.releases = {server: gate.can_release_tables(server) for server in (source, target)}
        self.proving: proof.Side | None = None
        # The work of a cutover that was missed, until its sessions have been closed.
        self.abandoned: list[Future[None]] | None = None

    # The copy

    def connect(self, server: Server) -> list[Session]:
        return [gate.allow_idle_snapshot(session) for session in super().connect(server)]

    def read_source(self) -> None:
        fence.journal(self.source, self.name)
        fence.install(self.source, self.fence, ONLY_LOGGED_WRITES, fence.wait_gently)
        super().read_source()
        self.definitions = [drift.disabled(each) for each in self.definitions]
        self.late = [table for table in self.tables if is_late(table)]
        self.replicated = [table.name for table in self.tables if not is_late(table)]
        self.pieces = [piece for piece in self.pieces if not is_late(piece.table)]
        self.progress = {name: self.progress[name] for name in self.replicated}
        references = catalog.read_references(self.inspector, self.name)
        self.parents = {each.referenced_table_name for each in references}
        self.accounts = drift.accounts(self.source, self.plan_roles())
        self.readers = self.connect(self.source)
        self.start = gate.take_snapshot(self.source, self.fence, self.readers)
        self.snapshot_taken = time.monotonic()

    @contextmanager
    def _reading(self, session: Session, piece: Piece) -> Iterator[None]:
        self.in_snapshot.add(session)
        try:
            yield
        except EngineError as error:
            if not drift.was_altered(error):
                raise
            # Its rows are not worth having, unless their deletion would have cascaded.
            if piece.table.name in self.parents:
                raise schema_changed(self.name) from error
            self.emptied.add(piece.table.name)
        gate.release_tables(session)
        if self.releases[self.source]:
            self.in_snapshot.remove(session)

    def copy_narrow_rows(self, reader: Session, writer: Session, piece: Piece) -> bool:
        with self._reading(reader, piece):
            return super().copy_narrow_rows(reader, writer, piece)
        reader.pin()
        writer.pin()
        return False

    def copy_wide_rows(self, reader: Session, writer: Session, piece: Piece) -> None:
        with self._reading(reader, piece):
            return super().copy_wide_rows(reader, writer, piece)
        return writer.pin()

    def measure(self, session: Session, piece: Piece) -> Checksum:
        if session not in self.readers:
            return super().measure(session, piece)
        with self._reading(session, piece):
            return super().measure(session, piece)
        return Checksum(0, 0)

    def read_schema(self, session: Session) -> dict[str, object]:
        return read_inventory(session, self.name, self.dialect, ("auto_increment", "status"))

    def copy_sequences(self) -> int:
        count = super().copy_sequences()
        for reader in self.readers:
            reader.run("COMMIT")
        self.in_snapshot.clear()
        return count

    def verify(self) -> dict[str, int]:
        self._require_same_schema()
        self.source_sums = {
            piece: each
            for piece, each in self.source_sums.items()
            if piece.table.name not in self.emptied
        }
        return {table.name: 0 for table in self.tables} | super().verify()

    def publish(self) -> None:
        provision.publish(self.target, self.name, self.tables, self.request.login)
        self.target_shapes = drift.shapes(dump.read_definitions(self.writers[0], self.name))

    def tick(self) -> None:
        super().tick()
        if self.proving and drift.waiting_for_a_table(self.target, self.name, GIVE_WAY_SECONDS):
            for session in list(self.proving.busy):
                self.target.admin.run(f"KILL QUERY {session.id}")
            if not self.releases[self.target]:
                raise EngineError(
                    "the application needed a table that it had read, so it gave way."
                )
        elif self.in_snapshot and (
            waiting := drift.waiting_for_a_table(self.source, self.name, GIVE_WAY_SECONDS)
        ):
            raise gave_way(f"connection {waiting[0]}", self.source.name)

    def _require_same_schema(self) -> None:
        """The log shows DDL too, but not DDL that was run with the log off."""
        now = dump.read_definitions(self.inspector, self.name)
        guards = fence.triggers(self.source, self.name, self.fence.token)
        if (
            drift.shapes(now) != drift.shapes(self.witness.definitions)
            or guards != self.witness.guards
            or fence.unguarded(self.source, self.fence)
        ):
            raise schema_changed(self.name)

    # Replication

    def replicate(self) -> None:
        others = {table.name for table in self.witness.tables} - set(self.replicated)
        servers = (self.source, self.target)
        self.stream = Stream(
            servers, self.fence, self.start, set(self.replicated), others, self.emptied
        )

    def pass_marker(self, waiting: Callable[[], None]) -> None:
        assert self.stream
        if self.abandoned is not None:
            wait(self.abandoned)
            self.abandoned = None
            # The server would carry on with the statement of a client that has gone.
            for session in self.attempt.writers:
                self.target.end_session(self.target.admin, session.id)
            self.attempt.close()
        self.stream.send_marker()
        while not self.stream.has_marker(TICK_SECONDS):
            waiting()

    def close(self) -> None:
        super().close()
        if self.stream:
            self.stream.close()

    # The cutover

    def prepare_cutover(self) -> None:
        self._require_same_schema()
        if drift.accounts(self.source, self.plan_roles()) != self.accounts:
            raise schema_changed(self.name)
        late = {table.name for table in self.late}
        on_late = {
            each.trigger_name
            for each in catalog.listing(self.inspector, "triggers", self.name)
            if each.event_object_table in late
        }
        self.attempt = cutover.Attempt(
            self.source.connect(self.name),
            self.connect_writers(),
            self.name,
            self.collation,
            self.late,
            [each for each in self.of_kind("TRIGGER") if each.name in on_late],
            [each.name for each in self.of_kind("SEQUENCE")],
            privileges.Held(self.target).has_any("RELOAD"),
        )
        self.crew.run([None], [None], lambda *_: self.attempt.prepare())
        self.gate = gate.Gate(self.source, self.fence)
        events.pause(self.source, self.name)
        ledger.forget(self.target, self.fence.token, "event")
        ledger.remember(self.target, "event", ledger.recall(self.source, self.fence.token, "event"))
        # All that took time, in which the source went on.
        self.pass_marker(self.tick)

    def cut_over(self, deadline: float) -> None:
        self.abandoned = []
        try:
            self._make_equal(deadline)
        except CutoverMissed:
            self.gate.let_go()
            self.gate.close()
            self.attempt.interrupt()
            events.resume(self.source, self.fence)
            raise
        gate.begin_snapshot(self.readers)
        self.gate.shut()

    def _make_equal(self, deadline: float) -> None:
        stream, attempt = self.stream, self.attempt
        assert stream
        if not self.gate.seize(deadline):
            raise CutoverMissed("the time ran out while waiting for the open transactions.")
        if self.late:
            # A writer that waited at the gate would keep such a table locked against the copy.
            self.gate.shut()
        if cutover.is_running_ddl(self.source, self.name):
            raise CutoverMissed("DDL was running on the source.")
        if not stream.send_last_marker(attempt.reader, deadline - time.monotonic()):
            raise CutoverMissed("the time ran out while writing the marker.")
        counters = cutover.read_counters(self.inspector, self.name)
        if not stream.has_marker(deadline - time.monotonic()):
            raise CutoverMissed("the time ran out while waiting for the target to catch up.")
        if stream.arrived.in_doubt:
            raise CutoverMissed("a prepared XA transaction could still have committed.")
        self.abandoned = self.crew.start([None], [counters], lambda _, c: attempt.perform(c))
        if wait(self.abandoned, max(0, deadline - time.monotonic())).not_done:
            raise CutoverMissed(f"the time ran out while {attempt.doing}.")
        self.abandoned[0].result()

    # The proof

    def prove(self) -> dict[str, Verdict]:
        for name, each in self.attempt.late_sums.items():
            self.progress[name] = TableProgress(name, each.rows, rows=each.rows, state="copied")
        source, target = proof.Side(), proof.Side()
        self.proving = target
        try:
            self.crew.finish(
                [
                    *self.crew.start(self.attempt.writers, self.pieces, target.measure),
                    *self.crew.start(self.readers, self.pieces, source.measure),
                ]
            )
        finally:
            self.proving = None
        late = {name: Verdict(each.rows, "match") for name, each in self.attempt.late_sums.items()}
        now = self.writers[0]
        return late | proof.verdicts(
            self.replicated, source, target, self.target_shapes, now, self.name
        )
