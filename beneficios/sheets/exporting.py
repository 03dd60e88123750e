"""Files that import back to the same configuration, and whose text never runs as a formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec

from beneficios.rules.records import SECTIONS, Configuration
from beneficios.sheets import cells

CONTENT_TYPES = {
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
FORMULA = re.compile(r"(?!-\d+$)'*\s*[=+\-@]")
# Without it, Excel reads the file in the system's code page.
BYTE_ORDER_MARK = "\ufeff"


def csv_chunks(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    buffer = io.StringIO()
    buffer.write(BYTE_ORDER_MARK)
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    for row in chain([header], rows):
        writer.writerow(f"'{cell}" if FORMULA.match(str(cell)) else cell for cell in row)
        if buffer.tell() > 65536:
            yield buffer.getvalue().encode()
            buffer.seek(0)
            buffer.truncate()
    yield buffer.getvalue().encode()


def rows_of(configuration: Configuration, section: str) -> Iterator[list[str]]:
    for record in configuration.section(section):
        yield [cells.write(value) for value in msgspec.structs.astuple(record)]


def as_xlsx(configuration: Configuration) -> bytes:
    from openpyxl import Workbook
    from openpyxl.cell import Cell, WriteOnlyCell
    from openpyxl.utils import get_column_letter

    def text(value: str) -> Cell:
        cell = WriteOnlyCell(sheet, value)
        # Left to itself, openpyxl takes text that starts with = for a formula.
        cell.data_type, cell.number_format = "s", "@"
        return cell

    workbook = Workbook(write_only=True)
    for section in reversed(SECTIONS):
        sheet, header = workbook.create_sheet(section), SECTIONS[section].__struct_fields__
        sheet.freeze_panes = "B2"
        for number, name in enumerate(header, 1):
            column = sheet.column_dimensions[get_column_letter(number)]
            column.width = 32 if name in ("name", "timezone") else max(14, len(name) + 2)
            # Or "3,6", typed into an empty cell, would become a number.
            column.number_format = "@"
        for row in chain([header], rows_of(configuration, section)):
            sheet.append([text(value) if value else None for value in row])
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def export(configuration: Configuration, kind: str, section: str = "benefits") -> bytes:
    """A CSV holds one section. The other formats hold all three."""
    if kind == "csv":
        header = SECTIONS[section].__struct_fields__
        return b"".join(csv_chunks(header, rows_of(configuration, section)))
    if kind == "xlsx":
        return as_xlsx(configuration)
    return msgspec.json.format(msgspec.json.encode(configuration)) + b"\n"
