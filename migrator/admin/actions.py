from functools import cached_property, partial
from typing import Any
from urllib.parse import urlencode

import msgspec
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _

from migrator import plans
from migrator.admin import forms
from migrator.core import plan as files
from migrator.core.export import mapping_csv
from migrator.core.serialized.scan import label
from migrator.models import Plan
from migrator.stores.base import triples
from tenancy.admin.base import Action
from tenancy.jobs import queue
from tenancy.models import Job

HINTS_SHOWN = 50


class TakesProfile(Action):
    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        # A profile holds SQL, which may run as the server's admin.
        if not getattr(self.request.user, "is_superuser", False):
            del form.fields["profile"]
        return form


class Start(TakesProfile):
    name, label, permission = "start", _("Diagnose a tenant"), "migrator.add_plan"
    explanation = _(
        "Reads the tenant's database and makes a plan for converting its IDs to UUIDs. "
        "Nothing in the database changes, and the tenant stays open."
    )
    submit = _("Diagnose")
    form_class = forms.StartForm

    def get_initial(self) -> dict[str, Any]:
        return {"tenant": self.request.GET.get("tenant")}

    def perform(self, form: forms.StartForm) -> Plan:
        given = form.cleaned_data
        arguments = given["tenant"].slug, given["plan"], given.get("profile", ""), self.actor
        wanted = form.wanted if given["tables"] else None
        job = queue.in_background(partial(plans.request_first_diagnosis, *arguments, wanted))
        return Plan.objects.get(job=job)


class DraftAction(Action):
    permission = "migrator.change_plan"
    subject: Plan

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return subject.state == Plan.State.DRAFT and not subject.tenant.held_by_id


class Diagnose(DraftAction):
    name, label = "diagnose", _("Diagnose")
    explanation = _("Checks the plan, as it stands, against the database. Neither changes.")
    refresh = False

    def perform(self, form: Any) -> Plan:
        queue.in_background(
            partial(plans.request_diagnosis, self.subject, self.actor, self.refresh)
        )
        return self.subject


class Refresh(Diagnose):
    name, label, refresh = "refresh", _("Update the mapping"), True
    explanation = _(
        "Gives a UUID to each row added since the plan was made, drops the rows that are gone, and "
        "diagnoses again. The other UUIDs and the overrides stay."
    )

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return super().is_offered(subject) and subject.standing == "blocked"


class Upload(TakesProfile, DraftAction):
    name, label = "upload", _("Upload")
    explanation = _(
        "Replaces this plan's mapping and overrides with the file's, and diagnoses it. "
        "Download the plan first if you may want it back."
    )
    form_class = forms.UploadForm

    def perform(self, form: forms.UploadForm) -> Plan:
        given = form.cleaned_data
        arguments = self.subject, given["plan"], given.get("profile", ""), self.actor
        queue.in_background(partial(plans.request_upload, *arguments))
        return self.subject


class Apply(DraftAction):
    name, label, permission = "apply", _("Apply"), "migrator.apply_plan"
    explanation = _(
        "Puts the tenant in maintenance, fences its database, and converts it in one transaction. "
        "Afterwards it stays closed until you activate it or revert the conversion."
    )
    danger = True
    form_class = forms.ApplyForm

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return super().is_offered(subject) and subject.standing == "ready"

    def get_initial(self) -> dict[str, Any]:
        return {"digest": self.subject.digest}

    def perform(self, form: forms.ApplyForm) -> Job:
        given = form.cleaned_data
        arguments = self.subject, given["digest"], given["dry_run"], self.actor
        return queue.in_background(partial(plans.request_apply, *arguments))


class Revert(Action):
    name, label, permission = "revert", _("Revert"), "migrator.apply_plan"
    explanation = _(
        "Puts the tenant in maintenance, fences its database, and gives every row its old ID back "
        "in one transaction. A row added since keeps its UUID where the old key was text, and gets "
        "the next integer otherwise. Afterwards the tenant stays closed until you activate it."
    )
    danger = True
    form_class = forms.ApplyForm
    subject: Plan

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return subject.state == Plan.State.APPLIED and not subject.tenant.held_by_id

    def get_initial(self) -> dict[str, Any]:
        return {"digest": self.subject.digest}

    def perform(self, form: forms.ApplyForm) -> Job:
        plan, given = self.subject, form.cleaned_data
        arguments = plan.tenant.slug, given["digest"], plan.profile_text, given["dry_run"]
        return queue.in_background(partial(plans.request_revert, *arguments, self.actor))


