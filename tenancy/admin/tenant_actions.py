from functools import partial
from typing import Any, ClassVar

from django.contrib import messages
from django.http import HttpResponse
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from tenancy import connecting, tenants
from tenancy.admin import forms
from tenancy.admin.base import Action
from tenancy.dropping import request_drop
from tenancy.jobs import queue
from tenancy.models import Job, Tenant
from tenancy.moves.move import request_move
from tenancy.moves.preflight import preview
from tenancy.provisioning import request_create


class Create(Action):
    name, label, permission = "create", _("Create a tenant"), "tenancy.add_tenant"
    explanation = _("Creates a database with a user of its own, and runs the tenant's migrations.")
    form_class = forms.CreateForm

    def perform(self, form: forms.CreateForm) -> Job:
        return queue.in_background(partial(request_create, **form.cleaned_data, actor=self.actor))


class Retry(Create):
    name, label = "retry", _("Create again")

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return subject.status == Tenant.Status.FAILED and not subject.held_by_id

    def get_initial(self) -> dict[str, Any]:
        return {"slug": self.subject.slug}


class Adopt(Action):
    name, label, permission = "adopt", _("Adopt a database"), "tenancy.add_tenant"
    explanation = _("Registers an existing database as a tenant. Nothing in it changes.")
    form_class = forms.AdoptForm

    def perform(self, form: forms.AdoptForm) -> Tenant:
        given = form.cleaned_data
        tenant, notes = tenants.adopt_tenant(
            given["slug"], given["server"], given["database"], form.login, self.actor
        )
        self.tell(f'Adopted "{tenant.database}" as tenant "{tenant}".')
        for note in notes:
            self.tell(note, messages.WARNING)
        return tenant


class TenantAction(Action):
    """Offered for a tenant that has a database, and that no job holds."""

    subject: Tenant

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return bool(subject.server_id) and not subject.held_by_id


class Move(TenantAction):
    name, label, permission = "move", _("Move"), "tenancy.move_tenant"
    explanation = _(
        "Unless the move is live, the tenant is in maintenance while its database is copied and "
        "verified. The preflight changes nothing."
    )
    form_class = forms.MoveForm
    template_name = "tenancy/move.html"

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return super().is_offered(subject) and not subject.held_fences.exists()

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"source": self.subject.database}

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        targets = form.fields["target"]
        targets.queryset = targets.queryset.exclude(pk=self.subject.server_id)
        if not self.request.user.has_perm(Drop.permission):
            del form.fields["drop_source"]
        return form

    def respond(self, form: forms.MoveForm) -> HttpResponse:
        target = form.cleaned_data["target"]
        # The button names the server whose preflight was on the page.
        if self.request.POST.get("confirmed") == target.name:
            return super().respond(form)
        return self.render(form=form, report=preview(self.subject, target, form.options))

    def perform(self, form: forms.MoveForm) -> Job:
        target = form.cleaned_data["target"]
        return queue.in_background(
            partial(request_move, self.subject.slug, target, form.options, self.actor)
        )


class ChangeStatus(TenantAction):
    permission = "tenancy.activate_tenant"
    status: ClassVar[Tenant.Status]

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return super().is_offered(subject) and subject.status != cls.status

    def perform(self, form: Any) -> Tenant:
        message = form.cleaned_data.get("message", "")
        return tenants.set_status(self.subject.slug, self.status, message, self.actor)


class Activate(ChangeStatus):
    name, label, status = "activate", _("Activate"), Tenant.Status.ACTIVE

    def explain(self) -> str:
        opens = _("Opens the tenant to its users.")
        fenced = _("Lifts its fence: only the new release may be running.")
        return f"{opens} {fenced}" if self.subject.held_fences.exists() else str(opens)


class Maintenance(ChangeStatus):
    name, label, status = "maintenance", _("Put in maintenance"), Tenant.Status.MAINTENANCE
    explanation = _(
        "Its users get 503 and this message, and its tasks wait, until you activate it."
    )
    form_class = forms.MaintenanceForm


class Suspend(ChangeStatus):
    name, label, status = "suspend", _("Suspend"), Tenant.Status.SUSPENDED
    explanation = _("Its users get 403 until you activate it. Its data stays.")


class Credentials(TenantAction):
    name, label, permission = "credentials", _("Store credentials"), "tenancy.change_tenant"
    explanation = _(
        "Tests and stores the login that the tenant has. The role itself is not changed."
    )
    form_class = forms.LoginForm

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return super().is_offered(subject) and bool(subject.username)

    def get_initial(self) -> dict[str, Any]:
        return {"user": self.subject.username}

    def perform(self, form: forms.LoginForm) -> Tenant:
        tenants.set_credentials(self.subject.slug, form.login, self.actor)
        self.tell("The credentials log in, and are stored.")
        return self.subject


class Reveal(Action):
    """The password is in the answer to the POST, and in no session, cookie or later page."""

    name, label, permission = "reveal", _("Reveal connection"), "tenancy.reveal_tenant"
    explanation = _("Shows the tenant's address and password, and says so in its log.")

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return bool(subject.server_id)

    def respond(self, form: Any) -> HttpResponse:
        connection = connecting.reveal(self.subject, self.actor)
        return self.render("tenancy/reveal.html", connection=connection)


class Hostname(TenantAction):
    name, label, permission = "hostname", _("Set host name"), "tenancy.change_tenant"
    explanation = _("A domain of the tenant's own, by which the middleware finds it.")
    form_class = forms.HostnameForm

    def get_initial(self) -> dict[str, Any]:
        return {"hostname": self.subject.hostname}

    def perform(self, form: forms.HostnameForm) -> Tenant:
        tenants.set_hostname(self.subject.slug, form.cleaned_data["hostname"], self.actor)
        return self.subject


class Remove(Action):
    name, label, permission = (
        "remove",
        pgettext_lazy("unregister", "Remove"),
        "tenancy.delete_tenant",
    )
    explanation = _(
        "Xolo forgets this tenant, its settings and its stored password. "
        "Its database stays as it is, and can be adopted again."
    )
    danger = True

    @classmethod
    def is_offered(cls, subject: Tenant) -> bool:
        return not subject.held_by_id

    def get_form_class(self) -> Any:
        return forms.TypedNameForm if tenants.has_own_records(self.subject) else self.form_class

    def explain(self) -> str:
        loss = _(
            "Its benefits, their history and its resolver keys are deleted for good, and its "
            "payments are refused. To go on, type its slug."
        )
        return f"{self.explanation} {loss if tenants.has_own_records(self.subject) else ''}"

    def perform(self, form: Any) -> None:
        tenants.remove_tenant(self.subject.slug, self.actor, form.cleaned_data.get("typed", ""))
        self.tell(f'Unregistered tenant "{self.subject}". Its database was not touched.')


class Drop(TenantAction):
    name, label, permission = "drop", _("Drop data"), "tenancy.drop_tenant"
    danger = True
    form_class = forms.TypedNameForm

    def explain(self) -> str:
        return _(
            'Unregisters the tenant and drops its live database, "%(name)s" on server '
            '"%(server)s". This cannot be undone. To go on, type that name.'
        ) % {"name": self.subject.database, "server": self.subject.server}

    def perform(self, form: forms.TypedNameForm) -> Job:
        typed = form.cleaned_data["typed"]
        return queue.in_background(partial(request_drop, self.subject.slug, typed, self.actor))
