"""The actions on a plan's profile: discovering one, deciding its candidates, and editing it."""

from functools import partial
from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.utils.translation import gettext_lazy as _

from migrator import plans
from migrator.admin import forms
from migrator.admin.actions import Download, DraftAction
from migrator.models import Plan
from tenancy.jobs import queue


class Discover(DraftAction):
    name, label = "discover", _("Discover")
    explanation = _(
        "Reads the database, writes a profile for these tables' keys, and diagnoses it. That "
        "replaces this plan's profile, mapping and overrides. The database does not change."
    )
    form_class = forms.DiscoverForm

    def perform(self, form: forms.DiscoverForm) -> Plan:
        queue.in_background(partial(plans.request_discovery, self.subject, form.wanted, self.actor))
        return self.subject


class Decide(DraftAction):
    name, label, submit = "decide", _("Decide candidates"), _("Save and diagnose")
    explanation = _(
        "No constraint declares these references, but the data suggests them. One that is "
        "converted gets the new IDs. One that is dismissed keeps its values."
    )
    form_class = forms.DecideForm

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return super().is_offered(subject) and bool(subject.profile.candidates)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"profile": self.subject.profile}

    def perform(self, form: forms.DecideForm) -> Plan:
        queue.in_background(partial(plans.request_profile, self.subject, form.text, self.actor))
        return self.subject


class EditProfile(DraftAction):
    name, label, submit = "profile", _("Edit the profile"), _("Save and diagnose")
    explanation = _("The mapping and the overrides stay, unless a family's version changes.")
    form_class = forms.ProfileForm

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        """Its link is on the plan's page, for superusers alone."""
        return False

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        # A profile holds SQL, which may run as the server's admin.
        if not getattr(request.user, "is_superuser", False):
            raise PermissionDenied
        return super().dispatch(request, *args, **kwargs)

    def get_initial(self) -> dict[str, Any]:
        return {"text": self.subject.profile_text}

    def perform(self, form: forms.ProfileForm) -> Plan:
        text = form.cleaned_data["text"]
        queue.in_background(partial(plans.request_profile, self.subject, text, self.actor))
        return self.subject


class DownloadProfile(Download):
    name, label = "download-profile", _("Download the profile")
    suffix, content_type = "profile.toml", "application/toml"

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        """Its link is on the plan's page."""
        return False

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not self.subject.profile_text:
            raise Http404(_("The plan uses the built-in profile."))
        return self.attachment(self.subject.profile_text.encode())
