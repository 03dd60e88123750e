"""Numbers and dates as text. 13.500 and 03/04/2027 each have two readings, and neither is guessed:
the file's other cells settle which it is, or else the person importing does."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Literal

from beneficios.rules.money import DECIMALS
from beneficios.sheets.vocabulary import MONTHS, word

DecimalMark = Literal["comma", "point"]
DateOrder = Literal["day-first", "month-first"]

NUMBERS = {
    mark: (
        re.compile(rf"-?(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d*)(?:[{dot}]\d+)?", re.A),
        dot,
    )
    for mark, dot, group in (("comma", ",", "."), ("point", ".", ","))
}
# A bare $ may be any of many.
SYMBOLS = {"US$": "USD", "AR$": "ARS", "R$": "BRL", "€": "EUR", "£": "GBP"}
MIDNIGHT = re.compile(r"[T ]+0?0:00(?::00(?:\.0+)?)?Z?$")


class Ambiguous(ValueError):
    def __init__(self, text: str, one: object, other: object, option: str) -> None:
        super().__init__(f'"{text}" is ambiguous. Write {one} or {other}.')
        self.option = option


def currency_in(text: str) -> str | None:
    named = (SYMBOLS.get(part, part) for part in re.findall(r"[A-Z]+\$?|[€£]", text))
    return next((code for part in named if (code := part.removesuffix("$")) in DECIMALS), None)


def number_readings(text: str) -> dict[str, Decimal]:
    """By decimal mark."""
    text = " ".join(text.replace("\N{MINUS SIGN}", "-").replace("\u2019", "'").split())
    text = re.sub(r"^\+|^(?:US|AR|R)?[$€£] ?| ?[$€£]$", "", text)
    if text[:3] in DECIMALS or text[-3:] in DECIMALS:
        text = re.sub(r"^[A-Z]{3} ?| ?[A-Z]{3}$", "", text, count=1)
    return {
        mark: Decimal(re.sub(rf"[^\d{dot}-]", "", text).replace(",", "."))
        for mark, (pattern, dot) in NUMBERS.items()
        if text[-1:].isdigit() and pattern.fullmatch(text)
    }


def date_readings(text: str) -> dict[str, date]:
    """By order of day and month."""
    parts = [
        p for p in re.split(r"[\s/.,-]+", MIDNIGHT.sub("", text)) if p not in ("", "de", "del")
    ]
    if len(parts) != 3:
        return {}
    first, second, third = parts
    if len(first) == 4 and first.isdigit():
        orders = dict.fromkeys(("day-first", "month-first"), (first, second, third))
    elif not first.isdigit() or not second.isdigit():
        month, day = (second, first) if first.isdigit() else (first, second)
        orders = dict.fromkeys(("day-first", "month-first"), (third, month, day))
    else:
        orders = {"day-first": (third, second, first), "month-first": (third, first, second)}
    readings = {}
    for order, (year, month, day) in orders.items():
        with suppress(ValueError, KeyError, OverflowError):
            full_year = {2: 2000, 4: 0}[len(year)] + int(year)
            readings[order] = date(full_year, int(MONTHS.get(word(month), month)), int(day))
    return readings


@dataclass
class Notation:
    """Show it every number and date of a file, then ask it for each."""

    decimal_mark: DecimalMark | None = None
    date_order: DateOrder | None = None
    _marks_seen: set[str] = field(default_factory=set)
    _orders_seen: set[str] = field(default_factory=set)

    def see_number(self, text: str) -> None:
        if len(readings := number_readings(text)) == 1:
            self._marks_seen.update(readings)

    def see_date(self, text: str) -> None:
        if len(readings := date_readings(text)) == 1:
            self._orders_seen.update(readings)

    def number(self, text: str, is_percent: bool = False) -> Decimal:
        if re.fullmatch(r"[\d.,]+E[+-]?\d+", text, re.I):
            # A spreadsheet that writes 1,23E+07 has dropped the other digits.
            raise ValueError(f'"{text}" may have been rounded. Write every digit of it.')
        readings = number_readings(text)
        if self.decimal_mark:
            if self.decimal_mark not in readings:
                raise ValueError(f'"{text}" is not a number with a decimal {self.decimal_mark}.')
            return readings[self.decimal_mark]
        if not readings:
            raise ValueError(f'"{text}" is not a number.')
        small, large = min(readings.values(), key=abs), max(readings.values(), key=abs)
        if small == large or is_percent:
            return small
        if len(self._marks_seen) == 1:
            reading = readings[next(iter(self._marks_seen))]
            # Hardly anybody writes 13.5 as 13.500, whatever they wrote in another cell.
            if reading == large or large % 10:
                return reading
        raise Ambiguous(text, large, f"{small.normalize():f}", "decimal mark (--decimal)")

    def date(self, text: str) -> date:
        readings = date_readings(text)
        if not readings or (self.date_order and self.date_order not in readings):
            kind = f"{self.date_order} date" if readings else "date"
            raise ValueError(f'"{text}" is not a {kind}. Write it like 2027-03-31.')
        settled = {self.date_order} if self.date_order else self._orders_seen
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(settled) == 1:
            return readings[next(iter(settled))]
        raise Ambiguous(
            text, readings["day-first"], readings["month-first"], "date order (--dates)"
        )
