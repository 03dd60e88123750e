"""Switching a tenant's benefits on, its keys, and how long its audit is kept."""

from django.db import transaction

from beneficios.audit import reading, table
from beneficios.configuration import revisions
from beneficios.models import Program, ResolverKey
from tenancy import bus, credentials
from tenancy.errors import InvalidInput
from tenancy.models import Tenant
from tenancy.tenants import get_tenant, locked, note

LONGEST_RETENTION_DAYS = 36_500


def is_enabled(tenant: Tenant) -> bool:
    return Program.objects.filter(tenant=tenant, enabled=True).exists()


def is_broken(tenant: Tenant) -> bool:
    """Whether rows that were changed outside Xolo keep the resolver on an older version."""
    return Program.objects.filter(tenant=tenant).exclude(problem="").exists()


def enable(tenant: Tenant, actor: str = "") -> None:
    """Until this, Xolo writes nothing to the tenant's database, which may be an adopted one."""
    tenant = get_tenant(tenant.slug)
    if tenant.held_by:
        raise locked(tenant)
    with reading.visiting(tenant) as alias:
        table.ensure(alias)
    with transaction.atomic():
        program = revisions.lock_program(tenant.pk)
        if not program.enabled:
            program.enabled = True
            program.save(update_fields=["enabled"])
            message = f'Enabled benefits. Decisions are audited in table "{table.TABLE}".'
            note(tenant.slug, "benefits.enable", message, actor)
            revisions.publish_on_commit(tenant.pk, actor, "Enabled benefits.")
            bus.publish(revisions.BENEFITS_CHANGED, tenant.slug)


def issue_key(
    tenant: Tenant, name: str = "", days: int | None = None, actor: str = ""
) -> tuple[ResolverKey, str]:
    """The first key enables benefits, since every answer that it gets must be audited."""
    key = ResolverKey(tenant=tenant, name=name)
    secret = credentials.prepare(key, days, actor)
    if not is_enabled(tenant):
        enable(tenant, actor)
    credentials.issue(key)
    return key, secret


def set_retention(tenant: Tenant, days: int | None, actor: str = "") -> str:
    if days is not None and not 1 <= days <= LONGEST_RETENTION_DAYS:
        raise InvalidInput(f"the retention must be from 1 to {LONGEST_RETENTION_DAYS:,} days.")
    message = f"Audit rows are deleted after {days:,} days." if days else "Audit rows are kept."
    with transaction.atomic():
        revisions.lock_program(tenant.pk)
        Program.objects.filter(tenant=tenant).update(retention_days=days, pruned_at=None)
        note(tenant.slug, "benefits.retention", message, actor)
    return message
