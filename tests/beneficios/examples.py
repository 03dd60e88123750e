"""A small configuration, and short ways to write requests."""

import json
from datetime import UTC, datetime

from beneficios.rules.catalog import Catalog
from beneficios.rules.choice import answer, resolve
from beneficios.rules.payment import parse_payment
from beneficios.rules.records import SECTIONS, Configuration
from beneficios.rules.validation import parse_record

NOW = datetime(2027, 3, 3, 18, tzinfo=UTC)
BRANCHES = [
    {"code": "centro", "name": "Centro", "timezone": "America/Argentina/Buenos_Aires"},
    {"code": "norte", "name": "Norte", "timezone": "America/Santiago"},
]
CUSTOMER_TYPES = [{"code": "jubilado", "name": "Jubilados"}, {"code": "socio", "name": "Socios"}]


def benefit(code="diez", **fields):
    reward = {} if {"fixed_amount", "installments"} & fields.keys() else {"percent": "10"}
    kind = "installments" if "installments" in fields else "discount"
    return {"code": code, "name": code.title(), "kind": kind, "currency": "ARS"} | reward | fields


def document(*benefits):
    return {"branches": BRANCHES, "customer_types": CUSTOMER_TYPES, "benefits": list(benefits)}


def request(**fields):
    return {
        "transaction_id": "t-1",
        "branch": "centro",
        "amount": "1000",
        "currency": "ARS",
    } | fields


def configuration(*benefits):
    return Configuration(
        **{
            section: tuple(parse_record(SECTIONS[section], values) for values in records)
            for section, records in document(*benefits).items()
        }
    )


def payment(**fields):
    return parse_payment(json.dumps(request(**fields)).encode(), NOW)


def decide(benefits, **fields):
    paid = payment(**fields)
    return answer(paid, resolve(paid, Catalog(configuration(*benefits))), "id", 1)


# Every field, each with a value that a careless reader would get wrong.
EVERYTHING = document(
    benefit(
        "mié30",
        name="Miércoles 30% «ñandú»",
        kind="cashback",
        percent="12.125",
        cap_per_payment="13500",
        period_cap="40000.5",
        max_uses=2,
        period="month",
        limit_enforced_elsewhere=True,
        needs_eligible_amount=True,
        min_amount="1000",
        max_amount="99999999999.99",
        valid_from="2027-03-04",
        valid_until="2027-04-03",
        weekdays=["wed", "fri"],
        excluded_dates=["2027-03-05", "2027-03-24"],
        from_time="22:00:00",
        until_time="02:00:30",
        branches=["centro"],
        excluded_branches=["norte"],
        customer_types=["jubilado", "socio"],
        payment_methods=[{"wallet": "bna+", "funding": "debit"}, {"brand": "visa"}],
        max_installments=1,
        stackable=True,
        priority=-5,
        active=False,
    ),
    benefit("007", name='=HYPERLINK("x")', installments=[3, 6, 10]),
    benefit("-kwd", name="'+quoted", currency="KWD", fixed_amount="1.125"),
)
