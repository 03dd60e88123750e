"""Comparing what each server holds with what the control database says. It changes no server."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import OuterRef, Q, QuerySet, Subquery, Sum
from django.db.models.functions import Now
from django.utils import timezone

from tenancy.conf import conf
from tenancy.engines.base import RESERVED_PREFIX, TOKEN_IN_NAME, Engine
from tenancy.errors import XoloError
from tenancy.models import Finding, Job, JournalEntry, Server, ServerHealth, Tenant, TenantSize
from tenancy.servers import lock_servers
from tenancy.tenants import control_database_names, is_control_database

Kind = Finding.Kind
# A finding's kind, name and message.
Found = tuple[str, str, str]

logger = logging.getLogger(__name__)


@dataclass
class Survey:
    databases: set[str]
    fenced: set[str]
    slots: list[str]
    # Xolo's control database, and those whose schemas are tenants.
    spoken_for: set[str]
    sizes: dict[str, int]


def survey(engine: Engine, tenant_databases: set[str]) -> Survey:
    fingerprint = engine.describe().fingerprint
    databases = set(engine.databases())
    sharing = Server.objects.filter(fingerprint__startswith=f"{fingerprint}/")
    spoken_for = set(sharing.values_list("path", flat=True))
    spoken_for |= {
        name for name in databases & control_database_names() if is_control_database(engine, name)
    }
    fenced, slots = engine.fenced_databases(), engine.idle_slots()
    measured = {name: engine.size(name) for name in tenant_databases}
    sizes = {name: size for name, size in measured.items() if size is not None}
    return Survey(databases | sizes.keys(), fenced, slots, spoken_for, sizes)


def discrepancies(
    server: Server, seen: Survey, tenants_before: dict[str, str], began: datetime
) -> Iterator[Found]:
    """Whatever a job has worked on since the survey began is left for the next check."""
    tenants = dict(server.tenants.values_list("database", "slug"))
    here = Q(source=server) | Q(target=server)
    active = Job.objects.filter(here, Q(finished_at=None) | Q(finished_at__gte=began))
    entries = server.journal.exclude(kind="role")
    in_hand = set(entries.filter(job__in=active).values_list("name", flat=True))
    in_hand |= set(active.values_list("result__database", flat=True))
    standing = entries.filter(kind="fence", state__in=["kept", "held"])
    expected = dict(standing.values_list("name", "job"))
    stuck = entries.filter(state=JournalEntry.State.OPEN).exclude(job__in=active)
    tokens = {
        *active.values_list("token", flat=True),
        *standing.values_list("job__token", flat=True),
        *stuck.values_list("job__token", flat=True),
    }

    def is_accounted_for(name: str) -> bool:
        return bool((token := TOKEN_IN_NAME.match(name)) and token[1] in tokens)

    for entry in stuck.select_related("job"):
        in_hand.add(entry.name)
        kind = {"fence": Kind.FENCE, "replication": Kind.SLOT}.get(entry.kind, Kind.UNOWNED)
        cause = " ".join(entry.job.problems.values())
        yield kind, entry.name, f"{entry.job} has ended and left it. {cause} Run `recover`."
    for job in server.reservations.exclude(pk__in=active):
        yield Kind.SLOT, str(job), "It has ended and still holds a tenant's slot. Run `recover`."
    for slot in seen.slots:
        if not is_accounted_for(slot):
            yield Kind.SLOT, slot, "Nothing reads this replication slot, so WAL piles up for it."

    for name in (tenants.keys() & tenants_before.keys()) - in_hand:
        whose = f'The database of tenant "{tenants[name]}"'
        if name not in seen.databases:
            yield Kind.MISSING, name, f"{whose} is not on the server. Restore it."
        elif name in seen.fenced and name not in expected:
            yield Kind.FENCE, name, f"{whose} is closed, and no job has fenced it."
    for name in seen.databases - {*tenants, *tenants_before, *in_hand, *seen.spoken_for}:
        if name in expected:
            if name not in seen.fenced:
                message = f"The copy that job {expected[name]} kept is no longer fenced."
                yield Kind.UNOWNED, name, f"{message} Stale clients can write to it."
        elif not name.startswith(RESERVED_PREFIX):
            closed = " It is fenced." * (name in seen.fenced)
            yield Kind.UNOWNED, name, f"No tenant owns it.{closed} Adopt it, or drop it by hand."
        elif not is_accounted_for(name):
            kind = Kind.UNOWNED if name.endswith("-target") else Kind.FENCE
            message = "A job set it aside, and no job here accounts for it."
            yield kind, name, f"{message} It may be a tenant's only copy: look before you drop it."


def check(server: Server) -> None:
    # On the control database's clock, like the times of jobs.
    began = Server.objects.values_list(Now(), flat=True)[0]
    tenants = dict(server.tenants.values_list("database", "slug"))
    try:
        with server.open() as engine:
            seen = survey(engine, set(tenants))
    except XoloError as error:
        save(server, [(Kind.UNREACHABLE, server.name, error.message)], None)
    else:
        save(server, list(discrepancies(server, seen, tenants, began)), seen.sizes)


def save(server: Server, found: list[Found], sizes: dict[str, int] | None) -> None:
    """Without sizes the server did not answer, and what was found on it before still stands."""
    now, reachable = timezone.now(), sizes is not None
    with transaction.atomic():
        if not lock_servers(server):
            return
        earlier = server.findings.all() if reachable else server.findings.filter(kind="unreachable")
        since = {
            (kind, name): at for kind, name, at in earlier.values_list("kind", "name", "since")
        }
        earlier.delete()
        findings = {
            (kind, name): Finding(
                server=server,
                kind=kind,
                name=name,
                message=text,
                since=since.get((kind, name), now),
            )
            for kind, name, text in found
        }
        Finding.objects.bulk_create(findings.values(), batch_size=1000)
        ServerHealth.objects.update_or_create(
            server=server, defaults={"checked_at": now, "reachable": reachable}
        )
        if sizes is not None:
            Server.objects.filter(pk=server.pk).update(checked_at=now)
            save_sizes(server, sizes, now)
    for key in findings.keys() - since.keys():
        logger.warning('Server "%s", %s "%s": %s', server, *key, findings[key].message)


def save_sizes(server: Server, sizes: dict[str, int], now: datetime) -> None:
    TenantSize.objects.bulk_create(
        [
            TenantSize(tenant_id=pk, bytes=sizes[database], measured_at=now)
            for pk, database in Tenant.objects.filter(server=server).values_list("pk", "database")
            if database in sizes
        ],
        batch_size=1000,
        update_conflicts=True,
        unique_fields=["tenant"],
        update_fields=["bytes", "measured_at"],
    )


def overview() -> QuerySet[Any]:
    sizes = TenantSize.objects.filter(tenant__server=OuterRef("pk")).values("tenant__server")
    total = Subquery(sizes.annotate(total=Sum("bytes")).values("total"))
    return Server.objects.with_load().select_related("health").annotate(bytes=total)


def as_dict(server: Server) -> dict[str, object]:
    name, reachable, size = (
        overview().values_list("name", "health__reachable", "bytes").get(pk=server.pk)
    )
    return {"name": name, "reachable": reachable, "size_bytes": size and int(size)}


def make_due() -> None:
    ServerHealth.objects.update(claimed_at=None)


def check_due() -> None:
    due = Q(claimed_at=None) | Q(claimed_at__lte=Now() - timedelta(seconds=conf.HEALTH_SECONDS))
    for server in Server.objects.all():
        try:
            ServerHealth.objects.get_or_create(server=server)
            # Conditional: of several hosts' schedulers, only one checks the server.
            if ServerHealth.objects.filter(due, server=server).update(claimed_at=Now()):
                check(server)
        except Exception:
            logger.exception('Cannot check server "%s"', server)
            connection.close_if_unusable_or_obsolete()
