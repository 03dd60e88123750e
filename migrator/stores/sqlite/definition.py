"""Editing a CREATE TABLE statement. Every character that need not change stays as written."""

import re
from dataclasses import dataclass
from itertools import pairwise

from migrator.errors import Refused
from migrator.stores.catalog import Column, Form, ident
from migrator.stores.change import Change
from migrator.stores.shapes import Former, Retype

TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?(?:\*/|\Z)|([xX]?'(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]"""
    r"""|\d[\w.]*|[\w$\x80-\U0010ffff]+|\S)""",
    re.DOTALL,
)
TABLE_CONSTRAINTS = {"CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN"}
AFTER_THE_TYPE = {
    "CONSTRAINT", "PRIMARY", "NOT", "NULL", "UNIQUE", "CHECK", "DEFAULT", "COLLATE", "REFERENCES",
    "GENERATED", "AS",
}  # fmt: skip
KEY_OPTIONS = {"ASC", "ON", "CONFLICT", "ROLLBACK", "ABORT", "FAIL", "IGNORE", "REPLACE"}
MILLISECONDS = "CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS integer)"
VARIANT = "substr('89ab', 1 + (random() & 3), 1)"


@dataclass(frozen=True)
class Piece:
    """A token, or all that is within a pair of parentheses."""

    text: str
    start: int
    end: int

    @property
    def word(self) -> str:
        return self.text.upper()

    @property
    def name(self) -> str:
        mark = self.text[0]
        return self.text[1:-1].replace(mark * 2, mark) if mark in "\"'`[" else self.text


def pieces(sql: str, start: int = 0, end: int | None = None) -> list[Piece]:
    found, depth, opening = [], 0, 0
    for token in TOKEN.finditer(sql, start, len(sql) if end is None else end):
        if not depth:
            opening = token.start()
        depth += (token[1] == "(") - (token[1] == ")")
        if token[1] and not depth:
            found.append(Piece(sql[opening : token.end()], opening, token.end()))
    return found


def strictly_quoted(sql: str) -> str:
    """SQLite takes a misspelt name in double quotes for a string, but not one in backticks."""

    def requote(token: re.Match[str]) -> str:
        name = Piece(token[0], *token.span()).name.replace("`", "``")
        return f"`{name}`" if len(token[0]) > 1 and token[0][0] == '"' else token[0]

    return TOKEN.sub(requote, sql)


def columns_of(sql: str) -> list[list[Piece]]:
    body = next(piece for piece in pieces(sql) if piece.text.startswith("("))
    items: list[list[Piece]] = [[]]
    for piece in pieces(sql, body.start + 1, body.end - 1):
        if piece.text == ",":
            items.append([])
        else:
            items[-1].append(piece)
    return [item for item in items if item[0].word not in TABLE_CONSTRAINTS]


def column_span(sql: str, name: str) -> slice:
    for item in columns_of(sql):
        if item[0].name == name:
            return slice(item[0].start, item[-1].end)
    raise Refused(f"column {name} was not found in its table's definition, so nothing was changed.")


def spliced(sql: str, span: slice, text: str) -> str:
    return sql[: span.start] + text + sql[span.stop :]


def default_span(column: str) -> slice:
    found = pieces(column)
    for at, piece in enumerate(found[1:], 1):
        # A foreign key's action may be SET DEFAULT.
        if piece.word == "DEFAULT" and found[at - 1].word != "SET":
            last = found[at + 2] if found[at + 1].text in ("+", "-") else found[at + 1]
            return slice(found[at - 1].end, last.end)
    return slice(0, 0)


def without_default(column: str) -> str:
    return spliced(column, default_span(column), "")


def with_type(column: str, declared: str) -> str:
    last, *rest = pieces(column)
    start = last.end
    for piece in rest:
        if piece.word in AFTER_THE_TYPE:
            break
        last = piece
    return spliced(column, slice(start, last.end), f" {declared}")


def without_autoincrement(sql: str) -> str:
    for token in TOKEN.finditer(sql):
        if token[0].upper() == "AUTOINCREMENT":
            return sql[: token.start()].rstrip(" ") + sql[token.end() :]
    return sql


def with_autoincrement(sql: str) -> str:
    """After a column's PRIMARY KEY, or within the parentheses of the table's."""
    body = next(piece for piece in pieces(sql) if piece.text.startswith("("))
    found = pieces(sql, body.start + 1, body.end - 1)
    at = [piece.word for piece in found].index("PRIMARY") + 1
    end = found[at].end
    for piece in found[at + 1 :]:
        if piece.text.startswith("("):
            end = piece.end - 1
        if piece.word not in KEY_OPTIONS:
            break
        end = piece.end
    return spliced(sql, slice(end, end), " AUTOINCREMENT")


def uuid_default(form: Form, version: int) -> str:
    def digits(count: int) -> str:
        return f"substr(lower(hex(randomblob({(count + 1) // 2}))), 1, {count})"

    groups = [digits(8), digits(4)]
    if version == 7:
        groups = [
            f"printf('%08x', {MILLISECONDS} >> 16)",
            f"printf('%04x', {MILLISECONDS} & 65535)",
        ]
    groups += [f"'{version}' || {digits(3)}", f"{VARIANT} || {digits(3)}", digits(12)]
    return (" || " if form == "hex" else " || '-' || ").join(groups)


def retyped(sql: str, column: Column, retype: Retype) -> str:
    if retype.keep_old:
        end = columns_of(sql)[-1][-1].end
        sql = spliced(sql, slice(end, end), f", {ident(retype.keep_old)} {column.type}")
    if not retype.form:
        return sql
    is_rowid = not column.holds_text
    sql = without_autoincrement(sql) if is_rowid else sql
    span = column_span(sql, column.name)
    is_strict = any(piece.word == "STRICT" for piece in pieces(sql)[3:])
    declared = "char(32)" if retype.form == "hex" and not is_strict else "TEXT"
    words = " ".join(piece.word for piece in pieces(sql[span]))
    # Any other primary key would let a NULL in.
    if is_rowid and "NOT NULL" not in words:
        declared += " NOT NULL"
    if default := uuid_default(retype.form, retype.version) if retype.version else retype.default:
        declared += f" DEFAULT ({default})"
    return spliced(sql, span, with_type(without_default(sql[span]), declared))


def restored(sql: str, column: Column, former: Former) -> str:
    """For a table that has changed since. The former's `definition` is it before and after."""
    if former.keep_old:
        for previous, item in pairwise(columns_of(sql)):
            if item[0].name == former.keep_old:
                sql = spliced(sql, slice(previous[-1].end, item[-1].end), "")
    span = column_span(sql, column.name)
    if not former.definition:
        return spliced(sql, span, with_type(without_default(sql[span]), former.type))
    before, after = former.definition
    text, converted = (each[column_span(each, column.name)] for each in (before, after))
    # Such as its foreign key, if the other table has been renamed.
    if sql[span] != converted:
        text = with_type(without_default(sql[span]), former.type + text[default_span(text)])
    sql = spliced(sql, span, text)
    counted, counts = (without_autoincrement(each) != each for each in (before, sql))
    return with_autoincrement(sql) if counted and not counts else sql


def redefined(sql: str, change: Change) -> str:
    for column, retype in change.retypes.items():
        sql = retyped(sql, column, retype)
    for column, former in change.restores.items():
        sql = restored(sql, column, former)
    return sql
