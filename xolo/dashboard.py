"""The first page: what needs attention, then the servers and the resolver's traffic."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db.models import Case, Exists, F, FloatField, OuterRef, Q, QuerySet, Sum, When
from django.db.models.functions import Cast, NullIf
from django.http import HttpRequest
from django.utils import timezone

from beneficios import editors
from beneficios.audit import ledger, traffic
from beneficios.charts import chart
from beneficios.models import AuditLoss, Program
from tenancy.jobs.lease import EXPIRED
from tenancy.models import Batch, Finding, Job, Server, Tenant

READ_BENEFITS, READ_AUDIT = "beneficios.view_benefit", "beneficios.view_audit"
SHOWN = 10
# For this long, a failure or a loss counts as news.
RECENT = timedelta(days=7)


def some(rows: QuerySet[Any]) -> dict[str, Any]:
    shown, total = list(rows[:SHOWN]), rows.count()
    return {"rows": shown, "total": total, "hidden": max(0, total - len(shown))}


def jobs() -> dict[str, Any]:
    every = Job.objects.brief()
    tried_again = Job.objects.filter(
        tenant=OuterRef("tenant"), kind=OuterRef("kind"), pk__gt=OuterRef("pk")
    )
    failed = every.filter(state=Job.State.FAILED, finished_at__gte=timezone.now() - RECENT)
    # Stalled ones first, so that they are not among those left out.
    urgency = Case(When(EXPIRED, then=0), When(state=Job.State.RUNNING, then=1), default=2)
    unfinished = every.filter(settled=False).order_by(urgency, "pk")
    return {
        "unfinished_jobs": some(unfinished),
        "failed_jobs": some(failed.filter(~Exists(tried_again), settled=True)),
    }


def tenants() -> dict[str, Any]:
    closed = [Tenant.Status.MAINTENANCE, Tenant.Status.FAILED]
    waiting = Tenant.objects.filter(status__in=closed, held_by=None).select_related("server")
    return {"closed_tenants": some(waiting), "has_no_tenants": not Tenant.objects.exists()}


def servers() -> dict[str, Any]:
    share = Cast("load", FloatField()) / Cast(NullIf("max_tenants", 0), FloatField())
    fullest_first = Server.objects.with_load().alias(share=share)
    return {"servers": some(fullest_first.order_by(F("share").desc(nulls_last=True), "name"))}


def benefits(user: Any) -> dict[str, Any]:
    troubled = Program.objects.filter(~Q(problem="") | Q(outage_since__isnull=False))
    troubled = troubled.select_related("tenant").order_by("pk")
    if editors.reaches_all(user, READ_BENEFITS):
        return {"troubled_programs": some(troubled)}
    if not (own := editors.tenants_of(user)).exists():
        return {}
    return {"troubled_programs": some(troubled.filter(tenant__in=own)), "own_tenants": some(own)}


def audit() -> dict[str, Any]:
    recent = AuditLoss.objects.filter(at__gte=timezone.now() - RECENT).order_by("reason")
    counts = dict(recent.values_list("reason").annotate(rows=Sum("count")))
    # Rows that turn up after all had been written off as vanished.
    found = counts.pop(AuditLoss.Reason.FOUND, 0)
    counts[AuditLoss.Reason.VANISHED] = counts.get(AuditLoss.Reason.VANISHED, 0) + found
    hours = traffic.last_day()
    answered = sum(hour.answered for hour in hours)
    return {
        "losses": [(AuditLoss.Reason(reason), rows) for reason, rows in counts.items() if rows > 0],
        "balance": ledger.balance(),
        "answered": answered,
        "mean_latency_ms": sum(hour.latency_us for hour in hours) / (answered or 1) / 1000,
        "chart": chart("", [hour.start for hour in hours], [hour.answered for hour in hours], 0),
    }


FLEET: dict[str, Callable[[], dict[str, Any]]] = {
    "job": jobs,
    "tenant": tenants,
    "server": servers,
    "batch": lambda: {"batches": some(Batch.objects.filter(state__in=Batch.UNFINISHED))},
    "finding": lambda: {"health": some(Finding.objects.select_related("server"))},
}


def overview(request: HttpRequest) -> dict[str, Any]:
    user = request.user
    context: dict[str, Any] = {}
    for name, part in FLEET.items():
        if user.has_perm(f"tenancy.view_{name}"):
            context |= part()
    if user.has_perm(READ_BENEFITS):
        context |= benefits(user)
    # Its figures add up every tenant's.
    if user.has_perm(READ_AUDIT) and editors.reaches_all(user, READ_AUDIT):
        context |= audit()
    return context | {"sees_nothing": not context}
