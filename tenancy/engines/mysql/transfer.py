"""Streaming rows into multi-row INSERTs. The source prints each row, and the mover only joins them.

This works for every value and with `local_infile` off. `infile` has a faster way for most tables.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Self

from tenancy.engines.mysql import json_numbers, values
from tenancy.engines.mysql.catalog import Column, Table
from tenancy.engines.mysql.connection import Session, encode
from tenancy.engines.mysql.pieces import Piece
from tenancy.errors import EngineError

# Every limit is in bytes, and leaves room for escaping within this max_allowed_packet.
SMALLEST_PACKET = 1 << 20
STATEMENT_BYTES = 256 << 10
# A row with more than this in its strings takes the other way. Together with ROWS_AT_ONCE, this
# bounds what a session holds in memory.
WIDE_ROW_BYTES = 64 << 10
ROWS_AT_ONCE = 24
MOST_CHUNK_BYTES = 4 << 20

Counter = Callable[[int], None]
# What goes before and after a quoted value. None for a number, which is not quoted.
Wrapping = tuple[bytes, bytes] | None


class Inserts:
    """Rows on their way into one table."""

    separator = b"),("
    most_bytes = STATEMENT_BYTES

    def __init__(
        self, writer: Session, table: Table, columns: Sequence[Column], count: Counter
    ) -> None:
        self.writer, self.table, self.columns, self.count = writer, table, columns, count
        self.doing = f"copying {table.name}"
        names = ", ".join(column.sql for column in columns)
        self._head = encode(f"INSERT INTO {table.sql} ({names}) VALUES (")
        self._parts: list[bytes] = []
        self._bytes = self._rows = 0
        self._parsed = [column.type == "json" and not writer.is_mariadb for column in columns]

    @cached_property
    def _packet(self) -> int:
        return int(self.writer.value("SELECT @@max_allowed_packet"))

    def __enter__(self) -> Self:
        self.writer.set({"character_set_client": "'binary'", "collation_connection": "'binary'"})
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if not failure:
            self.flush()
            self.writer.pin()

    def add(self, rows: list[bytes]) -> None:
        # Measured before they are joined, which would double long rows in memory.
        if len(rows) > 1 and sum(map(len, rows)) > STATEMENT_BYTES:
            for row in rows:
                self.add([row])
            return
        joined = self.separator.join(rows)
        if self._bytes + len(joined) > self.most_bytes:
            self.flush()
        self._parts.append(joined)
        self._bytes += len(joined) + len(self.separator)
        self._rows += len(rows)

    def add_values(self, row: Sequence[bytes | None], wrappings: Sequence[Wrapping]) -> None:
        """A string that does not fit in the statement goes ahead, in chunks, into a variable."""
        literals, room = [], STATEMENT_BYTES
        quote = self.writer.connection.string_literal
        for value, wrapping, parsed in zip(row, wrappings, self._parsed, strict=True):
            if value is None or wrapping is None:
                literals.append(value or b"NULL")
                continue
            exact = parsed and json_numbers.expression(value, quote)
            # A variable would hold it as text again, so it has to fit in the statement.
            if exact and len(exact) <= room + self._packet - SMALLEST_PACKET:
                room -= len(exact)
                literals.append(exact)
                continue
            if len(value) <= room:
                room -= len(value)
                text = quote(value)
            else:
                text = self._send_ahead(len(literals), value)
            literals.append(wrapping[0] + text + wrapping[1])
        self.add([b",".join(literals)])

    def _send_ahead(self, number: int, value: bytes) -> bytes:
        writer, variable, packet = self.writer, b"@xolo_%d" % number, self._packet
        if len(value) > packet:
            column = self.columns[number].name
            raise EngineError(too_long(self.table.name, column, len(value), writer.server))
        # A row that waits may still refer to this variable.
        self.flush()
        step = min(MOST_CHUNK_BYTES, packet // 4)
        for start in range(0, len(value), step):
            chunk = writer.connection.string_literal(value[start : start + step])
            so_far = variable if start else b"''"
            writer.run(b"SET %b = CONCAT(%b, %b)" % (variable, so_far, chunk), self.doing)
        return variable

    def send(self, rows: bytes) -> None:
        self.writer.run(b"".join([self._head, rows, b")"]), self.doing)

    def flush(self) -> None:
        if self._parts:
            self.send(self.separator.join(self._parts))
            self.count(self._rows)
            self._parts, self._bytes, self._rows = [], 0, 0


def is_wide(table: Table) -> str | None:
    """The condition for a row that the source cannot print whole, if the table can have one."""
    strings = [column for column in table.written if values.is_string(column)]
    if sum(map(values.most_bytes, strings)) <= WIDE_ROW_BYTES:
        return None
    total = " + ".join(f"IFNULL({values.length(column)}, 0)" for column in strings)
    inexact = [json_numbers.changes_as_text(each) for each in strings if each.type == "json"]
    return f"({' OR '.join([f'{total} > {WIDE_ROW_BYTES}', *inexact])})"


def copy_narrow_rows(reader: Session, piece: Piece, inserts: Inserts) -> bool:
    """Returns whether the piece also has wide rows."""
    table = piece.table
    literals = ", ".join(map(values.as_literal, table.written)) or "''"
    row = f"CONCAT_WS(',', {literals})"
    if wide := is_wide(table):
        row = f"IF({wide}, NULL, {row})"
    query = f"SELECT {row} FROM {table.all_rows} WHERE {piece.condition}"
    skipped = False
    # MySQL's QUOTE converts bytes to the connection's character set.
    reader.set({"collation_connection": "'binary'"})
    with inserts:
        for chunk in reader.stream(query, ROWS_AT_ONCE, inserts.doing):
            rows = list(map(itemgetter(0), chunk))
            if None in rows:
                rows, skipped = [each for each in rows if each is not None], True
            if rows:
                inserts.add(rows)
    reader.pin()
    return skipped


def copy_wide_rows(reader: Session, writer: Session, piece: Piece, count: Counter) -> None:
    """One row at a time, with its strings read unescaped: escaping may double them."""
    table = piece.table
    selected = ", ".join(map(values.as_bytes, table.written))
    query = f"SELECT {selected} FROM {table.all_rows} WHERE {piece.condition} AND {is_wide(table)}"
    wrappings = [wrapping_of(column) for column in table.written]
    with Inserts(writer, table, table.written, count) as inserts:
        for (row,) in reader.stream(query, 1, inserts.doing):
            inserts.add_values(row, wrappings)


def wrapping_of(column: Column) -> Wrapping:
    """For a value that was read from a column of the same type."""
    if not values.is_quoted(column):
        return None
    before, after = values.wrapping(column)
    return encode(before), encode(after)


def too_long(table: str, column: str, size: int, server: str) -> str:
    return (
        f'column {table}.{column} holds a value of {size:,} bytes, which server "{server}" '
        "cannot take. Raise its max_allowed_packet to that or more."
    )
