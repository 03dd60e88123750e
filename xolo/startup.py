"""XOLO_STORAGE_AUTO_MIGRATE, for the control database. `migrate_uuid startup` is for the store."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from tenancy.engines.verification import some
from tenancy.errors import WrongState

LOCK_KEY = int.from_bytes(b"xolo")


def pending_and_unknown() -> tuple[list[str], list[str]]:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    pending = executor.migration_plan(loader.graph.leaf_nodes())
    on_disk = loader.disk_migrations or {}
    known = {*on_disk, *(key for migration in on_disk.values() for key in migration.replaces)}
    # An app that was taken out of XOLO_TENANT_APPS leaves its records, and they do no harm.
    unknown = [
        f"{app}.{name}"
        for app, name in loader.applied_migrations or ()
        if app in loader.migrated_apps and (app, name) not in known
    ]
    return [str(migration) for migration, _ in pending], unknown


@contextmanager
def migration_lock() -> Iterator[None]:
    """Either lock ends with the process that holds it."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [LOCK_KEY])
        try:
            yield
        finally:
            connection.close()
    else:
        with Path(f"{connection.settings_dict['NAME']}.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def prepare_control_database(say: Callable[[str], None]) -> None:
    if not settings.XOLO_STORAGE_AUTO_MIGRATE:
        pending, unknown = pending_and_unknown()
        if unknown:
            raise WrongState(
                f"the control database has unknown migrations ({some(unknown)}), so a newer "
                "release has used it. Use that release."
            )
        if pending:
            raise WrongState(
                f"the control database has pending migrations ({some(pending)}) and "
                "XOLO_STORAGE_AUTO_MIGRATE is false. Run `migrate` first."
            )
        return
    with migration_lock():
        if pending_and_unknown()[0]:
            say(
                "WARNING migrating the control database at start-up. Every older Xolo process must "
                "be stopped: rolling upgrades are not supported. Set "
                "XOLO_STORAGE_AUTO_MIGRATE=false to run `migrate` by hand."
            )
            call_command("migrate", interactive=False, verbosity=0)
