"""The work on the target between the fence and the switch."""

from collections.abc import Sequence

from tenancy.engines.mysql import catalog, provision, restore, sequences, transfer
from tenancy.engines.mysql.catalog import Table
from tenancy.engines.mysql.checksum import checksum
from tenancy.engines.mysql.connection import Server, Session, ident, named
from tenancy.engines.mysql.dump import Definition
from tenancy.engines.mysql.live.gate import begin_snapshot
from tenancy.engines.mysql.pieces import Piece
from tenancy.engines.verification import Checksum, require_equal_rows

DDL = r"^[[:space:]]*(/[*].*[*]/[[:space:]]*)?(alter|create|drop|rename|truncate)[[:space:]]"


def is_running_ddl(server: Server, database: str) -> bool:
    """It is logged only when it ends, which could be after the last marker."""
    where = f"{named('db', database)} AND info REGEXP '{DDL}'"
    return bool(server.admin.rows(f"SELECT 1 FROM information_schema.processlist WHERE {where}"))


def read_counters(session: Session, database: str) -> dict[str, int]:
    counting = "AND auto_increment IS NOT NULL"
    rows = catalog.listing(session, "tables", database, "table_name, auto_increment", counting)
    return {row.table_name: row.auto_increment for row in rows}


class Attempt:
    """On sessions of its own, which the job's thread can cut if the time runs out."""

    def __init__(
        self,
        reader: Session,
        writers: list[Session],
        database: str,
        collation: str,
        late: Sequence[Table],
        triggers: Sequence[Definition],
        sequence_names: Sequence[str],
        flushes: bool,
    ) -> None:
        """`triggers` are those of the late tables."""
        self.reader, self.writers, self.writer = reader, writers, writers[0]
        self.database, self.collation, self.flushes = database, collation, flushes
        self.late, self.triggers, self.sequence_names = late, triggers, sequence_names
        self.doing = "copying what replication cannot carry"

    def prepare(self) -> None:
        for trigger in self.triggers:
            self.writer.run(f"DROP TRIGGER IF EXISTS {ident(trigger.name)}")
        for table in self.late:
            self.writer.run(f"TRUNCATE TABLE {table.sql}")
        # Most will not have moved by the pause, and are not set again in it.
        self.positions = sequences.copy_sequences(self.reader, self.writer, self.sequence_names)
        self._advance_counters(read_counters(self.reader, self.database))

    def perform(self, counters: dict[str, int]) -> None:
        self.late_sums = self._copy_late()
        restore.create_code(self.writer, self.database, self.collation, self.triggers)
        self.doing = "setting the sequences"
        self._advance_counters(counters)
        sequences.catch_up(self.reader, self.writer, self.positions)
        self.doing = "waiting for the target's disk"
        if self.flushes:
            provision.flush(self.writer, self.database, self.late)
        begin_snapshot(self.writers)

    def interrupt(self) -> None:
        for session in (self.reader, *self.writers):
            session.interrupt()

    def close(self) -> None:
        for session in (self.reader, *self.writers):
            session.close()

    def _copy_late(self) -> dict[str, Checksum]:
        """They have no snapshot, so they are compared here."""
        read, written = {}, {}
        for table in self.late:
            piece = Piece(table)
            inserts = transfer.Inserts(self.writer, table, table.written, lambda _: None)
            if transfer.copy_narrow_rows(self.reader, piece, inserts):
                transfer.copy_wide_rows(self.reader, self.writer, piece, lambda _: None)
            read[table.name] = checksum(self.reader, piece)
            written[table.name] = checksum(self.writer, piece)
        require_equal_rows(read, written)
        return read

    def _advance_counters(self, wanted: dict[str, int]) -> None:
        """Replayed rows advance them, but an insert that was rolled back is in no log."""
        for table, value in read_counters(self.writer, self.database).items():
            if value < wanted.get(table, 0):
                self.writer.run(f"ALTER TABLE {ident(table)} AUTO_INCREMENT = {wanted[table]}")
