"""Draining a server, and adopting many databases. Each shows its plan before it acts."""

from collections import Counter
from typing import Any

from django import forms
from django.contrib import messages
from django.core.signing import Signer
from django.http import HttpResponse
from django.utils.translation import gettext_lazy as _

from tenancy.admin.base import Action
from tenancy.admin.forms import DroppingForm, LoginForm, MoveForm, ServerChoice, password_field
from tenancy.admin.servers import ServerAdmin
from tenancy.admin.tenant_actions import Drop
from tenancy.admin.tenants import TenantAdmin
from tenancy.fleet import drain, work
from tenancy.fleet.adoption import Adoption, adopt_matching
from tenancy.fleet.batches import MOST_AT_ONCE
from tenancy.models import Batch, Server
from tenancy.moves.options import MoveOptions
from tenancy.servers import intake

SHOWN = 100


class Previewed(Action):
    """Acts only on the very values whose preview was on the page."""

    def preview(self, form: Any) -> dict[str, Any]:
        raise NotImplementedError

    def respond(self, form: Any) -> HttpResponse:
        signature = Signer(salt=self.name).signature(repr(form.cleaned_data))
        if self.request.POST.get("confirmed") == signature:
            return super().respond(form)
        return self.render(form=form, signature=signature, **self.preview(form))


class DrainForm(DroppingForm):
    to = ServerChoice(
        label=_("Move to"), required=False, empty_label=_("Spread over the servers that suit")
    )
    per_server = forms.IntegerField(
        label=_("Moves at once on a server"),
        min_value=1,
        max_value=MOST_AT_ONCE,
        required=False,
        help_text=_("Empty: 4, or 1 if live."),
    )
    live, max_wal_mb, message = (
        MoveForm.base_fields[name] for name in ("live", "max_wal_mb", "message")
    )

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.fields["typed"].label = _("To confirm, type the name of the server")

    @property
    def options(self) -> MoveOptions:
        given = self.cleaned_data
        return MoveOptions(
            **{name: given[name] for name in given.keys() - {"to", "per_server", "typed"}}
        )


class Drain(Previewed):
    name, label, permission = "drain", _("Drain"), "tenancy.move_tenant"
    explanation = _(
        "Moves every tenant to other servers of the same engine, a few at a time. From then on "
        "this server takes no new tenants. Showing the plan changes nothing."
    )
    form_class = DrainForm
    template_name = "tenancy/drain.html"

    @classmethod
    def is_offered(cls, subject: Server) -> bool:
        return bool(subject.load)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"source": self.subject.name}

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        form.fields["to"].queryset = form.fields["to"].queryset.exclude(pk=self.subject.pk)
        if not self.request.user.has_perm(Drop.permission):
            del form.fields["drop_source"]
        return form

    def preview(self, form: DrainForm) -> dict[str, Any]:
        plan = drain.preview(self.subject, form.cleaned_data["to"], form.options)
        return {"plan": plan, "shares": plan.shares, "placements": plan.placements[:SHOWN]}

    def perform(self, form: DrainForm) -> Batch:
        to, limit = form.cleaned_data["to"], form.cleaned_data["per_server"]
        return work.in_background(drain.start(self.subject, to, form.options, limit, self.actor)[0])


class Reopen(Action):
    name, label, permission = "reopen", _("Reopen"), "tenancy.change_server"
    explanation = _("Xolo may choose this server again, for new tenants and in drains.")

    @classmethod
    def is_offered(cls, subject: Server) -> bool:
        return intake(subject) == "drained"

    def perform(self, form: Any) -> Any:
        drain.reopen(self.subject, self.actor)
        return self.subject


class AdoptManyForm(LoginForm):
    server = ServerChoice(label=_("Server"))
    pattern = forms.CharField(
        label=_("Databases"),
        help_text=_("Such as shop_*, where * stands for any text and ? for one character."),
    )
    user = forms.CharField(
        label=_("User"),
        required=False,
        help_text=_("An application's user that they all share. Empty: each one's owner."),
    )
    password = password_field(_("Password"), _("Stored encrypted. After a preview, type it again."))
    field_order = ["server", "pattern"]


class AdoptMany(Previewed):
    name, label, permission = "adopt_many", _("Adopt many"), "tenancy.add_tenant"
    explanation = _(
        "Registers every database whose name matches as a tenant, under a slug made from that "
        "name. Nothing in them changes."
    )
    form_class = AdoptManyForm
    template_name = "tenancy/adopt_many.html"

    def adopt(self, form: AdoptManyForm, dry_run: bool) -> list[Adoption]:
        server, pattern = form.cleaned_data["server"], form.cleaned_data["pattern"]
        return adopt_matching(server, pattern, form.login, dry_run, self.actor)

    def preview(self, form: AdoptManyForm) -> dict[str, Any]:
        found = self.adopt(form, dry_run=True)
        found.sort(key=lambda each: ("refused", "ready", "skipped").index(each.outcome))
        return {"found": found[:SHOWN], "counts": dict(Counter(each.outcome for each in found))}

    def perform(self, form: AdoptManyForm) -> None:
        results = self.adopt(form, dry_run=False)
        adopted = sum(each.outcome == "adopted" for each in results)
        self.tell(_("Databases adopted: %(count)d.") % {"count": adopted})
        refused = [each for each in results if each.outcome == "refused"]
        for each in refused[:5]:
            self.tell(f"{each.database}: {each.note}", messages.WARNING)
        if refused:
            self.tell(_("Refused: %(count)d.") % {"count": len(refused)}, messages.WARNING)


ServerAdmin.page_actions[2:2] = [Drain, Reopen]
TenantAdmin.list_actions.append(AdoptMany)
