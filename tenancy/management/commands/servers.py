from argparse import ArgumentParser
from typing import Any

from tenancy import servers
from tenancy.forgetting import forget_server
from tenancy.management.base import XoloCommand, add_password_env, password_from
from tenancy.models import Server

URL_HELP = (
    "postgres://user@host:port/postgres[?sslmode=...], mysql://user@host:port[?sslmode=...] "
    "or sqlite:////absolute/folder"
)


def describe(server: Server) -> dict[str, object]:
    server = server if hasattr(server, "load") else Server.objects.with_load().get(pk=server.pk)
    return {
        "name": server.name,
        "engine": server.engine,
        "url": server.url,
        "sslmode": server.sslmode,
        "replication_address": server.replication_address,
        "version": server.version,
        "tenants": server.load,
        "max_tenants": server.max_tenants,
    }


class Command(XoloCommand):
    help = "Register, list and test database servers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        command = self.subcommands(parser)
        for name, summary in [
            ("add", "Test a server and register it."),
            ("update", "Change a server's address, password or capacity."),
        ]:
            each = command(name, summary)
            each.add_argument("name")
            each.add_argument("--url", required=name == "add", help=URL_HELP)
            add_password_env(each)
            each.add_argument("--max-tenants", type=int, metavar="N", help="default: no limit")
            each.add_argument(
                "--replication-address",
                metavar="HOST:PORT",
                help="by which other servers reach it in a live move; default: the URL's",
            )
        command("list", "List the servers and their load.")
        command("test", "Connect to a server as its admin.").add_argument("name")
        command("remove", "Unregister an empty server.").add_argument("name")
        forget = command("forget", "Unregister a server that is gone for good, whatever it held.")
        forget.add_argument("name")
        forget.add_argument("--confirm", metavar="NAME", default="", help="its name again")

    def do_forget(self, name: str, confirm: str, **_: Any) -> None:
        slugs = forget_server(servers.get_server(name), confirm, self.actor)
        self.show(
            {"name": name, "removed": True, "tenants": slugs},
            f'Forgot server "{name}". Left without a database: {", ".join(slugs) or "none"}.',
        )

    def do_add(
        self,
        name: str,
        url: str,
        password_env: str | None,
        max_tenants: int | None,
        replication_address: str | None,
        **_: Any,
    ) -> None:
        server = servers.add_server(
            name, url, password_from(password_env), max_tenants, replication_address or ""
        )
        self.show(describe(server), f'Added server "{server}" ({server.version}).')

    def do_update(
        self,
        name: str,
        url: str | None,
        password_env: str | None,
        max_tenants: int | None,
        replication_address: str | None,
        **_: Any,
    ) -> None:
        server = servers.update_server(
            name, url, password_from(password_env), max_tenants, replication_address
        )
        self.show(describe(server), f'Updated server "{server}".')

    def do_list(self, **_: Any) -> None:
        self.show_table(
            [describe(server) for server in Server.objects.with_load()],
            ["name", "version", "tenants", "max_tenants", "url"],
            "No servers yet. Register one with `servers add`.",
        )

    def do_test(self, name: str, **_: Any) -> None:
        server = servers.get_server(name)
        servers.check_connection(server)
        self.show(describe(server), f'Server "{server}" answers: {server.version}.')

    def do_remove(self, name: str, **_: Any) -> None:
        servers.remove_server(servers.get_server(name))
        self.show({"name": name, "removed": True}, f'Unregistered server "{name}".')
