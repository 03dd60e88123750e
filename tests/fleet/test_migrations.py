import shlex
import sys
from functools import partial

import pytest

from tenancy.errors import TenantLocked, TenantNotFound
from tenancy.fleet import batches, migrating, schemas, work
from tenancy.jobs import queue
from tenancy.models import Job, Tenant
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.provisioning import request_create
from tenancy.tenants import adopt_tenant, set_status

RELEASE = """
from django.db import migrations

class Migration(migrations.Migration):
    operations = [migrations.RunSQL("CREATE TABLE invoices (id integer)")]
"""


def standings():
    return dict(schemas.standings().values_list("slug", "standing"))


def create(site, *slugs):
    for slug in slugs:
        assert queue.inline(partial(request_create, slug, site.server)).error == ""


@pytest.fixture
def new_release(xolo, tmp_path):
    """For the commands that the test starts: one more app."""
    (folder := tmp_path / "billing" / "migrations").mkdir(parents=True)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    (folder.parent / "models.py").touch()
    (folder / "0001_invoices.py").write_text(RELEASE)
    xolo.environment["PYTHONPATH"] = str(tmp_path)
    xolo.environment["XOLO_TENANT_APPS"] += " billing"


@pytest.mark.slow
def test_a_release_reaches_some_then_all_and_one_failure_stops_nobody(
    sites, xolo, new_release, unique
):
    site, slugs = sites[0], [f"{unique}{letter}" for letter in "abc"]
    create(site, *slugs)
    assert set(standings().values()) == {"current"}
    broken, suspended = Tenant.objects.get(slug=slugs[1]), set_status(slugs[2], "suspended")
    site.sql("CREATE TABLE invoices (clash integer)", broken.database, broken.login)

    def shown(*options):
        listed = xolo("tenants", "migrations", "--json", *options).json()
        return [(each["standing"], each["pending"]) for each in listed]

    behind, current = ("behind", ["billing.0001_invoices"]), ("current", [])
    assert "Applied billing.0001_invoices" in xolo("tenants", "migrate", slugs[0]).stderr
    assert shown() == [current, behind, behind]
    result = xolo("tenants", "migrate", "--outdated", "--json", status=1).json()
    assert [each["state"] for each in result["tenants"]] == ["failed", "succeeded"]
    assert "already exists" in result["tenants"][0]["note"]
    assert shown() == [current, ("failed", behind[1]), current]
    assert site.sql("SELECT id FROM invoices", suspended.database, suspended.login) == []
    assert [tenant.status for tenant in Tenant.objects.all()] == ["active", "active", "suspended"]

    site.sql("DROP TABLE invoices", broken.database, broken.login)
    xolo("batches", "resume", result["batch"])
    assert shown("--recorded") == [current] * 3


def test_tenants_migrate_side_by_side_each_under_its_lease(sqlite_sites, settings, tmp_path):
    create(sqlite_sites[0], "a", "b", "c")
    # Each run waits for all three to have begun, and for the test.
    script = """import os, pathlib, sys, time
folder = pathlib.Path(sys.argv[1]); (folder / os.environ["XOLO_TENANT"]).touch()
while len(list(folder.iterdir())) < 4: time.sleep(0.02)"""
    (folder := tmp_path / "begun").mkdir()
    settings.XOLO_TENANT_MIGRATE_COMMAND = shlex.join([sys.executable, "-c", script, str(folder)])
    settings.XOLO_TENANT_SCHEMA_VERSION = "2"
    assert set(standings().values()) == {"behind"}
    batch = migrating.start(migrating.choose(), 3)
    shift = work.Shift(batch.pk, 3, lambda _: None)
    shift.fill()
    try:
        with pytest.raises(TenantLocked, match="held by migrate"):
            queue.inline(partial(request_move, "b", sqlite_sites[1].server, MoveOptions()))
    finally:
        (folder / "go").touch()
        shift.close()
    assert batches.review(batch.pk)[0].state == "succeeded"
    assert set(standings().values()) == {"current"}


def test_a_migration_whose_process_died_is_failed_and_not_repeated(sqlite_sites):
    create(sqlite_sites[0], "a")
    batch = migrating.start(migrating.choose(["a"]), 1)
    Job.objects.filter(pk=batches.start_next(batch.pk).job_id).update(
        lease_expires_at=batch.created_at
    )
    assert (work.inline(batch).state, standings()) == ("failed", {"a": "failed"})
    schemas.refresh(Tenant.objects.all())
    assert standings() == {"a": "current"}


def test_an_adopted_tenant_is_unknown_and_needs_its_password(postgres_sites, unique, xolo):
    adopt_tenant(unique, postgres_sites[0].server, postgres_sites[0].create(unique)[0])
    assert standings() == {unique: "unknown"}
    assert "tenants credentials" in xolo("tenants", "migrate", "--all", status=1).stdout
    xolo("tenants", "migrate", status=2)
    with pytest.raises(TenantNotFound):
        migrating.choose([unique, "nobody"])
