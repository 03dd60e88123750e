"""Running the tenants' migrations: a job for each, so that none is moved at the same time."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from django.db import transaction

from tenancy import tenant_schema
from tenancy.errors import InvalidInput, MigrationsFailed
from tenancy.fleet import batches, schemas
from tenancy.fleet.batches import BatchKind
from tenancy.jobs import queue
from tenancy.jobs.kinds import JobKind, register
from tenancy.models import Batch, BatchItem, Job, Server, TenantSchema
from tenancy.tenants import get_tenant, lock_free_tenant

LIMIT = 4


def choose(
    slugs: Collection[str] = (),
    server: Server | None = None,
    pattern: str = "",
    outdated: bool = False,
) -> list[TenantSchema]:
    """The tenants that meet every condition given."""
    if not tenant_schema.has_migrations():
        raise InvalidInput(
            "no migrations are set. Set XOLO_TENANT_APPS or XOLO_TENANT_MIGRATE_COMMAND."
        )
    chosen = schemas.standings().select_related("server", "schema")
    if slugs:
        chosen = chosen.filter(slug__in=slugs)
        for slug in set(slugs) - {tenant.slug for tenant in chosen}:
            get_tenant(slug).home  # noqa: B018  Raises for no tenant, or one without a database.
    if server:
        chosen = chosen.filter(server=server)
    return [
        tenant
        for tenant in chosen
        if fnmatchcase(tenant.slug, pattern or "*")
        and not (outdated and tenant.standing == schemas.Standing.CURRENT)
    ]


def start(tenants: Collection[TenantSchema], limit: int, actor: str = "") -> Batch:
    """Pass the batch to `work` afterwards."""
    with transaction.atomic():
        batch = Batch.objects.create(
            kind=Migration.name, limit=batches.check_limit(limit), actor=actor
        )
        items = (BatchItem(tenant_id=each.pk, tenant_slug=each.slug) for each in tenants)
        batches.add_items(batch, items)
        batches.log(batch, "start", f"Migrating {len(tenants):,} tenants in {batch}.", actor)
    return batch


@batches.register
class Migration(BatchKind):
    """One that was cut short is not repeated unasked: not every engine rolls DDL back."""

    name = Batch.Kind.MIGRATION

    def permissions(self) -> list[str]:
        return ["tenancy.migrate_tenant"]

    def request(self, item: BatchItem) -> Job:
        tenant = lock_free_tenant(item.tenant_slug)
        return queue.create(Migrate, tenant, self.batch.actor, source=tenant.home)


@register
class Migrate(JobKind):
    name = "migrate"
    operation = "database.migrate"
    failure = MigrationsFailed

    def perform(self) -> None:
        run, tenant = self.run, self.run.tenant
        schemas.require_password(tenant)
        run.step("migrate", "Running the tenant's migrations.")
        engine = run.engine(tenant.home)
        applied = tenant_schema.migrate(run, engine, tenant.database, tenant.login, ())
        self.job.result = {"applied": applied}
        with run.commit(result=self.job.result):
            schemas.record_current(tenant, self.job)

    def restore_tenant(self) -> None:
        """Its status never changed, and the migrations that were applied stay."""
        schemas.record(self.run.tenant, release="", error=self.job.error, job=self.job)

    def complete(self) -> None:
        pass

    def summary(self) -> str:
        applied = ", ".join(self.job.result["applied"])
        return f'Tenant "{self.job.tenant_slug}" is current.' + (applied and f" Applied {applied}.")
