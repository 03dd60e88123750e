from argparse import ArgumentParser
from typing import Any

from tenancy import servers
from tenancy.errors import NoServerAvailable, Unhealthy
from tenancy.fleet import drain, health
from tenancy.fleet.placement import Plan
from tenancy.forgetting import forget_server
from tenancy.management.base import add_background, add_password_env, password_from, table, taking
from tenancy.management.batching import BatchCommand, size_text
from tenancy.management.moving import add_move_options, move_options
from tenancy.models import Finding, Server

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
        "state": servers.intake(server),
    }


def plan_text(plan: Plan, each_tenant: bool) -> str:
    rows = [each.as_dict() | {"size": size_text(each.size)} for each in plan.placements]
    lines = [table(rows, ["tenant", "size", "to"])] if rows and each_tenant else []
    lines += [
        f'To "{share.server}": {share.tenants:,} tenants, {size_text(share.size)}.'
        for share in plan.shares
    ]
    return "\n".join(lines) or f'No tenant would leave server "{plan.server}".'


class Command(BatchCommand):
    help = "Register, check and drain database servers."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommand = self.subcommands(parser)
        command = taking(subcommand, "name")
        for name, summary in [
            ("add", "Test a server and register it."),
            ("update", "Change a server's address, password or capacity."),
        ]:
            each = command(name, summary)
            each.add_argument("--url", required=name == "add", help=URL_HELP)
            add_password_env(each)
            each.add_argument("--max-tenants", type=int, metavar="N", help="default: no limit")
            each.add_argument(
                "--replication-address",
                metavar="HOST:PORT",
                help="by which other servers reach it in a live move; default: the URL's",
            )
        subcommand("list", "List the servers and their load.")
        command("test", "Connect to a server as its admin.")
        command("remove", "Unregister an empty server.")
        forget = command("forget", "Unregister a server that is gone for good, whatever it held.")
        forget.add_argument("--confirm", metavar="NAME", default="", help="its name again")
        draining = command("drain", "Move every tenant off a server. Ctrl-C pauses the drain.")
        draining.add_argument("--to", metavar="NAME", help="default: spread over those that suit")
        draining.add_argument(
            "--per-server",
            type=int,
            metavar="N",
            help=f"moves at once on a server (default: {drain.COLD_LIMIT}; "
            f"live: {drain.LIVE_LIMIT})",
        )
        draining.add_argument("--live", action="store_true", help="move each tenant live")
        add_move_options(draining)
        draining.add_argument("--dry-run", action="store_true", help="show the plan only")
        add_background(draining)
        command("reopen", "Let Xolo choose a drained server again.")
        subcommand("check", "Run the health check now. It changes no server.").add_argument(
            "name", nargs="?", help="default: every server"
        )

    def do_drain(
        self,
        name: str,
        to: str | None,
        per_server: int | None,
        dry_run: bool,
        background: bool,
        **given: Any,
    ) -> None:
        server, options = servers.get_server(name), move_options(given)
        target = servers.get_server(to) if to else None
        if dry_run:
            drain.choose_limit(per_server, options)
            plan = drain.preview(server, target, options)
            error = NoServerAvailable(plan.shortfall) if plan.unplaced else None
            self.show_outcome(plan.as_dict(), plan_text(plan, each_tenant=True), error)
            return
        batch, plan = drain.start(server, target, options, per_server, self.actor)
        self.say(f"{plan_text(plan, each_tenant=False)} {plan.shortfall}".strip())
        self.run_batch(batch, background)

    def do_reopen(self, name: str, **_: Any) -> None:
        server = servers.get_server(name)
        drain.reopen(server, self.actor)
        self.show(describe(server), f'Server "{server}" takes new tenants.')

    def do_check(self, name: str | None, **_: Any) -> None:
        chosen = [servers.get_server(name)] if name else list(Server.objects.all())
        for server in chosen:
            health.check(server)
        findings = Finding.objects.filter(server__in=chosen).select_related("server")
        found = [finding.as_dict() for finding in findings]
        self.show_outcome(
            {"servers": [health.as_dict(server) for server in chosen], "findings": found},
            table(found, ["server", "kind", "name", "message"]) if found else "Everything adds up.",
            Unhealthy(f"findings: {len(found):,}. No server was changed.") if found else None,
        )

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
            ["name", "version", "tenants", "max_tenants", "state", "url"],
            "No servers yet. Register one with `servers add`.",
        )

    def do_test(self, name: str, **_: Any) -> None:
        server = servers.get_server(name)
        servers.check_connection(server)
        self.show(describe(server), f'Server "{server}" answers: {server.version}.')

    def do_remove(self, name: str, **_: Any) -> None:
        servers.remove_server(servers.get_server(name))
        self.show({"name": name, "removed": True}, f'Unregistered server "{name}".')
