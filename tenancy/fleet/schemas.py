"""Which tenants have every migration of this release, which are behind, and which failed."""

import hashlib
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any, cast

from django.db import Error as DatabaseError
from django.db import transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Case, Count, QuerySet, Value, When

from tenancy.conf import conf
from tenancy.errors import WrongState, XoloError, describe
from tenancy.fleet.visiting import visit
from tenancy.models import Job, SchemaRecord, Tenant, TenantSchema
from tenancy.routing.context import use_route
from tenancy.routing.directory import Route
from tenancy.routing.pool import pool

Standing = TenantSchema.Standing
Key = tuple[str, str]
READ_AT_ONCE = 100


@cache
def migrations_of(apps: tuple[str, ...]) -> dict[Key, list[Key]]:
    """Each with those that it squashes."""
    nodes = MigrationLoader(None).graph.nodes if apps else {}
    return {key: list(node.replaces) for key, node in nodes.items() if node and key[0] in apps}


def release() -> str:
    """Changes with the migrations, so a deployment makes tenants behind without asking each."""
    names = sorted(migrations_of(tuple(conf.TENANT_APPS)))
    return hashlib.sha256(repr([names, conf.TENANT_SCHEMA_VERSION]).encode()).hexdigest()


def standings() -> QuerySet[Any]:
    standing = Case(
        When(schema=None, then=Value(Standing.UNKNOWN)),
        When(schema__error__gt="", then=Value(Standing.FAILED)),
        When(schema__release=release(), then=Value(Standing.CURRENT)),
        default=Value(Standing.BEHIND),
    )
    housed: QuerySet[Any] = TenantSchema.objects.filter(server__isnull=False)
    return cast("QuerySet[Any]", housed.annotate(standing=standing))


def counts() -> dict[str, int]:
    counted = standings().order_by().values_list("standing").annotate(Count("pk"))
    return dict.fromkeys(Standing.values, 0) | dict(counted)


def as_dict(tenant: TenantSchema) -> dict[str, Any]:
    record = getattr(tenant, "schema", SchemaRecord())
    return {
        "slug": tenant.slug,
        "server": tenant.home.name,
        "standing": tenant.standing,
        "pending": record.pending,
        "error": record.error,
        "job": record.job_id,
    }


def record(tenant: Tenant, **fields: object) -> None:
    SchemaRecord.objects.bulk_create(
        [SchemaRecord(tenant_id=tenant.pk, **fields)],
        update_conflicts=True,
        unique_fields=["tenant"],
        update_fields=[*fields, "seen_at"],
    )


def record_current(tenant: Tenant, job: Job) -> None:
    record(tenant, release=release(), pending=[], error="", job=job)


def require_password(tenant: Tenant) -> None:
    if tenant.home.engine != tenant.home.Engines.SQLITE and tenant.login.password is None:
        raise WrongState(
            "migrations run as the tenant's user, and Xolo holds no password for it. "
            "Store one with `tenants credentials`."
        )


def pending_among(applied: Collection[Key]) -> list[str]:
    return sorted(
        ".".join(key)
        for key, squashed in migrations_of(tuple(conf.TENANT_APPS)).items()
        if key not in applied and not (squashed and all(each in applied for each in squashed))
    )


def read_pending(tenant: Tenant) -> list[str]:
    require_password(tenant)
    try:
        with use_route(Route.to(tenant, tenant.home)) as context:
            return pending_among(MigrationRecorder(context.connection).applied_migrations())
    finally:
        pool.close_idle(tenant.slug)


def read_standing(tenant: Tenant) -> dict[str, object]:
    """The fields of its record that its own history changes."""
    try:
        pending = read_pending(tenant)
    except (XoloError, DatabaseError) as error:
        cause = " ".join(describe(error).split())
        return {"error": f"its history cannot be read: {cause}", "job": None}
    if not (pending or conf.TENANT_MIGRATE_COMMAND):
        return {"release": release(), "pending": [], "error": ""}
    found: dict[str, object] = {"release": "", "pending": pending} if pending else {"pending": []}
    # A failed migration keeps its error until a run, or the history, shows it mended.
    earlier = getattr(tenant, "schema", SchemaRecord())
    return found if earlier.job_id and earlier.error else found | {"error": ""}


def refresh(tenants: Iterable[Tenant]) -> None:
    """Read each one's own history. Another tool's cannot be read, so its last run stands."""
    keys = [tenant.pk for tenant in tenants] if conf.TENANT_APPS else []
    free = Tenant.objects.filter(held_by=None, server__isnull=False)
    for start in range(0, len(keys), READ_AT_ONCE):
        some = free.filter(pk__in=keys[start : start + READ_AT_ONCE])
        listed = list(some.select_related("server", "schema"))
        found = list(visit(listed, read_standing))
        with transaction.atomic():
            # A job that took the tenant meanwhile knows better.
            undisturbed = set(some.values_list("pk", "server", "schema__job"))
            for tenant, fields in zip(listed, found, strict=True):
                earlier = getattr(tenant, "schema", SchemaRecord())
                if (tenant.pk, tenant.server_id, earlier.job_id) in undisturbed:
                    record(tenant, **fields)
