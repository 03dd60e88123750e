import json

import pytest

from beneficios.errors import InvalidConfiguration, InvalidRequest
from beneficios.rules.explanation import explain
from beneficios.rules.payment import parse_payment
from beneficios.rules.records import Benefit, Branch
from beneficios.rules.validation import parse_record
from tests.beneficios.examples import NOW, benefit, configuration, decide, payment, request

MONTHLY = {"period_cap": "10000", "period": "month"}


@pytest.mark.parametrize(
    ("rule", "paid", "discount", "cashback", "due"),
    [
        ({"percent": "25"}, {"amount": "10.02"}, "2.51", "0.00", "7.51"),
        ({"percent": "15"}, {"amount": "4.10"}, "0.62", "0.00", "3.48"),
        ({"percent": "15"}, {"amount": 4.1}, "0.62", "0.00", "3.48"),
        (
            {"percent": "15", "currency": "CLP"},
            {"amount": 9990, "currency": "CLP"},
            "1499",
            "0",
            "8491",
        ),
        (
            {"percent": "30", "kind": "cashback", "cap_per_payment": "13500"},
            {"amount": "80000"},
            "0.00",
            "13500.00",
            "80000.00",
        ),
        (
            {"percent": "20", **MONTHLY},
            {"amount": "40000", "used": {"diez": {"amount": "7000"}}},
            "3000.00",
            "0.00",
            "37000.00",
        ),
        (MONTHLY, {"used": {" DIEZ ": {"amount": "12000"}}}, "0.00", "0.00", "1000.00"),
        ({"fixed_amount": "1500"}, {}, "1000.00", "0.00", "0.00"),
        ({}, {"eligible_amounts": {"diez": "600"}}, "60.00", "0.00", "940.00"),
        ({}, {"eligible_amounts": {"diez": "6000"}}, "100.00", "0.00", "900.00"),
        ({"currency": "USD"}, {}, "0.00", "0.00", "1000.00"),
    ],
)
def test_what_a_benefit_is_worth(rule, paid, discount, cashback, due):
    answer = decide([benefit(**rule)], **paid)
    assert (answer.discount, answer.cashback, answer.amount_due) == (discount, cashback, due)


def granted(benefits, **paid):
    return [(each.code, each.amount) for each in decide(benefits, **paid).benefits]


def test_each_stackable_benefit_applies_to_what_the_earlier_ones_left():
    stack = [
        benefit("a", percent="50", stackable=True),
        benefit("b", percent="70", stackable=True, priority=1),
    ]
    assert granted(stack) == [("b", "700.00"), ("a", "150.00")]
    assert decide(stack).amount_due == "150.00"
    assert granted([*stack, benefit("c", percent="86")]) == [("c", "860.00")]


def test_a_tie_goes_to_the_higher_priority_then_the_lower_code():
    assert granted([benefit("a"), benefit("b", priority=1)]) == [("b", "100.00")]
    assert granted([benefit("B"), benefit("a")]) == [("a", "100.00")]
    assert granted([benefit("b"), benefit("a", stackable=True)]) == [("a", "100.00")]
    assert granted([benefit("a"), benefit("b", stackable=True)]) == [("a", "100.00")]


WEDNESDAYS = {"weekdays": ["wed"], "valid_until": "2026-07-29"}
ONE_DAY = {"valid_from": "2026-07-31", "valid_until": "2026-07-31"}
FRIDAY_NIGHTS = {"weekdays": ["fri"], "from_time": "22:00", "until_time": "02:00"}


