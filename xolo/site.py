"""The console's frame: its menu, its first page and its search."""

from typing import Any

from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.utils.translation import gettext_lazy as _
from unfold.sites import UnfoldAdminSite

from xolo import dashboard, search

GROUPS = {
    "tenancy": _("Fleet"),
    "migrator": _("UUID conversion"),
    "beneficios": _("Benefits"),
    "auth": _("Access"),
}
# In the menu's order. A page that is not listed comes last in its group.
ICONS = {
    "Tenant": "domain",
    "Server": "dns",
    "Job": "manufacturing",
    "Batch": "stacks",
    "TenantSchema": "schema",
    "Finding": "monitor_heart",
    "KeptCopy": "inventory_2",
    "LogEntry": "receipt_long",
    "Plan": "fingerprint",
    "TenantBenefits": "storefront",
    "Benefit": "sell",
    "Branch": "location_on",
    "CustomerType": "loyalty",
    "Revision": "history",
    "ResolverKey": "key",
    "User": "person",
    "Group": "group",
    "ApiToken": "vpn_key",
}
ELSEWHERE = {"ApiToken": "auth"}


def menu(apps: list[dict[str, Any]]) -> list[tuple[Any, list[dict[str, Any]]]]:
    """`apps` holds only what the user may open."""
    places = {name: place for place, name in enumerate(ICONS)}
    titles = {app["app_label"]: app["name"] for app in apps} | GROUPS
    groups: dict[str, list[dict[str, Any]]] = {label: [] for label in GROUPS}
    for app in apps:
        for page in app["models"]:
            name = page["object_name"]
            entry = page | {"icon": ICONS.get(name, "list"), "place": places.get(name, len(places))}
            if page["admin_url"]:
                groups.setdefault(ELSEWHERE.get(name, app["app_label"]), []).append(entry)
    return [
        (titles[label], sorted(pages, key=lambda page: page["place"]))
        for label, pages in groups.items()
        if pages
    ]


class ConsoleSite(UnfoldAdminSite):  # type: ignore[misc]
    index_title = _("Overview")

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context: dict[str, Any] = super().each_context(request)
        return context | {"menu": menu(context["available_apps"])}

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().index(request, dashboard.overview(request))

    def search(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        """In place of Unfold's, which counts on a mouse and keeps its results for five minutes."""
        wanted = request.GET.get("find", "").strip()
        context = self.each_context(request) | {"title": _("Search"), "wanted": wanted}
        return TemplateResponse(request, "xolo/search.html", context | search.find(request, wanted))
