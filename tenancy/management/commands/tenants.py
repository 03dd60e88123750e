from argparse import ArgumentParser
from collections import Counter
from functools import partial
from typing import Any

from tenancy import tenants
from tenancy.dropping import request_drop
from tenancy.engines.base import Login
from tenancy.errors import BatchIncomplete
from tenancy.fleet import migrating, schemas
from tenancy.fleet.adoption import adopt_matching
from tenancy.management.base import add_background, add_password_env, password_from, table, taking
from tenancy.management.batching import BatchCommand
from tenancy.models import LogEntry, Tenant, TenantSchema, TenantSize
from tenancy.provisioning import request_create
from tenancy.servers import get_server


def add_selection(parser: ArgumentParser) -> None:
    parser.add_argument("slugs", metavar="slug", nargs="*")
    parser.add_argument("--server", metavar="NAME", help="those on this server")
    parser.add_argument("--match", metavar="PATTERN", default="", help="slugs, such as 'eu-*'")
    parser.add_argument("--outdated", action="store_true", help="those not known to be current")


def selected(
    slugs: list[str], server: str | None, match: str, outdated: bool, **_: Any
) -> list[TenantSchema]:
    return migrating.choose(slugs, get_server(server) if server else None, match, outdated)


class Command(BatchCommand):
    help = "Create, adopt, inspect, migrate and retire tenants."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommand = self.subcommands(parser)
        command = taking(subcommand, "slug")
        create = command("create", "Create a tenant with its own database and user, or retry that.")
        create.add_argument("--server", metavar="NAME", help="default: the least loaded")
        add_background(create)
        adopt = subcommand("adopt", "Register existing databases, changing nothing in them.")
        adopt.set_defaults(usage_error=adopt.error)
        adopt.add_argument("slug", nargs="?", help="with --database")
        adopt.add_argument("--server", metavar="NAME", required=True)
        which = adopt.add_mutually_exclusive_group(required=True)
        which.add_argument("--database", metavar="DB", help="on SQLite, a file name")
        which.add_argument("--match", metavar="PATTERN", help="many at once, such as 'shop_*'")
        adopt.add_argument("--dry-run", action="store_true", help="with --match, preview only")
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
        remove = command("remove", "Unregister a tenant. Its database stays; its benefits do not.")
        remove.add_argument("--confirm", metavar="SLUG", default="", help="if it has benefits")
        drop = command("drop", "Unregister a tenant and drop its database for good.")
        drop.add_argument("--confirm", metavar="DB", default="", help="the name of the database")
        migrate = subcommand("migrate", "Run the migrations of many tenants. Ctrl-C pauses that.")
        migrate.set_defaults(usage_error=migrate.error)
        add_selection(migrate)
        migrate.add_argument("--all", action="store_true", help="every tenant")
        migrate.add_argument(
            "--parallel",
            type=int,
            metavar="N",
            default=migrating.LIMIT,
            help="tenants at once (default: %(default)s)",
        )
        add_background(migrate)
        migrations = subcommand("migrations", "Show which tenants are current, behind or failed.")
        add_selection(migrations)
        migrations.add_argument(
            "--recorded", action="store_true", help="as last seen, without asking each database"
        )

    def do_create(self, slug: str, server: str | None, background: bool, **_: Any) -> None:
        wanted = get_server(server) if server else None
        self.run_job(partial(request_create, slug, wanted, self.actor), background)

    def do_adopt(
        self, slug: str, server: str, database: str, match: str | None, dry_run: bool, **given: Any
    ) -> None:
        if bool(slug) == (match is not None) or (slug and dry_run):
            given["usage_error"]("give either SLUG --database DB, or --match PATTERN [--dry-run]")
        login = Login(given["user"], password_from(given["password_env"]))
        if match is not None:
            self.adopt_many(server, match, login, dry_run)
            return
        tenant, notes = tenants.adopt_tenant(slug, get_server(server), database, login, self.actor)
        for note in notes:
            self.say(f"Note: {note}")
        self.show(tenant.as_dict(), f'Adopted "{database}" on "{server}" as tenant "{slug}".')

    def adopt_many(self, server: str, pattern: str, login: Login, dry_run: bool) -> None:
        results = adopt_matching(get_server(server), pattern, login, dry_run, self.actor)
        rows = [each.as_dict() for each in results]
        counts = Counter(each.outcome for each in results)
        counted = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items())
        self.show_outcome(
            {"server": server, "databases": rows},
            f"{table(rows, ['database', 'slug', 'outcome', 'note'])}\nDatabases: {counted}.",
            BatchIncomplete("some databases cannot be adopted. The note beside each says why.")
            if counts["refused"]
            else None,
        )

    def do_migrate(self, parallel: int, background: bool, **given: Any) -> None:
        if not any(given[name] for name in ("slugs", "server", "match", "outdated", "all")):
            given["usage_error"]("give slugs, --server, --match, --outdated or --all")
        self.run_batch(migrating.start(selected(**given), parallel, self.actor), background)

    def do_migrations(self, recorded: bool, **given: Any) -> None:
        if not recorded:
            schemas.refresh(selected(given["slugs"], given["server"], given["match"], False))
        rows = [schemas.as_dict(tenant) for tenant in selected(**given)]
        notes = [row["error"] or ", ".join(row["pending"]) for row in rows]
        shown = [row | {"note": " ".join(n.split())} for row, n in zip(rows, notes, strict=True)]
        text = table(shown, ["slug", "server", "standing", "note"]) if rows else "No such tenants."
        self.show(rows, text)

    def do_list(self, **_: Any) -> None:
        self.show_table(
            [tenant.as_dict() for tenant in Tenant.objects.select_related("server")],
            ["slug", "status", "server", "database"],
            "No tenants yet. Add one with `tenants create` or `tenants adopt`.",
        )

    def do_show(self, slug: str, **_: Any) -> None:
        tenant = tenants.get_tenant(slug)
        size = TenantSize.objects.filter(tenant=tenant).values_list("bytes", flat=True).first()
        self.show_fields(tenant.as_dict() | {"size_bytes": size})

    def do_log(self, slug: str, **_: Any) -> None:
        entries = list(LogEntry.objects.filter(tenant_slug=slug))
        if not entries:
            tenants.get_tenant(slug)
        lines = (
            f"{e.at:%Y-%m-%d %H:%M:%S}  {e.level:7}  {e.actor or '-'}  {e.operation}  {e.message}"
            for e in entries
        )
        self.show(self.json and [entry.as_dict() for entry in entries], "\n".join(lines))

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

    def do_remove(self, slug: str, confirm: str, **_: Any) -> None:
        tenants.remove_tenant(slug, self.actor, confirm)
        self.show(
            {"slug": slug, "removed": True},
            f'Unregistered tenant "{slug}". Its database was not touched.',
        )

    def do_drop(self, slug: str, confirm: str, **_: Any) -> None:
        self.run_job(partial(request_drop, slug, confirm, self.actor))
