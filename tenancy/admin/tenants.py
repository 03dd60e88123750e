from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from tenancy.admin import tenant_actions as actions
from tenancy.admin.base import ConsoleAdmin
from tenancy.models import KeptCopy, LogEntry, Tenant
from tenancy.templatetags.console import badge

SHOWN = 10


@admin.register(Tenant)
class TenantAdmin(ConsoleAdmin):
    page_template = "tenancy/tenant.html"
    list_actions = [actions.Create, actions.Adopt]
    page_actions = [
        actions.Activate, actions.Retry, actions.Move, actions.Maintenance, actions.Suspend,
        actions.Credentials, actions.Reveal, actions.Hostname, actions.Remove, actions.Drop,
    ]  # fmt: skip
    panels = []
    when_empty = "No tenants yet. Create one, or adopt a database that you already have."
    list_display = ["slug", "status_badge", "server", "database", "held_by"]
    list_select_related = ["server", "held_by"]
    list_filter = ["status", "server"]
    search_fields = ["slug", "database", "hostname"]

    @admin.display(description="status", ordering="status")
    def status_badge(self, tenant: Tenant) -> str:
        return badge(tenant.status)

    def details(self, request: HttpRequest, row: Tenant) -> dict[str, Any]:
        log = LogEntry.objects.filter(tenant_slug=row.slug).exclude(operation__endswith=".table")
        return {
            "jobs": row.jobs.defer("progress", "result")[:SHOWN],
            "copies": KeptCopy.objects.filter(job__tenant=row),
            "log": log.order_by("-id")[: 2 * SHOWN],
        }
