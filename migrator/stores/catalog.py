"""What a database holds, in terms that every engine shares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from tenancy.engines.sqlite.connection import ident

__all__ = ["Catalog", "Column", "ForeignKey", "Form", "Kind", "Link", "Table", "ident", "literal"]

T = TypeVar("T")
# How a UUID is stored: in a type of its own, as 36 characters, or as 32 digits.
Form = Literal["uuid", "text", "hex"]
Kind = Literal["integer", "text", "uuid", "json", "other"]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Column:
    name: str
    type: str = "text"
    holds_text: bool = True
    max_length: int | None = None
    generated: bool = False
    # Of the elements, in an array.
    kind: Kind = "text"
    array: bool = False
    default: str = ""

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
    primary_key: tuple[str, ...] = ()


@dataclass(frozen=True)
class ForeignKey:
    name: str
    child: Table
    parent: Table
    # Each of the child's columns, with the parent's that it points at.
    pairs: tuple[tuple[Column, Column], ...]
    # Whether the engine vouches that every row obeys it.
    enforced: bool = False


@dataclass(frozen=True)
class Link:
    """A column, or some of its rows, holding one family's IDs."""

    table: Table
    column: Column
    family: str
    kind: Literal["key", "mandatory", "historical"]
    where: str = ""
    prefix: str = ""
    form: Form = "text"

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column.name}"

    @property
    def mapping(self) -> str:
        """The name of its targets, which are spelt as it stores them."""
        return f"{self.family} as hex" if self.form == "hex" else self.family

    @property
    def values(self) -> str:
        """A relation with one `value` for each ID that it holds."""
        value = f"unnest({self.column.sql})" if self.column.array else self.column.sql
        where = f" WHERE {self.condition}" if self.condition else ""
        return f"(SELECT {value} AS value FROM {self.table.sql}{where}) AS held"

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
    has_uuid_type: bool = False
    # Of each partition or heir.
    parents: dict[Table, Table] = field(default_factory=dict)

    def _find(self, named: Mapping[str, T], name: str) -> T | None:
        if name in named or not self.ignores_case:
            return named.get(name)
        return next((each for key, each in named.items() if key.lower() == name.lower()), None)

    def table(self, name: str) -> Table | None:
        return self._find(self.tables, name)

    def column(self, table: Table, name: str) -> Column | None:
        return self._find(table.columns, name)

    def origin(self, table: Table, column: Column) -> tuple[Table, Column]:
        """The table that a partition or an heir has the column from."""
        while (parent := self.parents.get(table)) and column.name in parent.columns:
            table = parent
        return table, table.columns.get(column.name, column)
