"""Giving a new database its tables: the tenant apps' migrations, or another tool's."""

from collections.abc import Callable, Collection

from django.core.management import call_command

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


def migrate(
    run: Run, engine: Engine, database: str, login: Login, own_tables: Collection[str]
) -> None:
    """As the tenant's own user, so that it owns its tables."""
    slug = run.job.tenant_slug
    if conf.TENANT_MIGRATE_COMMAND:
        run_tool(run, engine.migration_url(database, login), login)
    route = Route(slug, "", "", engine.address.name, engine.migration_settings(database, login))
    try:
        with use_route(route) as context:
            for label in conf.TENANT_APPS:
                call_command(
                    "migrate", label, database=context.alias, interactive=False, verbosity=0
                )
            for name, create in OWN_TABLES.items():
                if name in own_tables:
                    create(context.alias)
    finally:
        pool.close_idle(slug)


def run_tool(run: Run, url: str, login: Login) -> None:
    # libpq's variables would override parts of the URL.
    environment = inherited("PG")
    environment |= {"XOLO_TENANT": run.job.tenant_slug, "XOLO_TENANT_URL": url, "DATABASE_URL": url}
    if failure := run_command(conf.TENANT_MIGRATE_COMMAND, environment, login, run.sleep):
        raise MigrationsFailed(f"XOLO_TENANT_MIGRATE_COMMAND {failure}")
