"""The demo's promotions, a week of audited payments, and a request to try."""

import json
import random
import time
from collections.abc import Iterator
from datetime import datetime, timedelta

import msgspec
from django.utils import timezone

from beneficios import programs
from beneficios.audit import ledger
from beneficios.audit.batches import Row
from beneficios.audit.delivery import courier
from beneficios.configuration import editing, revisions
from beneficios.models import AuditSource
from beneficios.resolver.views import new_decision_id
from beneficios.rules.catalog import Catalog
from beneficios.rules.choice import answer, resolve
from beneficios.rules.payment import parse_payment
from tenancy.models import Tenant

ZONE = "America/Argentina/Buenos_Aires"
KEY_DAYS = 30
PAYMENTS = 600
# The audit's name for whatever answered. A web process takes a random one.
SOURCE = 1
METHODS = [
    {"wallet": "modo", "funding": "debit"},
    {"brand": "visa", "funding": "credit"},
    {"brand": "mastercard", "funding": "debit"},
]
PAYMENT = {
    "transaction_id": "demo-1",
    "branch": "centro",
    "amount": "10000.00",
    "currency": "ARS",
    "customer_types": ["jubilado"],
}
CONFIGURATION: dict[str, list[dict[str, object]]] = {
    "branches": [
        {"code": "centro", "name": "Centro", "timezone": ZONE},
        {"code": "palermo", "name": "Palermo", "timezone": ZONE},
    ],
    "customer_types": [
        {"code": "jubilado", "name": "Jubilados"},
        {"code": "socio", "name": "Socios del club"},
    ],
    "benefits": [
        {"code": "jubilados", "name": "Jubilados 15%", "kind": "discount", "currency": "ARS",
         "percent": "15", "cap_per_payment": "5000", "customer_types": ["jubilado"]},
        {"code": "mie30", "name": "Miércoles 30%", "kind": "cashback", "currency": "ARS",
         "percent": "30", "cap_per_payment": "13500", "weekdays": ["wed"],
         "payment_methods": [{"wallet": "modo", "funding": "debit"}]},
        {"code": "club", "name": "Club 5%", "kind": "discount", "currency": "ARS", "percent": "5",
         "customer_types": ["socio"], "stackable": True},
        {"code": "trasnoche", "name": "Viernes de trasnoche", "kind": "discount", "currency": "ARS",
         "fixed_amount": "2000", "min_amount": "8000", "weekdays": ["fri"], "from_time": "22:00",
         "until_time": "02:00", "branches": ["palermo"], "stackable": True},
        {"code": "cuotas", "name": "Cuotas sin interés", "kind": "installments", "currency": "ARS",
         "installments": [3, 6], "payment_methods": [{"funding": "credit"}]},
    ],
}  # fmt: skip


def past_payments() -> Iterator[tuple[datetime, bytes]]:
    chance, now = random.Random(0), timezone.now()
    ages = sorted((chance.uniform(0, 7) for _ in range(PAYMENTS)), reverse=True)
    for number, days in enumerate(ages, start=48_201):
        payment = {
            "transaction_id": f"pos-{number}",
            "branch": chance.choice(["centro", "centro", "palermo"]),
            "amount": f"{round(chance.lognormvariate(9.8, 0.8), -1):.2f}",
            "currency": "ARS",
            "customer_types": chance.choice([[], [], ["jubilado"], ["socio"]]),
            "payment": chance.choice(METHODS),
        }
        yield now - timedelta(days=days), json.dumps(payment).encode()


def audit_past_payments(tenant: Tenant) -> None:
    """The real rules and the real audit. Only the clock is set back, which HTTP cannot do."""
    version, configuration = revisions.current(tenant)
    catalog = Catalog(configuration)
    rows = []
    for number, (at, body) in enumerate(past_payments(), start=1):
        started = time.perf_counter_ns()
        payment = parse_payment(body, at)
        reply = answer(payment, resolve(payment, catalog), new_decision_id(at), version)
        latency_us = (time.perf_counter_ns() - started) // 1000
        rows.append(Row(tenant.pk, at, latency_us, body, msgspec.json.encode(reply), number))
    ledger.receive(SOURCE, rows)
    courier.deliver(seconds=10)


def seed_benefits(tenant: Tenant, actor: str) -> Iterator[str]:
    if not revisions.current(tenant)[0]:
        entries = [
            editing.Entry(section, values)
            for section, records in CONFIGURATION.items()
            for values in records
        ]
        editing.apply(tenant, entries, "keep", actor, "Demo")
    if not AuditSource.objects.filter(pk=SOURCE).exists():
        programs.enable(tenant, actor)
        audit_past_payments(tenant)
        yield f'Gave "{tenant}" its benefits, and audited {PAYMENTS} payments of the last week.'


def show_request(tenant: Tenant, url: str, actor: str) -> Iterator[str]:
    # A new one each time, because only a key's digest is kept.
    _, key = programs.issue_key(tenant, "demo", KEY_DAYS, actor)
    yield "\nAsk which benefit a payment gets:\n"
    yield f"curl {url}/resolver -H 'Authorization: Bearer {key}' \\\n  -d '{json.dumps(PAYMENT)}'"
    yield f"\nThen see that decision at {url}/admin/beneficios/tenantbenefits/{tenant.pk}/audit/"
