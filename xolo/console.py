"""The console's first page."""

from typing import Any

from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest

from beneficios.editors import tenants_of
from tenancy.models import Job, Server, Tenant
from xolo.users import GroupAdmin, UserAdmin

SHOWN = 20


def set_up() -> None:
    admin.autodiscover()
    admin.site.index_title = "Overview"
    for model, page in ((User, UserAdmin), (Group, GroupAdmin)):
        admin.site.unregister(model)
        admin.site.register(model, page)


def dashboard(request: HttpRequest, context: dict[str, Any]) -> dict[str, Any]:
    closed = [Tenant.Status.MAINTENANCE, Tenant.Status.FAILED]
    return context | {
        "open_jobs": Job.objects.filter(settled=False).defer("progress", "result")[:SHOWN],
        "closed_tenants": Tenant.objects.filter(status__in=closed, held_by=None)[:SHOWN],
        "own_tenants": tenants_of(request.user)[:SHOWN],
        "servers": Server.objects.with_load(),
    }
