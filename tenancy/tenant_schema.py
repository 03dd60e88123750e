"""Giving a new database its tables: the tenant apps' migrations, or another tool's."""

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from urllib.parse import quote

from django.core.management import call_command

from tenancy.conf import conf
from tenancy.engines.base import Engine, Login
from tenancy.errors import MigrationsFailed
from tenancy.jobs.run import Run
from tenancy.routing.context import use_route
from tenancy.routing.directory import Route
from tenancy.routing.pool import pool

OUTPUT_SHOWN = 1500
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
        run_command(run, engine.migration_url(database, login), login)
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


def run_command(run: Run, url: str, login: Login) -> None:
    # Xolo's own variables hold its keys, and libpq's would override parts of the URL.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("XOLO_", "PG"))}
    environment |= {"XOLO_TENANT": run.job.tenant_slug, "XOLO_TENANT_URL": url, "DATABASE_URL": url}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                shlex.split(conf.TENANT_MIGRATE_COMMAND),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise MigrationsFailed(f"XOLO_TENANT_MIGRATE_COMMAND cannot start: {error}.") from error
        try:
            while process.poll() is None:
                run.sleep(0.02)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(0)
        printed = output.read()
    if process.returncode:
        for secret in (login.password, quote(login.password, safe="")) if login.password else ():
            printed = printed.replace(secret, "***")
        raise MigrationsFailed(
            f"the tenant's migrations ended with status {process.returncode}:\n"
            + printed[-OUTPUT_SHOWN:].strip()
        )
