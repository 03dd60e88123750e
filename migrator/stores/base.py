"""The contract between the conversion and a database engine."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal

from migrator.stores.catalog import Catalog, ForeignKey, Table
from migrator.stores.change import Change
from migrator.stores.shapes import Reshaped

PAGE_ROWS = 1000

Row = Sequence[Any]
# Family, then retired ID, then UUID.
Targets = Mapping[str, Mapping[str, str]]


def triples(targets: Targets) -> Iterator[tuple[str, str, str]]:
    return ((family, old, new) for family, ids in targets.items() for old, new in ids.items())


class Store(ABC):
    """One connection to one database. Driver errors leave `reading` and `writing` translated."""

    engine: ClassVar[Literal["sqlite", "postgres"]]
    # What a profile's schema script calls `$int`, `$time` and so on.
    dialect: ClassVar[Mapping[str, str]]
    # A column, as something that compares byte by byte.
    bytewise: ClassVar[str]
    # A condition that about one row in so many meets.
    one_in: ClassVar[str]
    # Whether a column can hold nothing but its declared type.
    is_typed: ClassVar[bool]
    # Whether it is connected with more rights than the database's own application has.
    borrows_rights = False

    @abstractmethod
    def close(self) -> None: ...

    # Transactions

    @abstractmethod
    def reading(self) -> AbstractContextManager[None]:
        """One read-only snapshot."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """One transaction under the migration lock. It is rolled back unless `commit` is called."""

    @abstractmethod
    def commit(self) -> None: ...

    # Statements

    @abstractmethod
    def run(self, statement: str) -> None: ...

    @abstractmethod
    def rows(self, query: str) -> list[Any]: ...

    @abstractmethod
    def pages(self, query: str, size: int = PAGE_ROWS) -> Iterator[list[Any]]: ...

    @abstractmethod
    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None: ...

    @abstractmethod
    def problem_with(self, query: str) -> str:
        """Why the engine would not run it, if it would not. The transaction goes on."""

    def count(self, table: Table) -> int:
        return int(self.rows(f"SELECT count(*) FROM {table.sql}")[0][0])

    # Looking

    @abstractmethod
    def catalog(self) -> Catalog: ...

    @abstractmethod
    def is_empty(self) -> bool: ...

    @abstractmethod
    def other_clients(self) -> list[str]:
        """Whoever else could write, where the engine can tell."""

    @abstractmethod
    def dangling(self, known: Catalog) -> Iterator[tuple[ForeignKey, str]]:
        """Values that break a foreign key, where the engine lets them be stored."""

    @abstractmethod
    def obstacles(self, tables: Collection[Table]) -> list[str]:
        """Why these tables could not be altered, as issue lines."""

    @abstractmethod
    def stale_copies(self, tables: Collection[Table], reshaped: Collection[Change]) -> list[str]:
        """What keeps a copy of these tables' rows and will not follow them, as notice lines."""

    @abstractmethod
    def rehearse(self, changes: Collection[Change], targets: Targets) -> list[str]:
        """The constraints that the new values would break, as issue lines. Writes nothing."""

    @abstractmethod
    def casualties(self, changes: Collection[Change]) -> tuple[list[str], list[str]]:
        """What `reshape` would break: issue lines, and notice lines. Writes nothing."""

    # Changing

    @abstractmethod
    def lock(self, tables: Collection[Table]) -> None: ...

    @abstractmethod
    def create_table(self, name: str, columns: str, owned_like: Table) -> str:
        """Unless it exists. Returns its qualified name."""

    @abstractmethod
    def without_triggers(self, tables: Collection[Table]) -> AbstractContextManager[None]: ...

    @abstractmethod
    def without_foreign_keys(self, keys: Collection[ForeignKey]) -> AbstractContextManager[None]:
        """Neither enforced nor cascading inside the block, and checked at its end."""

    @abstractmethod
    def load_targets(self, targets: Targets) -> None: ...

    @abstractmethod
    def create_staging(self, name: str, table: Table) -> str:
        """A temporary table of `xolo_row`, a locator, and `xolo_new`. Returns its full name."""

    @abstractmethod
    def rewrite(self, change: Change, rows: int) -> None: ...

    @abstractmethod
    def reshape(
        self, changes: Collection[Change], targets: Targets, originals: Mapping[str, str]
    ) -> Reshaped:
        """In place of `load_targets` and `rewrite`, where types change too. Keeps the rows' order.

        A definition that is among the keys of `originals` is made again from its value.
        """

    def claim_gateway_lock(self) -> None:  # noqa: B027
        """Where the gateway keeps its migration lock in the store."""

    def remove_gateway_lock(self) -> None:  # noqa: B027
        """If a conversion put it there."""
