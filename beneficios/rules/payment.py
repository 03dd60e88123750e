"""The resolver's request: its JSON, and the payment that the rules work on."""

import json
import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from beneficios.errors import InvalidRequest
from beneficios.rules import money
from beneficios.rules.records import Strict, fold

T = TypeVar("T")
MethodKey = tuple[str | None, str | None, str | None, str | None]

TEXT_LENGTH = 128
Text = Annotated[str, Meta(max_length=TEXT_LENGTH)]


class MethodJson(Strict, frozen=True):
    wallet: Text | None = None
    issuer: Text | None = None
    brand: Text | None = None
    funding: Text | None = None
    installments: Annotated[int, Meta(ge=1)] | None = None


class UsageJson(Strict, frozen=True):
    amount: Decimal | None = None
    count: Annotated[int, Meta(ge=0)] | None = None


class RequestJson(Strict, frozen=True):
    transaction_id: Text
    branch: Text
    amount: Decimal
    currency: str
    customer_types: tuple[Text, ...] | None = None
    payment: MethodJson | None = None
    at: Annotated[datetime, Meta(tz=True)] | None = None
    eligible_amounts: dict[Text, Decimal] | None = None
    used: dict[Text, UsageJson] | None = None


class Payment(Struct, frozen=True, gc=False):
    """Codes are folded and amounts are in minor units."""

    transaction_id: str
    branch: str
    amount: int
    currency: str
    customer_types: list[str]
    method: MethodKey
    installments: int
    at: datetime
    eligible_amounts: dict[str, int]
    used_amounts: dict[str, int]
    used_counts: dict[str, int]


_decode = msgspec.json.Decoder(RequestJson).decode
_NO_METHOD = MethodJson()


def parse_payment(body: bytes, now: datetime) -> Payment:
    request = _read(body)
    for field, text in (("transaction_id", request.transaction_id), ("branch", request.branch)):
        if not (text.isprintable() and text.strip()):
            raise InvalidRequest(field, "must be one line of text, and not blank.")
    currency = request.currency.strip().upper()
    if (decimals := money.DECIMALS.get(currency)) is None:
        raise InvalidRequest("currency", money.UNKNOWN_CURRENCY)
    if request.at and not 1970 <= request.at.year < 9999:
        raise InvalidRequest("at", "must be between the years 1970 and 9998.")
    eligible_amounts, used_amounts, used_counts = {}, {}, {}
    if request.eligible_amounts:
        for code, amount in _by_code("eligible_amounts", request.eligible_amounts).items():
            eligible_amounts[code] = _units(f"eligible_amounts.{code}", amount, decimals)
    if request.used:
        for code, usage in _by_code("used", request.used).items():
            if usage.amount is not None:
                used_amounts[code] = _units(f"used.{code}.amount", usage.amount, decimals)
            if usage.count is not None:
                used_counts[code] = usage.count
    method = request.payment or _NO_METHOD
    return Payment(
        request.transaction_id,
        fold(request.branch),
        _units("amount", request.amount, decimals),
        currency,
        [fold(code) for code in request.customer_types or ()],
        (
            method.wallet and fold(method.wallet),
            method.issuer and fold(method.issuer),
            method.brand and fold(method.brand),
            method.funding and fold(method.funding),
        ),
        method.installments or 1,
        request.at or now,
        eligible_amounts,
        used_amounts,
        used_counts,
    )


def _units(field: str, amount: Decimal, decimals: int) -> int:
    try:
        return money.to_units(amount, decimals)
    except ValueError as error:
        raise InvalidRequest(field, str(error)) from None


def _by_code(field: str, entries: dict[str, T]) -> dict[str, T]:
    folded = {fold(code): entry for code, entry in entries.items()}
    if len(folded) < len(entries):
        raise InvalidRequest(field, "names one benefit twice, in different spellings.")
    return folded


def _read(body: bytes) -> RequestJson:
    try:
        return _decode(body)
    except msgspec.ValidationError as error:
        raise _naming_the_field(str(error)) from None
    except (msgspec.DecodeError, UnicodeError, ArithmeticError) as error:
        # NaN and Infinity are not JSON, but some encoders write them, and their field is of use.
        with suppress(ValueError, RecursionError, ArithmeticError):
            if field := _non_finite_field(json.loads(body, parse_constant=Decimal)):
                raise InvalidRequest(field, "must be a finite number.") from None
        raise InvalidRequest("body", f"must be a JSON object in UTF-8 ({error}).") from None


def _non_finite_field(value: object, path: str = "") -> str:
    if isinstance(value, dict):
        found = (_non_finite_field(item, f"{path}.{name}") for name, item in value.items())
        return next(filter(None, found), "")
    return ascii(path[1:TEXT_LENGTH])[1:-1] if isinstance(value, Decimal) else ""


def _naming_the_field(message: str) -> InvalidRequest:
    """From msgspec's "Expected `int`, got `str` - at `$.payment.installments`"."""
    parts = re.fullmatch(r"(.*?)(?: - at (?:`key` in )?`\$\.([\w.\[\]]*)`)?", message, re.DOTALL)
    assert parts
    reason, path = parts[1], parts[2] or ""
    if named := re.fullmatch(r"Object (missing|contains) \w+ field `(.*)`", reason, re.DOTALL):
        path = f"{path}.{named[2][:TEXT_LENGTH]}".removeprefix(".")
        reason = "is required" if named[1] == "missing" else "is not a field of the request"
    elif path == "at":
        reason = "must be a time with its offset, such as 2027-03-03T15:00:00-03:00"
    elif reason == "Invalid decimal string":
        reason = 'must be a number with a decimal point and no separators, such as "1500.50"'
    return InvalidRequest(path or "body", f"{reason[0].lower()}{reason[1:]}.")
