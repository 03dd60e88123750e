import json
import shlex
import sys

import pytest

from tenancy.models import KeptCopy
from tenancy.tenants import set_status
from tests.support.scene import recover_now

RECORD = """
import json, os, sys, psycopg
orders = psycopg.connect(os.environ["XOLO_TENANT_URL"]).execute("TABLE orders").rowcount
seen = {name: value for name, value in os.environ.items() if name.startswith("XOLO_")}
json.dump(seen | {"orders": orders}, open(sys.argv[1], "w"))
"""


def python(code, *arguments):
    return shlex.join([sys.executable, "-c", code, *map(str, arguments)])


def test_it_gets_an_address_that_works_before_the_tenant_reopens(postgres, settings, tmp_path):
    file, before_reopening = tmp_path / "seen", []
    settings.XOLO_AFTER_SWITCH_COMMAND = python(RECORD, file)
    postgres.moved(at={"activate": lambda: before_reopening.append(json.loads(file.read_text()))})
    [seen] = before_reopening
    assert (seen["XOLO_TENANT"], seen["XOLO_PREVIOUS_SERVER"]) == (postgres.slug, "one")
    assert (seen["XOLO_TENANT_PORT"], seen["orders"]) == (str(postgres.target.host.port), 3)
    assert "XOLO_HOME" not in seen
    postgres.assert_lives_on(postgres.target)


@pytest.mark.parametrize(
    ("command", "logged"),
    [
        ("sh -c 'echo no $XOLO_TENANT_PASSWORD $XOLO_TENANT_URL; exit 3'", "status 3:\nno ***"),
        ("sh -c 'echo stuck $XOLO_TENANT_PASSWORD; sleep 60'", "_SECONDS.\nstuck ***"),
        ("/no/such/program", "cannot start"),
    ],
)
def test_its_failure_leaves_the_tenant_closed_and_the_source_kept(
    postgres, settings, command, logged
):
    settings.XOLO_AFTER_SWITCH_COMMAND, settings.XOLO_AFTER_SWITCH_SECONDS = command, 0.3
    job = postgres.move(drop_source=True)
    assert logged in postgres.log().get(level="error").message
    assert "then activate it" in job.advice
    assert recover_now() == []
    assert (postgres.tenant.status, KeptCopy.objects.count()) == ("maintenance", 1)
    postgres.assert_no_secret_in()
    set_status(postgres.slug, "active")
    postgres.assert_lives_on(postgres.target)


def test_recovery_runs_it_if_the_mover_died_first(sqlite, xolo, settings, tmp_path):
    command = settings.XOLO_AFTER_SWITCH_COMMAND = f"touch {tmp_path / 'told'}"
    faulty = (sys.executable, "-m", "tests.support.faulty", "SIGKILL", "after_switch")
    xolo.spawn(*faulty, *sqlite.command, XOLO_AFTER_SWITCH_COMMAND=command).wait(-9)
    assert not (tmp_path / "told").exists()
    recover_now()
    assert (tmp_path / "told").exists()
    sqlite.assert_lives_on(sqlite.target)
