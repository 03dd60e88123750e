from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from tenancy.admin import tenant_actions as actions
from tenancy.admin.base import ConsoleAdmin
from tenancy.admin.timeline import timeline
from tenancy.models import KeptCopy, Tenant
from tenancy.templatetags.console import badge, name_of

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
    when_empty = _("No tenants yet. Create one, or adopt a database that you already have.")
    list_display = ["slug", "status_badge", "server", "database", "holder"]
    list_select_related = ["server", "held_by"]
    list_filter = ["status", "server"]
    search_fields = ["slug", "database", "hostname"]

    @admin.display(description=_("status"), ordering="status")
    def status_badge(self, tenant: Tenant) -> str:
        return badge(tenant.status)

    @admin.display(description=_("held by"))
    def holder(self, tenant: Tenant) -> str:
        return name_of(tenant.held_by) if tenant.held_by else ""

    def details(self, request: HttpRequest, row: Tenant) -> dict[str, Any]:
        return {
            "jobs": row.jobs.brief()[:SHOWN],
            "copies": KeptCopy.objects.filter(job__tenant=row),
            "timeline": timeline(row.slug),
            "is_fenced": row.server_id and row.held_fences.exists(),
        }
