"""The command line as scripts see it: one JSON document, exit codes, and one-line errors."""

import os
import pty
import stat
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.processes import ROOT


def test_an_empty_home_sets_itself_up_safely(xolo, tmp_path):
    xolo.environment["XOLO_HOME"] = str(home := tmp_path / "home")
    assert "run `migrate`" in xolo("tenants", "list", status=1).stderr
    xolo("migrate")
    assert [server["name"] for server in xolo("servers", "list", "--json").json()] == ["local"]
    assert stat.S_IMODE((home / "encryption.keys").stat().st_mode) == 0o600
    assert "DEBUG = False" in xolo("diffsettings", "--all").stdout
    (home / "encryption.keys").unlink()
    assert "Restore the file" in xolo("tenants", "list", status=1).stderr


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("XOLO_LEASE_SECONDS", "soon", "must be a number"),
        ("XOLO_DEBUG", "flase", "true or false"),
        ("XOLO_DATABASE_URL", "postgres://127.0.0.1/xolo", "XOLO_SECRET_KEY is required"),
    ],
)
def test_a_bad_setting_is_one_clear_line(xolo, name, value, complaint):
    [line] = xolo("tenants", "list", status=1, **{name: value}).stderr.splitlines()
    assert complaint in line


def test_statuses_are_set_shown_and_logged(sqlite, xolo):
    xolo("tenants", "maintenance", sqlite.slug, "--message", "Stocktaking")
    shown = xolo("tenants", "show", sqlite.slug, "--json").json()
    assert (shown["status"], shown["message"], shown["server"]) == (
        "maintenance",
        "Stocktaking",
        "one",
    )
    for verb, status in (("suspend", "suspended"), ("activate", "active")):
        assert xolo("tenants", verb, sqlite.slug, "--json").json()["status"] == status
    log = xolo("tenants", "log", sqlite.slug, "--json").json()
    assert [line["operation"] for line in log] == ["tenant.adopt", *3 * ["tenant.status"]]
    plain = xolo("tenants", "log", sqlite.slug).stdout.splitlines()
    assert [line.split()[3] for line in plain] == ["-", *3 * [log[-1]["actor"]]]
    assert log[-1]["actor"].startswith("cli:")


def test_refusals_have_their_own_codes(sqlite, xolo):
    for slug, to, code in [
        ("nobody", "two", "TENANCY_TENANT_NOT_FOUND"),
        (sqlite.slug, "nowhere", "TENANCY_DATABASE_SERVER_NOT_FOUND"),
        (sqlite.slug, "one", "TENANCY_PREFLIGHT_FAILED"),
    ]:
        refused = xolo("move_tenant", slug, "--to", to, "--json", status=1)
        assert refused.json()["error"]["code"] == code
    xolo("move_tenant", sqlite.slug, status=2)


def test_a_queued_move_can_be_followed_and_cancelled_without_a_worker(sqlite, xolo):
    job = xolo(*sqlite.command, "--background", "--json").json()["job"]
    assert xolo("jobs", "list", "--json").json()[0]["state"] == "queued"
    xolo("jobs", "cancel", job)
    assert "cancelled" in xolo("jobs", "show", job).stdout
    sqlite.assert_lives_on(sqlite.source)


def test_kept_copies_are_listed_and_dropped(sqlite, xolo):
    sqlite.moved()
    [copy] = xolo("copies", "list", "--json").json()
    xolo("copies", "drop", copy["copy"], "--confirm", copy["database"])
    assert sqlite.source.contents() == set()


def test_a_terminal_shows_a_bar_for_each_table(postgres, xolo):
    postgres.source.sql("CREATE TABLE big AS SELECT generate_series(1, 2000000)", postgres.database)
    screen, terminal = pty.openpty()
    mover = subprocess.Popen(
        [sys.executable, "manage.py", *postgres.command],
        cwd=ROOT,
        env=xolo.environment | {"TERM": "xterm", "COLUMNS": "120"},
        stdout=subprocess.DEVNULL,
        stderr=terminal,
    )
    os.close(terminal)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
        while chunk := reader.read(4096):
            shown += chunk
    assert mover.wait() == 0
    assert "━" in shown.decode()
    assert "Copied big: 2,000,000 rows." in shown.decode()


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.slow
def test_a_reader_that_leaves_causes_no_traceback_and_stops_no_move(sqlite, xolo, unbuffered):
    def run(*arguments, stderr=subprocess.PIPE):
        return subprocess.run(
            [sys.executable, "manage.py", *arguments],
            cwd=ROOT,
            env=xolo.environment | {"PYTHONUNBUFFERED": unbuffered},
            stdout=unread,
            stderr=stderr,
        )

    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as unread:
        listed = run("tenants", "list")
        assert (listed.returncode, listed.stderr) == (0, b"")
        assert run("benefits", "export", sqlite.slug).stderr == b""
        [line] = run("tenants", "show", "nobody", "--json").stderr.splitlines()
        assert line.startswith(b"TENANCY_TENANT_NOT_FOUND")

        assert run(*sqlite.command, "--drop-source", stderr=unread).returncode == 0
        assert sqlite.tenant.server.name == "two"
        assert run("servers", "drain", "two", "--drain-ms", "0", stderr=unread).returncode == 0
        assert sqlite.tenant.server.name == "one"
