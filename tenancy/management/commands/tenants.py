from argparse import ArgumentParser
from functools import partial
from typing import Any

from tenancy import tenants
from tenancy.dropping import request_drop
from tenancy.engines.base import Login
from tenancy.management.base import XoloCommand, add_background, add_password_env, password_from
from tenancy.models import LogEntry, Tenant
from tenancy.provisioning import request_create
from tenancy.servers import get_server


class Command(XoloCommand):
    help = "Create, adopt, inspect and retire tenants."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommand = self.subcommands(parser)

        def command(name: str, summary: str) -> ArgumentParser:
            added = subcommand(name, summary)
            added.add_argument("slug")
            return added

        create = command("create", "Create a tenant with its own database and user, or retry that.")
        create.add_argument("--server", metavar="NAME", help="default: the least loaded")
        add_background(create)
        adopt = command("adopt", "Register an existing database, changing nothing in it.")
        adopt.add_argument("--server", metavar="NAME", required=True)
        adopt.add_argument("--database", metavar="DB", required=True, help="on SQLite, a file name")
        adopt.add_argument("--user", default="", help="the application's user; default: the owner")
        add_password_env(adopt)
        subcommand("list", "List the tenants.")
        command("show", "Show a tenant's status and where it lives.")
        command("log", "Print a tenant's log.")
        command("activate", "Open a tenant.")
        command("suspend", "Close a tenant: its users get 403.")
        maintenance = command("maintenance", "Pause a tenant: its users get 503 and a message.")
        maintenance.add_argument("--message", metavar="TEXT", default="")
        credentials = command("credentials", "Store the login that a tenant has on its server.")
        credentials.add_argument("--user", required=True)
        add_password_env(credentials, required=True)
        command("hostname", "Set a tenant's own domain, or clear it.").add_argument(
            "hostname", nargs="?", default=""
        )
        command("remove", "Unregister a tenant. Its database stays.")
        drop = command("drop", "Unregister a tenant and drop its database for good.")
        drop.add_argument("--confirm", metavar="DB", default="", help="the name of the database")

    def do_create(self, slug: str, server: str | None, background: bool, **_: Any) -> None:
        wanted = get_server(server) if server else None
        self.run_job(partial(request_create, slug, wanted, self.actor), background)

    def do_adopt(
        self, slug: str, server: str, database: str, user: str, password_env: str | None, **_: Any
    ) -> None:
        login = Login(user, password_from(password_env))
        tenant, notes = tenants.adopt_tenant(slug, get_server(server), database, login, self.actor)
        for note in notes:
            self.say(f"Note: {note}")
        self.show(tenant.as_dict(), f'Adopted "{database}" on "{server}" as tenant "{slug}".')

    def do_list(self, **_: Any) -> None:
        self.show_table(
            [tenant.as_dict() for tenant in Tenant.objects.select_related("server")],
            ["slug", "status", "server", "database"],
            "No tenants yet. Add one with `tenants create` or `tenants adopt`.",
        )

    def do_show(self, slug: str, **_: Any) -> None:
        self.show_fields(tenants.get_tenant(slug).as_dict())

    def do_log(self, slug: str, **_: Any) -> None:
        entries = list(LogEntry.objects.filter(tenant_slug=slug))
        if not entries:
            tenants.get_tenant(slug)
        lines = (
            f"{e.at:%Y-%m-%d %H:%M:%S}  {e.level:7}  {e.operation}  {e.message}" for e in entries
        )
        self.show([entry.as_dict() for entry in entries], "\n".join(lines))

    def change_status(self, slug: str, status: Tenant.Status, message: str = "") -> None:
        tenant = tenants.set_status(slug, status, message, self.actor)
        self.show(tenant.as_dict(), f'The status of tenant "{slug}" is {status}.')

    def do_activate(self, slug: str, **_: Any) -> None:
        self.change_status(slug, Tenant.Status.ACTIVE)

    def do_suspend(self, slug: str, **_: Any) -> None:
        self.change_status(slug, Tenant.Status.SUSPENDED)

    def do_maintenance(self, slug: str, message: str, **_: Any) -> None:
        self.change_status(slug, Tenant.Status.MAINTENANCE, message)

    def do_credentials(self, slug: str, user: str, password_env: str, **_: Any) -> None:
        tenants.set_credentials(slug, Login(user, password_from(password_env)), self.actor)
        self.show(tenants.get_tenant(slug).as_dict(), f'Stored the credentials of tenant "{slug}".')

    def do_hostname(self, slug: str, hostname: str, **_: Any) -> None:
        tenants.set_hostname(slug, hostname, self.actor)
        self.do_show(slug)

    def do_remove(self, slug: str, **_: Any) -> None:
        tenants.remove_tenant(slug, self.actor)
        self.show(
            {"slug": slug, "removed": True},
            f'Unregistered tenant "{slug}". Its data was not touched.',
        )

    def do_drop(self, slug: str, confirm: str, **_: Any) -> None:
        self.run_job(partial(request_drop, slug, confirm, self.actor))
