"""A tenant's configuration, in the shape of its JSON."""

from datetime import date, time
from decimal import Decimal
from typing import Literal, get_args
from unicodedata import normalize

from msgspec import Struct

Kind = Literal["discount", "cashback", "installments"]
Period = Literal["day", "week", "month", "campaign"]
Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)

CODE_LENGTH = 64
NAME_LENGTH = 200


def fold(code: str) -> str:
    """Codes match without regard to case, surrounding spaces or how an accent is composed."""
    return normalize("NFC", code.strip().casefold())


class Strict(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Record(Strict, frozen=True):
    code: str
    name: str


class Branch(Record, frozen=True):
    timezone: str


class CustomerType(Record, frozen=True):
    pass


class PaymentMethod(Strict, frozen=True):
    wallet: str | None = None
    issuer: str | None = None
    brand: str | None = None
    funding: str | None = None


class Benefit(Record, frozen=True):
    kind: Kind
    currency: str
    percent: Decimal | None = None
    fixed_amount: Decimal | None = None
    installments: tuple[int, ...] = ()
    cap_per_payment: Decimal | None = None
    period_cap: Decimal | None = None
    max_uses: int | None = None
    period: Period | None = None
    limit_enforced_elsewhere: bool = False
    needs_eligible_amount: bool = False
    min_amount: Decimal | None = None
    max_amount: Decimal | None = None
    valid_from: date | None = None
    valid_until: date | None = None
    weekdays: tuple[Weekday, ...] = ()
    excluded_dates: tuple[date, ...] = ()
    from_time: time | None = None
    until_time: time | None = None
    branches: tuple[str, ...] = ()
    excluded_branches: tuple[str, ...] = ()
    customer_types: tuple[str, ...] = ()
    payment_methods: tuple[PaymentMethod, ...] = ()
    max_installments: int | None = None
    stackable: bool = False
    priority: int = 0
    active: bool = True


class Configuration(Struct, frozen=True, forbid_unknown_fields=True):
    branches: tuple[Branch, ...] = ()
    customer_types: tuple[CustomerType, ...] = ()
    benefits: tuple[Benefit, ...] = ()

    def section(self, name: str) -> tuple[Record, ...]:
        records: tuple[Record, ...] = getattr(self, name)
        return records


SECTIONS: dict[str, type[Record]] = {
    "branches": Branch,
    "customer_types": CustomerType,
    "benefits": Benefit,
}
SINGULAR = {"branches": "branch", "customer_types": "customer type", "benefits": "benefit"}
AMOUNTS = ("fixed_amount", "cap_per_payment", "period_cap", "min_amount", "max_amount")
# A benefit's lists of codes, and the section that each one names.
LINKS = {
    "branches": "branches",
    "excluded_branches": "branches",
    "customer_types": "customer_types",
}
