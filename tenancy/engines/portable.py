"""What a rebuild asks of an engine: tables and rows in a form that every engine understands."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

# What a column's values mean. `verbatim` is for a type that is the same on both sides: whatever
# the engine reads, it must write back unchanged.
Kind = Literal[
    "text", "integer", "decimal", "float", "single", "boolean", "binary", "uuid", "json",
    "datetime", "date", "time", "duration", "verbatim",
]  # fmt: skip

# One column of a batch: None, bytes where it is binary, and otherwise text. A moment is in UTC,
# and a duration in microseconds.
Values = Sequence[Any]
Batch = Sequence[Values]
# The last number that a counter gave out, by its table and column.
Counters = Mapping[tuple[str, str], int]

# A batch of large values is cut short at about this size.
BATCH_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    kind: Kind
    generated: bool = False
    # On the source: how many decimal places the target's column keeps.
    places: float = 0


@dataclass
class Shape:
    name: str
    columns: list[Column] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    estimate: int = 0
    parents: set[str] = field(default_factory=set)
    # The parents whose foreign keys cannot be deferred.
    strict_parents: set[str] = field(default_factory=set)


class Tables(ABC):
    @abstractmethod
    def shapes(self) -> dict[str, Shape]: ...

    @abstractmethod
    def objects(self) -> set[str]:
        """All that is not a table or an index, such as "view totals" or "trigger audit"."""

    @abstractmethod
    def counters(self) -> Counters: ...

    @abstractmethod
    def read(
        self, table: Shape, columns: Sequence[Column], batch_rows: int, ordered: bool
    ) -> Iterator[Batch]:
        """If `ordered`: by the key or, where there is none, by every column."""

    @abstractmethod
    def close(self) -> None: ...


class Source(Tables):
    """A fenced database."""

    @abstractmethod
    def confirm_fence(self) -> None: ...


class Target(Tables):
    """A new, journalled database. The methods are called in this order."""

    # The name under which the migrations reach it.
    name: str

    @abstractmethod
    def empty(self, children_first: Sequence[Shape]) -> None:
        """Also set aside its triggers, foreign keys and whatever else would hinder the load."""

    @abstractmethod
    def write(self, table: Shape, columns: Sequence[Column], batches: Iterable[Batch]) -> None: ...

    @abstractmethod
    def restore(self) -> None:
        """Put back what was set aside, check every foreign key, and analyse."""

    @abstractmethod
    def advance(self, counters: Counters) -> int:
        """Move each counter past its column's values and the given number. Returns how many."""

    @abstractmethod
    def publish(self) -> None:
        """Make it durable under its real name, and test the tenant's login."""


def in_batches(rows: Iterable[Sequence[Any]], batch_rows: int) -> Iterator[Batch]:
    """From rows whose last value is their size in bytes, which is left out."""
    held, size = [], 0
    for row in rows:
        held.append(row)
        size += row[-1]
        if len(held) == batch_rows or size > BATCH_BYTES:
            yield list(zip(*held, strict=True))[:-1]
            held, size = [], 0
    if held:
        yield list(zip(*held, strict=True))[:-1]
