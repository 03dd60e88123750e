"""The mapping as CSV, for the systems that store these IDs."""

import csv
import io
import re

from migrator.core.plan import Plan
from migrator.stores.base import triples

# A spreadsheet would run it. A leading hyphen alone is common in IDs and runs nothing. One that
# starts with the escape is escaped too, so that removing it is never a guess.
FORMULA = re.compile(r"[=+@\t\r\n']|-.*[^\w-]", re.DOTALL)


def mapping_csv(plan: Plan, verbatim: bool = False) -> tuple[str, int]:
    """The text, and how many cells got an apostrophe to keep them from being formulas."""
    text, escaped = io.StringIO(), 0
    writer = csv.writer(text)
    writer.writerow(["family", "old_id", "new_id"])
    for row in sorted(triples(plan.ids)):
        cells = [f"'{cell}" if not verbatim and FORMULA.match(cell) else cell for cell in row]
        escaped += sum(cell != raw for cell, raw in zip(cells, row, strict=True))
        writer.writerow(cells)
    return text.getvalue(), escaped
