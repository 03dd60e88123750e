"""Whose benefits a console user reaches: their own tenants', unless a permission says all."""

from collections.abc import Collection
from typing import Any

from django.db.models import QuerySet

from beneficios.models import Assignment
from tenancy.models import Tenant


def tenants_of(user: Any) -> QuerySet[Tenant]:
    return Tenant.objects.filter(assignments__user=user)


def assign(user: Any, tenants: Collection[Tenant]) -> None:
    Assignment.objects.filter(user=user).delete()
    Assignment.objects.bulk_create(Assignment(user=user, tenant=tenant) for tenant in tenants)


def reaches_all(user: Any, permission: str) -> bool:
    """Reading and changing are lifted apart, so a viewer who edits one tenant edits only that."""
    only_reads = ".view_" in permission
    return bool(
        user.has_perm("beneficios.change_every_tenant")
        or (only_reads and user.has_perm("beneficios.view_every_tenant"))
    )


def may(user: Any, permission: str, tenant_id: int) -> bool:
    return bool(user.has_perm(permission)) and (
        reaches_all(user, permission) or tenants_of(user).filter(pk=tenant_id).exists()
    )
