"""A tenant's benefits on one page, from which every other is reached."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils.translation import gettext_lazy as _

from beneficios import editors
from beneficios.admin import audit, files, keys, records, simulator
from beneficios.admin.base import BY_TENANT, ScopedAdmin, home_of
from beneficios.models import Benefit, Branch, CustomerType, Program, Revision, TenantBenefits
from tenancy.admin.tenants import TenantAdmin
from tenancy.models import Tenant
from tenancy.templatetags.console import badge

SHOWN = 15


def program_of(tenant: Tenant) -> Program | None:
    programs = Program.objects.select_related("revision").defer("revision__document")
    return programs.filter(pk=tenant.pk).first()


@admin.register(TenantBenefits)
class TenantBenefitsAdmin(ScopedAdmin):
    tenant_key = "pk"
    page_template = "beneficios/tenant.html"
    page_actions = [
        records.AddBenefit, simulator.Simulate, audit.Audit, files.Import, files.Export,
        records.AddBranch, records.AddCustomerType, keys.CreateKey, keys.Enable, audit.Retention,
    ]  # fmt: skip
    when_empty = _("Benefits belong to a tenant, and there is none yet.")
    list_display = ["slug", "resolver", "version"]
    search_fields = ["slug"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("beneficios.view_benefit")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tenant]:
        tenants = super().get_queryset(request).select_related("benefit_program__revision")
        return tenants.defer("benefit_program__revision__document")

    @admin.display(description=_("resolver"))
    def resolver(self, tenant: Tenant) -> str:
        program = getattr(tenant, "benefit_program", None)
        if not program or not program.enabled:
            return badge("not_enabled")
        if program.problem or program.outage_since:
            return badge("warning")
        return badge("suspended" if tenant.status == Tenant.Status.SUSPENDED else "active")

    @admin.display(description=_("version"))
    def version(self, tenant: Tenant) -> int | None:
        program = getattr(tenant, "benefit_program", None)
        return program.revision.version if program and program.revision else None

    def details(self, request: HttpRequest, row: Tenant) -> dict[str, Any]:
        benefits = Benefit.objects.filter(tenant=row).order_by("-active", "code")
        branches = Branch.objects.filter(tenant=row)
        customer_types = CustomerType.objects.filter(tenant=row)
        return {
            "tenant": Tenant(pk=row.pk, slug=row.slug),
            "program": program_of(row),
            "of_tenant": f"?{BY_TENANT}={row.pk}",
            "counts": [rows.count() for rows in (benefits, branches, customer_types)],
            "benefits": [(benefit, records.reward(benefit)) for benefit in benefits[:SHOWN]],
            "branches": branches[:SHOWN],
            "customer_types": customer_types[:SHOWN],
            "keys": row.resolver_keys.all()[:SHOWN],
            "history": Revision.objects.filter(tenant=row).defer("document")[:5],
        }


def panel(request: HttpRequest, tenant: Tenant) -> str:
    if not editors.may(request.user, "beneficios.view_benefit", tenant.pk):
        return ""
    context = {"home": home_of(tenant), "program": program_of(tenant)}
    return render_to_string("beneficios/panel.html", context, request)


TenantAdmin.panels.append(panel)
