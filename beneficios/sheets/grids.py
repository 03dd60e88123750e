"""From a file's bytes to rows of cells."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from beneficios.errors import InvalidConfiguration, unreadable
from beneficios.sheets import vocabulary

LARGEST_UNPACKED = 64 * 1024 * 1024
MOST_ROWS = 100_000
MOST_COLUMNS = 100
# How far down a header is looked for.
TITLE_ROWS = 50
# The apostrophe that an export puts before text that a spreadsheet would run as a formula.
ESCAPE = re.compile(r"^'(?='*\s*[=+\-@])")
MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class Unusable(NamedTuple):
    """A cell that is not empty, and has no value."""

    reason: str


class Percentage(NamedTuple):
    """A number formatted as one: 30, for a cell that holds 0.3 and shows 30%."""

    value: Decimal


Cell = str | bool | Decimal | date | time | timedelta | Percentage | Unusable


class Grid(NamedTuple):
    # The sheet's name in a workbook.
    name: str
    rows: list[list[Cell]]


def known_columns(row: Iterable[Cell]) -> set[str]:
    words = (vocabulary.word(cell) for cell in row if isinstance(cell, str) and len(cell) < 99)
    return {vocabulary.COLUMNS[word] for word in words if word in vocabulary.COLUMNS}


def limited(rows: Iterable[list[Cell]]) -> list[list[Cell]]:
    taken = list(islice(rows, MOST_ROWS + 1))
    if len(taken) > MOST_ROWS:
        raise unreadable(f"The sheet has more than {MOST_ROWS:,} rows, counting empty ones.")
    return taken


def read_csv(text: str) -> Grid:
    def reader(delimiter: str, strict: bool = False) -> Any:
        lines = io.StringIO(text, newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def header_width(delimiter: str) -> int:
        widths = [0]
        with suppress(csv.Error):
            widths.extend(len(known_columns(row)) for row in islice(reader(delimiter), TITLE_ROWS))
        return max(widths)

    # The separator is whichever one makes a header of some row.
    rows = reader(max(",;\t|", key=header_width), strict=True)
    try:
        return Grid("", limited([ESCAPE.sub("", cell.strip()) for cell in row] for row in rows))
    except csv.Error as error:
        raise unreadable(f"Line {rows.line_num} is not CSV: {error}. Is a quote open?") from None


def read_xlsx(content: bytes) -> list[Grid]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_UNPACKED:
                raise unreadable(f"The workbook unpacks to over {LARGEST_UNPACKED >> 20} MB.")
        with (
            # About styles and extensions, which are not read.
            warnings.catch_warnings(action="ignore", category=UserWarning),
            closing(load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as values,
            closing(load_workbook(io.BytesIO(content), read_only=True)) as formulas,
        ):
            visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
            return [_read_sheet(sheet, formulas[sheet.title]) for sheet in visible]
    except InvalidConfiguration:
        raise
    except Exception as error:
        # A damaged file fails in the zip, the XML or the schema, each with errors of its own.
        raise unreadable(f"The file is not a readable XLSX workbook ({error}).") from error


def _cells(sheet: Any) -> Iterator[tuple[Any, ...]]:
    # Some programs write a wrong size, and rows beyond it would be left out.
    sheet.reset_dimensions()
    return (row[:MOST_COLUMNS] for row in sheet.iter_rows())


def _read_sheet(sheet: Any, with_formulas: Any) -> Grid:
    from openpyxl.utils import range_boundaries

    # openpyxl reports merged cells only in a mode that builds an object for each, without limit.
    with sheet._get_source() as source:
        xml = source.read()
    if re.search(rb"<(?:\w+:)?f[ >]", xml):
        pairs = zip(_cells(sheet), _cells(with_formulas), strict=True)
        rows = limited([*map(_value, row, formulas)] for row, formulas in pairs)
    else:
        rows = limited([*map(_value, row)] for row in _cells(sheet))
    filled = 0
    for merged in MERGED.findall(xml):
        left, top, _, bottom = (int(edge or 1) for edge in range_boundaries(merged.decode()))
        if top > len(rows) or left > len(rows[top - 1]):
            continue
        # A cell merged downwards speaks for each of its rows.
        for row in rows[top:bottom]:
            row += [""] * (left - len(row))
            row[left - 1] = rows[top - 1][left - 1]
            if (filled := filled + 1) > MOST_ROWS * MOST_COLUMNS:
                raise unreadable("The sheet has too many merged cells.")
    return Grid(sheet.title, rows)


def _value(cell: Any, with_formula: Any = None) -> Cell:
    value = cell.value
    if value is None:
        if with_formula and with_formula.data_type == "f" and cell.data_type == "n":
            return Unusable("is a formula with no saved result. Open the file and save it again.")
        return ""
    if cell.data_type == "e":
        return Unusable(f"holds the spreadsheet error {value}.")
    if isinstance(value, bool | date | time | timedelta):
        return value
    if isinstance(value, int | float):
        # A spreadsheet shows 15 digits. The rest is the float's noise.
        number = Decimal(f"{value:.15g}")
        scaled = "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or "")
        return Percentage(number * 100) if scaled else number
    return str(value).strip()
