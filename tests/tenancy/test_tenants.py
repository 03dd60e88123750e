import signal
import sys
from functools import partial

import pytest

from tenancy import tenants
from tenancy.dropping import request_copy_drop, request_drop
from tenancy.engines.base import Login
from tenancy.errors import AlreadyRegistered, EngineError, InvalidInput
from tenancy.jobs import queue
from tenancy.models import KeptCopy, LogEntry, Server, Tenant
from tenancy.provisioning import request_create
from tests.support.scene import recover_now


def create(slug, site=None):
    return queue.inline(partial(request_create, slug, site and site.server))


def notes_of(site, slug):
    tenant = Tenant.objects.get(slug=slug)
    return site.sql("SELECT text FROM notes_note", tenant.database, tenant.login)


def test_tenants_are_created_on_the_least_loaded_server_and_migrated(sites, unique):
    for number, site in enumerate([*sites, sites[0]]):
        assert create(f"{unique}-{number}").error == ""
        assert Tenant.objects.get(slug=f"{unique}-{number}").server == site.server
        assert notes_of(site, f"{unique}-{number}") == [("welcome",)]


def test_a_created_tenant_reaches_no_other_before_or_after_a_move(postgres_sites, xolo, unique):
    one, two = postgres_sites
    create(f"{unique}a", one), create(f"{unique}b", one)
    first, second = Tenant.objects.all()
    assert first.login.password not in repr(list(Tenant.objects.values()))
    with pytest.raises(one.Error, match="permission denied"):
        one.connect(second.database, first.login)
    for tenant in (first, second):
        xolo("move_tenant", tenant.slug, "--to", "two", "--drain-ms", "0", "--drop-source")
    with pytest.raises(two.Error, match="permission denied"):
        two.connect(second.database, first.login)
    assert notes_of(two, first.slug) == [("welcome",)]
    assert first.username not in one.contents()


def test_a_failed_creation_cleans_up_and_can_be_retried(sites, unique, monkeypatch):
    site = sites[0]
    before = site.contents()
    monkeypatch.setenv("NOTES_MIGRATION_FAILS", "1")
    assert "the migration is broken" in create(unique, site).error
    assert (Tenant.objects.get().status, site.contents()) == ("failed", before)
    assert Server.objects.with_load().get(name="one").load == 0

    monkeypatch.delenv("NOTES_MIGRATION_FAILS")
    create(unique, site)
    assert notes_of(site, unique) == [("welcome",)]


@pytest.mark.parametrize("point", ["journal-database", "migrate", "activate"])
def test_a_killed_creation_leaves_nothing(sites, unique, xolo, point):
    before = sites[0].contents()
    command = ("tests.support.faulty", "SIGKILL", point, "tenants", "create", unique)
    xolo.spawn(sys.executable, "-m", *command).wait(-signal.SIGKILL)
    recover_now()
    assert (Tenant.objects.get().status, sites[0].contents()) == ("failed", before)


def test_creation_never_touches_an_existing_database(sites, unique):
    database, _ = sites[0].create_shop(unique)
    assert "already exists" in create(unique, sites[0]).error
    assert sites[0].sql("SELECT count(*) FROM orders", database) == [(3,)]


@pytest.mark.parametrize("slug", ["", "Acme", "a b", "-a", "a" * 49, "a\n", "../a"])
def test_a_bad_slug_is_refused(sqlite_sites, slug):
    with pytest.raises(InvalidInput, match="slug"):
        create(slug)


def test_one_database_cannot_be_two_tenants(scene):
    with pytest.raises(AlreadyRegistered, match=f'database of tenant "{scene.slug}"'):
        tenants.adopt_tenant("twin", scene.source.server, scene.database)


def test_a_user_who_does_not_exist_is_refused(postgres):
    with pytest.raises(EngineError, match='no role "nobody"'):
        tenants.set_credentials(postgres.slug, Login("nobody"))


def test_a_kept_copy_cannot_be_adopted(scene):
    scene.moved()
    with pytest.raises(EngineError, match="copy that a move left"):
        tenants.adopt_tenant("twin", scene.source.server, scene.database)


def test_a_database_that_two_tenants_came_to_share_is_never_dropped(scene):
    alias = Server.objects.get(name="one")
    alias.pk, alias.name = None, "alias"
    alias.save()
    Tenant.objects.create(slug="twin", status="active", server=alias, database=scene.database)
    assert 'tenant "twin"' in scene.move(drop_source=True).error
    assert 'tenant "twin"' in queue.inline(partial(request_drop, scene.slug, scene.database)).error
    scene.assert_lives_on(scene.source)


def test_a_kept_copy_is_not_dropped_if_the_live_database_is_gone(sqlite):
    sqlite.moved()
    (sqlite.target.folder / sqlite.database).unlink()
    job = queue.inline(partial(request_copy_drop, KeptCopy.objects.get(), sqlite.database))
    assert "may be the only one" in job.error
    assert sqlite.database in sqlite.source.databases()


def test_a_kept_copy_that_was_reopened_by_hand_is_not_dropped(postgres):
    postgres.moved()
    postgres.source.host.sql(f"ALTER DATABASE {postgres.database} ALLOW_CONNECTIONS true")
    job = queue.inline(partial(request_copy_drop, KeptCopy.objects.get(), postgres.database))
    assert "reopened by hand" in job.error
    assert postgres.database in postgres.source.databases()


def test_removing_a_tenant_keeps_its_data_and_its_log(scene):
    tenants.remove_tenant(scene.slug)
    assert LogEntry.objects.last().operation == "tenant.remove"
    tenants.adopt_tenant(scene.slug, scene.source.server, scene.database, scene.login)
    scene.assert_lives_on(scene.source)


def test_dropping_needs_the_name_typed_and_takes_the_tenants_own_role(sites, unique, xolo):
    before = sites[0].contents()
    create(unique, sites[0])
    database = Tenant.objects.get().database
    assert "type its name" in xolo("tenants", "drop", unique, status=1).stderr
    assert database in sites[0].databases()
    xolo("tenants", "drop", unique, "--confirm", database)
    assert (Tenant.objects.count(), sites[0].contents()) == (0, before)
