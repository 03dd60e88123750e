"""Taking parked batches to their tenants' databases.

Each visit to a database has a thread of its own, because no driver can time out a server that has
hung: the consumer waits a moment, goes on with the other tenants, and looks at the visit later.
"""

import logging
import threading
import time
from collections import Counter
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F, Min, Q, QuerySet
from django.utils import timezone

from beneficios.audit import batches, ledger, table
from beneficios.conf import conf
from beneficios.models import AuditLoss, AuditSource, Decision, PendingBatch, Program
from tenancy import bus
from tenancy.errors import describe
from tenancy.models import Tenant
from tenancy.routing.context import use_route
from tenancy.routing.directory import Route

ROWS_PER_VISIT = 5000
BATCHES_PER_VISIT = 500
VISITS_PER_SERVER = 4
WAIT_SECONDS = 1
# A visit that has taken this long counts as an outage, though it may still succeed.
HUNG_SECONDS = 5
RETRY_SECONDS = 2
PRUNE_EVERY = timedelta(hours=1)
# A job may hold its tenant for hours, and so may an operator. Neither is an outage.
CLOSED = Q(tenant__held_by__isnull=False) | Q(tenant__status=Tenant.Status.MAINTENANCE)

logger = logging.getLogger(__name__)


class Visit(threading.Thread):
    def __init__(self, program: Program, parked: list[PendingBatch], prune: bool) -> None:
        super().__init__(name=f"xolo-audit-{program.tenant}", daemon=True)
        self.program, self.tenant, self.parked = program, program.tenant, parked
        self.prune_before: datetime | None = None
        if prune and program.retention_days:
            self.prune_before = timezone.now() - timedelta(days=program.retention_days)
        self.started_at = time.monotonic()
        self.refused: list[tuple[Decision, Exception]] = []
        self.delivered = self.pruned = False
        self.error = ""

    def run(self) -> None:
        try:
            decisions = [
                table.as_decision(row, batch.source_id)
                for batch in self.parked
                for row in batches.unpack(batch.rows)
            ]
            with use_route(Route.to(self.tenant, self.tenant.home)) as inside:
                self.refused = table.store(inside.alias, decisions)
                self.delivered = True
                if self.prune_before:
                    self.pruned = table.prune(inside.alias, self.prune_before)
        except Exception as error:
            self.error = first_line(error)


def first_line(error: Exception) -> str:
    # A database's further lines quote the row.
    return describe(error).partition("\n")[0]


class Courier:
    def __init__(self) -> None:
        self._visits: dict[int, Visit] = {}
        self._retry_at: dict[int, float] = {}
        self._working = threading.Lock()
        self.rested_since = 0.0

    def deliver(self, seconds: float) -> None:
        """Until nothing more can be delivered now, or for about that long."""
        with self._working:
            # It closes the pooled connections of a tenant that moves.
            bus.follower.start()
            deadline = time.monotonic() + seconds
            self._settle_finished()
            while time.monotonic() < deadline and self._round(deadline):
                pass
            self.rested_since = time.monotonic()

    def _round(self, deadline: float) -> bool:
        """Visit each tenant that has work, longest waiting first. Returns whether more is left."""
        oldest = dict(PendingBatch.objects.values_list("tenant").annotate(Min("pk")))
        unpruned = Q(pruned_at=None) | Q(pruned_at__lt=timezone.now() - PRUNE_EVERY)
        to_prune = Q(retention_days__isnull=False) & unpruned
        due = Program.objects.filter(
            to_prune | Q(tenant__in=PendingBatch.objects.values("tenant")), enabled=True
        )
        programs = due.exclude(CLOSED).select_related("tenant__server")
        more = False
        for program in sorted(programs, key=lambda each: oldest.get(each.pk, 0)):
            if time.monotonic() > deadline:
                break
            if program.pk in self._visits or time.monotonic() < self._retry_at.get(program.pk, 0):
                continue
            server = program.tenant.server_id
            if (
                sum(v.tenant.server_id == server for v in self._visits.values())
                >= VISITS_PER_SERVER
            ):
                note_outage(program, "its server does not answer.")
                continue
            parked, is_all = next_batches(program.tenant)
            prune = not program.pruned_at or timezone.now() - program.pruned_at >= PRUNE_EVERY
            visit = self._visits[program.pk] = Visit(program, parked, prune)
            visit.start()
            visit.join(WAIT_SECONDS)
            self._settle_finished()
            more |= visit.delivered and (
                not is_all or bool(visit.prune_before and not visit.pruned)
            )
        return more

    def _settle_finished(self) -> None:
        for tenant_id, visit in list(self._visits.items()):
            if visit.is_alive():
                if time.monotonic() - visit.started_at > min(
                    HUNG_SECONDS, conf.AUDIT_OUTAGE_SECONDS
                ):
                    note_outage(visit.program, "its database does not answer.")
                continue
            settle(visit)
            del self._visits[tenant_id]
            if visit.error:
                self._retry_at[tenant_id] = time.monotonic() + RETRY_SECONDS


