"""Copying a fenced database: tables, rows in parallel, indexes, and then whatever runs code."""

import threading
from collections import Counter
from functools import partial

from tenancy.engines.base import Artifact, Clone, CloneRequest, Observer, TableProgress
from tenancy.engines.mysql import (
    catalog,
    grants,
    ledger,
    pieces,
    provision,
    restore,
    roles,
    sequences,
    transfer,
)
from tenancy.engines.mysql.checksum import by_table, checksum
from tenancy.engines.mysql.connection import A_YEAR, Server, Session, ident, literal
from tenancy.engines.mysql.dialect import Dialect
from tenancy.engines.mysql.dump import Definition
from tenancy.engines.mysql.intake import Intake
from tenancy.engines.mysql.inventory import read_inventory
from tenancy.engines.mysql.pieces import Piece
from tenancy.engines.mysql.witness import Witness
from tenancy.engines.verification import Checksum, require_equal_rows, require_equal_schemas, some
from tenancy.engines.workers import Crew
from tenancy.errors import VerificationFailed

# A table's checksum and its ALTER TABLE wait for each other, however long either takes.
PATIENT = {"lock_wait_timeout": A_YEAR}


class MysqlClone(Clone):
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
        self.name = request.database
        self.progress: dict[str, TableProgress] = {}
        self.source_sums: dict[Piece, Checksum] = {}
        self.target_sums: dict[Piece, Checksum] = {}
        # For the large tables: clauses of ALTER TABLE that wait until the rows are in.
        self.indexes: dict[str, list[str]] = {}
        self.foreign_keys: dict[str, list[str]] = {}
        self.counting = threading.Condition()
        self.crew = Crew(2 * request.parallelism, self.tick)

    def read_source(self) -> None:
        self.readers = self.connect(self.source)
        self.inspector = reader = self.readers[0]
        self.witness = Witness(self.source, self.fence, reader)
        self.dialect = Dialect(self.source, self.target)
        self.definitions = [self.dialect.translate(each) for each in self.witness.definitions]
        self.collation = self.dialect.collation(self.witness.database.default_collation_name)
        self.tables = [table for table in self.witness.tables if table.holds_rows]
        self.large = {table.name: table for table in self.tables if pieces.is_large(reader, table)}
        self.pieces = [
            *(piece for table in self.large.values() for piece in pieces.cut(reader, table)),
            *(Piece(table) for table in self.tables if table.name not in self.large),
        ]
        self.progress = {each.name: TableProgress(each.name, each.estimate) for each in self.tables}

    def create_target(self) -> None:
        with roles.taking_turns(self.target):
            self.plan = self.plan_roles()
            roles.create_missing(self.source, self.target, self.plan, self.request.login)
        provision.create(self.target, self.name, self._database_options())
        self.intake = Intake(self.target, self.name, self.tables)
        self.writers = self.connect_writers()

    def plan_roles(self) -> roles.RolePlan:
        definers = {each.definer for each in self.definitions if each.definer}
        return roles.plan_roles(self.source, self.target, definers, self.request)

    def connect_writers(self) -> list[Session]:
        return [self.intake.unhindered(writer) for writer in self.connect(self.target)]

    def copy_schema(self) -> None:
        references = catalog.read_references(self.inspector, self.name) if self.large else []
        tables = []
        for definition in self.of_kind("TABLE"):
            name = definition.name
            if name in self.large and restore.can_index_later(
                self.large[name], definition, references
            ):
                definition, self.indexes[name], self.foreign_keys[name] = restore.without_indexes(
                    definition
                )
            tables.append(definition)
        self.crew.run(self.writers, self.of_kind("SEQUENCE"), restore.create)
        self.crew.run(self.writers, tables, restore.create)

    def copy_rows(self) -> None:
        self.with_wide_rows: list[Piece] = []
        pairs = list(zip(self.readers, self.writers, strict=True))
        with self.intake.loaders_beside(self.writers):
            copies = pieces.joined(self.pieces, self.intake.takes_turns)
            self.unfinished = Counter(piece.table.name for piece in copies)
            self.under_way = self.unfinished.copy()
            # The checksums come last, to fill the time in which the largest table is indexed.
            tasks = [
                *(partial(self._start_piece, piece) for piece in copies),
                *(partial(self._sum_source, piece) for piece in self.pieces),
                *(partial(self._sum_target_early, piece) for piece in reversed(self.pieces)),
            ]
            workers = pairs[: pieces.useful_workers(copies)]
            self.crew.run(workers, tasks, lambda pair, task: task(pair))
        # On one pair of sessions, so that memory holds one huge row at a time.
        self.crew.run(pairs[:1], self.with_wide_rows, self._complete_piece)
        self.crew.run(self.writers[:1], [None], self._finish_schema)
        grants.give(self.target, self.name, self.plan.grants)
        paused = ledger.recall(self.source, self.fence.token, "event")
        ledger.remember(self.target, "event", paused)

    def copy_sequences(self) -> int:
        names = [each.name for each in self.of_kind("SEQUENCE")]
        self.sequences = sequences.copy_sequences(self.inspector, self.writers[0], names)
        return len(names) + sum(column.counts for each in self.tables for column in each.columns)

    def verify(self) -> dict[str, int]:
        schemas: dict[Session, dict[str, object]] = {}

        def read_schema(session: Session, _: object) -> None:
            schemas[session] = self.read_schema(session)

        reader, writer = self.inspector, self.writers[0]
        reading = self.crew.start([reader], [None], read_schema)
        left = [piece for piece in self.pieces if piece not in self.target_sums]
        self.crew.run(self.writers, left, self._sum_target)
        copied = by_table(self.target_sums)
        require_equal_rows(by_table(self.source_sums), copied)
        self.crew.finish(reading + self.crew.start([writer], [None], read_schema))
        arrived = sequences.read_sequences(writer, self.sequences)
        require_equal_schemas(
            schemas[reader] | sequences.as_inventory(self.sequences),
            schemas[writer] | sequences.as_inventory(arrived),
        )
        if lost := self.plan.grants - grants.read(self.target, self.name):
            names = {f"{grant.privilege} for {grant.account}" for grant in lost}
            raise VerificationFailed(f"the copy lacks some privileges: {some(names)}.")
        return {name: each.rows for name, each in copied.items()}

    def publish(self) -> None:
        provision.publish(self.target, self.name, self.tables, self.request.login)
        self.witness.require_unchanged(by_table(self.source_sums))
        sequences.catch_up(self.inspector, self.writers[0], self.sequences)

    def close(self) -> None:
        # A session may be closed only once no thread is using it.
        self.source.interrupt()
        self.target.interrupt()
        self.crew.close()

    def connect(self, server: Server) -> list[Session]:
        return [server.connect(self.name) for _ in range(self.request.parallelism)]

    def tick(self) -> None:
        self.observer.tick(self.progress.values())

    def of_kind(self, *kinds: str) -> list[Definition]:
        return [each for each in self.definitions if each.kind in kinds]

    def _database_options(self) -> str:
        database, options = self.witness.database, f"COLLATE {ident(self.collation)}"
        if self.target.is_mariadb and (comment := getattr(database, "schema_comment", "")):
            options += f" COMMENT {literal(comment)}"
        if not self.target.is_mariadb and getattr(database, "default_encryption", "") == "YES":
            options += " ENCRYPTION 'Y'"
        return options

    def _count(self, table: str, rows: int) -> None:
        with self.counting:
            self.progress[table].rows += rows

    def copy_narrow_rows(self, reader: Session, writer: Session, piece: Piece) -> bool:
        inserts = self.intake.inserts(writer, piece.table, partial(self._count, piece.table.name))
        return transfer.copy_narrow_rows(reader, piece, inserts)

    def copy_wide_rows(self, reader: Session, writer: Session, piece: Piece) -> None:
        transfer.copy_wide_rows(reader, writer, piece, partial(self._count, piece.table.name))

    def measure(self, session: Session, piece: Piece) -> Checksum:
        return checksum(session, piece)

    def read_schema(self, session: Session) -> dict[str, object]:
        return read_inventory(session, self.name, self.dialect)

    def _sum_source(self, piece: Piece, pair: tuple[Session, Session]) -> None:
        self.source_sums[piece] = self.measure(pair[0], piece)

    def _sum_target(self, writer: Session, piece: Piece) -> None:
        self.target_sums[piece] = self.measure(writer, piece)

    def _sum_target_early(self, piece: Piece, pair: tuple[Session, Session]) -> None:
        """Only while an index is being built. After that, more sessions share what is left."""
        name = piece.table.name
        if name not in self.large:
            return
        with self.counting:
            # Every copy was started before this task, so the wait ends.
            self.counting.wait_for(lambda: not self.under_way[name])
        has_wide_rows = any(each.table.name == name for each in self.with_wide_rows)
        if self.indexes and not has_wide_rows:
            pair[1].set(PATIENT)
            self._sum_target(pair[1], piece)

    def _start_piece(self, piece: Piece, pair: tuple[Session, Session]) -> None:
        name = piece.table.name
        self.progress[name].state = "copying"
        try:
            if has_wide_rows := self.copy_narrow_rows(*pair, piece):
                self.with_wide_rows.append(piece)
        finally:
            with self.counting:
                self.under_way[name] -= 1
                self.counting.notify_all()
        if not has_wide_rows:
            self._finish_piece(pair[1], name)

    def _complete_piece(self, pair: tuple[Session, Session], piece: Piece) -> None:
        self.copy_wide_rows(*pair, piece)
        self._finish_piece(pair[1], piece.table.name)

    def _finish_piece(self, writer: Session, table: str) -> None:
        with self.counting:
            self.unfinished[table] -= 1
            if self.unfinished[table]:
                return
        self.progress[table].state = "copied"
        self._index(writer, table)

    def _index(self, writer: Session, table: str) -> None:
        if table in self.large:
            writer.set(PATIENT)
        restore.add(writer, table, self.indexes.get(table, []))
        writer.run(f"ANALYZE TABLE {ident(table)}")
        self.indexes.pop(table, None)

    def _finish_schema(self, writer: Session, _: object) -> None:
        for table, clauses in self.foreign_keys.items():
            restore.add(writer, table, clauses)
        routines = self.of_kind("FUNCTION", "PROCEDURE", "PACKAGE", "PACKAGE BODY")
        restore.create_code(writer, self.name, self.collation, routines)
        restore.create_views(writer, self.of_kind("VIEW"))
        # The fence disabled the events, and so they arrive. They start after the switch.
        restore.create_code(writer, self.name, self.collation, self.of_kind("TRIGGER", "EVENT"))
