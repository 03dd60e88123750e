from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpResponse
from django.utils.translation import gettext_lazy as _

from tenancy import credentials
from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.models import ApiToken
from tenancy.models.tokens import Credential
from tenancy.scopes import SCOPES
from tenancy.templatetags.console import badge
from tenancy.tenants import get_tenant


class IssueForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=100, help_text=_("Who or what will use it."))
    days = forms.IntegerField(
        label=_("Days until it expires"),
        min_value=1,
        max_value=credentials.LONGEST_DAYS,
        required=False,
        help_text=_("Empty for never."),
    )


class TokenForm(IssueForm):
    days = forms.IntegerField(
        label=_("Days until it expires"),
        min_value=1,
        max_value=credentials.LONGEST_DAYS,
        initial=credentials.TOKEN_DAYS,
    )
    scopes = forms.MultipleChoiceField(label=_("Scopes"), widget=forms.CheckboxSelectMultiple)
    tenant = forms.SlugField(
        label=_("Tenant"), required=False, help_text=_("Its slug. Empty for every tenant.")
    )


class Issue(Action):
    """The secret is in the answer to the POST, and in no session, cookie or later page."""

    def issue(self, given: dict[str, Any]) -> str:
        raise NotImplementedError

    def respond(self, form: IssueForm) -> HttpResponse:
        return self.render("tenancy/secret.html", secret=self.issue(form.cleaned_data))


class CreateToken(Issue):
    name, label, permission = "create", _("Create a token"), "tenancy.add_apitoken"
    explanation = _("A token lets a program call /api/v1/ or /metrics, as far as its scopes allow.")
    form_class = TokenForm

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        form.fields["scopes"].choices = [
            (name, f"{name}: {scope.allows}")
            for name, scope in SCOPES.items()
            if self.request.user.has_perms(scope.permissions.split())
        ]
        return form

    def issue(self, given: dict[str, Any]) -> str:
        tenant = get_tenant(given["tenant"]) if given["tenant"] else None
        return credentials.issue_token(
            given["name"], given["scopes"], tenant, given["days"], self.actor
        )[1]


class Revoke(Action):
    name, label, permission = "revoke", _("Revoke"), "tenancy.change_apitoken"
    explanation = _("Whatever uses it is refused from now on. This cannot be undone.")
    danger = True

    @classmethod
    def is_offered(cls, subject: Credential) -> bool:
        return subject.state == "active"

    def perform(self, form: forms.Form) -> Any:
        credentials.revoke(self.subject, self.actor)
        self.tell(f"Revoked {self.subject}")
        return self.subject


class CredentialAdmin(ConsoleAdmin):
    page_template = "tenancy/credential.html"
    list_display = ["__str__", "tenant", "state_badge", "expires_at", "created_by"]
    list_select_related = ["tenant"]
    search_fields = ["name", "hint", "tenant__slug"]

    @admin.display(description=_("state"))
    def state_badge(self, credential: Credential) -> str:
        return badge(credential.state)


@admin.register(ApiToken)
class ApiTokenAdmin(CredentialAdmin):
    list_actions = [CreateToken]
    page_actions = [Revoke]
    when_empty = _("No tokens yet.")
