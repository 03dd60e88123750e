"""Creating a tenant: its own database, its own user, and its tables."""

import secrets
from functools import partial

from django.db import IntegrityError

from tenancy import bus, tenant_schema
from tenancy.encryption import encrypt
from tenancy.engines.base import Engine, Login
from tenancy.errors import EngineError, ProvisionFailed
from tenancy.fleet import schemas
from tenancy.jobs import journal, queue
from tenancy.jobs.kinds import JobKind, register
from tenancy.models import Job, Server, Tenant
from tenancy.servers import take_slot
from tenancy.tenants import lock_free_tenant, slug_taken, write_status
from tenancy.validation import validate


def new_login(slug: str, engine: Engine) -> Login:
    if not engine.has_accounts:
        return Login()
    # Random, so that no server that the tenant may move to has the same name, and within the 32
    # characters that any engine takes.
    return Login(f"{slug[:23]}_{secrets.token_hex(4)}", secrets.token_urlsafe(32))


def request_create(slug: str, server: Server | None = None, actor: str = "") -> Job:
    """For a tenant whose creation failed, this is the retry."""
    if Tenant.objects.filter(slug=slug).exists():
        tenant = lock_free_tenant(slug)
        if tenant.status != Tenant.Status.FAILED:
            raise slug_taken(slug)
    else:
        tenant = Tenant(slug=slug, status=Tenant.Status.PROVISIONING)
        validate(tenant)
    server = take_slot(server)
    with server.open() as engine:
        tenant.database = engine.database_name(slug)
        login = new_login(slug, engine)
    tenant.username = tenant.owner = login.user
    tenant.encrypted_password = encrypt(login.password)
    tenant.status = Tenant.Status.PROVISIONING
    try:
        tenant.save()
    except IntegrityError:
        raise slug_taken(slug) from None
    bus.publish(bus.TENANT_CHANGED, slug, status=tenant.status)
    result = {"server": server.name, "database": tenant.database}
    return queue.create(Provision, tenant, actor, target=server, slot=server, result=result)


@register
class Provision(JobKind):
    name = "create"
    operation = "database.provision"
    failure = ProvisionFailed

    def perform(self) -> None:
        run, tenant, server = self.run, self.run.tenant, self.job.target
        assert server
        engine = run.engine(server)
        run.step("create", f'Creating database "{tenant.database}" and its user on "{server}".')
        engine.describe()
        if engine.exists(tenant.database):
            raise EngineError(
                f'database "{tenant.database}" already exists on server "{server}", so nothing '
                "was created. Adopt it, or choose another slug or server."
            )
        engine.create_database(tenant.database, tenant.login)
        run.step("migrate", "Running the tenant's migrations.")
        tenant_schema.migrate(run, engine, tenant.database, tenant.login, tenant_schema.OWN_TABLES)
        run.step("activate", "Opening the tenant.")
        with run.commit(slot=None):
            Tenant.objects.filter(held_by=self.job).update(server=server)
            write_status(tenant, Tenant.Status.ACTIVE)
            schemas.record_current(tenant, self.job)

    def restore_tenant(self) -> None:
        write_status(self.run.tenant, Tenant.Status.FAILED)

    def complete(self) -> None:
        self.run.attempt_step(
            "keep", "Closing the journal.", partial(journal.keep_created, self.run)
        )

    def summary(self) -> str:
        return f'Created tenant "{self.job.tenant_slug}" on "{self.job.target}".'
