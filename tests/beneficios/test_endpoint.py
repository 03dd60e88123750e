import json
import uuid
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone
from rest_framework.views import APIView

from beneficios import programs
from beneficios.models import ResolverKey
from beneficios.resolver.urls import ROUTES
from tenancy import credentials
from tenancy.models import LogEntry
from tenancy.tenants import set_status
from tests.beneficios.examples import benefit, document, request


def test_the_documented_request_gets_the_documented_answer(shop, django_assert_num_queries):
    mie30 = benefit(
        "mie30", name="Miércoles 30%", kind="cashback", percent="30", cap_per_payment="13500",
        weekdays=["wed"], payment_methods=[{"wallet": "modo", "funding": "debit"}],
    )  # fmt: skip
    shop.load(document(mie30))
    shop.pay()
    with django_assert_num_queries(0):
        answer = shop.pay(
            amount="80000.00",
            customer_types=["jubilado"],
            payment={"wallet": "modo", "funding": "debit", "installments": 1},
            at="2027-03-03T15:00:00-03:00",
            eligible_amounts={"mie30": "60000.00"},
            used={"mie30": {"amount": "0", "count": 0}},
        )
    assert uuid.UUID(answer.pop("decision_id")).version == 7
    assert answer == {
        "transaction_id": "t-1", "config_version": 2, "currency": "ARS", "amount": "80000.00",
        "discount": "0.00", "cashback": "13500.00", "amount_due": "80000.00", "installments": [],
        "benefits": [
            {"code": "mie30", "name": "Miércoles 30%", "kind": "cashback", "amount": "13500.00"}
        ],
        "warnings": [],
    }  # fmt: skip
    assert issubclass(ROUTES["/resolver"].cls, APIView)


def test_the_key_names_the_tenant_and_only_its_digest_is_kept(shop, new_shop):
    other = new_shop("globex").open()
    other.load(document(benefit(percent="50")))
    assert (shop.pay()["discount"], other.pay()["discount"]) == ("100.00", "500.00")
    assert shop.key not in repr([*ResolverKey.objects.values(), *LogEntry.objects.values()])


@pytest.mark.parametrize("key", ["", "wrong", "ñ"])
def test_an_unknown_key_is_refused(shop, key):
    shop.key = key
    response = shop.post()
    assert (response.status_code, response["WWW-Authenticate"]) == (401, "Bearer")


def test_a_key_can_be_revoked_and_can_expire(shop, resolver):
    shop.pay()
    credentials.revoke(ResolverKey.objects.get())
    assert shop.post().status_code == 401
    key, shop.key = programs.issue_key(shop.tenant, days=1)
    shop.pay()
    key.expires_at = timezone.now() - timedelta(seconds=1)
    key.save()
    resolver.running().holder.reload()
    assert "expired" in shop.post().json()["error"]["message"]


def test_a_tenant_in_maintenance_is_answered_and_a_suspended_one_is_not(shop):
    set_status("acme", "maintenance")
    shop.pay()
    set_status("acme", "suspended")
    assert shop.post().status_code == 403


def test_bad_requests_get_a_4xx_that_names_the_field_and_are_not_audited(shop, resolver):
    body = json.dumps(request())
    for response, status, field in (
        (shop.post(amount="-1"), 400, "amount"),
        (shop.post(tip="1"), 400, "tip"),
        (shop.post('{"amount": 1}'), 400, "transaction_id"),
        (shop.post(body.ljust(65_537)), 413, "body"),
        (Client().get("/resolver", headers={"Authorization": f"Bearer {shop.key}"}), 405, "method"),
    ):
        assert (response.status_code, response.json()["error"]["field"]) == (status, field)
    assert shop.post(body.ljust(65_536)).status_code == 200
    assert resolver.running().outbox.tally.run.numbered == 1


def test_the_requirements_list_what_a_till_must_send(shop):
    shop.load(
        document(
            benefit("a", period_cap="5", max_uses=1, period="week"),
            benefit("b", needs_eligible_amount=True),
            benefit("c", max_uses=1, period="day", limit_enforced_elsewhere=True),
        )
    )
    headers = {"Authorization": f"Bearer {shop.key}"}
    listed = Client().get("/resolver/requirements", headers=headers).json()["benefits"]
    assert [(b["code"], b["period"], b["used"], b["eligible_amount"]) for b in listed] == [
        ("a", "week", ["amount", "count"], False),
        ("b", None, [], True),
    ]
    assert Client().get("/resolver/requirements").status_code == 401
