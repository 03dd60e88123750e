"""The demo's promotions, and a request that gets one of them."""

import json
from collections.abc import Iterator

from beneficios import programs
from beneficios.configuration import editing, revisions
from tenancy.tenants import get_tenant

ZONE = "America/Argentina/Buenos_Aires"
KEY_DAYS = 30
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


def seed_benefits(url: str, actor: str) -> Iterator[str]:
    tenant = get_tenant("acme")
    if not revisions.current(tenant)[0]:
        entries = [
            editing.Entry(section, values)
            for section, records in CONFIGURATION.items()
            for values in records
        ]
        editing.apply(tenant, entries, "keep", actor, "Demo")
    # A new one each time, because only a key's digest is kept.
    _, key = programs.issue_key(tenant, "demo", KEY_DAYS, actor)
    yield "\nAsk which benefit a payment gets:\n"
    yield f"curl {url}/resolver -H 'Authorization: Bearer {key}' \\\n  -d '{json.dumps(PAYMENT)}'"
    yield f"\nThen see that decision at {url}/admin/beneficios/tenantbenefits/{tenant.pk}/audit/"