@pytest.mark.parametrize(
    ("rule", "at", "applies"),
    [
        (WEDNESDAYS, "2026-07-30T01:30:00Z", True),
        (WEDNESDAYS, "2026-07-29T02:30:00Z", False),
        (ONE_DAY, "2026-07-31T23:59:59.9-03:00", True),
        (ONE_DAY, "2026-08-01T00:00:00-03:00", False),
        (FRIDAY_NIGHTS, "2026-08-01T01:00:00-03:00", True),
        (FRIDAY_NIGHTS, "2026-07-31T01:00:00-03:00", False),
        (FRIDAY_NIGHTS, "2026-08-01T02:00:00-03:00", False),
        (FRIDAY_NIGHTS | ONE_DAY, "2026-08-01T01:00:00-03:00", True),
        (FRIDAY_NIGHTS | {"excluded_dates": ["2026-07-31"]}, "2026-08-01T01:00:00-03:00", False),
        ({"from_time": "20:00", "until_time": "24:00"}, "2026-07-31T23:59:59-03:00", True),
    ],
)
def test_dates_and_hours_are_the_branchs(rule, at, applies):
    assert bool(granted([benefit(**rule)], at=at)) == applies


def test_installments_are_the_sorted_union():
    plans = [benefit("a", installments=[6, 3]), benefit("b", installments=[12, 6]), benefit()]
    assert decide(plans).installments == [3, 6, 12]


@pytest.mark.parametrize(
    ("rule", "paid", "discount", "warnings"),
    [
        ({}, {"branch": "sur"}, "0.00", ["unknown_branch"]),
        ({}, {"customer_types": ["vip"]}, "100.00", ["unknown_customer_type"]),
        (MONTHLY, {}, "0.00", ["usage_not_supplied"]),
        (MONTHLY, {"used": {"diez": {"count": 0}}}, "0.00", ["usage_not_supplied"]),
        (MONTHLY | {"limit_enforced_elsewhere": True}, {}, "100.00", []),
        (MONTHLY | {"branches": ["norte"]}, {}, "0.00", []),
        ({"max_uses": 1, "period": "day"}, {"used": {"diez": {"count": 1}}}, "0.00", []),
        ({"needs_eligible_amount": True}, {}, "0.00", ["eligible_amount_not_supplied"]),
    ],
)
def test_missing_data_warns_and_never_overpays(rule, paid, discount, warnings):
    answer = decide([benefit(**rule)], **paid)
    assert (answer.discount, answer.warnings) == (discount, warnings)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        *(({"amount": bad}, "amount") for bad in (
            "-1", -0.01, "10.001", "NaN", "sNaN", "Infinity", float("nan"), float("-inf"),
            "1e999999",
            "1e-999999", "1e99999999999999999999", "1,5", "", None, True, 10**30,
        )),
        ({"amount": "1.5", "currency": "CLP"}, "amount"),
        ({"currency": "PESOS"}, "currency"),
        ({"transaction_id": " "}, "transaction_id"),
        ({"transaction_id": "a\0b"}, "transaction_id"),
        ({"transaction_id": "x" * 129}, "transaction_id"),
        ({"at": "2027-03-03T15:00:00"}, "at"),
        ({"at": "0001-01-01T00:00:00+05:00"}, "at"),
        ({"tip": 1}, "tip"),
        ({"payment": {"card": "x"}}, "payment.card"),
        ({"payment": {"installments": 0}}, "payment.installments"),
        ({"customer_types": "socio"}, "customer_types"),
        ({"eligible_amounts": {"diez": "-1"}}, "eligible_amounts.diez"),
        ({"eligible_amounts": {"diez": "1", "DIEZ": "2"}}, "eligible_amounts"),
        ({"used": {"diez": {"amount": "0.001"}}}, "used.diez.amount"),
        ({"used": {"diez": {"amount": float("inf")}}}, "used.diez.amount"),
        ({"used": {"diez": {"count": -1}}}, "used[...].count"),
    ],
)  # fmt: skip
def test_a_bad_request_names_its_field(fields, named):
    with pytest.raises(InvalidRequest) as refused:
        payment(**fields)
    assert refused.value.field == named


@pytest.mark.parametrize(
    "body", [b"", b"[]", b"{", b'{"branch": "\xff"}', b"[" * 60_000, b"x" + b"[" * 60_000]
)
def test_a_body_that_is_no_request_is_refused(body):
    with pytest.raises(InvalidRequest, match="body"):
        parse_payment(body, NOW)


