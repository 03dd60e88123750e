"""From untrusted values to a sound record. The console, the API and imports all come here."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar, get_args
from unicodedata import normalize
from zoneinfo import available_timezones

import msgspec
from msgspec.structs import astuple, replace

from beneficios.errors import InvalidConfiguration, Problem
from beneficios.rules import money
from beneficios.rules.records import (
    AMOUNTS,
    CODE_LENGTH,
    LINKS,
    NAME_LENGTH,
    WEEKDAYS,
    Benefit,
    Branch,
    Kind,
    PaymentMethod,
    Period,
    Record,
    fold,
)

R = TypeVar("R", bound=Record)
Faults = Iterator[tuple[str, str]]

MOST_INSTALLMENTS = 360
LARGEST_COUNT = 1_000_000
# They separate the items of a list in a sheet's cell, or the parts of a URL.
SEPARATORS = ",;|/"
CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
EXPECTED: dict[object, str] = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    int | None: "a whole number",
    Decimal | None: 'a number, such as "1500.50"',
    date | None: "a date, such as 2027-03-31",
    time | None: "a time, such as 22:00",
    Kind: f"one of {', '.join(get_args(Kind))}",
    Period | None: f"one of {', '.join(get_args(Period))}",
    tuple[int, ...]: "a list of whole numbers, such as [3, 6]",
    tuple[str, ...]: "a list of codes",
    tuple[date, ...]: "a list of dates, such as 2027-12-25",
    Benefit.__annotations__["weekdays"]: f"a list of {', '.join(WEEKDAYS)}",
    tuple[PaymentMethod, ...]: "a list of alternatives, each with wallet, issuer, brand or funding",
}


@cache
def fields_of(kind: type[Record]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.name: field for field in msgspec.structs.fields(kind)}


@cache
def time_zones() -> dict[str, str]:
    return {fold(name): name for name in available_timezones() - {"localtime", "Factory"}}


def suggestion(word: str, choices: list[str]) -> str:
    close = get_close_matches(word[:CODE_LENGTH], choices, 1)
    return f' Did you mean "{close[0]}"?' if close else ""


def parse_record(kind: type[R], values: Mapping[str, Any], where: str = "") -> R:
    """The record in its one spelling, or InvalidConfiguration with a problem for each field."""
    fields, typed = fields_of(kind), {}
    faults = [
        (name, f"is not a field.{suggestion(name, list(fields))}")
        for name in values
        if name not in fields
    ]
    for name, field in fields.items():
        value = values.get(name)
        if value is None or value == "":
            if field.required:
                faults.append((name, "is required."))
            continue
        try:
            typed[name] = msgspec.convert(_respell(name, value), field.type)
        except (msgspec.ValidationError, UnicodeError):
            faults.append((name, f"must be {EXPECTED[field.type]}."))
    if not faults:
        record = kind(**typed)
        faults = list(_faults(record))
    if faults:
        raise InvalidConfiguration([Problem(where, *fault) for fault in faults])
    return _canonical(record)


def _respell(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_respell(name, item) if isinstance(item, str) else item for item in value]
    if not isinstance(value, str):
        return value
    value = normalize("NFC", value.strip())
    if name in ("kind", "period", "weekdays"):
        return value.lower()
    if name == "currency":
        return value.upper()
    if name == "timezone":
        return time_zones().get(fold(value), value)
    if name in ("from_time", "until_time"):
        with suppress(ValueError):
            return time.fromisoformat("00:00" if value in ("24:00", "24:00:00") else value)
    return value


def _canonical(record: R) -> R:
    if not isinstance(record, Benefit):
        return record
    changes: dict[str, Any] = {
        name: money.plain(value)
        for name in ("percent", *AMOUNTS)
        if (value := getattr(record, name)) is not None
    }
    for name in LINKS:
        codes = {fold(code): code for code in getattr(record, name)}
        changes[name] = tuple(codes[key] for key in sorted(codes))
    methods = (
        PaymentMethod(*(part and fold(part) for part in astuple(method)))
        for method in record.payment_methods
    )
    return replace(
        record,
        installments=tuple(sorted(set(record.installments))),
        excluded_dates=tuple(sorted(set(record.excluded_dates))),
        weekdays=tuple(day for day in WEEKDAYS if day in record.weekdays),
        payment_methods=tuple(dict.fromkeys(methods)),
        **changes,
    )


def _text_faults(field: str, text: str, most: int, forbidden: str = "") -> Faults:
    if not text.strip():
        yield field, "must not be blank."
    elif len(text) > most:
        yield field, f"must have at most {most} characters."
    elif CONTROL_CHARACTER.search(text):
        yield field, "must be one line, without control characters."
    elif not set(forbidden).isdisjoint(text):
        yield field, f'"{text}" must not contain any of {" ".join(forbidden)}'


def _faults(record: Record) -> Faults:
    yield from _text_faults("code", record.code, CODE_LENGTH, SEPARATORS)
    if record.code in (".", ".."):
        yield "code", "must not be only dots, which no URL of the API could hold."
    yield from _text_faults("name", record.name, NAME_LENGTH)
    if isinstance(record, Branch) and fold(record.timezone) not in time_zones():
        hint = suggestion(record.timezone, list(time_zones().values()))
        yield "timezone", f"must be a time zone, such as America/Argentina/Buenos_Aires.{hint}"
    if isinstance(record, Benefit):
        numbers = list(_number_faults(record))
        yield from numbers or _range_faults(record)
        yield from _reward_faults(record)
        yield from _limit_faults(record)
        yield from _list_faults(record)


def _number_faults(benefit: Benefit) -> Faults:
    if benefit.currency not in money.DECIMALS:
        yield "currency", money.UNKNOWN_CURRENCY
    decimals = money.DECIMALS.get(benefit.currency, money.MOST_DECIMALS)
    for name in ("percent", *AMOUNTS):
        if (value := getattr(benefit, name)) is None:
            continue
        try:
            units = money.to_units(value, money.MOST_DECIMALS if name == "percent" else decimals)
        except ValueError as error:
            yield name, str(error)
        else:
            if not units and name != "min_amount":
                yield name, "must be more than 0, or left empty."
    for name, least, most in (
        ("max_uses", 1, LARGEST_COUNT),
        ("max_installments", 1, MOST_INSTALLMENTS),
        ("priority", -LARGEST_COUNT, LARGEST_COUNT),
    ):
        if (value := getattr(benefit, name)) is not None and not least <= value <= most:
            yield name, f"must be from {least:,} to {most:,}."


def _range_faults(benefit: Benefit) -> Faults:
    if benefit.percent and benefit.percent > 100:
        yield "percent", "must be at most 100."
    if benefit.min_amount and benefit.max_amount and benefit.min_amount > benefit.max_amount:
        yield "max_amount", "is below the minimum amount, so no payment could match."
    if benefit.valid_from and benefit.valid_until and benefit.valid_from > benefit.valid_until:
        yield "valid_until", "is before the first day, so no payment could match."
    for name in ("from_time", "until_time"):
        if (moment := getattr(benefit, name)) and (moment.tzinfo or moment.microsecond):
            yield name, "must be a time on the branch's clock, such as 22:00, with no offset."
    if benefit.until_time == (benefit.from_time or time()):
        yield "until_time", "is the time the window starts. For the whole day, leave both empty."


def _reward_faults(benefit: Benefit) -> Faults:
    if benefit.kind == "installments":
        if not benefit.installments:
            yield "installments", "is required: list the plans on offer, such as 3 and 6."
        for name in ("percent", "fixed_amount", "cap_per_payment", "period_cap"):
            if getattr(benefit, name) is not None:
                yield name, "must be empty: an installments benefit gives no money."
        return
    if benefit.installments:
        yield "installments", f"must be empty for a {benefit.kind}. Make it a benefit of its own."
    if benefit.percent is None and benefit.fixed_amount is None:
        yield "percent", f"is required for a {benefit.kind}, unless it has a fixed amount."
    if benefit.percent is not None and benefit.fixed_amount is not None:
        yield "fixed_amount", "must be empty when there is a percent. Keep one of the two."


def _limit_faults(benefit: Benefit) -> Faults:
    limited = benefit.period_cap is not None or benefit.max_uses is not None
    if limited and not benefit.period:
        yield "period", "is required with a period cap or a maximum of uses."
    if benefit.period and not limited:
        yield "period", "limits nothing by itself. Add a period cap or a maximum of uses."


def _list_faults(benefit: Benefit) -> Faults:
    if not all(1 <= plan <= MOST_INSTALLMENTS for plan in benefit.installments):
        yield "installments", f"must each be from 1 to {MOST_INSTALLMENTS}."
    for name in LINKS:
        for code in getattr(benefit, name):
            yield from _text_faults(name, code, CODE_LENGTH)
    if both := {*map(fold, benefit.branches)} & {*map(fold, benefit.excluded_branches)}:
        yield "excluded_branches", f'"{min(both)}" is also among the branches where it applies.'
    for method in benefit.payment_methods:
        parts = [part for part in astuple(method) if part is not None]
        if not parts:
            yield "payment_methods", "has an empty alternative, which every payment would match."
        for part in parts:
            yield from _text_faults("payment_methods", part, CODE_LENGTH, ",;|=")
