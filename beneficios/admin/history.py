from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from beneficios import programs
from beneficios.admin.base import OfOneTenantAdmin, home_of, shown_value
from beneficios.configuration import editing, revisions
from beneficios.configuration.changes import Change, compare, summarise
from beneficios.models import Revision, TenantBenefits
from beneficios.rules.records import Configuration
from tenancy.admin.base import Action
from tenancy.wording import retell

CHANGES_SHOWN = 200


def shown(changes: list[Change]) -> dict[str, Any]:
    """For beneficios/changes.html."""

    def fields(change: Change) -> list[tuple[str, str, str]]:
        both_sides = change.before and change.after
        return [
            (name, shown_value(name, before), shown_value(name, after))
            for name, before, after in change.differences
            if both_sides or (name != "code" and bool(before or after) != (name == "active"))
        ]

    return {
        "summary": retell(summarise(changes)),
        "rows": [(change, fields(change)) for change in changes[:CHANGES_SHOWN]],
        "hidden": max(0, len(changes) - CHANGES_SHOWN),
    }


class Restore(Action):
    name, label, permission = "restore", _("Restore"), "beneficios.replace_configuration"
    explanation = _("The configuration becomes as it was then. Later versions stay in the history.")

    @classmethod
    def is_offered(cls, subject: Revision) -> bool:
        # The version's own page has the button, beside what it would change.
        return False

    def perform(self, form: Any) -> TenantBenefits:
        changes = editing.restore(self.subject, self.actor)
        self.tell(f"Restored version {self.subject.version}: {summarise(changes)}")
        return home_of(self.subject.tenant)


@admin.register(Revision)
class RevisionAdmin(OfOneTenantAdmin):
    page_template = "beneficios/revision.html"
    page_actions = [Restore]
    when_empty = _("Each change to a tenant's benefits will be listed here.")
    list_display = ["version", "tenant", "created_at", "actor", "what"]
    search_fields = ["tenant__slug", "summary", "actor"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return request.user.has_perm("beneficios.view_benefit")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Revision]:
        return super().get_queryset(request).defer("document")

    @admin.display(description=_("what"))
    def what(self, revision: Revision) -> str:
        return retell(revision.summary)

    def details(self, request: HttpRequest, row: Revision) -> dict[str, Any]:
        this = revisions.unpack(row.document)
        earlier = Revision.objects.filter(tenant=row.tenant, version__lt=row.version).first()
        before = revisions.unpack(earlier.document) if earlier else Configuration()
        version, current = revisions.current(row.tenant)
        is_broken = programs.is_broken(row.tenant)
        return {
            "is_broken": is_broken,
            "can_restore": (is_broken or current != this)
            and self.allows(request, Restore.permission, row),
            "home": home_of(row.tenant),
            "is_current": version == row.version,
            "changes": shown(compare(before, this)),
            "restoring": shown(compare(current, this)),
        }
