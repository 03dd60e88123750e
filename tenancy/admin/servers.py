from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from tenancy import servers
from tenancy.admin.base import Action, ConsoleAdmin
from tenancy.admin.forms import ServerForm, TypedNameForm
from tenancy.forgetting import forget_server
from tenancy.models import KeptCopy, Server
from tenancy.templatetags.console import occupancy

SHOWN = 50


class Register(Action):
    name, label, permission = "register", _("Register a server"), "tenancy.add_server"
    explanation = _(
        "Xolo connects before it saves. For PostgreSQL, give a superuser, or an admin with "
        "CREATEDB and CREATEROLE. For MySQL or MariaDB, give an admin with every privilege, and "
        "no database. For SQLite, give only a name and a folder."
    )
    submit = _("Test and save")
    form_class = ServerForm

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"instance": self.subject}

    def perform(self, form: ServerForm) -> Server:
        server: Server = form.instance
        servers.prepare(server, form.cleaned_data["password"] or None)
        servers.save(server)
        self.tell(f'Saved server "{server}", which runs {server.version}.')
        return server


class Edit(Register):
    name, label, permission = "edit", _("Edit"), "tenancy.change_server"
    explanation = _("Xolo connects with the new details before it saves them.")


class CheckConnection(Action):
    name, label, permission = "test", _("Test connection"), "tenancy.change_server"
    explanation = _("Connects as the server's admin, and records the server's version.")

    def perform(self, form: Any) -> Any:
        servers.check_connection(self.subject)
        self.tell(f'Server "{self.subject}" answers: {self.subject.version}.')
        return self.subject


class Remove(Action):
    name, label, permission = (
        "remove",
        pgettext_lazy("unregister", "Remove"),
        "tenancy.delete_server",
    )
    explanation = _("Xolo forgets this server. Nothing on it changes.")
    danger = True

    @classmethod
    def is_offered(cls, subject: Server) -> bool:
        return not subject.load

    def perform(self, form: Any) -> None:
        servers.remove_server(self.subject)
        self.tell(f'Unregistered server "{self.subject}".')


class Forget(Action):
    name, label, permission = "forget", _("Forget"), "tenancy.delete_server"
    explanation = _(
        "Only for a server that is gone for good. Xolo forgets it, its kept copies and any "
        "unfinished work on it. Its tenants become failed until you adopt a restored database "
        "under each one's slug. To go on, type the server's name."
    )
    danger = True
    form_class = TypedNameForm

    def perform(self, form: TypedNameForm) -> None:
        forget_server(self.subject, form.cleaned_data["typed"], self.actor)
        self.tell(f'Forgot server "{self.subject}".')


@admin.register(Server)
class ServerAdmin(ConsoleAdmin):
    page_template = "tenancy/server.html"
    list_actions = [Register]
    page_actions = [CheckConnection, Edit, Remove, Forget]
    when_empty = _("No servers yet. Register the one that holds your databases.")
    list_display = ["name", "version", "tenant_count", "address"]
    search_fields = ["name", "host"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Server]:
        return Server.objects.with_load()

    @admin.display(description=_("tenants"), ordering="load")
    def tenant_count(self, server: Server) -> str:
        return occupancy(server)

    @admin.display(description=_("address"))
    def address(self, server: Server) -> str:
        return server.url

    def details(self, request: HttpRequest, row: Server) -> dict[str, Any]:
        return {
            "tenants": row.tenants.all()[:SHOWN],
            "copies": KeptCopy.objects.filter(server=row)[:SHOWN],
        }
