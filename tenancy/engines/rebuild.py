"""A copy whose schema comes from the tenant's migrations, and whose rows suit any engine."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing

from tenancy.engines import rebuild_plan
from tenancy.engines.base import Artifact, Clone, Engine, Login, Observer, TableProgress
from tenancy.engines.portable import Batch
from tenancy.engines.rebuild_plan import Pair
from tenancy.engines.values import Digest, UnreadableValue, for_column
from tenancy.engines.verification import Checksum, cannot_hold, require_equal_rows

VERIFY_ROWS = 1000
# Given the name of the new database and of the source's tables.
Migrate = Callable[[str, Collection[str]], None]


def add(digest: Digest, batch: Batch, pair: Pair) -> Batch:
    try:
        return digest.add(batch)
    except UnreadableValue as error:
        raise cannot_hold(
            f"{pair.source.name}.{error.column.name}", f"it is no exact {error.column.kind}"
        ) from None


class Rebuild(Clone):
    def __init__(
        self,
        engines: tuple[Engine, Engine],
        fenced: Artifact,
        arrival: tuple[str, Login],
        migrate: Migrate,
        batch_rows: int,
        observer: Observer,
    ) -> None:
        self.source_engine, self.target_engine = engines
        self.fence, self.arrival, self.migrate = fenced, arrival, migrate
        self.batch_rows, self.observer = batch_rows, observer
        self.held = ExitStack()
        self.progress: dict[str, TableProgress] = {}
        self.digests: dict[str, Digest] = {}

    def read_source(self) -> None:
        self.source = self.held.enter_context(closing(self.source_engine.open_rows(self.fence)))

    def create_target(self) -> None:
        self.target = self.held.enter_context(closing(self.target_engine.new_rows(*self.arrival)))

    def copy_schema(self) -> None:
        self.migrate(self.target.name, self.source.shapes().keys())
        same_engine = self.source_engine.dialect == self.target_engine.dialect
        self.pairs = rebuild_plan.plan(self.source, self.target, same_engine)
        for pair in self.pairs:
            self.progress[pair.source.name] = TableProgress(pair.source.name, pair.source.estimate)

    def copy_rows(self) -> None:
        # The migrations may have seeded rows.
        self.target.empty([pair.target for pair in reversed(self.pairs)])
        for pair in self.pairs:
            stored = [column for column in pair.written if not column.generated]
            self.target.write(pair.target, stored, self._batches(pair))
            self.progress[pair.source.name].state = "copied"
        self._tick()
        self.target.restore()

    def copy_sequences(self) -> int:
        return self.target.advance(self.source.counters())

    def verify(self) -> dict[str, int]:
        for pair in self.pairs:
            name, found = pair.source.name, Digest(pair.written)
            for batch in self.target.read(pair.target, pair.written, VERIFY_ROWS, ordered=False):
                add(found, batch, pair)
                self._tick()
            expected = self.digests[name]
            if expected.rows == found.rows and (changed := expected.differing_columns(found)):
                raise cannot_hold(f"{name}.{changed[0]}", "the copy has a different checksum")
            require_equal_rows(
                *({name: Checksum(each.rows, each.total)} for each in (expected, found))
            )
        return {name: digest.rows for name, digest in self.digests.items()}

    def publish(self) -> None:
        self.target.publish()
        self.source.confirm_fence()

    def close(self) -> None:
        self.held.close()

    def _tick(self) -> None:
        self.observer.tick(self.progress.values())

    def _batches(self, pair: Pair) -> Iterator[Batch]:
        progress = self.progress[pair.source.name]
        digest = self.digests[pair.source.name] = Digest(pair.read)
        progress.state = "copying"
        size = pair.batch_rows(self.batch_rows)
        for batch in self.source.read(pair.source, pair.read, size, ordered=True):
            yield [
                for_column(column, values)
                for column, values in zip(pair.written, add(digest, batch, pair), strict=True)
                if not column.generated
            ]
            progress.rows = digest.rows
            self._tick()
