"""Accounting for every row by its number. A number that left a process and never came is lost."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

from django.db import transaction
from django.db.models import F, QuerySet, Sum
from django.utils import timezone

from beneficios.audit import batches, traffic
from beneficios.audit.batches import Row
from beneficios.audit.losses import log_loss
from beneficios.audit.tally import Run
from beneficios.conf import conf
from beneficios.models import AuditLoss, AuditSource, PendingBatch
from tenancy.models import Tenant

Reason = AuditLoss.Reason
# `counted_by` for a loss that no process is to add to its metric.
NOBODY = 0


class Gap(NamedTuple):
    first: int
    last: int
    # When it opened, as a Unix time, or None once it has been written off.
    since: float | None

    @property
    def size(self) -> int:
        return self.last - self.first + 1


class Balance(NamedTuple):
    answered: int
    stored: int
    pending: int
    lost: int


class Account:
    """One source's numbers, while its row is locked."""

    def __init__(self, source: AuditSource) -> None:
        self.source = source
        self.gaps = [Gap(*gap) for gap in source.gaps]

    def expect(self, last: int) -> None:
        source = self.source
        if last > source.departed:
            self.gaps.append(Gap(source.departed + 1, last, time.time()))
            source.departed, source.numbered = last, max(last, source.numbered)

    def arrive(self, first: int, last: int) -> list[Gap]:
        """Returns the numbers that had not come before: brokers repeat messages."""
        self.expect(last)
        filled = [Gap(max(g.first, first), min(g.last, last), g.since) for g in self.gaps]
        before = [Gap(g.first, min(g.last, first - 1), g.since) for g in self.gaps]
        after = [Gap(max(g.first, last + 1), g.last, g.since) for g in self.gaps]
        self.gaps = [gap for gap in before + after if gap.size > 0]
        return [gap for gap in filled if gap.size > 0]

    def write_off(self, opened_before: float) -> int:
        due = {gap for gap in self.gaps if gap.since is not None and gap.since < opened_before}
        self.gaps = [gap._replace(since=None) if gap in due else gap for gap in self.gaps]
        return sum(gap.size for gap in due)


@contextmanager
def account_of(source_id: int) -> Iterator[Account]:
    with transaction.atomic():
        # SQLite ignores FOR UPDATE, and needs none: its transactions begin with the write lock.
        source, _ = AuditSource.objects.select_for_update().get_or_create(pk=source_id)
        account = Account(source)
        yield account
        source.gaps = account.gaps
        source.awaited = sum(gap.size for gap in account.gaps if gap.since is not None)
        source.save()


def report_seconds() -> float:
    return min(5, conf.LEASE_SECONDS / 3)


def lose(reason: Reason, count: int, tenant_slug: str = "", detail: str = "") -> None:
    if count:
        AuditLoss.objects.create(reason=reason, count=count, tenant_slug=tenant_slug)
        whose = f'Tenant "{tenant_slug}". ' if tenant_slug else ""
        transaction.on_commit(lambda: log_loss(reason, count, whose + detail))


def receive(source_id: int, rows: list[Row]) -> None:
    """Park a batch, by tenant. From here on neither a broker nor a process can take it away."""
    with account_of(source_id) as account:
        first = rows[0].number
        filled = account.arrive(first, rows[-1].number)
        by_tenant = defaultdict(list)
        for gap in filled:
            for row in rows[gap.first - first : gap.last - first + 1]:
                by_tenant[row.tenant_id].append(row)
        existing = set(Tenant.objects.filter(pk__in=by_tenant).values_list("pk", flat=True))
        PendingBatch.objects.bulk_create(
            PendingBatch(
                tenant_id=tenant_id if tenant_id in existing else None,
                source_id=source_id,
                size=len(its_rows),
                rows=batches.pack(its_rows),
            )
            for tenant_id, its_rows in by_tenant.items()
        )
        traffic.count(source_id, chain.from_iterable(by_tenant.values()))
        if found := sum(gap.size for gap in filled if gap.since is None):
            AuditLoss.objects.create(reason=Reason.FOUND, count=-found, counted_by=NOBODY)


def report(run: Run) -> None:
    """A process's own word. Without it, nobody would miss the last batches that it sent."""
    with account_of(run.id) as account:
        source = account.source
        account.expect(run.shipped)
        source.numbered = max(source.numbered, run.numbered)
        if (dropped := run.dropped - source.dropped) > 0:
            # The process has logged them, and added them to its metric, as they happened.
            AuditLoss.objects.create(reason=Reason.QUEUE_FULL, count=dropped, counted_by=NOBODY)
            source.dropped = run.dropped


def write_off_missing() -> None:
    """Call only with the broker's queue empty: until then, a missing batch may just be waiting."""
    long_ago = timezone.now() - timedelta(seconds=conf.AUDIT_OUTAGE_SECONDS)
    silent = AuditSource.objects.filter(numbered__gt=F("departed"), heard_at__lt=long_ago)
    for source_id in silent.values_list("pk", flat=True):
        with account_of(source_id) as account:
            account.expect(account.source.numbered)
    opened_before = time.time() - conf.LEASE_SECONDS
    for source in AuditSource.objects.filter(awaited__gt=0):
        if Account(source).write_off(opened_before):
            with account_of(source.pk) as account:
                lose(Reason.VANISHED, account.write_off(opened_before), detail=f"From {source}.")


def total(rows: QuerySet[AuditLoss] | QuerySet[PendingBatch], field: str) -> int:
    return int(rows.aggregate(total=Sum(field))["total"] or 0)


def claim_losses(run_id: int) -> None:
    unclaimed = AuditLoss.objects.filter(counted_by=None)
    if unclaimed.exists():
        unclaimed.update(counted_by=run_id)


def claimed_by(run_id: int) -> int:
    return total(AuditLoss.objects.filter(counted_by=run_id), "count")


def losses_since(moment: datetime, tenant_slug: str) -> list[tuple[Reason, str, int]]:
    """A tenant's, and those whose tenant is unknown, which have an empty slug."""
    losses = AuditLoss.objects.filter(tenant_slug__in=[tenant_slug, ""], at__gte=moment)
    totals = losses.order_by("reason").values_list("reason", "tenant_slug").annotate(n=Sum("count"))
    return [(Reason(reason), slug, abs(count)) for reason, slug, count in totals]


def balance() -> Balance:
    """Of every tenant and host, as far as each process has reported."""
    # One statement, so that a batch on its way from pending to stored is counted once.
    sources, pending, losses = (m._meta.db_table for m in (AuditSource, PendingBatch, AuditLoss))
    with transaction.get_connection().cursor() as cursor:
        cursor.execute(
            f"""SELECT SUM(numbered + dropped), SUM(stored), SUM(numbered - departed + awaited),
                       (SELECT SUM(size) FROM {pending}), (SELECT SUM("count") FROM {losses})
                FROM {sources}"""
        )
        answered, stored, travelling, parked, lost = (int(n or 0) for n in cursor.fetchone())
    return Balance(answered, stored, travelling + parked, lost)
