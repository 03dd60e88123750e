"""Random configurations, from few values so that conditions meet at their edges."""

import random
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beneficios.rules.explanation import explain
from tests.beneficios import reference
from tests.beneficios.examples import benefit, configuration, decide, document, payment, request

# Enough of them that some are ruled out without being tried.
CODES = [letter + digit for letter in "aBcDeFgHiJ" for digit in "1234"]
AMOUNTS = {
    "ARS": ["0.01", "4.10", "10.02", "100", "1000", "99999999999.99"],
    "CLP": ["1", "100", "1000", "9990"],
    "KWD": ["0.001", "0.125", "100", "1000"],
}
# Santiago's clocks go back on the night of the 3rd.
DAYS = ["2027-04-02", "2027-04-03", "2027-04-04"]
CLOCKS = ["00:00:00", "01:59:59", "02:00:00", "12:00:00", "22:00:00", "23:30:00"]
METHODS = {
    "wallet": ["modo", "MP"],
    "brand": ["visa", "amex"],
    "funding": ["debit"],
    "issuer": ["x"],
}

quick = settings(max_examples=600, derandomize=True, database=None, deadline=None)


def some(rng, chance, **choices):
    return {name: rng.choice(values) for name, values in choices.items() if rng.random() < chance}


def random_benefit(rng, code, currency):
    amounts = AMOUNTS[currency]
    fields = some(
        rng, 0.12,
        min_amount=amounts[:3], max_amount=amounts[2:], valid_from=DAYS[:2], valid_until=DAYS[1:],
        weekdays=[["fri"], ["sat", "sun"]], excluded_dates=[[day] for day in DAYS],
        customer_types=[["socio"], ["socio", "jubilado"]], max_installments=[1, 3], active=[False],
        needs_eligible_amount=[True], max_uses=[1, 2], limit_enforced_elsewhere=[True],
        payment_methods=[[some(rng, 0.4, **METHODS) or {"brand": "visa"} for _ in range(2)]],
        **{rng.choice(["branches", "excluded_branches"]): [["centro"], ["norte"]]},
    )  # fmt: skip
    fields |= some(rng, 0.4, stackable=[True], priority=[-1, 1])
    if rng.random() < 0.3:
        start, end = rng.sample(CLOCKS, 2)
        fields |= {"from_time": start} | some(rng, 0.8, until_time=[end])
    if rng.random() < 0.15:
        fields["installments"] = rng.sample([3, 6, 12], 2)
    else:
        reward = rng.choice(
            [{"percent": ["0.0001", "10", "33.3333", "50", "100"]}, {"fixed_amount": amounts}]
        )
        fields |= some(rng, 1, kind=["discount", "cashback"], **reward)
        fields |= some(rng, 0.25, cap_per_payment=amounts, period_cap=amounts)
    if fields.keys() & {"max_uses", "period_cap"}:
        fields["period"] = "week"
    return benefit(code, currency=currency, **fields)


@st.composite
def cases(draw):
    rng = random.Random(draw(st.integers(0, 2**32)))
    currency = rng.choice(list(AMOUNTS))
    codes = rng.sample(CODES, rng.choice([1, 2, 3, 5, 8, 12, 20, len(CODES)]))
    benefits = [random_benefit(rng, code, rng.choice([currency] * 9 + ["ARS"])) for code in codes]
    amounts = [*AMOUNTS[currency], "0"]
    paid = request(
        currency=currency,
        amount=rng.choice(amounts),
        branch=rng.choice(["centro", " NORTE "] * 10 + ["sur"]),
        at=f"{rng.choice(DAYS)}T{rng.choice(CLOCKS)}{rng.choice(['-03:00', '-03:00', 'Z'])}",
        customer_types=rng.sample(["Socio", "jubilado", "vip"], rng.randrange(3)),
        payment=some(rng, 0.7, installments=[1, 3, 6], **METHODS),
        eligible_amounts=some(rng, 0.4, **dict.fromkeys(codes, amounts)),
        used={code: some(rng, 0.8, amount=amounts, count=[0, 1, 2]) for code in codes},
    )
    return benefits, paid


@quick
@given(cases())
def test_the_answer_is_the_plain_references(case):
    benefits, paid = case
    answer = decide(benefits, **paid)
    granted = [(each.code, Decimal(each.amount)) for each in answer.benefits]
    expected = reference.decide(document(*benefits), paid)
    assert (granted, answer.installments, answer.warnings) == expected


@quick
@given(cases())
def test_nothing_is_negative_or_above_the_amount_or_a_cap(case):
    benefits, paid = case
    answer = decide(benefits, **paid)
    amount, discount, cashback = map(Decimal, (paid["amount"], answer.discount, answer.cashback))
    assert min(discount, cashback) >= 0
    assert discount + cashback == sum(Decimal(each.amount) for each in answer.benefits) <= amount
    assert Decimal(answer.amount_due) == amount - discount
    rules = {each["code"]: each for each in benefits}
    for each in answer.benefits:
        rule, given = rules[each.code], Decimal(each.amount)
        assert 0 < given <= Decimal(rule.get("cap_per_payment", amount))
        assert given <= Decimal(paid["eligible_amounts"].get(each.code, amount))
        if "period_cap" in rule:
            used = Decimal(paid["used"][each.code].get("amount", 0))
            assert given + used <= Decimal(rule["period_cap"])


@quick
@given(cases(), st.randoms())
@pytest.mark.slow
def test_the_order_of_the_benefits_does_not_matter(case, rng):
    benefits, paid = case
    assert decide(rng.sample(benefits, len(benefits)), **paid) == decide(benefits, **paid)


@quick
@given(cases())
def test_the_explanation_agrees_with_the_answer(case):
    benefits, paid = case
    _, verdicts = explain(payment(**paid), configuration(*benefits))
    winners = {(each.benefit.code, each.worth) for each in verdicts if each.result == "won"}
    assert winners == {(each.code, each.amount) for each in decide(benefits, **paid).benefits}
    assert len(verdicts) == len(benefits)
    assert all(each.reasons for each in verdicts)
