"""What the checks last saw: the servers' health, and each tenant's migrations."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from tenancy import tenant_schema
from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.admin.forms import ServerChoice
from tenancy.admin.servers import ServerAdmin
from tenancy.admin.tenants import TenantAdmin
from tenancy.conf import conf
from tenancy.fleet import health, migrating, schemas, work
from tenancy.fleet.batches import MOST_AT_ONCE
from tenancy.jobs.queue import send_task
from tenancy.models import Batch, Finding, Server, Tenant, TenantSchema
from tenancy.servers import intake
from tenancy.templatetags.console import badge
from tenancy.wording import retell

SHOWN = 10


class AskWorker(Action):
    def ask(self, task: str) -> None:
        if send_task(task):
            self.tell(str(_("A worker is checking. Load this page again in a moment.")))
        else:
            self.tell(str(_("The broker does not answer. Try again later.")), messages.ERROR)


class CheckHealth(AskWorker):
    name, label, permission = "check", _("Check now"), "tenancy.change_server"
    explanation = _("Compares what each server holds with the tenants. It changes no server.")

    def perform(self, form: Any) -> None:
        health.make_due()
        self.ask("tenancy.check_health")


@admin.register(Finding)
class FindingAdmin(ConsoleAdmin):
    page_template = "tenancy/finding.html"
    change_list_template = "tenancy/health.html"
    list_actions = [CheckHealth]
    when_empty = _("The checks have found nothing that does not add up.")
    list_display = ["name", "kind", "server", "told", "since"]
    list_select_related = ["server"]
    list_filter = ["kind", "server"]
    search_fields = ["name"]

    @admin.display(description=_("message"))
    def told(self, finding: Finding) -> str:
        return retell(finding.message)

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        return super().changelist_view(request, {"servers": health.overview()})


class MigrateForm(forms.Form):
    server = ServerChoice(label=_("Server"), required=False, empty_label=_("Every server"))
    pattern = forms.CharField(
        label=_("Tenants"), initial="*", help_text=_("A slug, or a pattern such as eu-*.")
    )
    outdated = forms.BooleanField(
        label=_("Only those that are not known to be current"), required=False
    )
    parallel = forms.IntegerField(
        label=_("Tenants at once"), min_value=1, max_value=MOST_AT_ONCE, initial=migrating.LIMIT
    )


class MigrateMany(Action):
    name, label, permission = "migrate", _("Migrate tenants"), "tenancy.migrate_tenant"
    explanation = _(
        "Runs the migrations that each tenant lacks, while it stays open. One failure does not "
        "stop the rest."
    )
    form_class = MigrateForm

    @classmethod
    def is_offered(cls, subject: Any) -> bool:
        return tenant_schema.has_migrations()

    def get_initial(self) -> dict[str, Any]:
        return {"pattern": self.subject.slug} if self.subject else {}

    def perform(self, form: MigrateForm) -> Batch:
        given = form.cleaned_data
        chosen = migrating.choose((), given["server"], given["pattern"], given["outdated"])
        return work.in_background(migrating.start(chosen, given["parallel"], self.actor))


class MigrateOne(MigrateMany):
    name, label = "migrate_one", _("Migrate")


class ReadSchemas(AskWorker):
    name, label, permission = "check", _("Check now"), "tenancy.migrate_tenant"
    explanation = _("Reads the history of migrations in each tenant's database. It runs none.")

    @classmethod
    def is_offered(cls, subject: Any) -> bool:
        return bool(conf.TENANT_APPS)

    def perform(self, form: Any) -> None:
        self.ask("tenancy.read_schemas")


class StandingFilter(admin.SimpleListFilter):
    title, parameter_name = _("standing"), "standing"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return TenantSchema.Standing.choices

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(standing=self.value()) if self.value() else queryset


@admin.register(TenantSchema)
class TenantSchemaAdmin(ConsoleAdmin):
    page_template = "tenancy/schema.html"
    change_list_template = "tenancy/schemas.html"
    list_actions = [MigrateMany, ReadSchemas]
    page_actions = [MigrateOne]
    when_empty = _("No tenants yet.")
    list_display = ["slug", "standing", "server", "note"]
    list_filter = [StandingFilter, "server"]
    search_fields = ["slug"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[TenantSchema]:
        return schemas.standings().select_related("server", "schema")

    @admin.display(description=_("standing"), ordering="standing")
    def standing(self, tenant: TenantSchema) -> str:
        return badge(tenant.standing)

    @admin.display(description=_("pending, or why it failed"))
    def note(self, tenant: TenantSchema) -> str:
        known = schemas.as_dict(tenant)
        return Truncator(retell(known["error"] or "") or ", ".join(known["pending"])).chars(160)

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        context = {"counts": schemas.counts, "has_migrations": tenant_schema.has_migrations()}
        return super().changelist_view(request, context)


def server_panel(request: HttpRequest, server: Server) -> str:
    context = {
        "server": health.overview().get(pk=server.pk),
        "intake": intake(server),
        "drain": server.drains.first(),
        "findings": server.findings.all()[:SHOWN],
    }
    return render_to_string("tenancy/server_health.html", context, request)


def tenant_panel(request: HttpRequest, tenant: Tenant) -> str:
    if not (row := schemas.standings().select_related("size").filter(pk=tenant.pk).first()):
        return ""
    context = {
        "tenant": row,
        "has_migrations": tenant_schema.has_migrations(),
        "findings": Finding.objects.filter(server=tenant.server, name=tenant.database),
    }
    return render_to_string("tenancy/tenant_health.html", context, request)


ServerAdmin.panels = [*ServerAdmin.panels, server_panel]
TenantAdmin.panels.append(tenant_panel)
