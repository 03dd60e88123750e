"""The console's pages for plans, and their section on a tenant's page."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.translation import gettext_lazy as _

from migrator import plans
from migrator.admin import actions, profiles
from migrator.core.inventory import UNDECIDED
from migrator.models import Plan
from tenancy.admin.base import ConsoleAdmin
from tenancy.admin.tenants import TenantAdmin
from tenancy.models import Tenant
from tenancy.templatetags.console import badge

TONES = {
    "applied": "succeeded",
    "ready": "running",
    "blocked": "error",
    "undiagnosed": "warning",
    "reverted": "cancelled",
}


def standing(plan: Plan) -> str:
    return badge(plan.standing, TONES[plan.standing])


def shown_plans() -> QuerySet[Plan]:
    return Plan.objects.exclude(state=Plan.State.ONE_OFF).defer("document")


@admin.register(Plan)
class PlanAdmin(ConsoleAdmin):
    page_template = "migrator/plan.html"
    list_actions = [actions.Start]
    page_actions = [
        actions.Apply, actions.Revert, profiles.Decide, actions.Diagnose, actions.Refresh,
        profiles.Discover, actions.AddOverride, actions.Download, actions.Export, actions.Upload,
        actions.EditOverride, actions.RemoveOverride, profiles.EditProfile,
        profiles.DownloadProfile,
    ]  # fmt: skip
    when_empty = _(
        "No plans yet. A diagnosis makes one, and changes nothing in the tenant's database."
    )
    list_display = ["tenant_name", "status", "updated_at"]
    list_select_related = ["tenant"]
    search_fields = ["tenant__slug"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Plan]:
        return shown_plans()

    @admin.display(description=_("tenant"), ordering="tenant__slug")
    def tenant_name(self, plan: Plan) -> str:
        return plan.tenant.slug

    @admin.display(description=_("status"))
    def status(self, plan: Plan) -> str:
        return standing(plan)

    def details(self, request: HttpRequest, row: Plan) -> dict[str, Any]:
        content, report = row.content, row.report
        issues = report.issues if report else []
        families = content.ids.items() if content else ()
        return {
            "standing": standing(row),
            "report": report,
            # The candidates have a table of their own.
            "issues": [line for line in issues if not line.startswith(UNDECIDED)],
            "has_undecided": any(line.startswith(UNDECIDED) for line in issues),
            "families": [
                (family, len(ids), sum(old != new for old, new in ids.items()))
                for family, ids in families
            ],
            "candidates": row.profile.candidates.values(),
            "overrides": content.overrides if content else [],
            "drafts": plans.open_drafts(row, content) if row.state == Plan.State.DRAFT else [],
            "editable": actions.DraftAction.is_offered(row)
            and request.user.has_perm(actions.DraftAction.permission),
        }


def tenant_panel(request: HttpRequest, tenant: Tenant) -> str:
    if not (tenant.server_id and request.user.has_perm("migrator.view_plan")):
        return ""
    rows = [(plan, standing(plan)) for plan in shown_plans().filter(tenant=tenant)]
    has_draft = any(plan.state == Plan.State.DRAFT for plan, _badge in rows)
    context = {"tenant": tenant, "plans": rows, "has_draft": has_draft}
    return render_to_string("migrator/panel.html", context, request)


TenantAdmin.panels.append(tenant_panel)
