from functools import cached_property
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from beneficios import editors
from beneficios.models import TenantBenefits
from beneficios.sheets import cells
from tenancy.admin.base import Action, Button, ConsoleAdmin
from tenancy.models import Tenant
from tenancy.templatetags.console import page_of
from tenancy.wording import words_in

BY_TENANT = "tenant__id__exact"


def home_of(tenant: Tenant) -> TenantBenefits:
    """The row whose page is the tenant's benefits."""
    return TenantBenefits(pk=tenant.pk, slug=tenant.slug)


def shown_value(name: str, value: Any) -> str:
    is_ours = isinstance(value, bool) or name in ("kind", "period", "weekdays")
    return words_in(cells.write(value)) if is_ours else cells.write(value)


class TenantPage(Action):
    """An action on a tenant's benefits."""

    @cached_property
    def tenant(self) -> Tenant:
        return Tenant.objects.select_related("server").get(pk=self.subject.pk)


class ReadingPage(TenantPage):
    """It changes nothing, so its form is in the address."""

    http_method_names = ["get"]

    def get_form_kwargs(self) -> dict[str, Any]:
        return {"data": self.request.GET or None}


class ScopedAdmin(ConsoleAdmin):
    """Keeps a user to their tenants: pages through `get_queryset`, actions through `allows`."""

    tenant_key = "tenant_id"

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows: QuerySet[Any] = super().get_queryset(request)
        if editors.reaches_all(request.user, "beneficios.view_benefit"):
            return rows
        return rows.filter(**{f"{self.tenant_key}__in": editors.tenants_of(request.user)})

    def allows(self, request: HttpRequest, permission: str, row: Any = None) -> bool:
        if row is None:
            return super().allows(request, permission)
        return editors.may(request.user, permission, getattr(row, self.tenant_key))


class OfOneTenantAdmin(ScopedAdmin):
    """Rows that belong to a tenant. A list of one tenant's leads back to that tenant's page."""

    list_select_related = ["tenant"]
    # The tenant's action that adds such a row.
    adding: type[Action] | None = None

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        tenants: Any = admin.site.get_model_admin(TenantBenefits)
        if not (tenant := tenants.get_object(request, request.GET.get(BY_TENANT, "0"))):
            can_add = self.adding and request.user.has_perm(self.adding.permission)
            choose = [Button(_("Choose a tenant to add to"), tenants.url("changelist"))]
            return super().changelist_view(request, {"buttons": choose if can_add else []})
        buttons = tenants.buttons(request, [self.adding] if self.adding else [], tenant)
        buttons.append(Button(_("Benefits of %(tenant)s") % {"tenant": tenant}, page_of(tenant)))
        return super().changelist_view(request, {"buttons": buttons})
