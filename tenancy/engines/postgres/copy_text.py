"""COPY's text format, a column at a time: most columns need no work on any single value."""

import re
from collections.abc import Sequence

from tenancy.engines.portable import Batch, Column, Values
from tenancy.engines.verification import cannot_hold

NULL = r"\N"
ESCAPES = {"\\": "\\\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
UNESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "\\": "\\"}
ESCAPED = re.compile(r"\\(.)")


def unescape(text: str) -> str:
    return ESCAPED.sub(lambda found: UNESCAPES[found[1]], text) if "\\" in text else text


def escape(text: str) -> str:
    for character, escaped in ESCAPES.items():
        text = text.replace(character, escaped)
    return text


def parse_column(column: Column, cells: list[str]) -> Values:
    if column.kind == "binary" and column.type == "bytea":
        return [None if cell == NULL else bytes.fromhex(cell[3:]) for cell in cells]
    if "\\" not in "".join(cells):
        return cells
    return [None if cell == NULL else unescape(cell) for cell in cells]


def parse(block: bytearray, columns: Sequence[Column]) -> Batch:
    cells = block.decode().replace("\n", "\t").split("\t")
    cells.pop()
    return [parse_column(each, cells[n :: len(columns)]) for n, each in enumerate(columns)]


def interval(microseconds: str) -> str:
    days, rest = divmod(int(microseconds), 86_400_000_000)
    return f"{days} days {rest // 1_000_000}.{rest % 1_000_000:06} seconds"


def format_column(table: str, column: Column, values: Values) -> Values:
    if column.kind == "binary":
        return [NULL if value is None else "\\\\x" + value.hex() for value in values]
    if column.kind == "duration" and column.type.startswith("interval"):
        return [NULL if value is None else interval(value) for value in values]
    together = "".join(filter(None, values))
    if "\0" in together:
        raise cannot_hold(f"{table}.{column.name}", "it has a NUL character")
    if any(character in together for character in ESCAPES):
        return [NULL if value is None else escape(value) for value in values]
    return [NULL if value is None else value for value in values] if None in values else values


def format_batch(table: str, columns: Sequence[Column], batch: Batch) -> bytes:
    cells = (format_column(table, *pair) for pair in zip(columns, batch, strict=True))
    return ("\n".join(map("\t".join, zip(*cells, strict=True))) + "\n").encode()