def test_a_json_number_is_read_exactly():
    body = json.dumps(request(amount="AMOUNT")).encode()
    assert parse_payment(body.replace(b'"AMOUNT"', b"99999999999.99"), NOW).amount == 10**13 - 1
    with pytest.raises(InvalidRequest, match="at most 2 decimals"):
        parse_payment(body.replace(b'"AMOUNT"', b"1.1000000000000000000000000000000000001"), NOW)


@pytest.mark.parametrize(
    ("fields", "named", "says"),
    [
        ({"percent": "101"}, "percent", "at most 100"),
        ({"percent": "NaN"}, "percent", "finite"),
        ({"percent": None}, "percent", "is required"),
        ({"percent": "5", "fixed_amount": "5"}, "fixed_amount", "one of the two"),
        ({"cap_per_payment": "0"}, "cap_per_payment", "more than 0"),
        ({"cap_per_payment": "1.5", "currency": "CLP"}, "cap_per_payment", "whole number"),
        ({"cap_per_paymnt": "1"}, "cap_per_paymnt", 'Did you mean "cap_per_payment"'),
        ({"period_cap": "1"}, "period", "is required"),
        ({"period": "day"}, "period", "limits nothing"),
        ({"min_amount": "2", "max_amount": "1"}, "max_amount", "no payment could match"),
        ({"valid_from": "2027-02-01", "valid_until": "2027-01-01"}, "valid_until", "before"),
        ({"from_time": "10:00", "until_time": "10:00"}, "until_time", "whole day"),
        ({"from_time": "10:00Z"}, "from_time", "no offset"),
        ({"weekdays": ["mie"]}, "weekdays", "mon, tue"),
        ({"payment_methods": [{}]}, "payment_methods", "every payment"),
        ({"payment_methods": [{"wallet": " "}]}, "payment_methods", "blank"),
        ({"branches": ["a"], "excluded_branches": ["A"]}, "excluded_branches", "also among"),
        ({"installments": [3], "percent": "5"}, "percent", "gives no money"),
        ({"code": ".."}, "code", "only dots"),
        ({"code": "a,b"}, "code", "must not contain"),
        ({"name": "a\0"}, "name", "control characters"),
        ({"priority": 2**40}, "priority", "must be from"),
    ],
)
def test_validation_explains_itself(fields, named, says):
    with pytest.raises(InvalidConfiguration) as refused:
        parse_record(Benefit, benefit(**fields))
    [problem] = refused.value.problems
    assert problem.field == named
    assert says in problem.message


def test_a_mistyped_time_zone_gets_a_suggestion():
    with pytest.raises(InvalidConfiguration, match='Did you mean "America/Santiago"'):
        parse_record(Branch, {"code": "a", "name": "A", "timezone": "America/Santigo"})


def test_the_explanation_says_why_each_benefit_won_lost_or_did_not_match():
    benefits = configuration(
        benefit("best", percent="30", cap_per_payment="250"),
        benefit("less"),
        benefit("tied", fixed_amount="250"),
        benefit("plans", installments=[3]),
        benefit("counted", max_uses=1, period="day"),
        benefit("elsewhere", weekdays=["mon"], excluded_branches=["centro"]),
        benefit("off", active=False),
    )
    _, verdicts = explain(payment(), benefits)
    assert {each.benefit.code: (each.result, " ".join(each.reasons)) for each in verdicts} == {
        "best": ("won", "The largest saving. It reaches its cap per payment."),
        "less": ("lost", "best saves more: 250.00."),
        "tied": ("lost", "best saves as much, and goes first by priority or code."),
        "plans": ("offered", "Interest-free installments: 3."),
        "counted": (
            "skipped",
            "It has a limit per customer, and the payment does not say how much of it was used.",
        ),
        "elsewhere": ("no match", "This branch is excluded. Only on mon."),
        "off": ("inactive", "It is switched off."),
    }
