"""XOLO_STORAGE_AUTO_MIGRATE and Xolo's own control database."""

import sys

import pytest
from cryptography.fernet import Fernet

PREPARE = (
    "import django; django.setup(); import xolo.startup as s; s.prepare_control_database(print)"
)
RECORDED = "SELECT app, name FROM django_migrations"


@pytest.fixture
def environment(empty, xolo):
    url = f"sqlite:///{empty.dsn}" if empty.engine == "sqlite" else empty.dsn
    keys = {"XOLO_SECRET_KEY": "k" * 50, "XOLO_ENCRYPTION_KEYS": Fernet.generate_key().decode()}
    return {"XOLO_DATABASE_URL": url, **keys}


@pytest.mark.slow
def test_false_refuses_and_true_migrates_once_under_a_lock(empty, xolo, environment):
    def refusal():
        return xolo("serve", status=1, XOLO_STORAGE_AUTO_MIGRATE="false", **environment).stderr

    assert "pending migrations" in refusal()
    assert empty.cells() == {}

    hosts = [xolo.spawn(sys.executable, "-c", PREPARE, **environment) for _ in range(2)]
    assert sorted("rolling upgrades" in host.wait().stdout for host in hosts) == [False, True]
    assert empty.sql(RECORDED).count(("migrator", "0001_initial")) == 1

    empty.sql("INSERT INTO django_migrations VALUES (9999, 'tenancy', 'later', '2030-01-01')")
    before = empty.cells()
    assert "unknown migrations (tenancy.later)" in refusal()
    assert empty.cells() == before


def test_serve_sets_up_an_empty_home_and_never_touches_the_store(xolo, sqlite, tmp_path):
    before = sqlite.path.read_bytes()
    web = xolo.serve(XOLO_HOME=str(tmp_path / "home"), XOLO_STORAGE_DATABASE_DSN=sqlite.dsn)
    assert "WARNING migrating the control database" in web.stderr
    assert sqlite.path.read_bytes() == before
