"""Giving a new database its tables: the tenant apps' migrations, or another tool's."""

from collections.abc import Callable, Collection
from typing import Any

from django.core.management import call_command
from django.core.management.commands import migrate as django_migrate

from tenancy.commands import inherited, run_command
from tenancy.conf import conf
from tenancy.engines.base import Engine, Login
from tenancy.errors import MigrationsFailed
from tenancy.jobs.run import Run
from tenancy.routing.context import use_route
from tenancy.routing.directory import Route
from tenancy.routing.pool import pool

# Tables that Xolo's own apps keep in a tenant's database, and no tenant's migration knows. Each
# has a function that creates it, given a database alias.
OWN_TABLES: dict[str, Callable[[str], object]] = {}


def has_migrations() -> bool:
    return bool(conf.TENANT_APPS or conf.TENANT_MIGRATE_COMMAND)


class WatchedMigrate(django_migrate.Command):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.applied: list[str] = []

    def migration_progress_callback(
        self, action: str, migration: Any = None, fake: bool = False
    ) -> None:
        if action == "apply_start":
            # Only between migrations: not every engine can roll back half of one.
            self.run.stop_if_cancelled()
            self.run.check()
        elif action == "apply_success":
            self.applied.append(str(migration))
            self.run.log(self.run.line(f"Applied {migration}.", "migration"))


def migrate(
    run: Run, engine: Engine, database: str, login: Login, own_tables: Collection[str]
) -> list[str]:
    """As the tenant's own user, so that it owns its tables. Returns those of Django's that ran."""
    slug, command = run.job.tenant_slug, WatchedMigrate(run)
    if conf.TENANT_MIGRATE_COMMAND:
        run_tool(run, engine.migration_url(database, login), login)
    route = Route(slug, "", "", engine.address.name, engine.migration_settings(database, login))
    try:
        with use_route(route) as context:
            for label in conf.TENANT_APPS:
                call_command(command, label, database=context.alias, interactive=False, verbosity=0)
            for name, create in OWN_TABLES.items():
                if name in own_tables:
                    create(context.alias)
    finally:
        pool.close_idle(slug)
    return command.applied


def run_tool(run: Run, url: str, login: Login) -> None:
    # libpq's variables would override parts of the URL.
    environment = inherited("PG")
    environment |= {"XOLO_TENANT": run.job.tenant_slug, "XOLO_TENANT_URL": url, "DATABASE_URL": url}
    if failure := run_command(conf.TENANT_MIGRATE_COMMAND, environment, login, run.sleep):
        raise MigrationsFailed(f"XOLO_TENANT_MIGRATE_COMMAND {failure}")
