"""What a database holds, in terms that every engine shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from tenancy.engines.sqlite.connection import ident

__all__ = ["Catalog", "Column", "ForeignKey", "Link", "Table", "ident", "literal"]

T = TypeVar("T")


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Column:
    name: str
    type: str = "text"
    holds_text: bool = True
    max_length: int | None = None
    generated: bool = False

    @property
    def sql(self) -> str:
        return ident(self.name)

    @property
    def text(self) -> str:
        return f"CAST({self.sql} AS text)"


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    # Qualified, so that no temporary table can stand in for it.
    sql: str
    columns: dict[str, Column]
    # An expression that identifies a row until the table is written, whatever its keys are.
    locator: str
    readable: bool = True


@dataclass(frozen=True)
class ForeignKey:
    name: str
    child: Table
    parent: Table
    # Each of the child's columns, with the parent's that it points at.
    pairs: tuple[tuple[Column, Column], ...]


@dataclass(frozen=True)
class Link:
    """A column, or some of its rows, holding one family's IDs."""

    table: Table
    column: Column
    family: str
    kind: Literal["key", "mandatory", "historical"]
    where: str = ""
    prefix: str = ""

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column.name}"

    @property
    def condition(self) -> str:
        tests = [f"({self.where})"] if self.where else []
        if self.prefix:
            # Not left to the profile's LIKE, which ignores letter case on SQLite.
            start = f"substr({self.column.text}, 1, {len(self.prefix)})"
            tests.append(f"{start} = {literal(self.prefix)}")
        return " AND ".join(tests)

    @property
    def old_id(self) -> str:
        text = self.column.text
        return f"substr({text}, {len(self.prefix) + 1})" if self.prefix else text


@dataclass
class Catalog:
    tables: dict[str, Table]
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    ignores_case: bool = False

    def _find(self, named: Mapping[str, T], name: str) -> T | None:
        if name in named or not self.ignores_case:
            return named.get(name)
        return next((each for key, each in named.items() if key.lower() == name.lower()), None)

    def table(self, name: str) -> Table | None:
        return self._find(self.tables, name)

    def column(self, table: Table, name: str) -> Column | None:
        return self._find(table.columns, name)
