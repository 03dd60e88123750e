"""Getting a JSON document's numbers into MySQL unchanged.

Its JSON parser reads every fraction as a double, and often gets the 17th digit wrong. Its SQL
parser is exact, so a document with such a number is written as calls to JSON_OBJECT and JSON_ARRAY.
"""

import json
import re
from collections.abc import Callable
from decimal import Decimal

from tenancy.engines.mysql.catalog import Column

# More than 15 digits, an exponent, or a decimal's trailing zero. One in a string costs only time.
AT_RISK = re.compile(rb"[\d.]{17}|\d[eE][-+]?\d|\.\d+0\b")
TRAILING_ZERO = re.compile(r"\.\d+0$")
DECIMAL = re.compile(r"-?\d{1,35}(\.\d{1,30})?|-?\d{1,65}")
CONSTANTS = {True: b"TRUE", False: b"FALSE", None: b"NULL"}


def changes_as_text(column: Column) -> str:
    """The condition for a value that a MySQL server would not read back as it prints it."""
    text = f"CONVERT({column.sql} USING utf8mb4)"
    return f"NOT MD5({text}) <=> MD5(CAST({text} AS JSON))"


def number(text: str) -> bytes:
    """A double if MySQL would print one this way, or else a decimal if one can hold it."""
    double = float(text)
    is_double = (
        Decimal(repr(double)) == Decimal(text)
        and not TRAILING_ZERO.search(text)
        and (not double or 1e-15 <= abs(double) < 1e15)
    )
    if not is_double and DECIMAL.fullmatch(text):
        return text.encode()
    return (text if "e" in text.lower() else f"{text}e0").encode()


def whole_number(text: str) -> bytes:
    return text.encode() if DECIMAL.fullmatch(text) else number(text)


def expression(document: bytes, quote: Callable[[bytes], bytes]) -> bytes | None:
    """None where the text will do, or is for the server to refuse."""

    def built(node: object) -> bytes:
        match node:
            case bytes():
                return node
            case str():
                return b"_utf8mb4" + quote(node.encode())
            case list():
                return b"JSON_ARRAY(%b)" % b",".join(map(built, node))
            case dict():
                parts = (built(part) for member in node.items() for part in member)
                return b"JSON_OBJECT(%b)" % b",".join(parts)
            case bool() | None:
                return CONSTANTS[node]
        raise ValueError("JSON has no NaN or Infinity")

    if not AT_RISK.search(document):
        return None
    try:
        root = json.loads(document, parse_float=number, parse_int=whole_number)
        return None if isinstance(root, str) else b"CAST(%b AS JSON)" % built(root)
    except (ValueError, ArithmeticError, RecursionError):
        return None
