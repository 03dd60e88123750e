"""Reading a tenant's audit, for the console and the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import msgspec
from django.db import Error as DatabaseError
from django.db.models import Count, Q, QuerySet, Sum

from beneficios.audit.delivery import first_line
from beneficios.errors import AuditUnavailable
from beneficios.models import Decision, Program
from beneficios.rules import money
from beneficios.rules.choice import Answer
from tenancy.errors import TenantUnavailable
from tenancy.models import Tenant
from tenancy.routing.context import use_route
from tenancy.routing.directory import Route

PAGE = 2000
CSV_COLUMNS = (
    "decision_id", "decided_at", "transaction_id", "currency", "amount", "discount", "cashback",
    "amount_due", "benefits", "warnings", "config_version", "latency_ms", "request",
)  # fmt: skip


class Search(NamedTuple):
    transaction_id: str = ""
    since: datetime | None = None
    before: datetime | None = None


class Volume(NamedTuple):
    start: datetime
    decisions: int
    # In minor units, by currency.
    savings: dict[str, int]


@contextmanager
def visiting(tenant: Tenant) -> Iterator[str]:
    """Yields the alias of the tenant's database. An operator may visit a suspended tenant."""
    if tenant.status == Tenant.Status.MAINTENANCE:
        raise TenantUnavailable(tenant.message)
    try:
        with use_route(Route.to(tenant, tenant.home)) as inside:
            yield inside.alias
    except DatabaseError as error:
        advice = (
            ""
            if tenant.encrypted_password or not tenant.username
            else (" Xolo has no password for this tenant: store it with `tenants credentials`.")
        )
        raise AuditUnavailable(
            f'the database of tenant "{tenant}" failed: {first_line(error)}{advice}'
        ) from error


@contextmanager
def decisions(tenant: Tenant, search: Search) -> Iterator[QuerySet[Decision]]:
    if not Program.objects.filter(tenant=tenant, enabled=True).exists():
        yield Decision.objects.none()
        return
    conditions = {
        "transaction_id": search.transaction_id.strip(),
        "decided_at__gte": search.since,
        "decided_at__lt": search.before,
    }
    with visiting(tenant) as alias:
        given = {name: value for name, value in conditions.items() if value}
        yield Decision.objects.using(alias).filter(**given)


def every_decision(tenant: Tenant, search: Search) -> Iterator[Decision]:
    """Oldest first, a page at a time, holding no connection while the caller is slow."""
    after = Q()
    while True:
        with decisions(tenant, search) as found:
            page = list(found.filter(after).order_by("decided_at", "pk")[:PAGE])
        yield from page
        if len(page) < PAGE:
            return
        last = page[-1]
        after = Q(decided_at__gte=last.decided_at) & ~Q(decided_at=last.decided_at, pk__lte=last.pk)


def volumes(found: QuerySet[Decision], edges: list[datetime]) -> list[Volume]:
    """A query for each bar, on the index. SQLite would truncate every row's time in Python."""
    bars = []
    for start, stop in pairwise(edges):
        inside = found.filter(decided_at__gte=start, decided_at__lt=stop).values_list("currency")
        totals = list(inside.annotate(n=Count("*"), less=Sum("discount"), back=Sum("cashback")))
        savings = {currency: discount + cashback for currency, _, discount, cashback in totals}
        bars.append(Volume(start, sum(count for _, count, _, _ in totals), savings))
    return bars


def answer_of(decision: Decision) -> Answer:
    return msgspec.json.decode(decision.answer, type=Answer)


def as_json(decision: Decision) -> str:
    """One line. The request is passed on unparsed, so that its numbers stay exact."""
    document = {
        "decision_id": decision.decision_id,
        "decided_at": decision.decided_at,
        "transaction_id": decision.transaction_id,
        "config_version": decision.config_version,
        "latency_ms": decision.latency_us / 1000,
        "request": msgspec.Raw(msgspec.json.format(decision.request, indent=-1)),
        "answer": msgspec.Raw(decision.answer),
    }
    return msgspec.json.encode(document).decode()


def as_cells(decision: Decision) -> list[object]:
    answer = answer_of(decision)
    return [
        decision.decision_id,
        decision.decided_at.isoformat(timespec="milliseconds"),
        decision.transaction_id,
        answer.currency,
        answer.amount,
        answer.discount,
        answer.cashback,
        answer.amount_due,
        ", ".join(benefit.code for benefit in answer.benefits),
        ", ".join(answer.warnings),
        decision.config_version,
        money.to_text(decision.latency_us, 3),
        msgspec.json.format(decision.request, indent=-1),
    ]
