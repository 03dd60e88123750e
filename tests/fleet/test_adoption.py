import pytest
from django.conf import settings

from tenancy import servers
from tenancy.engines.base import Login
from tenancy.errors import InvalidInput
from tenancy.fleet.adoption import adopt_matching
from tenancy.models import Tenant
from tenancy.tenants import remove_tenant


def outcomes(site, pattern, dry_run=False, login=None):
    found = adopt_matching(site.server, pattern, login or Login(), dry_run)
    return [(each.slug, each.outcome) for each in found]


def test_matching_databases_are_previewed_and_adopted_once(scene, unique):
    site = scene.source
    for name in ("_a", "_b", "x"):
        site.create(unique + name)
    slugs = [f"{unique}_a", f"{unique}_b"]
    assert outcomes(site, f"{unique}_?*", dry_run=True) == [(slug, "ready") for slug in slugs]
    assert Tenant.objects.count() == 1
    assert outcomes(site, f"{unique}_?*") == [(slug, "adopted") for slug in slugs]
    assert outcomes(site, f"{unique}_?*") == [(slug, "skipped") for slug in slugs]

    scene.moved()
    remove_tenant(scene.slug)
    assert outcomes(site, scene.database) == [("", "skipped")]


def test_the_preview_names_what_will_be_refused_and_the_rest_are_adopted(sqlite_sites, xolo):
    site = sqlite_sites[0]
    for name in ("Año 1.db", "a-o 1.sqlite", "b.db", "c.db", "x" * 60):
        site.create_database(name)
    (site.folder / "notes.txt").write_text("This is no database, though it is long enough." * 9)
    servers.update_server("one", None, None, max_tenants=2)
    command = ("tenants", "adopt", "--server", "one", "--match", "*", "--json")
    preview = xolo(*command, "--dry-run", status=1).json()["databases"]
    done = xolo(*command, status=1).json()["databases"]
    assert [each["outcome"] for each in preview] == ["ready", "refused"] * 2 + ["refused"]
    assert [each["note"] for each in done] == [each["note"] for each in preview]
    assert list(Tenant.objects.values_list("slug", "database")) == [
        ("a-o-1", "Año 1.db"), ("b", "b.db"),
    ]  # fmt: skip
    xolo("tenants", "adopt", "slug", "--server", "one", "--match", "*", status=2)
    xolo("tenants", "adopt", "--server", "one", "--database", "c.db", status=2)


def test_a_shared_login_is_tested_and_stored(postgres_sites, unique):
    site = postgres_sites[0]
    _, login = site.create(unique)
    assert outcomes(site, unique, True, Login(login.user, "wrong")) == [(unique, "refused")]
    outcomes(site, unique, login=login)
    assert Tenant.objects.get().login == login


def test_the_control_database_is_never_adopted(control):
    home = servers.add_server("home", f"sqlite:///{settings.XOLO_HOME}")
    for dry_run in (True, False):
        [found] = adopt_matching(home, "control.sqlite?", Login(), dry_run)
        assert "own control database" in found.note
    with pytest.raises(InvalidInput, match="stands for any text"):
        adopt_matching(home, "shop_%", Login(), True)