def next_batches(tenant: Tenant) -> tuple[list[PendingBatch], bool]:
    """The oldest, and whether they are all that there is."""
    waiting = PendingBatch.objects.filter(tenant=tenant).order_by("pk")
    ids, rows = [], 0
    for pk, size in waiting.values_list("pk", "size")[:BATCHES_PER_VISIT]:
        ids.append(pk)
        if (rows := rows + size) >= ROWS_PER_VISIT:
            break
    return list(waiting.filter(pk__in=ids)), rows < ROWS_PER_VISIT and len(ids) < BATCHES_PER_VISIT


def take(parked: QuerySet[PendingBatch]) -> list[tuple[int, int, int]]:
    """Delete them, inside a transaction. Of two consumers only one gets each, and counts it."""
    taken = list(parked.select_for_update().order_by("pk").values_list("pk", "source", "size"))
    for start in range(0, len(taken), BATCHES_PER_VISIT):
        ids = [pk for pk, _, _ in taken[start : start + BATCHES_PER_VISIT]]
        PendingBatch.objects.filter(pk__in=ids).delete()
    return taken


def settle(visit: Visit) -> None:
    program = Program.objects.filter(pk=visit.program.pk)
    if visit.pruned:
        program.update(pruned_at=timezone.now())
    if visit.error:
        note_outage(visit.program, visit.error)
    elif visit.program.outage_since:
        program.update(outage_since=None, outage_cause="")
    if not visit.delivered:
        return
    with transaction.atomic():
        taken = take(PendingBatch.objects.filter(pk__in=[batch.pk for batch in visit.parked]))
        stored: Counter[int] = Counter()
        for _, source_id, size in taken:
            stored[source_id] += size
        if visit.refused:
            ours = {pk for pk, _, _ in taken}
            numbers = {
                (batch.source_id, row.number)
                for batch in visit.parked
                if batch.pk in ours
                for row in batches.unpack(batch.rows)
            }
            refused = [row for row, _ in visit.refused if (row.process, row.number) in numbers]
            stored.subtract(row.process for row in refused)
            detail = f"Decision {visit.refused[0][0]}: {first_line(visit.refused[0][1])}"
            ledger.lose(AuditLoss.Reason.REFUSED, len(refused), visit.tenant.slug, detail)
        for source_id, count in sorted(stored.items()):
            AuditSource.objects.filter(pk=source_id).update(stored=F("stored") + count)


def note_outage(program: Program, cause: str) -> None:
    if program.outage_since:
        return
    # A job's fence also ends a visit, and that is no outage.
    open_now = Program.objects.filter(pk=program.pk, outage_since=None).exclude(CLOSED)
    program.outage_since = timezone.now()
    if open_now.update(outage_since=program.outage_since, outage_cause=cause):
        logger.warning('Audit rows of "%s" wait in the control database: %s', program.tenant, cause)


def give_up() -> None:
    """On the rows of removed tenants, and on those that an outage has held past its bound."""
    in_outage = Program.objects.filter(outage_since__isnull=False)
    if in_outage.filter(CLOSED).exists():
        in_outage.filter(CLOSED).update(outage_since=None, outage_cause="")
    bound = timezone.now() - timedelta(seconds=conf.AUDIT_OUTAGE_SECONDS)
    for program in in_outage.filter(outage_since__lt=bound).select_related("tenant"):
        expired = PendingBatch.objects.filter(tenant=program.tenant, created_at__lt=bound)
        _discard(expired, AuditLoss.Reason.OUTAGE, program.tenant.slug, program.outage_cause)
    _discard(PendingBatch.objects.filter(tenant=None), AuditLoss.Reason.TENANT_REMOVED)


def _discard(
    parked: QuerySet[PendingBatch], reason: AuditLoss.Reason, slug: str = "", detail: str = ""
) -> None:
    if parked.exists():
        with transaction.atomic():
            ledger.lose(reason, sum(size for _, _, size in take(parked)), slug, detail)


courier = Courier()
