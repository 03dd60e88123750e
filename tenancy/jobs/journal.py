"""Undoing and finishing what the journal records. Every function here is safe to repeat."""

from collections.abc import Callable
from functools import partial

from django.db.models import Q, QuerySet

from tenancy.engines.base import Artifact, Engine, EntryKind
from tenancy.engines.live import LiveEngine
from tenancy.jobs.run import Run
from tenancy.models import JournalEntry, Server, Tenant
from tenancy.models.tenants import arriving_at

OPEN, KEPT, GONE = JournalEntry.State.OPEN, JournalEntry.State.KEPT, JournalEntry.State.GONE


def open_entries(run: Run, kind: EntryKind) -> QuerySet[JournalEntry]:
    return run.job.journal.filter(kind=kind, state=OPEN).select_related("server")


def mark(run: Run, entries: list[JournalEntry], state: JournalEntry.State) -> None:
    if not entries:
        return
    with run.lease.transaction():
        JournalEntry.objects.filter(pk__in=[entry.pk for entry in entries]).update(state=state)


def resolve(
    run: Run,
    kind: EntryKind,
    action: Callable[[Engine, Artifact], None],
    state: JournalEntry.State,
) -> None:
    for entry in open_entries(run, kind):
        action(run.engine(entry.server), entry.artifact)
        mark(run, [entry], state)


def lift_fences(run: Run) -> None:
    resolve(run, "fence", lambda engine, fence: engine.lift_fence(fence), GONE)


def keep_fences(run: Run) -> None:
    resolve(run, "fence", lambda engine, fence: engine.keep_fenced(fence), KEPT)


def hold_fences(run: Run) -> None:
    """Until the tenant is activated."""
    resolve(run, "fence", lambda engine, fence: engine.keep_fenced(fence), JournalEntry.State.HELD)


def stop_replication(run: Run) -> None:
    """A step for each side: the source must not keep its log for a target that is down."""

    def stop(entry: JournalEntry) -> None:
        engine = run.engine(entry.server)
        assert isinstance(engine, LiveEngine)
        engine.stop_replication(entry.artifact)
        mark(run, [entry], GONE)

    for entry in open_entries(run, "replication"):
        side = "source" if entry.server_id == run.job.source_id else "target"
        message = f"Removing the {side}'s part of the replication."
        run.attempt_step(f"detach_{side}", message, partial(stop, entry))


def discard_created(run: Run) -> None:
    resolve(run, "database", lambda engine, database: engine.discard_database(database), GONE)
    if roles := list(open_entries(run, "role")):
        drop_roles(run, roles[0].server, roles)


def keep_created(run: Run) -> None:
    resolve(run, "database", lambda engine, database: engine.keep_database(database), KEPT)
    with run.lease.transaction():
        open_entries(run, "role").update(state=KEPT)


def drop_roles(run: Run, server: Server, roles: list[JournalEntry]) -> None:
    """Drop roles that Xolo created, except those that a tenant there, or on its way, relies on."""
    arriving = arriving_at(server) & ~Q(held_by=run.job)
    in_use = Tenant.objects.filter(Q(server=server) | arriving).values_list("username", flat=True)
    shared = run.engine(server).drop_roles([role.artifact for role in roles], set(in_use))
    mark(run, [role for role in roles if role.name in shared], KEPT)
    mark(run, [role for role in roles if role.name not in shared], GONE)
