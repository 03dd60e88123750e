"""Copying a fenced database: its own DDL, a binary stream per table, then indexes and checks."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial

from tenancy.engines.base import Artifact, Clone, CloneRequest, Observer, TableProgress
from tenancy.engines.postgres import (
    catalog,
    dump,
    fence,
    large_objects,
    provision,
    restore,
    roles,
    sequences,
    transfer,
)
from tenancy.engines.postgres.blueprints import Blueprint
from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.checksum import checksum, checksums
from tenancy.engines.postgres.connection import EXACT, LOADING, UNHINDERED, Server, Session
from tenancy.engines.postgres.dump import Entry
from tenancy.engines.postgres.fingerprint import fingerprint
from tenancy.engines.postgres.inventory import read_inventory, read_owners
from tenancy.engines.postgres.preflight import missing_tablespaces, usable_connections
from tenancy.engines.spares import Spares
from tenancy.engines.verification import Checksum, require_equal_rows, require_equal_schemas
from tenancy.engines.workers import Crew

# Stands for the large objects in a list of tables.
LARGE_OBJECTS = Table(large_objects.LABEL, "", (), 0, 0)
TINY_BYTES = 256 * 1024
TINY_AT_ONCE = 16


def measure(session: Session, table: Table) -> Checksum:
    return large_objects.checksum(session) if table is LARGE_OBJECTS else checksum(session, table)


def is_tiny(table: Table) -> bool:
    """A round trip would cost about as much as the work on it."""
    return table.size <= TINY_BYTES and table is not LARGE_OBJECTS and not table.through_root


class PostgresClone(Clone):
    def __init__(
        self,
        source: Server,
        target: Server,
        fenced: Artifact,
        request: CloneRequest,
        observer: Observer,
    ) -> None:
        self.source, self.target = source, target
        self.fence, self.request, self.observer = fenced, request, observer
        self.staging = provision.staging_name(fenced.token)
        self.progress: dict[str, TableProgress] = {}
        self.source_sums: dict[str, Checksum] = {}
        self.blueprint: Blueprint | None = None
        self.crew = Crew(2 * request.parallelism, self.tick)

    def open_source(self) -> None:
        """Sets `database`, `readers` and `dump`."""
        spares = self.source.supervisor.spares
        shelf = spares if spares and spares.for_many_jobs else None
        with fence.ajar(self.source, self.fence) as (self.database, self.readers):
            self.readers += self.connect(self.source, self.database.datname, EXACT)
            if not shelf:
                self.dump = dump.parse(self.run_pg_dump("--create"), self.staging)
        if shelf:
            self.dump = self.reuse_or_dump(shelf)

    def reuse_or_dump(self, shelf: Spares) -> dump.Dump:
        """Each fingerprint is taken with the source shut, so that it stays true."""
        reader, owner = self.readers[0], self.database.owner
        digest = fingerprint(self.source, reader, self.database.datdba)
        missing = frozenset(missing_tablespaces(reader, self.target))
        key = (self.source.address, self.target.address, missing, digest)
        known: Blueprint | None = shelf.recall(key)
        if known:
            self.blueprint = known
            return known.adapted(self.staging, owner)
        with fence.ajar(self.source, self.fence) as (_, staying):
            staying += self.readers
            parsed = dump.parse(self.run_pg_dump("--create"), self.staging)
        if digest and fingerprint(self.source, reader, self.database.datdba) == digest:
            self.blueprint = Blueprint(parsed, self.staging, owner)
            shelf.remember(key, self.blueprint)
        return parsed

    def run_pg_dump(self, *scope: str) -> str:
        program = dump.choose_program(self.source.admin.major, self.target.admin.major)
        tablespaces = not missing_tablespaces(self.readers[0], self.target)
        script = dump.run_pg_dump(program, self.source, self.database.datname, tablespaces, *scope)
        return script.decode(self.readers[0].encoding)

    def read_source(self) -> None:
        self.open_source()
        reader = self.readers[0]
        self.contents = catalog.read_contents(reader)
        self.owners = read_owners(reader)
        self.search_path = restore.tenant_search_path(reader, self.request.login.user)
        self.tables = list(self.contents.tables)
        self.progress = {
            each.label: TableProgress(each.label, each.estimate) for each in self.tables
        }
        if objects := large_objects.count(reader):
            self.tables.insert(0, LARGE_OBJECTS)
            self.progress[LARGE_OBJECTS.label] = TableProgress(LARGE_OBJECTS.label, objects)

    def plan_roles(self) -> roles.RolePlan:
        return roles.plan_roles(
            self.source, self.target, self.database.oid, self.owners, self.request
        )

    def done_reading(self, session: Session) -> None:
        """Called between one table and the next."""

    def create_target(self) -> None:
        with roles.taking_turns(self.target.admin):
            roles.create_missing(self.target, self.plan_roles(), self.request.login)
        provision.stage(self.target, self.request.database, self.dump.create_options)
        self.target.admin.run(self.dump.ownership, "giving the database to its owner")
        self.writers = self.connect(self.target, self.staging, LOADING)

    def copy_schema(self) -> None:
        reader, writer = self.readers[0], self.writers[0]
        if not reader.value("SELECT to_regnamespace('public') IS NOT NULL"):
            writer.run("DROP SCHEMA public")
        borrowers = [] if self.target.account.rolsuper else self.owners
        entries = restore.with_extension_owners(reader, writer, self.dump.before_data)
        self.loans = restore.lend_create(writer, "DATABASE", borrowers)
        self.restore([entry for entry in entries if entry.kind == "SCHEMA"])
        self.loans += restore.lend_create(writer, "SCHEMA", borrowers)
        self.restore([entry for entry in entries if entry.kind != "SCHEMA"])

    def copy_rows(self) -> None:
        self.search_as_tenant([*self.readers, *self.writers])
        self.crew.run(list(zip(self.readers, self.writers, strict=True)), self.tables, self._copy)
        for writer in self.writers:
            writer.run("RESET search_path")

        rest = self._build_indexes(self.dump.after_data)
        # The source has nothing else to do, and from here on the target's work is less parallel.
        self.summing = self.start_checksums(self.readers, self.tables, self.source_sums)
        rest = self._add_foreign_keys(rest)
        self._finish_schema(rest)

    def copy_sequences(self) -> int:
        self.crew.finish(self.summing)
        self.sequences = sequences.read_sequences(self.readers[0], self.contents.sequences)
        self.done_reading(self.readers[0])
        sequences.write_sequences(self.writers[0], self.sequences)
        return len(self.sequences)

    def verify(self) -> dict[str, int]:
        target_sums: dict[str, Checksum] = {}
        self.search_as_tenant(self.writers)
        self.crew.finish(self.start_checksums(self.writers, self.tables, target_sums))
        self.compare(target_sums)
        reader, writer = self.readers[0], self.writers[0]
        for view in self.contents.materialized_views:
            if checksum(reader, view) != checksum(writer, view):
                self.observer.warn(
                    f"Materialized view {view.label} was out of date on the source. "
                    "On the target it holds what its query returns now."
                )

        self.compare_schemas()
        return {table.label: target_sums[table.label].rows for table in self.contents.tables}

    def copy_fingerprint(self) -> bytes | None:
        copy = self.target.require(self.staging)
        if copy.owner != self.database.owner:
            return None
        return fingerprint(self.target, self.writers[0], copy.datdba)

    def compare_schemas(self) -> None:
        reader, writer = self.readers[0], self.writers[0]
        for session in (reader, writer):
            session.run("RESET search_path")
        digest = self.blueprint and self.copy_fingerprint()
        # The source is as an earlier source was, and the copy is as that one's copy was.
        is_proven = self.blueprint and digest in self.blueprint.proven
        schemas: dict[Session, dict[str, object]] = {}

        def read_schema(session: Session, _: object) -> None:
            counters = self.sequences
            if session is writer:
                counters = sequences.read_sequences(writer, self.contents.sequences)
            schemas[session] = ({} if is_proven else read_inventory(session)) | {
                f"the value of sequence {name}": value for name, value in counters.items()
            }

        self.crew.finish(
            [
                *self.crew.start([reader], [0], read_schema),
                *self.crew.start([writer], [0], read_schema),
            ]
        )
        require_equal_schemas(schemas[reader], schemas[writer])
        if self.blueprint and digest:
            self.blueprint.proven.add(digest)

    def compare(self, target_sums: dict[str, Checksum]) -> None:
        require_equal_rows(self.source_sums, target_sums)

    def publish(self) -> None:
        for session in self.readers:
            session.close()
        self.publish_target()
        fence.confirm(self.source, self.fence)

    def publish_target(self) -> None:
        for session in self.writers:
            session.close()
        provision.publish_for(self.target, self.request.database, self.request.login)

    def close(self) -> None:
        # A session may be closed only once no thread is using it.
        if self.crew.is_busy:
            self.source.interrupt()
            self.target.interrupt()
        self.crew.close()

    def connect(self, server: Server, database: str, settings: dict[str, str]) -> list[Session]:
        count = usable_connections(
            self.source, self.target, self.database, self.request.parallelism
        )
        # In the database's own encoding, no value is converted on its way.
        return [
            server.connect(database, self.database.charset, settings) for _ in range(count or 1)
        ]

    def search_as_tenant(self, sessions: list[Session]) -> None:
        """A check or an index may call a function whose body leaves names unqualified."""
        for session in sessions:
            session.run(f"SET search_path = {self.search_path}")

    def tick(self) -> None:
        self.observer.tick(self.progress.values())

    def _copy(self, pair: tuple[Session, Session], table: Table) -> None:
        if table is LARGE_OBJECTS:
            large_objects.copy(*pair, self.progress[table.label])
        else:
            transfer.copy_table(*pair, table, self.progress[table.label])
        self.done_reading(pair[0])

    def start_checksums(
        self, sessions: list[Session], tables: list[Table], into: dict[str, Checksum]
    ) -> list[Future[None]]:
        def note(session: Session, group: Sequence[Table]) -> None:
            if len(group) == 1:
                into[group[0].label] = measure(session, group[0])
            else:
                into.update(checksums(session, group))
            self.done_reading(session)

        # Not where the source is open: each table is let go of before the next is read.
        is_closed = self.database.datname != self.fence.name
        tiny = [table for table in tables if is_closed and is_tiny(table)]
        alone = [[table] for table in tables if not (tiny and is_tiny(table))]
        return self.crew.start(sessions, [*alone, *restore.batches(tiny, TINY_AT_ONCE)], note)

    def _run(self, sessions: list[Session], batches: Iterable[Sequence[Entry]]) -> None:
        self.crew.run(sessions, batches, partial(restore.run_entries, search_path=self.search_path))

    def restore(self, entries: Sequence[Entry]) -> None:
        """In pg_dump's order, which respects every dependency."""
        self._run(self.writers[:1], restore.batches(entries))

    @property
    def tiny_tables(self) -> list[Table]:
        return [table for table in self.contents.tables if is_tiny(table)]

    @staticmethod
    def _in_groups(per_table: Iterable[list[Entry]]) -> Iterator[list[Entry]]:
        """A table's entries stay together, so that two groups never wait for each other."""
        for group in restore.batches(list(filter(None, per_table)), TINY_AT_ONCE):
            yield [entry for entries in group for entry in entries]

    def _build_indexes(self, entries: list[Entry]) -> list[Entry]:
        """Build the plain tables' indexes side by side, and return the other entries."""
        sizes = {table.name: table.size for table in self.contents.tables if not table.through_root}
        indexes: list[Entry] = []
        rest: list[Entry] = []
        for entry in entries:
            # An index's ALTER TABLE ... CLUSTER ON would deadlock with another such build.
            simple = entry.kind == "INDEX" and "\nALTER " not in entry.sql
            independent = (simple or entry.kind == "CONSTRAINT") and entry.table in sizes
            (indexes if independent else rest).append(entry)
        # Adding a constraint locks out the table's other indexes, so all of those go first.
        indexes.sort(key=lambda entry: (entry.kind == "INDEX", -sizes[entry.table or ""]))
        tiny: dict[str | None, list[Entry]] = {each.name: [] for each in self.tiny_tables}
        alone = [[entry] for entry in indexes if entry.table not in tiny]
        for entry in indexes:
            tiny.get(entry.table, []).append(entry)
        self._run(self.writers, [*alone, *self._in_groups(tiny.values())])
        return rest

    def _add_foreign_keys(self, entries: list[Entry]) -> list[Entry]:
        """Restore up to the last foreign key, analyse, and return the entries that follow."""
        count = 1 + max(
            (n for n, entry in enumerate(entries) if entry.kind in ("FK CONSTRAINT", "STATISTICS")),
            default=-1,
        )
        large = {
            table.name
            for table in self.contents.tables
            if table.size >= transfer.FREEZE_FROM_BYTES and not table.through_root
        }
        work = {
            name: [Entry("statistics for", name, f"ANALYZE {name};")]
            for name in self.contents.to_analyse
        }
        first = []
        for entry in entries[:count]:
            validated = not entry.sql.endswith("NOT VALID;")
            if entry.kind == "FK CONSTRAINT" and validated and entry.table in large & work.keys():
                entry, validation = restore.without_validation(entry)
                work[entry.table or ""].append(Entry(entry.kind, entry.name, validation))
            first.append(entry)
        self.restore(first)
        tiny = [work.pop(table.name) for table in self.tiny_tables if table.name in work]
        self._run(self.writers, [*work.values(), *self._in_groups(tiny)])
        return entries[count:]

    def _finish_schema(self, entries: list[Entry]) -> None:
        # Event triggers come last, or our own statements would fire them.
        kinds = [entry.kind for entry in entries]
        triggers = kinds.index("EVENT TRIGGER") if "EVENT TRIGGER" in kinds else len(entries)
        grants = next((n for n, kind in enumerate(kinds) if "ACL" in kind), triggers)
        refresh = "MATERIALIZED VIEW DATA"

        def between(start: int, end: int | None) -> list[Entry]:
            return [entry for entry in entries[start:end] if entry.kind != refresh]

        self.restore(between(0, grants))
        if self.loans:
            self.writers[0].run(self.loans)
        self.restore(between(grants, triggers) + self.dump.properties)
        if refreshes := [entry for entry in entries if entry.kind == refresh]:
            # Under the database's own settings: a view's query may depend on its time zone.
            session = self.target.connect(self.staging, self.database.charset, UNHINDERED)
            analyses = [
                Entry("statistics for", view.label, f"ANALYZE {view.name};")
                for view in self.contents.materialized_views
            ]
            self._run([session], ([entry] for entry in refreshes + analyses))
            session.close()
        self.restore(between(triggers, None))