class AddOverride(DraftAction):
    name, label = "add-override", _("Add an override")
    explanation = _("For a row that does not block, such as an event that raised a notice.")
    submit = _("Read the row")
    form_class = forms.CellForm

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return super().is_offered(subject) and bool(subject.diagnosis and subject.profile.formats)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"profile": self.subject.profile}

    def respond(self, form: forms.CellForm) -> HttpResponse:
        plans.add_draft(self.subject, form.cell)
        cell = urlencode(dict(zip(("table", "id", "column"), form.cell, strict=True)))
        return redirect(f"{self.pages.url(EditOverride.name, self.subject.pk)}?{cell}")


class OverrideAction(DraftAction):
    """About the cell that the query string names. Its links are in the plan's tables."""

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return False

    @cached_property
    def content(self) -> files.Plan:
        return self.subject.content or files.Plan()

    @cached_property
    def override(self) -> files.Override:
        cell = tuple(self.request.GET.get(part) for part in ("table", "id", "column"))
        for each in [*plans.open_drafts(self.subject, self.content), *self.content.overrides]:
            if each.cell == cell:
                return each
        raise Http404("The plan has no such override.")


class EditOverride(OverrideAction):
    name, label, submit = "override", _("Override"), _("Save")
    form_class = forms.OverrideForm
    template_name = "migrator/override.html"

    def explain(self) -> str:
        return _("The text that %s gets, in place of any automatic change.") % label(
            self.override.cell
        )

    def get_form_kwargs(self) -> dict[str, Any]:
        kind = self.subject.profile.formats.get((self.override.table, self.override.column))
        return super().get_form_kwargs() | {"override": self.override, "kind": kind}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        report, start = self.subject.report, f"{label(self.override.cell)}: "
        issues = [line for line in (report.issues if report else ()) if line.startswith(start)]
        text = "\n".join([self.override.before, *issues])
        hints = [each for each in triples(self.content.ids) if each[2] != each[1] in text]
        return super().get_context_data(issues=issues, hints=hints[:HINTS_SHOWN], **kwargs)

    def perform(self, form: forms.OverrideForm) -> Plan:
        saved = msgspec.structs.replace(self.override, after=form.cleaned_data["after"])
        plans.set_override(self.subject, saved.cell, saved, self.actor)
        return self.subject


class RemoveOverride(OverrideAction):
    name, label = "remove-override", _("Remove override")

    def explain(self) -> str:
        return _("%s goes back to being handled automatically.") % label(self.override.cell)

    def perform(self, form: Any) -> Plan:
        plans.set_override(self.subject, self.override.cell, None, self.actor)
        return self.subject


class Download(Action):
    name, label, permission = "download", _("Download"), "migrator.view_plan"
    http_method_names = ["get"]
    suffix, content_type = "plan.json", "application/json"
    subject: Plan

    @classmethod
    def is_offered(cls, subject: Plan) -> bool:
        return bool(subject.digest)

    def body(self, content: files.Plan) -> bytes:
        return content.as_file()

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not (content := self.subject.content):
            raise Http404("The plan has no mapping yet.")
        return self.attachment(self.body(content))

    def attachment(self, body: bytes) -> HttpResponse:
        disposition = content_disposition_header(True, f"{self.subject.tenant}-{self.suffix}")
        headers = {"Content-Disposition": disposition}
        return HttpResponse(body, self.content_type, headers=headers)


class Export(Download):
    name, label = "export", _("Export the mapping")
    suffix, content_type = "mapping.csv", "text/csv; charset=utf-8"

    def body(self, content: files.Plan) -> bytes:
        return mapping_csv(content)[0].encode()
