"""The product away from its embedded set-up: in production, and in another project."""

import os
import signal
import sys

import pytest
from cryptography.fernet import Fernet

from tests.support.processes import ROOT
from tests.support.servers import wait_for

PROJECT_SETTINGS = """
INSTALLED_APPS += ["tenancy", "tests.support.notes"]
MIDDLEWARE += ["tenancy.routing.TenantMiddleware"]
DATABASE_ROUTERS = ["tenancy.routing.TenantRouter"]
XOLO_TENANT_APPS = ["notes"]
XOLO_ENCRYPTION_KEYS = ["{key}"]
"""
PROJECT_CODE = """
import sys
from django.contrib.auth.models import User
from django.test import Client
from tenancy.routing import tenant
from tests.support.notes.models import Note

with tenant("acme"):
    print(Note.objects.get().text)
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("operator"))
for page in ("tenant/", "tenant/1/change/", "tenant/1/move/", "job/2/change/", "server/register/"):
    print(client.get(f"/admin/tenancy/{page}").status_code)
print({"xolo", "unfold"} & sys.modules.keys())
"""


def test_tenancy_works_in_a_fresh_django_project(xolo, tmp_path):
    xolo.environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("XOLO", "DJANGO"))
    } | {"PYTHONPATH": str(ROOT)}

    def python(*arguments):
        return xolo.spawn(sys.executable, *arguments, cwd=tmp_path).wait().stdout

    python("-m", "django", "startproject", "shop", ".")
    with (tmp_path / "shop" / "settings.py").open("a") as settings:
        settings.write(PROJECT_SETTINGS.format(key=Fernet.generate_key().decode()))
    python("manage.py", "migrate")
    for name in ("one", "two"):
        python("manage.py", "servers", "add", name, "--url", f"sqlite:///{tmp_path / name}")
    python("manage.py", "tenants", "create", "acme")
    python("manage.py", "move_tenant", "acme", "--to", "two", "--drain-ms", "0")
    printed = python("manage.py", "shell", "-v0", "-c", PROJECT_CODE)
    assert printed.split() == ["welcome", *5 * ["200"], "set()"]


@pytest.mark.slow
def test_the_production_set_up_shares_out_slots_and_recovers(
    xolo, pg_one, pg_two, redis_server, unique
):
    pg_one.sql(f"CREATE DATABASE {unique}_control")
    xolo.environment |= {
        "XOLO_DATABASE_URL": pg_one.url(f"postgres:{pg_one.password}", f"{unique}_control"),
        "XOLO_REDIS_URL": redis_server.url,
        "XOLO_SECRET_KEY": unique * 6,
        "XOLO_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
        "XOLO_LEASE_SECONDS": "4",
    }
    xolo("migrate")
    for name, host in (("one", pg_one), ("two", pg_two)):
        add = ("servers", "add", name, "--url", host.url(), "--password-env", "SECRET")
        xolo(*add, "--max-tenants", "1", SECRET=host.password)
    adopt = ("tenants", "adopt", "x", "--server", "one", "--database", f"{unique}_control")
    assert "own control database" in xolo(*adopt, status=1).stderr

    racers = [xolo.start("tenants", "create", f"{unique}{n}", "--server", "one") for n in range(4)]
    assert sorted(racer.popen.wait() for racer in racers) == [0, 1, 1, 1]
    [slug] = [each["slug"] for each in xolo("tenants", "list", "--json").json()]

    def shown():
        tenant = xolo("tenants", "show", slug, "--json").json()
        return tenant["server"], tenant["status"], tenant["held_by_job"]

    move = ("move_tenant", slug, "--to", "two", "--drain-ms", "0")
    stalled = xolo.spawn(sys.executable, "-m", "tests.support.faulty", "SIGSTOP", "switch", *move)
    os.waitpid(stalled.pid, os.WUNTRACED)
    xolo.serve()
    wait_for(lambda: shown() == ("one", "active", None), 60)
    stalled.signal(signal.SIGCONT)
    assert "TENANCY_LEASE_LOST" in stalled.wait(1).stderr
    xolo(*move, "--background")
    wait_for(lambda: shown() == ("two", "active", None), 60)
