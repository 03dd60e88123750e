"""A clone that reads from a replication slot's snapshot, and then follows the slot."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait

from psycopg import Rollback

from tenancy.engines.base import Artifact, CloneRequest, Observer
from tenancy.engines.live import CutoverMissed, LiveClone, LiveLimits, Verdict, schema_changed
from tenancy.engines.postgres import dump, fence, roles
from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.clone import LARGE_OBJECTS, PostgresClone
from tenancy.engines.postgres.connection import EXACT, UNHINDERED, Server, Session
from tenancy.engines.postgres.inventory import read_owners
from tenancy.engines.postgres.live import drift, objects, snapshots, views
from tenancy.engines.postgres.live.cutover import Attempt
from tenancy.engines.postgres.live.preflight import no_route
from tenancy.engines.postgres.live.stream import Stream
from tenancy.engines.postgres.live.tables import split_tables
from tenancy.engines.postgres.live.watch import Watch, in_the_way
from tenancy.engines.verification import Checksum
from tenancy.errors import EngineError

# For a target that had begun to commit when the time ran out.
COMMIT_GRACE_SECONDS = 2


class PostgresLiveClone(PostgresClone, LiveClone):
    def __init__(
        self,
        source: Server,
        target: Server,
        request: CloneRequest,
        limits: LiveLimits,
        observer: Observer,
    ) -> None:
        self.database = source.require(request.database)
        fenced = Artifact(source.supervisor.token, request.database, self.database.oid)
        super().__init__(source, target, fenced, request, observer)
        self.name = objects.name_of(fenced.token)
        self.login = objects.choose_login(source, self.name)
        self.watch = Watch(source, request.database, self.name, limits, observer)
        self.waiting: Callable[[], None] = self._report_tables
        self.is_switched = False
        # The work of a cutover that was missed, until its sessions have been replaced.
        self.abandoned: list[Future[None]] | None = None

    # The copy

    def open_source(self) -> None:
        name = self.fence.name
        self.keeper = objects.connect(self.source, name, self.database.charset)
        # Read before our own objects exist, or their owner would seem to be one of the tenant's.
        untouched = drift.fingerprint(self.keeper, self.name, with_replication=False)
        self.split = split_tables(self.keeper)
        self.own_owners = read_owners(self.keeper)
        self.roles = self._read_roles()

        self.source.supervisor.record(self.source.name, "replication", name, self.database.oid)
        objects.publish(self.keeper, self.name, self.split)
        self.watch.schema = drift.fingerprint(self.keeper, self.name)
        if drift.fingerprint(self.keeper, self.name, with_replication=False) != untouched:
            raise schema_changed(name)

        self.anchor = self.source.connect(name, replication=True)
        self._aside(self._create_slot)
        self.readers = self.connect(self.source, name, EXACT)
        for reader in self.readers:
            snapshots.enter(reader, self.snapshot)
        self._aside(self._dump)

    def _create_slot(self) -> None:
        statement = f"CREATE_REPLICATION_SLOT {self.name} LOGICAL pgoutput EXPORT_SNAPSHOT"
        self.snapshot = self.anchor.row(statement).snapshot_name
        self.snapshot_taken = time.monotonic()

    def _dump(self) -> None:
        script = self.run_pg_dump("--create", f"--snapshot={self.snapshot}")
        self.dump = dump.parse(script, self.staging, without=self.name)

    def _read_roles(self) -> roles.RolePlan:
        return roles.plan_roles(
            self.source, self.target, self.database.oid, self.own_owners, self.request
        )

    def plan_roles(self) -> roles.RolePlan:
        return self.roles

    def read_source(self) -> None:
        super().read_source()
        self.owners = self.own_owners
        self.done_reading(self.readers[0])

    def copy_schema(self) -> None:
        super().copy_schema()
        objects.create_user(self.source, self.fence.name, self.login)
        # Better to learn of a wrong address now than after the copy.
        writer = self.writers[0]
        try:
            with writer.transaction():
                writer.run(objects.marker_table(self.name))
                objects.subscribe(writer, self.source, self.fence.name, self.login, self.name)
                raise Rollback
        except EngineError as error:
            raise no_route(self.source, error) from error

    def done_reading(self, session: Session) -> None:
        if session in self.readers:
            snapshots.enter(session, self.snapshot)

    def verify(self) -> dict[str, int]:
        self.watch.require_same_schema(self.keeper)
        self.views = views.read(
            self.contents, self.dump, self.readers[0], self.writers[0], self.keeper
        )
        self.done_reading(self.readers[0])
        return super().verify()

    def compare(self, target_sums: dict[str, Checksum]) -> None:
        # A TRUNCATE empties a table in the snapshot too. It is replicated, and the proof follows.
        for table in self.contents.tables:
            if self.source_sums[table.label].rows == 0 != target_sums[table.label].rows and (
                drift.was_altered(self.readers[0], self.keeper, table)
            ):
                del self.source_sums[table.label]
        super().compare(target_sums)

    def publish(self) -> None:
        # The readers stay, for the proof: nobody can connect once the source is fenced.
        for reader in self.readers:
            reader.run("COMMIT")
        self.anchor.close()
        self.publish_target()

    def tick(self) -> None:
        self.waiting()
        if self.is_switched:
            for pid, _ in in_the_way(self.target):
                self.target.admin.rows("SELECT pg_cancel_backend(%s)", [pid])
        else:
            self.watch.look(self.keeper)
            self.retained_bytes = self.watch.retained

    def _report_tables(self) -> None:
        self.observer.tick(self.progress.values())

    def _start(self, work: Callable[[], None]) -> list[Future[None]]:
        return self.crew.start([None], [None], lambda *_: work())

    def _aside(self, work: Callable[[], None]) -> None:
        """On another thread, so that the source is watched however long this takes."""
        self.crew.finish(self._start(work))

    # Replication

    def replicate(self) -> None:
        self.stream = Stream(self.target, self.fence.name, self.database.charset, self.name)
        self.target.supervisor.record(self.target.name, "replication", self.fence.name)
        self.stream.connect()
        self._aside(lambda: self.stream.start(self.source, self.login))

    def pass_marker(self, waiting: Callable[[], None]) -> None:
        if self.abandoned is not None:
            wait(self.abandoned)
            self.abandoned = None
            self.attempt.close()
            self.stream.connect()
            self._aside(self.stream.await_worker)
        self.waiting = waiting
        self.stream.send_marker(self.keeper)
        self._aside(lambda: self.stream.await_marker(mend=True))
        self.waiting = self._report_tables

    # The cutover

    def prepare_cutover(self) -> None:
        now = self._read_roles()
        if any(
            (role, self.roles.hashes.get(name)) != (now.needed.get(name), now.hashes.get(name))
            for name, role in self.roles.needed.items()
        ):
            raise schema_changed(self.fence.name)
        fence.journal(self.source, self.fence.name)
        closer = objects.connect(self.source, self.fence.name, self.database.charset)
        late, counters = self.split.late, self.contents.sequences
        self.attempt = Attempt(closer, self.stream, self.watch, late, counters, self.search_path)
        self._aside(self.attempt.prepare)
        walsender = self.source.admin.column(
            "SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s AND active",
            [self.name],
        )
        self.staying = [*walsender, *(each.pid for each in [closer, self.keeper, *self.readers])]

    def cut_over(self, deadline: float) -> None:
        attempt = self.attempt
        obstacle = fence.close_in_place(self.source, self.fence, self.staying, deadline)
        running = [] if obstacle else self._start(attempt.perform)
        if running and not wait(running, max(0, deadline - time.monotonic())).not_done:
            return running[0].result()
        if not attempt.abandon():
            if wait(running, COMMIT_GRACE_SECONDS).not_done:
                raise EngineError(f'server "{self.target.name}" hung while committing the cutover.')
            return running[0].result()
        self.source.allow_connections(self.fence.name, True)
        self.source.end_sessions("pid = %s", [attempt.source.pid])
        self.abandoned = running
        raise CutoverMissed(obstacle or f"the time ran out while {attempt.doing}.")

    # The proof

    def prove(self) -> dict[str, Verdict]:
        self.is_switched = True
        theirs, ours = self.attempt.target_snapshot, self.attempt.source_snapshot
        writers = self.connect(self.target, self.fence.name, EXACT)
        now = self.target.connect(self.fence.name)
        self.search_as_tenant([*self.readers, *writers])
        for sessions, snapshot in ((self.readers, ours), (writers, theirs)):
            for session in sessions:
                snapshots.enter(session, snapshot)
        self.snapshot, tables = ours, [*self.contents.tables, LARGE_OBJECTS]
        source_sums: dict[str, Checksum] = {}
        target_sums: dict[str, Checksum | None] = {}

        def measure_target(session: Session, table: Table) -> None:
            target_sums[table.label] = snapshots.measure_if_readable(session, theirs, table)

        self.crew.finish(
            [
                *self.crew.start(writers, tables, measure_target),
                *self.start_checksums(self.readers, tables, source_sums),
            ]
        )
        verdicts = snapshots.verdicts(tables, source_sums, target_sums, writers[0], now)
        for session in [*writers, self.attempt.target]:
            session.close()
        for view in views.refreshed(self.views, self.readers[0]):
            session = self.target.connect(self.fence.name, self.database.charset, UNHINDERED)
            if not views.refresh(session, view, self.search_path):
                self.observer.warn(f"Materialized view {view.label} is stale. Refresh it.")
            session.close()
        return verdicts
