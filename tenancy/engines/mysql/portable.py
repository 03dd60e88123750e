"""Reading a database for a rebuild."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain

from tenancy.engines.base import Artifact
from tenancy.engines.mysql import catalog, dump, sequences, values
from tenancy.engines.mysql.connection import Server, ident
from tenancy.engines.mysql.witness import Witness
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
from tenancy.engines.values import each
from tenancy.engines.verification import cannot_hold

KINDS: dict[str, Kind] = {
    **dict.fromkeys([*values.INTEGERS, "bit", "year"], "integer"),
    "decimal": "decimal", "float": "single", "double": "float", "json": "json", "uuid": "uuid",
    "datetime": "datetime", "timestamp": "datetime", "date": "date", "time": "time",
    "inet4": "text", "inet6": "text",
}  # fmt: skip
WITHIN_UNICODE = {"", "utf8mb4", "utf8mb3", "latin1"}
ROUTINES = ("FUNCTION", "PROCEDURE", "PACKAGE", "PACKAGE BODY")


def portable(column: catalog.Column) -> Column:
    kind = KINDS.get(column.type, "text" if column.charset else "binary")
    # Two columns hold the same bytes only if their character sets are the same too.
    declared = f"{column.declared} {column.charset}".strip()
    is_flag = column.declared == "tinyint(1)"
    return Column(column.name, declared, "boolean" if is_flag else kind, column.generated)


def selected(column: catalog.Column, kind: Kind) -> str:
    if kind == "verbatim" or not (column.charset or column.type in values.SHORT):
        return values.as_bytes(column, same_type=kind == "verbatim")
    text = f"CONVERT({column.sql} USING utf8mb4)"
    if column.charset in WITHIN_UNICODE:
        return text
    # A byte with no place in Unicode would become "?". What is no UTF-8 is refused instead.
    marks = "CHAR_LENGTH({0}) - CHAR_LENGTH(REPLACE({0}, '?', ''))"
    same = f"{marks.format(text)} <=> {marks.format(f'CONCAT({column.sql})')}"
    return f"IF({same}, CONVERT({text} USING binary), X'FF')"


def as_text(table: Shape, column: Column, read: Values) -> Values:
    try:
        return read if column.kind in ("verbatim", "binary") else each(bytes.decode, read)
    except UnicodeDecodeError:
        raise cannot_hold(f"{table.name}.{column.name}", "it is not valid text") from None


class MysqlTables(Tables):
    def __init__(self, server: Server, database: str) -> None:
        self.server, self.name = server, database
        self.session = server.connect(database)

    @cached_property
    def tables(self) -> dict[str, catalog.Table]:
        return {table.name: table for table in catalog.read_tables(self.session, self.name)}

    def shapes(self) -> dict[str, Shape]:
        shapes = {
            name: Shape(
                name,
                [portable(column) for column in table.columns],
                [column.name for column in table.key],
                table.estimate,
            )
            for name, table in self.tables.items()
            if table.holds_rows
        }
        # No parent is strict: every key is checked once all the rows are in.
        for key in catalog.read_references(self.session, self.name):
            if key.referenced_table_schema == self.name and key.referenced_table_name in shapes:
                shapes[key.table_name].parents.add(key.referenced_table_name)
        return shapes

    def objects(self) -> set[str]:
        return {
            *(
                f"routine {code.name}" if code.kind in ROUTINES else code.label
                for code in dump.read_code(self.session, self.name)
            ),
            *(f"sequence {name}" for name in self.sequence_names()),
            *(f"foreign table {t.name}" for t in self.tables.values() if not t.holds_rows),
        }

    def sequence_names(self) -> list[str]:
        return catalog.table_names(self.session, self.name, ["SEQUENCE"])

    def counters(self) -> Counters:
        listed = catalog.listing(self.session, "tables", self.name, "table_name, auto_increment")
        following = {row.table_name: row.auto_increment or 1 for row in listed}
        return {
            (name, column.name): following[name] - 1
            for name, table in self.tables.items()
            for column in table.columns
            if column.counts
        } | {("", name): sequences.last_value(self.session, name) for name in self.sequence_names()}

    def read(
        self, table: Shape, columns: Sequence[Column], batch_rows: int, ordered: bool
    ) -> Iterator[Batch]:
        stored = self.tables[table.name]
        own = stored.columns_named(column.name for column in columns)
        fields = [selected(mine, column.kind) for mine, column in zip(own, columns, strict=True)]
        sizes = [
            f"IFNULL({values.length(column)}, 0)" for column in own if values.is_string(column)
        ]
        query = f"SELECT {', '.join(fields)}, {' + '.join(sizes[:200]) or 0} FROM {stored.sql}"
        if ordered:
            # Sorting by a large value would overflow the server's sort buffer.
            order = [*map(ident, table.key)] or [
                column.sql if values.most_bytes(column) <= 1024 else f"CRC32({values.raw(column)})"
                for column in own
            ]
            query += f" ORDER BY {', '.join(order)}"
        rows = chain.from_iterable(self.session.stream(query, 1, f"reading {table.name}"))
        for batch in in_batches(rows, batch_rows):
            yield [as_text(table, *pair) for pair in zip(columns, batch, strict=True)]

    def close(self) -> None:
        # Closing alone would first read whatever is left of a table.
        self.session.interrupt()
        self.session.close()


class MysqlSource(MysqlTables, Source):
    def __init__(self, server: Server, fenced: Artifact) -> None:
        super().__init__(server, fenced.name)
        self.witness = Witness(server, fenced, self.session)
        self.held = {
            table.name: self.witness.measure(table)
            for table in self.witness.tables
            if table.holds_rows
        }

    def counters(self) -> Counters:
        self.positions = sequences.read_sequences(self.session, self.sequence_names())
        return super().counters()

    def confirm_fence(self) -> None:
        self.witness.require_unchanged(self.held)
        if used := sequences.used_since(self.session, self.positions):
            raise sequences.in_use(used)
