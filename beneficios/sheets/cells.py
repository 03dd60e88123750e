"""Between a cell and a field's value, in both directions. A bad cell raises ValueError."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from beneficios.rules import money
from beneficios.rules.explanation import method_text, value_text
from beneficios.rules.records import AMOUNTS, LINKS, WEEKDAYS, PaymentMethod
from beneficios.sheets import vocabulary
from beneficios.sheets.grids import Cell, Percentage, Unusable
from beneficios.sheets.notation import Notation, currency_in

NUMBERS = ("percent", *AMOUNTS)
COUNTS = ("max_uses", "max_installments", "priority")
DATES = ("valid_from", "valid_until")
FLAGS = ("limit_enforced_elsewhere", "needs_eligible_amount", "stackable", "active")
CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d))?)? ?(?:hs?\.?|([ap])\.? ?m\.?)?", re.I | re.A)


def items(text: str, also: str = "") -> list[str]:
    return [item.strip() for item in re.split(rf"[,;|\n]{also}", text, flags=re.I) if item.strip()]


def observe(name: str, cell: Cell, notation: Notation) -> None:
    if not cell or not isinstance(cell, str):
        return
    if name in NUMBERS:
        notation.see_number(cell.removesuffix("%"))
    elif name in DATES:
        notation.see_date(cell)
    elif name == "excluded_dates":
        for item in items(cell):
            notation.see_date(item)


def currencies(row: Mapping[str, object]) -> dict[str, str]:
    """For each amount that is written with a currency, that currency."""
    return {name: code for name in AMOUNTS if (code := currency_in(str(row.get(name, ""))))}


def read(name: str, cell: Cell, notation: Notation) -> object:
    """None for an empty cell, which gives the field its default."""
    if isinstance(cell, Unusable):
        raise ValueError(cell.reason)
    if cell == "":
        return None
    if name in NUMBERS:
        return _number(cell, notation, is_percent=name == "percent")
    if name in COUNTS:
        return _whole(_number(cell, notation))
    if name in DATES:
        return _date(cell, notation)
    if name == "excluded_dates":
        return [
            _date(item, notation) for item in (items(cell) if isinstance(cell, str) else [cell])
        ]
    if name in ("from_time", "until_time"):
        return _time(cell)
    if name in FLAGS:
        return _meaning(_text(cell), vocabulary.BOOLEANS) == "true"
    if name == "installments":
        return _plans(cell)
    if name in LINKS:
        return _codes(cell)
    text = _text(cell)
    if name == "weekdays":
        return _weekdays(text)
    if name == "payment_methods":
        return payment_methods(text)
    if words := {"kind": vocabulary.KINDS, "period": vocabulary.PERIODS}.get(name):
        return _meaning(text, words)
    return re.sub(r"\s*[\r\n]\s*", " ", text)


def _text(cell: Cell) -> str:
    if isinstance(cell, Percentage):
        return f"{money.plain(cell.value)}%"
    if isinstance(cell, date | time | timedelta):
        raise ValueError(f"the spreadsheet made it a date or time ({cell}). Format it as text.")
    return unicodedata.normalize("NFC", str(cell))


def _meaning(text: str, words: dict[str, str]) -> str:
    if meaning := words.get(vocabulary.word(text)):
        return meaning
    raise ValueError(f'"{text}" must be one of {", ".join(dict.fromkeys(words.values()))}.')


def _number(cell: Cell, notation: Notation, is_percent: bool = False) -> Decimal:
    if isinstance(cell, Decimal):
        return cell
    if is_percent and isinstance(cell, Percentage):
        return cell.value
    text = _text(cell)
    return notation.number(text.removesuffix("%") if is_percent else text, is_percent)


def _whole(number: Decimal) -> int:
    if not number.is_finite() or abs(number) >= money.LIMIT or number % 1:
        raise ValueError(f"{number} must be a whole number of a sensible size.")
    return int(number)


def _date(cell: Cell, notation: Notation) -> date:
    if isinstance(cell, datetime):
        if cell.time() != time():
            raise ValueError(
                f"{cell} has a time. Give only the date; hours have their own columns."
            )
        return cell.date()
    return cell if isinstance(cell, date) else notation.date(_text(cell))


def _time(cell: Cell) -> time:
    # A spreadsheet keeps 24:00 as one whole day.
    if isinstance(cell, timedelta) and timedelta() <= cell <= timedelta(days=1):
        return (datetime.min + cell).time()  # noqa: DTZ901
    if isinstance(cell, datetime) and cell.year <= 1904:
        return cell.time()
    if isinstance(cell, time):
        return cell
    text = " ".join(_text(cell).split())
    # 0.25 as a number is six in the morning that has lost its format, not 00:25.
    if not (isinstance(cell, Decimal) and cell % 1) and (clock := CLOCK.fullmatch(text)):
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
        if clock[4] and 1 <= hour <= 12:
            hour = hour % 12 + (12 if clock[4].lower() == "p" else 0)
        if (hour, minute, second) <= (24, 0, 0) and max(minute, second) < 60:
            return time(hour % 24, minute, second)
    raise ValueError(f'"{text}" is not a time. Write it like 22:00.')


def _codes(cell: Cell) -> list[str]:
    if isinstance(cell, Decimal) and cell % 1:
        raise ValueError(f"the spreadsheet made this list the number {cell}. Format it as text.")
    return items(_text(cell))


def _plans(cell: Cell) -> list[int]:
    plans = [plan for item in _codes(cell) for plan in items(item, r"| y | and |/|\s")]
    if not all(re.fullmatch("[0-9]{1,9}", plan) for plan in plans):
        raise ValueError(f'"{cell}" must be a list of whole numbers, such as 3, 6.')
    return [int(plan) for plan in plans]


def _weekdays(text: str) -> list[str]:
    if vocabulary.word(text) in vocabulary.EVERY_DAY:
        return []
    return [day for item in items(text, r"|\s(?:y|and)\s|/") for day in _days(item)]


def _days(text: str) -> list[str]:
    """One day, or a range such as "de lunes a viernes" or "fri-sun"."""
    parts = re.split(r"(?i)[-\u2013]|\s(?:a|to)\s", re.sub(r"(?i)^de\s", "", text), maxsplit=1)
    ends = [_meaning(part, vocabulary.WEEKDAYS) for part in parts]
    week: list[str] = [*WEEKDAYS, *WEEKDAYS]
    start = week.index(ends[0])
    return week[start : week.index(ends[-1], start) + 1]


def payment_methods(text: str) -> list[dict[str, str]]:
    methods = []
    for alternative in items(text):
        method = {}
        # Only a plus before the next part separates: some wallets have one in their name.
        for part in re.split(r"\+(?=\s*\w+\s*=)", alternative):
            name, equals, value = (piece.strip() for piece in part.partition("="))
            if not equals:
                raise ValueError(
                    f'"{name}" must read like wallet=modo + funding=debit, brand=visa.'
                )
            if (name := _meaning(name, vocabulary.METHOD_PARTS)) in method:
                raise ValueError(f'"{alternative}" has two of {name}. Put a comma between them.')
            method[name] = value
        methods.append(method)
    return methods


def write(value: object) -> str:
    """So that `read` gets the value back whatever else is in the file."""
    if value is None:
        return ""
    if isinstance(value, tuple | list):
        return ", ".join(map(write, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, PaymentMethod):
        return method_text(value)
    if isinstance(value, Decimal) and value.as_tuple().exponent == -3:
        # 1.125 could be a thousand and more. 1.1250 cannot.
        return f"{value}0"
    return value_text(value)
