"""Reading a file for a rebuild. A column's declared type is only a hint of what it holds."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from decimal import Decimal

from tenancy.engines.base import RESERVED_PREFIX, Artifact
from tenancy.engines.portable import (
    Batch,
    Column,
    Counters,
    Kind,
    Shape,
    Source,
    Tables,
    Values,
    in_batches,
)
from tenancy.engines.sqlite import catalog, fence
from tenancy.engines.sqlite.connection import Server, ident
from tenancy.engines.verification import cannot_hold

# The first of these that the declared type holds.
KINDS: dict[str, Kind] = {
    "bool": "boolean", "int": "integer", "char": "text", "text": "text", "blob": "binary",
    "real": "float", "floa": "float", "doub": "float", "dec": "decimal", "numeric": "decimal",
}  # fmt: skip
OBJECTS = """
    SELECT iif(type = 'table', 'virtual table', type) || ' ' || name FROM sqlite_master
    WHERE (type IN ('view', 'trigger') OR type = 'table' AND rootpage = 0) AND name NOT GLOB ?
"""


def kind_of(declared: str) -> Kind:
    return next((kind for word, kind in KINDS.items() if word in declared), "text")


def spelled(value: float, column: Column) -> str:
    """A decimal is stored as a float. Past 15 digits it is noise, unless the target has room."""
    if column.kind != "decimal":
        return repr(value)
    short = format(value, ".15g")
    if float(short) == value:
        return short
    has_room = (
        column.places and len(format(Decimal(repr(value)), "f").partition(".")[2]) <= column.places
    )
    return repr(value) if has_room else short


def as_text(table: Shape, column: Column, values: Values) -> Values:
    types = set(map(type, values)) - {type(None)}
    if column.kind == "verbatim" or types <= {str}:
        return values
    if bytes in types and column.kind != "binary":
        raise cannot_hold(f"{table.name}.{column.name}", "it is binary")
    if types == {int} and None not in values:
        return list(map(str, values))
    return [
        spelled(value, column)
        if type(value) is float
        else str(value)
        if type(value) is int
        else value
        for value in values
    ]


class SqliteTables(Tables):
    def __init__(self, server: Server, database: str) -> None:
        self.server, self.database = server, database
        self.held = ExitStack()
        self.connection = self.held.enter_context(server.open(database))

    def shapes(self) -> dict[str, Shape]:
        with self.server.translated(self.database):
            # A foreign key may spell its parent in another letter case.
            names = {name.lower(): name for name in catalog.user_tables(self.connection)}
            return {name: self._shape(name, names) for name in names.values()}

    def _shape(self, name: str, names: dict[str, str]) -> Shape:
        run = self.connection.execute
        columns = run(
            "SELECT name, lower(type), hidden, pk FROM pragma_table_xinfo(?)", [name]
        ).fetchall()
        parents = run('SELECT lower("table") FROM pragma_foreign_key_list(?)', [name])
        return Shape(
            name,
            [
                Column(each, declared, kind_of(declared), bool(hidden))
                for each, declared, hidden, _ in columns
            ],
            [each for each, *_, place in sorted(columns, key=lambda column: column[3]) if place],
            parents={names[parent] for (parent,) in parents if parent in names},
        )

    def objects(self) -> set[str]:
        return {name for (name,) in self.connection.execute(OBJECTS, [f"{RESERVED_PREFIX}*"])}

    def counters(self) -> Counters:
        if "sqlite_sequence" not in catalog.stored_tables(self.connection):
            return {}
        query = """SELECT s.name, c.name, s.seq FROM sqlite_sequence s, pragma_table_info(s.name) c
                   WHERE c.pk"""
        return {(table, column): last for table, column, last in self.connection.execute(query)}

    def read(
        self, table: Shape, columns: Sequence[Column], batch_rows: int, ordered: bool
    ) -> Iterator[Batch]:
        names = [ident(column.name) for column in columns]
        large = [each for each in columns if kind_of(each.type) in ("text", "binary")]
        sizes = "".join(f" + ifnull(length({ident(each.name)}), 0)" for each in large[:500])
        query = f"SELECT {', '.join(names)}, 0{sizes} FROM {ident(table.name)}"
        if ordered:
            query += f" ORDER BY {', '.join([*map(ident, table.key)] or names)}"
        with self.server.translated(self.database):
            for batch in in_batches(self.connection.execute(query), batch_rows):
                yield [as_text(table, *each) for each in zip(columns, batch, strict=True)]

    def close(self) -> None:
        self.held.close()


class SqliteSource(SqliteTables, Source):
    def __init__(self, server: Server, fenced: Artifact) -> None:
        super().__init__(server, fenced.name)
        self.guard = fence.Guard(server, fenced, self.connection)

    def confirm_fence(self) -> None:
        self.guard.confirm()
