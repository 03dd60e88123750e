"""Seeded promotions of a supermarket chain, and payments at its tills.

Two thirds are percentages and the rest installments. Most are tied to weekdays and to payment
methods, half exclude some products, and most percentages have a cap per customer.
"""

import random
from datetime import date, timedelta
from typing import Any

from beneficios.rules.records import WEEKDAYS

Json = dict[str, Any]

BRANCHES = [f"branch-{number}" for number in range(40)]
CUSTOMER_TYPES = ["retired", "student", "member", "employee"]
WALLETS = [f"wallet-{number}" for number in range(6)]
ISSUERS = [f"bank-{number}" for number in range(15)]
BRANDS = ["visa", "mastercard", "amex"]
FUNDING = ["debit", "credit", "prepaid"]
FIRST_DAY = date(2027, 3, 1)


def method(rng: random.Random) -> Json:
    main = rng.choice([{"wallet": rng.choice(WALLETS)}, {"issuer": rng.choice(ISSUERS)}])
    return main | rng.choice([{}, {"funding": rng.choice(FUNDING)}, {"brand": rng.choice(BRANDS)}])


def benefit(rng: random.Random, number: int) -> Json:
    starts = FIRST_DAY + timedelta(days=rng.randint(-60, 20))
    made: Json = {
        "code": f"promo-{number}",
        "name": f"Promotion {number}",
        "currency": "ARS",
        "valid_from": str(starts),
        "valid_until": str(starts + timedelta(days=rng.randint(30, 120))),
        "priority": rng.randint(0, 3),
        "needs_eligible_amount": rng.random() < 0.5,
    }
    optional: list[tuple[float, Json]] = [
        (0.8, {"weekdays": rng.sample(WEEKDAYS, rng.randint(1, 3))}),
        (0.9, {"payment_methods": [method(rng) for _ in range(rng.randint(1, 2))]}),
        (0.3, {"branches": rng.sample(BRANCHES, rng.randint(1, 8))}),
        (0.2, {"customer_types": [rng.choice(CUSTOMER_TYPES)]}),
        (0.3, {"min_amount": str(rng.randint(1, 50) * 1000)}),
    ]
    if number % 3 == 2:
        made |= {"kind": "installments", "installments": rng.sample([3, 6, 9, 12], 2)}
    else:
        made |= {"kind": rng.choice(["discount", "cashback"]), "percent": str(rng.randint(5, 40))}
        limit = {"period_cap": str(rng.randint(5, 40) * 1000), "period": "month"}
        optional += [
            (0.7, limit | {"limit_enforced_elsewhere": rng.random() < 0.7}),
            (0.3, {"cap_per_payment": str(rng.randint(2, 20) * 1000)}),
            (0.1, {"stackable": True}),
        ]
    for chance, fields in optional:
        if rng.random() < chance:
            made |= fields
    return made


def configuration(benefits: int, seed: int = 0) -> Json:
    rng, zone = random.Random(seed), "America/Argentina/Buenos_Aires"
    return {
        "branches": [{"code": code, "name": code, "timezone": zone} for code in BRANCHES],
        "customer_types": [{"code": code, "name": code} for code in CUSTOMER_TYPES],
        "benefits": [benefit(rng, number) for number in range(benefits)],
    }


def payments(count: int, seed: int = 0) -> list[Json]:
    rng = random.Random(seed)

    def payment(number: int) -> Json:
        day = FIRST_DAY + timedelta(days=rng.randrange(28))
        return {
            "transaction_id": f"t-{number}",
            "branch": rng.choice(BRANCHES),
            "amount": f"{rng.randint(1_000, 150_000)}.{rng.randrange(100):02}",
            "currency": "ARS",
            "customer_types": rng.sample(CUSTOMER_TYPES, rng.randrange(2)),
            "payment": {
                "wallet": rng.choice(WALLETS),
                "issuer": rng.choice(ISSUERS),
                "brand": rng.choice(BRANDS),
                "funding": rng.choice(FUNDING),
            },
            "at": f"{day}T{rng.randint(8, 21):02}:30:00-03:00",
            "eligible_amounts": {f"promo-{rng.randrange(200)}": "900.00" for _ in range(2)},
            "used": {f"promo-{rng.randrange(200)}": {"amount": "1500.00", "count": 1}},
        }

    return [payment(number) for number in range(count)]
