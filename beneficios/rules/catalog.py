"""A configuration, indexed. Each benefit is one bit, and each condition looks up a set of bits.

So matching a payment costs a dozen look-ups and ANDs, however many benefits there are.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import cache
from itertools import accumulate
from operator import itemgetter, xor
from sys import intern
from typing import Any
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import astuple

from beneficios.rules import money
from beneficios.rules.payment import MethodKey, Payment
from beneficios.rules.records import WEEKDAYS, Benefit, Configuration, fold

# 100%, in the units of a percentage with every decimal it may have.
WHOLE = 100 * 10**money.MOST_DECIMALS
UNLIMITED = 10**18
DAY = 86_400
# In the order in which `Catalog.conditions` returns them.
CONDITIONS = (
    "currency", "branch", "customer_type", "payment_method", "installments", "amount",
    "time", "dates", "weekday", "excluded_date",
)  # fmt: skip

getter = cache(itemgetter)


class Offer(Struct, frozen=True, gc=False):
    """What is left to know of a benefit once it has matched. Amounts are in minor units."""

    key: str
    code: str
    name: str
    kind: str
    currency: str
    rate: int
    fixed_amount: int
    cap: int
    period_cap: int
    max_uses: int
    period: str | None
    needs_used: bool
    needs_eligible_amount: bool
    stackable: bool
    installments: tuple[int, ...]


class Choices:
    """For a condition that lists its values. A benefit that lists none is in `unlisted`."""

    __slots__ = ("listing", "unlisted")

    def __init__(self, lists: Iterable[Sequence[Hashable]]) -> None:
        self.listing: dict[Hashable, int] = {}
        self.unlisted = 0
        for position, values in enumerate(lists):
            bit = 1 << position
            if not values:
                self.unlisted |= bit
            for value in values:
                self.listing[value] = self.listing.get(value, 0) | bit

    def any_of(self, values: Iterable[Hashable]) -> int:
        bits, listing = self.unlisted, self.listing
        for value in values:
            if value in listing:
                bits |= listing[value]
        return bits


class Methods:
    """An alternative matches if it is the payment's method with some parts left out."""

    __slots__ = ("_by_parts", "_unlisted")

    def __init__(self, lists: Iterable[Sequence[MethodKey]]) -> None:
        choices = Choices(lists)
        alternatives: dict[Any, int] = choices.listing
        by_parts: defaultdict[Callable[[MethodKey], Hashable], dict[Hashable, int]]
        by_parts = defaultdict(dict)
        for method, bits in alternatives.items():
            parts = getter(*(index for index, part in enumerate(method) if part is not None))
            by_parts[parts][parts(method)] = bits
        self._by_parts, self._unlisted = tuple(by_parts.items()), choices.unlisted

    def matching(self, method: MethodKey) -> int:
        bits = self._unlisted
        for parts, listing in self._by_parts:
            if found := listing.get(parts(method)):
                bits |= found
        return bits


class Ranges:
    """For a condition that is a half-open range of whole numbers, one for each benefit."""

    __slots__ = ("_edges", "_inside")

    def __init__(self, ranges: Iterable[tuple[int, int]]) -> None:
        flips: defaultdict[int, int] = defaultdict(int)
        for position, (start, stop) in enumerate(ranges):
            flips[start] ^= 1 << position
            flips[stop] ^= 1 << position
        self._edges = tuple(sorted(flips))
        self._inside = (0, *accumulate((flips[edge] for edge in self._edges), xor))

    def at(self, value: int) -> int:
        return self._inside[bisect_right(self._edges, value)]


def units(benefit: Benefit, amount: Decimal | None, otherwise: int) -> int:
    return otherwise if amount is None else int(amount.scaleb(money.DECIMALS[benefit.currency]))


def seconds(moment: time | datetime) -> int:
    return moment.hour * 3600 + moment.minute * 60 + moment.second


def window(benefit: Benefit) -> tuple[int, int]:
    """In seconds from the start of its day, so one that passes midnight ends after DAY."""
    start = seconds(benefit.from_time) if benefit.from_time else 0
    stop = seconds(benefit.until_time) if benefit.until_time else DAY
    return start, stop if stop > start else stop + DAY


def validity(benefit: Benefit) -> tuple[int, int]:
    first, last = benefit.valid_from, benefit.valid_until
    return first.toordinal() if first else 0, last.toordinal() + 1 if last else UNLIMITED


def offer(benefit: Benefit) -> Offer:
    key = fold(benefit.code)
    return Offer(
        key=benefit.code if key == benefit.code else key,
        code=benefit.code,
        name=benefit.name,
        kind=benefit.kind,
        currency=intern(benefit.currency),
        rate=int(benefit.percent.scaleb(money.MOST_DECIMALS)) if benefit.percent else 0,
        fixed_amount=units(benefit, benefit.fixed_amount, 0),
        cap=units(benefit, benefit.cap_per_payment, UNLIMITED),
        period_cap=units(benefit, benefit.period_cap, 0),
        max_uses=benefit.max_uses or 0,
        period=benefit.period,
        needs_used=bool(benefit.period) and not benefit.limit_enforced_elsewhere,
        needs_eligible_amount=benefit.needs_eligible_amount,
        stackable=benefit.stackable,
        installments=benefit.installments,
    )


