from typing import Any

from django.contrib import admin
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from beneficios import programs
from beneficios.admin.base import OfOneTenantAdmin, TenantPage
from beneficios.audit.table import TABLE
from beneficios.models import ResolverKey
from tenancy.admin import tokens

ENABLING = format_lazy(
    _('Xolo creates the table "{0}" in the tenant\'s database, and audits every answer there.'),
    TABLE,
)


class Enable(TenantPage):
    name, label, permission = "enable", _("Enable benefits"), "beneficios.add_resolverkey"
    explanation = ENABLING

    @classmethod
    def is_offered(cls, subject: Any) -> bool:
        return not programs.is_enabled(subject)

    def perform(self, form: Any) -> Any:
        programs.enable(self.tenant, self.actor)
        self.tell("Benefits are enabled.")
        return self.subject


class CreateKey(TenantPage, tokens.Issue):
    name, label, permission = "key", _("Create a key"), "beneficios.add_resolverkey"
    form_class = tokens.IssueForm

    def explain(self) -> str:
        sentences: list[object] = [_("A key lets a gateway call POST /resolver for this tenant.")]
        if not programs.is_enabled(self.tenant):
            sentences += [_("The first one enables benefits."), ENABLING]
        return " ".join(map(str, sentences))

    def issue(self, given: dict[str, Any]) -> str:
        return programs.issue_key(self.tenant, given["name"], given["days"], self.actor)[1]


class RevokeKey(tokens.Revoke):
    permission = "beneficios.change_resolverkey"


@admin.register(ResolverKey)
class ResolverKeyAdmin(OfOneTenantAdmin, tokens.CredentialAdmin):
    adding = CreateKey
    page_actions = [RevokeKey]
    when_empty = _("No keys yet. They are created on their tenant's page.")
