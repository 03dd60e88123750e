"""Why each benefit won, lost or did not match. It asks the index that the resolver asks."""

from datetime import time
from typing import Literal, NamedTuple

from beneficios.rules import choice, money
from beneficios.rules.catalog import CONDITIONS, Catalog, Offer
from beneficios.rules.payment import Payment
from beneficios.rules.records import Benefit, Configuration, PaymentMethod, fold

Result = Literal["won", "offered", "lost", "skipped", "no match", "inactive"]
RESULTS: tuple[Result, ...] = ("won", "offered", "lost", "skipped", "no match", "inactive")
# In the order in which `Catalog.obstacles` returns them.
OBSTACLES = (
    "It has a limit per customer, and the payment does not say how much of it was used.",
    "It excludes some products, and the payment does not give its eligible amount.",
    "The customer has had all its uses for this period.",
)


class Verdict(NamedTuple):
    benefit: Benefit
    result: Result
    reasons: list[str]
    worth: str = ""


def method_text(method: PaymentMethod) -> str:
    parts = ((name, getattr(method, name)) for name in method.__struct_fields__)
    return " + ".join(f"{name}={value}" for name, value in parts if value)


def value_text(value: object) -> str:
    if isinstance(value, time):
        return value.isoformat("seconds" if value.second else "minutes")
    return str(value)


def bounds(start: object, start_word: str, end: object, end_word: str) -> str:
    given = ((start_word, start), (end_word, end))
    return " ".join(f"{word} {value_text(value)}" for word, value in given if value is not None)


def unmet(condition: str, benefit: Benefit, payment: Payment) -> str:
    if condition == "branch" and payment.branch in map(fold, benefit.excluded_branches):
        return "This branch is excluded."
    most = benefit.max_installments
    return {
        "currency": f"Only in {benefit.currency}.",
        "branch": f"Only at {', '.join(benefit.branches)}.",
        "customer_type": f"Only for {', '.join(benefit.customer_types)}.",
        "payment_method": f"Only with {' or '.join(map(method_text, benefit.payment_methods))}.",
        "installments": "Only in a single payment." if most == 1 else f"Up to {most} installments.",
        "amount": f"Only {bounds(benefit.min_amount, 'from', benefit.max_amount, 'up to')}.",
        "time": f"Only {bounds(benefit.from_time, 'from', benefit.until_time, 'until')}.",
        "dates": f"Valid {bounds(benefit.valid_from, 'from', benefit.valid_until, 'until')}.",
        "weekday": f"Only on {', '.join(benefit.weekdays)}.",
        "excluded_date": "This date is excluded.",
    }[condition]


def judge(benefit: Benefit, offer: Offer, payment: Payment, outcome: choice.Outcome) -> Verdict:
    """For a benefit that matches, and that nothing stops."""

    def text(amount: int) -> str:
        return money.to_text(amount, money.DECIMALS[payment.currency])

    if offer.installments:
        plans = ", ".join(map(str, offer.installments))
        return Verdict(benefit, "offered", [f"Interest-free installments: {plans}."])
    alone = choice.worth(offer, payment)
    stack = {member.key: amount for member, amount in outcome.stack}
    amount = stack.get(offer.key, 0) if offer.stackable else alone
    reasons = []
    if amount == offer.cap:
        reasons.append("It reaches its cap per payment.")
    if offer.period_cap and amount >= offer.period_cap - payment.used_amounts.get(offer.key, 0):
        reasons.append("It reaches the cap for the period.")
    if not amount:
        why = "Earlier stackable benefits left it nothing." if alone else "It is worth nothing."
        return Verdict(benefit, "lost", [why, *reasons], text(0))
    winners = " + ".join(winner.code for winner, _ in outcome.granted)
    best = sum(given for _, given in outcome.granted)
    ours = sum(stack.values()) if offer.stackable else amount
    if offer.stackable and len(stack) > 1:
        reasons.append(f"The stackable benefits give {text(ours)} together.")
    if any(winner is offer for winner, _ in outcome.granted):
        return Verdict(benefit, "won", ["The largest saving.", *reasons], text(amount))
    if ours == best:
        why = f"{winners} saves as much, and goes first by priority or code."
    else:
        why = f"{winners} saves more: {text(best)}."
    return Verdict(benefit, "lost", [why, *reasons], text(amount))


def explain(payment: Payment, configuration: Configuration) -> tuple[choice.Outcome, list[Verdict]]:
    catalog = Catalog(configuration)
    outcome = choice.resolve(payment, catalog)
    conditions = catalog.conditions(payment) if payment.branch in catalog.zones else None
    obstacles = dict(zip(OBSTACLES, catalog.obstacles(payment), strict=True))
    positions = {offer.code: position for position, offer in enumerate(catalog.offers)}

    def verdict(benefit: Benefit) -> Verdict:
        if not benefit.active:
            return Verdict(benefit, "inactive", ["It is switched off."])
        if conditions is None:
            return Verdict(benefit, "no match", ["The branch is unknown."])
        position = positions[benefit.code]
        reasons = [
            unmet(name, benefit, payment)
            for name, bits in zip(CONDITIONS, conditions, strict=True)
            if not bits >> position & 1
        ]
        if reasons:
            return Verdict(benefit, "no match", reasons)
        if reasons := [reason for reason, bits in obstacles.items() if bits >> position & 1]:
            return Verdict(benefit, "skipped", reasons)
        return judge(benefit, catalog.offers[position], payment, outcome)

    verdicts = map(verdict, configuration.benefits)
    return outcome, sorted(verdicts, key=lambda v: (RESULTS.index(v.result), len(v.reasons)))
