"""After the control database is restored from a backup. No tenant's database is changed.

The servers have gone on since the backup. A move that it shows half done may have switched since,
and recovery would then drop the live database and reopen the old one.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from queue import SimpleQueue

from django.db import IntegrityError, transaction
from django.db.models.functions import Now

from tenancy import bus
from tenancy.engines.base import Engine
from tenancy.errors import AlreadyRegistered, EngineError, WrongState
from tenancy.fleet import batches
from tenancy.fleet.visiting import AT_ONCE, visit
from tenancy.models import Batch, Job, JournalEntry, KeptCopy, LogEntry, Server, Tenant
from tenancy.tenants import (
    get_tenant,
    lock_free_tenant,
    note,
    require_not_control_database,
    require_unclaimed,
    write_maintenance,
    write_status,
)

ABANDONED = "TENANCY_JOB_ABANDONED"
UNKNOWN_END = "the control database was restored from before its end, so how it ended is not known."


def close(tenant: Tenant, reason: str, actor: str) -> None:
    """Call inside a transaction. While a tenant is in maintenance, its audit rows wait."""
    if not tenant.server:
        write_status(tenant, Tenant.Status.FAILED)
    elif tenant.status == Tenant.Status.SUSPENDED:
        # It ends a live move's pause.
        write_status(tenant, tenant.status)
    else:
        write_maintenance(tenant)
    note(tenant.slug, "restore.check", reason, actor, LogEntry.Level.WARNING)


@transaction.atomic
def abandon_jobs(actor: str = "") -> list[Job]:
    """Take every unsettled job away from recovery and the workers, and close its tenant."""
    unsettled = Job.objects.filter(settled=False)
    jobs = list(unsettled.select_for_update())
    if alive := unsettled.filter(lease_expires_at__gt=Now()).first():
        raise WrongState(
            f"{alive} may still be running. Stop every Xolo process, and run this again after "
            f"{alive.lease_expires_at:%H:%M:%S %Z}."
        )
    bus.expire_cursors()
    # It would start new jobs, on a plan that is out of date.
    for batch in Batch.objects.filter(state=Batch.State.RUNNING):
        batches.pause(batch.pk, actor)
    for tenant in Tenant.objects.filter(held_by__in=jobs):
        close(tenant, f"Abandoned {tenant.held_by}: {UNKNOWN_END}", actor)
    Tenant.objects.filter(held_by__in=jobs).update(held_by=None)
    JournalEntry.objects.filter(job__in=jobs, state=JournalEntry.State.OPEN).update(
        state=JournalEntry.State.GONE
    )
    unsettled.filter(finished_at=None).update(
        state=Job.State.FAILED, error_code=ABANDONED, error=UNKNOWN_END, finished_at=Now()
    )
    unsettled.update(settled=True, settling={}, slot=None, lease_holder="")
    return jobs


def find_misplaced(server: Server) -> dict[str, str]:
    """By slug, why each of its tenants that cannot be used there cannot."""
    tenants = list(server.tenants.all())
    idle: SimpleQueue[Engine] = SimpleQueue()

    def objection(tenant: Tenant) -> str:
        engine = idle.get()
        try:
            engine.inspect(tenant.database, tenant.login)
        except EngineError as error:
            # Not its advice: to reopen a copy that a move has left would be wrong here.
            return error.message.partition(" To use it")[0]
        finally:
            idle.put(engine)
        return ""

    with ExitStack() as stack:
        try:
            for _ in tenants[:AT_ONCE]:
                idle.put(engine := stack.enter_context(server.open()))
                # Or each tenant would wait for a server that does not answer.
                engine.describe()
        except EngineError as error:
            return {tenant.slug: error.message for tenant in tenants}
        causes = zip(tenants, visit(tenants, objection), strict=True)
        return {tenant.slug: cause for tenant, cause in causes if cause}


def close_misplaced(actor: str = "") -> Iterator[tuple[str, str]]:
    """Yields the slug of each tenant that cannot be used where the backup says it is, and why."""
    for server in Server.objects.all():
        for slug, cause in find_misplaced(server).items():
            with transaction.atomic():
                close(lock_free_tenant(slug, even_fenced=True), cause, actor)
            yield slug, cause


def locate_tenant(slug: str, server: Server, database: str | None, actor: str = "") -> Tenant:
    """Record a move that the backup missed. The tenant keeps its login, benefits and keys."""
    tenant = get_tenant(slug)
    if tenant.status == Tenant.Status.ACTIVE:
        raise WrongState(f'tenant "{tenant}" is open. Run `restored check` first.')
    was, database = tenant.home, database or tenant.database
    with server.open() as engine:
        require_unclaimed(engine, server, database, by=tenant.pk)
        engine.inspect(database, tenant.login)
        require_not_control_database(engine, database)
    try:
        with transaction.atomic():
            tenant = lock_free_tenant(slug, even_fenced=True)
            if entry := server.unfinished_work_on(database):
                raise WrongState(f"{entry.job} has not finished with database {entry}.")
            tenant.server, tenant.database = server, database
            tenant.save(update_fields=["server", "database"])
            # A move back dropped that copy, and what has its name now is the live database.
            KeptCopy.objects.filter(server=server, name=database).update(
                state=JournalEntry.State.GONE
            )
            write_status(tenant, tenant.status, tenant.message)
            note(slug, "restore.locate", f'It lives on "{server}", and not on "{was}".', actor)
    except IntegrityError:
        raise AlreadyRegistered(f'database "{database}" was registered a moment ago.') from None
    return tenant
