"""Choosing among the benefits that match: a pure function of a payment and a catalog."""

from functools import reduce
from operator import and_

from msgspec import Struct

from beneficios.rules import money
from beneficios.rules.catalog import WHOLE, Catalog, Offer
from beneficios.rules.payment import Payment

UNKNOWN_BRANCH = "unknown_branch"
UNKNOWN_CUSTOMER_TYPE = "unknown_customer_type"
USAGE_NOT_SUPPLIED = "usage_not_supplied"
ELIGIBLE_AMOUNT_NOT_SUPPLIED = "eligible_amount_not_supplied"
HALF = WHOLE // 2
# Working out what this many benefits give takes less time than ruling some of them out.
QUICKER_TO_TRY = 3

Grant = tuple[Offer, int]


class Outcome(Struct, gc=False):
    granted: list[Grant]
    installments: list[int]
    warnings: list[str]
    # What the stackable benefits give together, whether or not that won.
    stack: list[Grant]


def worth(offer: Offer, payment: Payment, given: int = 0) -> int:
    """`given` is what earlier benefits of a stack gave. Comparisons, because `min` is slower."""
    base = payment.amount
    if offer.key in payment.eligible_amounts:
        base = min(base, payment.eligible_amounts[offer.key])
    base -= given
    amount = offer.fixed_amount or (base * offer.rate + HALF) // WHOLE
    if amount > base:
        amount = base
    if amount > offer.cap:
        amount = offer.cap
    if offer.period_cap:
        unused = offer.period_cap - payment.used_amounts.get(offer.key, 0)
        if amount > unused:
            amount = unused
    return amount if amount > 0 else 0


def resolve(payment: Payment, catalog: Catalog) -> Outcome:
    # In alphabetical order.
    warnings = []
    if not catalog.customer_types.issuperset(payment.customer_types):
        warnings.append(UNKNOWN_CUSTOMER_TYPE)
    if payment.branch not in catalog.zones:
        return Outcome([], [], [UNKNOWN_BRANCH, *warnings], [])
    matching = reduce(and_, catalog.conditions(payment))
    without_usage, without_eligible_amount, spent = catalog.obstacles(payment)
    if matching & without_usage:
        warnings.append(USAGE_NOT_SUPPLIED)
    if matching & without_eligible_amount:
        warnings.insert(0, ELIGIBLE_AMOUNT_NOT_SUPPLIED)
    usable = matching & ~(without_usage | without_eligible_amount | spent)

    single: list[Grant] = []
    stack: list[Grant] = []
    best = stacked = 0
    stack_goes_first = False
    left, offers = usable & catalog.giving_money, catalog.offers
    # In order of precedence, so a later benefit has to give more, and a tie needs no rule.
    while left:
        position = left.bit_length() - 1
        left ^= 1 << position
        offer = offers[position]
        if offer.stackable:
            if amount := worth(offer, payment, stacked):
                stack.append((offer, amount))
                stacked += amount
        elif (amount := worth(offer, payment)) > best:
            single, best, stack_goes_first = [(offer, amount)], amount, bool(stack)
            if left.bit_count() > QUICKER_TO_TRY:
                left &= catalog.still_in_play(best, payment.amount)
    stack_wins = stacked > best or (stacked == best and stack_goes_first)
    return Outcome(stack if stack_wins else single, catalog.plans(usable), warnings, stack)


class Applied(Struct, gc=False):
    code: str
    name: str
    kind: str
    amount: str


class Answer(Struct, gc=False):
    decision_id: str
    transaction_id: str
    config_version: int
    currency: str
    amount: str
    discount: str
    cashback: str
    amount_due: str
    installments: list[int]
    benefits: list[Applied]
    warnings: list[str]


def answer(payment: Payment, outcome: Outcome, decision_id: str, config_version: int) -> Answer:
    decimals, text = money.DECIMALS[payment.currency], money.to_text
    discount = cashback = 0
    applied = []
    for offer, amount in outcome.granted:
        if offer.kind == "discount":
            discount += amount
        else:
            cashback += amount
        applied.append(Applied(offer.code, offer.name, offer.kind, text(amount, decimals)))
    return Answer(
        decision_id,
        payment.transaction_id,
        config_version,
        payment.currency,
        text(payment.amount, decimals),
        text(discount, decimals),
        text(cashback, decimals),
        text(payment.amount - discount, decimals),
        outcome.installments,
        applied,
        outcome.warnings,
    )