def ceiling(offer: Offer) -> int:
    """The most that it gives. A stackable one has to be looked at however little that is."""
    if offer.stackable:
        return UNLIMITED
    return min(offer.cap, offer.fixed_amount or UNLIMITED, offer.period_cap or UNLIMITED)


class Catalog:
    """Never changed once built. It takes a configuration that has been validated."""

    def __init__(self, configuration: Configuration) -> None:
        self.zones = {fold(each.code): ZoneInfo(each.timezone) for each in configuration.branches}
        self.customer_types = frozenset(fold(each.code) for each in configuration.customer_types)
        # The highest bit is the benefit that goes first: highest priority, then lowest code.
        benefits = sorted(
            (benefit for benefit in configuration.benefits if benefit.active),
            key=lambda benefit: (-benefit.priority, fold(benefit.code)),
            reverse=True,
        )

        def choices(values: Callable[[Benefit], Sequence[Hashable]]) -> Choices:
            return Choices(map(values, benefits))

        self.offers = tuple(map(offer, benefits))
        self._currencies = choices(lambda b: [b.currency]).listing
        allowed = choices(lambda b: [*map(fold, b.branches)])
        excluded = choices(lambda b: [*map(fold, b.excluded_branches)]).listing
        self._branches = {
            code: allowed.any_of([code]) & ~excluded.get(code, 0) for code in self.zones
        }
        self._customer_types = choices(lambda b: [*map(fold, b.customer_types)])
        self._methods = Methods([*map(astuple, b.payment_methods)] for b in benefits)
        self._installments = Ranges((0, (b.max_installments or UNLIMITED) + 1) for b in benefits)
        self._amounts = Ranges(
            (units(b, b.min_amount, 0), units(b, b.max_amount, UNLIMITED) + 1) for b in benefits
        )
        self._windows = Ranges(map(window, benefits))
        self._validity = Ranges(map(validity, benefits))
        weekdays = choices(lambda b: b.weekdays)
        self._weekdays = tuple(weekdays.any_of([day]) for day in WEEKDAYS)
        self._positions = {each.key: position for position, each in enumerate(self.offers)}
        plans: dict[Any, int] = choices(lambda b: b.installments).listing
        self._plans = tuple(sorted(plans.items()))
        self.giving_money = self._those(lambda each: not each.installments)
        self._needing_amount = self._those(lambda each: each.needs_used and each.period_cap)
        self._needing_count = self._those(lambda each: each.needs_used and each.max_uses)
        self._needing_eligible = self._those(lambda each: each.needs_eligible_amount)
        self._ceilings = Ranges((0, ceiling(each)) for each in self.offers)
        self._rates = Ranges(
            (0, UNLIMITED if each.stackable or each.fixed_amount else each.rate)
            for each in self.offers
        )
        self._holidays = choices(lambda b: [day.toordinal() for day in b.excluded_dates]).listing

    def _those(self, chosen: Callable[[Offer], object]) -> int:
        return sum(1 << position for position, each in enumerate(self.offers) if chosen(each))

    def named(self, keys: Iterable[str]) -> int:
        bits, positions = 0, self._positions
        for key in keys:
            if key in positions:
                bits |= 1 << positions[key]
        return bits

    def obstacles(self, payment: Payment) -> tuple[int, int, int]:
        """Benefits that lack their usage, that lack their eligible amount, and that are spent."""
        counted = spent = 0
        for key, count in payment.used_counts.items():
            if (position := self._positions.get(key)) is not None:
                counted |= 1 << position
                if 0 < self.offers[position].max_uses <= count:
                    spent |= 1 << position
        return (
            self._needing_amount & ~self.named(payment.used_amounts)
            | self._needing_count & ~counted,
            self._needing_eligible & ~self.named(payment.eligible_amounts),
            spent,
        )

    def still_in_play(self, best: int, amount: int) -> int:
        """Leaves out the benefits whose caps or percentage cannot give more than `best`."""
        return self._ceilings.at(best) & self._rates.at(best * WHOLE // amount)

    def plans(self, bits: int) -> list[int]:
        return [plan for plan, offering in self._plans if offering & bits]

    def conditions(self, payment: Payment) -> tuple[int, ...]:
        """For each of CONDITIONS, the benefits that it lets through. The branch must be known."""
        local = payment.at.astimezone(self.zones[payment.branch])
        day, second = local.toordinal(), seconds(local)
        dates, weekday, not_excluded = self._calendar(day)
        # A window past midnight belongs to the day it starts on.
        if late := self._windows.at(second + DAY):
            dates, weekday, not_excluded = (
                today & ~late | yesterday & late
                for today, yesterday in zip(
                    (dates, weekday, not_excluded), self._calendar(day - 1), strict=True
                )
            )
        return (
            self._currencies.get(payment.currency, 0),
            self._branches[payment.branch],
            self._customer_types.any_of(payment.customer_types),
            self._methods.matching(payment.method),
            self._installments.at(min(payment.installments, UNLIMITED)),
            self._amounts.at(payment.amount),
            self._windows.at(second) | late,
            dates,
            weekday,
            not_excluded,
        )

    def _calendar(self, day: int) -> tuple[int, int, int]:
        return self._validity.at(day), self._weekdays[(day - 1) % 7], ~self._holidays.get(day, 0)
