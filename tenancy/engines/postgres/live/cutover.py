"""The work on the two servers between the fence and the switch."""

import threading
from dataclasses import replace

from tenancy.engines.base import TableProgress
from tenancy.engines.postgres import large_objects, sequences, transfer
from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.connection import Session
from tenancy.engines.postgres.live import snapshots
from tenancy.engines.postgres.live.stream import Stream
from tenancy.engines.postgres.live.watch import Watch

# It changes when the target replays a TRUNCATE ... RESTART IDENTITY, which undoes `prepare`.
SEQUENCE_STORAGE = "SELECT sum(pg_relation_filenode(seqrelid)::bigint) FROM pg_sequence"


class Attempt:
    """Runs on another thread, so that the job's own can lift the fence whatever has hung."""

    def __init__(
        self,
        source: Session,
        stream: Stream,
        watch: Watch,
        late: list[Table],
        counters: list[str],
        search_path: str,
    ) -> None:
        self.source, self.target, self.stream, self.watch = source, stream.receiver, stream, watch
        self.late, self.counters, self.search_path = late, counters, search_path
        self.doing = "writing the marker"
        self._decision = threading.Lock()

    def prepare(self) -> None:
        """Most sequences will not have moved by the pause, and are not set again in it."""
        self.storage = self.target.value(SEQUENCE_STORAGE)
        self.values = sequences.read_sequences(self.source, self.counters, often=True)
        sequences.write_sequences(self.target, self.values)
        self.watch.require_same_schema(self.source)

    def perform(self) -> None:
        source, target = self.source, self.target
        self.stream.send_marker(source)
        self.doing = "looking for DDL and reading the sequences"
        self.watch.require_same_schema(source)
        values = sequences.read_sequences(source, self.counters, often=True)
        self.source_snapshot = snapshots.export(source)
        self.doing = "waiting for the target to catch up"
        self.stream.await_marker(mend=False)

        self.doing = "copying what replication cannot carry"
        target.run(f"BEGIN; SET LOCAL search_path = {self.search_path}")
        self._copy_late()
        if target.value(SEQUENCE_STORAGE) != self.storage:
            self.values = {}
        sequences.write_sequences(target, dict(values.items() - self.values.items()))
        # Having written, the commit waits for the disk, and so do the replicated ones before it.
        target.run(f"{self.stream.restore_muted} DELETE FROM {self.stream.name}.marker")
        if self._decision.acquire(blocking=False):
            self.doing = "committing on the target"
            target.run("COMMIT")
            self.target_snapshot = snapshots.export(target)

    def abandon(self) -> bool:
        """False once it is committing: after that, replication cannot be resumed."""
        if abandoned := self._decision.acquire(blocking=False):
            self.source.interrupt()
            self.target.interrupt()
        return abandoned

    def close(self) -> None:
        self.source.close()
        self.target.close()

    def _copy_late(self) -> None:
        emptying = "".join(f"DELETE FROM {table.rows};" for table in self.late)
        self.target.run(f"{emptying} SELECT lo_unlink(oid) FROM pg_largeobject_metadata")
        for table in self.late:
            # With no size it is not truncated, which a foreign key would refuse.
            small = replace(table, size=0)
            transfer.copy_table(self.source, self.target, small, TableProgress(table.label, 0))
        large_objects.copy(self.source, self.target, TableProgress(large_objects.LABEL, 0))
