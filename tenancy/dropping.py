"""The only code that drops a tenant's data. It drops nothing that is not behind a job's fence."""

from tenancy.errors import DropFailed, InvalidInput, WrongState
from tenancy.jobs import journal, queue
from tenancy.jobs.kinds import JobKind, register
from tenancy.jobs.run import Run
from tenancy.models import Job, JournalEntry, KeptCopy, Server, Tenant
from tenancy.tenants import lock_free_tenant, require_unclaimed, unregister


def require_typed(database: str, typed: str) -> None:
    if typed != database:
        raise InvalidInput(
            f'nothing was dropped. To drop the database for good, type its name: "{database}".'
        )


def drop_fenced(run: Run, fence: JournalEntry) -> None:
    engine = run.engine(fence.server)
    require_unclaimed(engine, fence.server, fence.name)
    engine.drop_fenced(fence.artifact)
    journal.mark(run, [fence], journal.GONE)


def drop_own_roles(run: Run, server: Server) -> None:
    """Only those that Xolo created for this tenant. An adopted one may serve databases unknown."""
    created = server.journal.filter(
        kind="role", state=journal.KEPT, job__tenant_slug=run.job.tenant_slug
    )
    if roles := list(created.select_related("job")):
        journal.drop_roles(run, server, roles)


def is_live_database_missing(run: Run) -> bool:
    """Raises if its server cannot be reached. By slug: the tenant may have been adopted again."""
    tenant = Tenant.objects.filter(slug=run.job.tenant_slug).first()
    return tenant is not None and not (
        tenant.server and run.engine(tenant.server).exists(tenant.database)
    )


def drop_fenced_source(run: Run) -> None:
    for fence in journal.open_entries(run, "fence"):
        drop_fenced(run, fence)
    if run.job.source:
        drop_own_roles(run, run.job.source)


def request_drop(slug: str, typed: str, actor: str = "") -> Job:
    tenant = lock_free_tenant(slug)
    source = tenant.home
    require_typed(tenant.database, typed)
    return queue.create(
        DropTenant, tenant, actor, source=source, result={"database": tenant.database}
    )


@register
class DropTenant(JobKind):
    name = "drop"
    operation = "database.drop"
    failure = DropFailed

    def perform(self) -> None:
        run, tenant = self.run, self.run.tenant
        engine = run.engine(tenant.home)
        run.step("check", "Checking that the database is this tenant's alone.")
        require_unclaimed(engine, tenant.home, tenant.database, by=tenant.pk)
        if engine.describe().fingerprint != tenant.home.fingerprint and tenant.home.fingerprint:
            raise WrongState(
                f'the address of server "{tenant.server}" now leads to another server. If that is '
                f"intended, run `servers test {tenant.server}` and drop the tenant again."
            )
        run.step("fence", "Closing the database to every writer.")
        engine.fence(tenant.database)
        run.step("unregister", "Unregistering the tenant.")
        with run.commit():
            unregister(tenant)

    def complete(self) -> None:
        self.run.attempt_step(
            "drop", "Dropping the database.", lambda: drop_fenced_source(self.run)
        )

    def summary(self) -> str:
        where = f'database "{self.job.result["database"]}" on "{self.job.source}"'
        if self.job.problems:
            return f"Unregistered the tenant. Its {where} is fenced, and recovery will drop it."
        return f"Unregistered the tenant and dropped its {where}."


def request_copy_drop(copy: KeptCopy, typed: str, actor: str = "") -> Job:
    require_typed(copy.name, typed)
    tenant = lock_free_tenant(copy.job.tenant.slug) if copy.job.tenant else None
    return queue.create(
        DropCopy,
        tenant,
        actor,
        tenant_slug=copy.job.tenant_slug,
        source=copy.server,
        options={"copy": copy.pk},
        result={"database": copy.name},
    )


@register
class DropCopy(JobKind):
    name = "drop_copy"
    operation = "database.drop_copy"
    failure = DropFailed

    def perform(self) -> None:
        run = self.run
        copy = KeptCopy.objects.filter(pk=self.job.options["copy"]).first()
        if copy is None:
            raise WrongState("that copy has already been dropped.")
        run.step("check", "Checking that the tenant's live database is still there.")
        if is_live_database_missing(run):
            raise WrongState(
                f'the live database of tenant "{self.job.tenant_slug}" is missing, so this copy '
                "may be the only one. Restore that database first."
            )
        run.step("drop", f"Dropping {copy}.")
        drop_fenced(run, copy)
        run.lease.update(committed=True)

    def complete(self) -> None:
        if server := self.job.source:
            self.run.attempt_step(
                "drop_roles",
                "Dropping the roles that only it used.",
                lambda: drop_own_roles(self.run, server),
            )

    def summary(self) -> str:
        return f'Dropped the kept copy "{self.job.result["database"]}" on "{self.job.source}".'
