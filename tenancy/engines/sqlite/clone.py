"""Copying a fenced file with SQLite's backup API, which includes the commits still in its WAL."""

import os
import shutil
from contextlib import ExitStack

from tenancy.engines.base import Artifact, Clone, Observer, TableProgress
from tenancy.engines.sqlite import catalog, fence, provision
from tenancy.engines.sqlite.checksum import checksum
from tenancy.engines.sqlite.connection import Server, ident
from tenancy.engines.verification import require_equal_rows, require_equal_schemas

PAGES_PER_STEP = 4096


class SqliteClone(Clone):
    def __init__(
        self, source: Server, target: Server, fenced: Artifact, observer: Observer
    ) -> None:
        self.source, self.target = source, target
        self.fence, self.observer = fenced, observer
        self.held = ExitStack()
        self.database = fenced.name

    def read_source(self) -> None:
        self.reader = self.held.enter_context(self.source.open(self.database))
        self.guard = fence.Guard(self.source, self.fence, self.reader)
        self.tables = catalog.user_tables(self.reader)

    def create_target(self) -> None:
        self.staging = provision.stage(self.target, self.database)
        original, copy = self.source.path(self.database), self.target.path(self.staging)
        with self.target.translated(self.database):
            shutil.copymode(original, copy)
            if os.geteuid() == 0:
                os.chown(copy, original.stat().st_uid, original.stat().st_gid)

    def copy_schema(self) -> None:
        """The schema is in the pages that `copy_rows` copies."""

    def copy_rows(self) -> None:
        progress = [TableProgress(name, 0, state="copying") for name in self.tables]
        with self.target.open(self.staging) as writer:
            self.reader.backup(
                writer, pages=PAGES_PER_STEP, progress=lambda *_: self.observer.tick(progress)
            )
        with self.target.write(self.staging) as writer:
            fence.remove_triggers(writer, self.fence.token)
            for table in progress:
                [(table.rows,)] = writer.execute(
                    f"SELECT count(*) FROM {ident(table.name)} NOT INDEXED"
                )
                table.state = "copied"
        self.observer.tick(progress)

    def copy_sequences(self) -> int:
        """They came with the pages, and `verify` compares them as it does any table."""
        if "sqlite_sequence" not in catalog.stored_tables(self.reader):
            return 0
        return int(self.reader.execute("SELECT count(*) FROM sqlite_sequence").fetchone()[0])

    def verify(self) -> dict[str, int]:
        with self.source.translated(self.database):
            schema = catalog.read_schema(self.reader)
            tables = catalog.stored_tables(self.reader)
            expected = {name: checksum(self.reader, name) for name in tables}
        with self.target.open(self.staging) as writer:
            require_equal_schemas(schema, catalog.read_schema(writer))
            require_equal_rows(expected, {name: checksum(writer, name) for name in tables})
        return {name: expected[name].rows for name in self.tables}

    def publish(self) -> None:
        provision.publish(self.target, self.database)
        self.guard.confirm()

    def close(self) -> None:
        self.held.close()
