"""From a file to the entries that `configuration.editing` applies."""

import json
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from bs4.dammit import UnicodeDammit

from beneficios.configuration.editing import Entry, Unlisted
from beneficios.errors import InvalidConfiguration, Problem, unreadable
from beneficios.rules.records import SECTIONS, SINGULAR
from beneficios.rules.validation import fields_of, suggestion
from beneficios.sheets import cells, grids, vocabulary
from beneficios.sheets.grids import Cell, Grid
from beneficios.sheets.notation import Ambiguous, Notation

LARGEST_FILE = 10 * 1024 * 1024
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


class Imported(NamedTuple):
    entries: list[Entry]
    unlisted: Unlisted


def read_file(content: bytes, replace: bool, notation: Notation) -> Imported:
    """The format is told by the content, so that a wrong extension does no harm."""
    if len(content) > LARGEST_FILE:
        raise unreadable(f"The file is over {LARGEST_FILE >> 20} MB. Import it in parts.")
    if content.startswith(OLD_EXCEL):
        raise unreadable("The file is an XLS workbook, or has a password. Save it as plain XLSX.")
    if content.startswith(ZIP):
        sections, entries = read_grids(grids.read_xlsx(content), notation)
    else:
        text = as_text(content)
        is_json = text.lstrip()[:1] in ("{", "[")
        sections, entries = (
            read_json(text) if is_json else read_grids([grids.read_csv(text)], notation)
        )
    if replace and "benefits" not in sections:
        raise unreadable("The file has no benefits, so replacing would deactivate every one.")
    return Imported(entries, "deactivate" if replace else "keep")


def as_text(content: bytes) -> str:
    if not content:
        raise unreadable("The file is empty.")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    if decoded.contains_replacement_characters:
        raise unreadable("The file is not text in a known encoding. Save it as CSV UTF-8.")
    return decoded.unicode_markup or ""


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        name, _ = Counter(name for name, _ in pairs).most_common(1)[0]
        raise ValueError(f'an object has "{name}" twice')
    return found


def read_json(text: str) -> tuple[set[str], list[Entry]]:
    try:
        document = json.loads(
            text, parse_float=Decimal, parse_constant=Decimal, object_pairs_hook=without_repeats
        )
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise unreadable(f"The file is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise unreadable('The JSON must be an object, such as {"benefits": [...]}.')
    entries = []
    for section, records in document.items():
        if section not in SECTIONS:
            raise unreadable(f'"{section}" must be one of {", ".join(SECTIONS)}.')
        if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
            raise unreadable(f'"{section}" must be a list of objects.')
        for number, values in enumerate(records, 1):
            code = f' ("{values["code"]}")' if isinstance(values.get("code"), str) else ""
            entries.append(Entry(section, values, f"{SINGULAR[section]} {number}{code}"))
    return set(document), entries


def column_letters(index: int) -> str:
    return (column_letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


class Table:
    """The part of a grid from its header down."""

    def __init__(self, grid: Grid, header_at: int) -> None:
        self.grid, self.header_at = grid, header_at
        self.header = grid.rows[header_at]
        known = grids.known_columns(self.header)
        self.section = "branches" if "timezone" in known else "benefits"
        if known == {"code", "name"}:
            # A workbook's sheet says what it holds. A CSV has only its columns.
            self.section = vocabulary.SHEETS.get(vocabulary.word(grid.name), "customer_types")
        self.names: dict[int, str] = {}
        if problems := list(self._read_header()):
            raise InvalidConfiguration(problems)
        self.labels = {name: self.label(index) for index, name in self.names.items()}

    def where(self, index: int) -> str:
        return (
            f'sheet "{self.grid.name}", row {index + 1}' if self.grid.name else f"row {index + 1}"
        )

    def label(self, index: int) -> str:
        title = self.header[index] if index < len(self.header) else ""
        return f"column {column_letters(index)}" + (f" ({title})" if title != "" else "")

    def _read_header(self) -> Iterator[Problem]:
        fields, where = list(fields_of(SECTIONS[self.section])), self.where(self.header_at)
        for index, title in enumerate(self.header):
            if title == "":
                continue
            name = vocabulary.COLUMNS.get(vocabulary.word(str(title)), "")
            if name not in fields:
                # Never ignored: it may be a cap, misspelt.
                advice = suggestion(str(title).lower(), fields) or " Rename it or delete it."
                yield Problem(
                    where, self.label(index), f"is not a column of {self.section}.{advice}"
                )
            elif name in self.names.values():
                yield Problem(where, self.label(index), f"is a second column for {name}.")
            self.names[index] = name
        if "code" not in self.names.values():
            yield Problem(where, "", 'the header has no "code" column.')

    def rows(self) -> Iterator[tuple[int, list[Cell]]]:
        for index, row in enumerate(self.grid.rows):
            # A long sheet may repeat its header on each page.
            if index > self.header_at and row != self.header and any(cell != "" for cell in row):
                yield index, row + [""] * (len(self.header) - len(row))

    def entry(self, index: int, row: list[Cell], notation: Notation) -> Entry:
        values, problems = {}, []
        for column, cell in enumerate(row):
            try:
                if name := self.names.get(column):
                    values[name] = cells.read(name, cell, notation)
                elif cell != "":
                    raise ValueError("has no header. Does a cell hold the separator, unquoted?")
            except ValueError as error:
                advice = f" Or give the {error.option}." if isinstance(error, Ambiguous) else ""
                problems.append(Problem(self.where(index), self.label(column), f"{error}{advice}"))
        priced = cells.currencies({name: row[column] for column, name in self.names.items()})
        return Entry(self.section, values, self.where(index), self.labels, True, problems, priced)


def find_table(grid: Grid) -> Table | None:
    """The header is the row that names most columns. A sheet with none holds notes,
    unless its name says otherwise."""
    widths = [len(grids.known_columns(row)) for row in grid.rows[: grids.TITLE_ROWS]]
    if max(widths, default=0) >= 2:
        return Table(grid, widths.index(max(widths)))
    has_content = any(cell != "" for row in grid.rows for cell in row)
    if has_content and vocabulary.word(grid.name) in vocabulary.SHEETS:
        message = "no row near the top names its columns, such as code and name. See an export."
        raise InvalidConfiguration([Problem(f'sheet "{grid.name}"', "", message)])
    return None


def read_grids(sheets: list[Grid], notation: Notation) -> tuple[set[str], list[Entry]]:
    tables = [table for table in map(find_table, sheets) if table]
    if not tables:
        raise unreadable(
            "No header was found. A row near the top must name the columns, such as code, name, "
            "kind, currency and percent. An export shows them all."
        )
    for table in tables:
        for _, row in table.rows():
            for column, name in table.names.items():
                cells.observe(name, row[column], notation)
    entries = [table.entry(*row, notation) for table in tables for row in table.rows()]
    if not entries:
        raise unreadable("The file has a header and no rows.")
    return {entry.section for entry in entries}, entries
