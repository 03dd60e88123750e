"""One spelling for each value, whichever engine printed it, and a checksum over those spellings.

Nothing here may lose anything: the copy and its checksum would then agree on a damaged value.
A value that has no exact spelling is an error.
"""

import re
import struct
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime, time
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

import msgspec

from tenancy.engines.portable import Batch, Column, Kind, Values

UNROUNDED = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
BOOLEANS = {"t": "1", "true": "1", "1": "1", "f": "0", "false": "0", "0": "0"}
UUID = re.compile(r"[0-9a-f]{32}")
PAST_MICROSECONDS = re.compile(r"[.,]\d{6}0*[1-9]")
# The most digits that a JSON number is spelled out to.
LONGEST_NUMBER = 400


def boolean(text: str) -> str:
    return BOOLEANS.get(text, text)


def uuid(text: str) -> str:
    if not UUID.fullmatch(digits := text.replace("-", "").lower()):
        raise ValueError("it is not a UUID")
    return digits


def hyphenated(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def moment(text: str) -> str:
    # Python also reads ISO 8601 without its separators, and would take a number for a date.
    if text[4:5] != "-":
        raise ValueError("it does not start with a date")
    if len(text) > 26 and PAST_MICROSECONDS.search(text):
        raise ValueError("it is finer than a microsecond")
    parsed = datetime.fromisoformat(text)
    return str(parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed)


def clock(text: str) -> str:
    if text[2:3] != ":":
        raise ValueError("it is not a time")
    if PAST_MICROSECONDS.search(text):
        raise ValueError("it is finer than a microsecond")
    return str(time.fromisoformat(text))


def day(text: str) -> str:
    if text[4:5] != "-":
        raise ValueError("it is not a date")
    return str(date.fromisoformat(text))


def microseconds(text: str) -> str:
    return str(int(text))


def binary(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


def number(text: str) -> str:
    """An engine pads a decimal to its column's scale, or writes an exponent."""
    if "e" in text or "E" in text:
        text = format(Decimal(text), "f")
    return text.rstrip("0").rstrip(".") if "." in text else text


def json_number(text: str) -> msgspec.Raw:
    value = Decimal(text).normalize(UNROUNDED) or Decimal(0)
    return msgspec.Raw(format(value, "f" if abs(value.adjusted()) < LONGEST_NUMBER else "e"))


_parse_json = msgspec.json.Decoder(float_hook=json_number).decode
_print_json = msgspec.json.Encoder(order="sorted").encode

# To the spelling that is written to the target.
SPELLINGS: dict[Kind, Callable[[Any], Any]] = {
    "boolean": boolean,
    "uuid": uuid,
    "datetime": moment,
    "time": clock,
    "date": day,
    "duration": microseconds,
    "binary": binary,
}
# From that spelling to what is hashed, where a target may store the same value in another.
FINGERPRINTS: dict[Kind, Callable[[Any], Any]] = {
    "decimal": number,
    "float": lambda text: repr(float(text)),
    "single": lambda text: struct.pack("f", float(text)),
    "json": lambda text: _print_json(_parse_json(text)),
    # Python hashes 1 and 1.0, -1 and -2, or "a" and b"a" alike.
    "verbatim": lambda value: value if type(value) is str else (repr(value),),
}


def each(convert: Callable[[Any], Any] | None, values: Values) -> Values:
    if convert is None:
        return values
    return [None if value is None else convert(value) for value in values]


def for_column(column: Column, values: Values) -> Values:
    """A UUID kept as text has hyphens, except in Django's 32 characters."""
    if column.kind == "uuid" and column.type != "uuid" and "(32)" not in column.type:
        return each(hyphenated, values)
    return values


class Digest:
    """Independent of the order of rows, which follows each engine's collation.

    It uses Python's keyed string hash, so two digests compare only within one process.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.rows = self.total = 0
        # Only to name the column at fault.
        self.by_column = [0] * len(columns)

    def add(self, batch: Batch) -> Batch:
        """Returns the batch in its neutral spelling."""
        spelled, hashed = [], []
        for index, (column, values) in enumerate(zip(self.columns, batch, strict=True)):
            try:
                spelled.append(each(SPELLINGS.get(column.kind), values))
                hashed.append(each(FINGERPRINTS.get(column.kind), spelled[-1]))
            except (ValueError, ArithmeticError, TypeError, RecursionError) as error:
                raise UnreadableValue(column) from error
            self.by_column[index] += sum(map(hash, hashed[-1]))
        self.rows += len(batch[0])
        self.total += sum(map(hash, zip(*hashed, strict=True)))
        return spelled

    def differing_columns(self, other: "Digest") -> list[str]:
        sums = zip(self.columns, self.by_column, other.by_column, strict=True)
        return [column.name for column, ours, theirs in sums if ours != theirs]


class UnreadableValue(Exception):
    def __init__(self, column: Column) -> None:
        self.column = column
