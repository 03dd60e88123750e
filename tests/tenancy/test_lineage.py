"""Recovery on a PostgreSQL control database that is no longer the one on which a job began."""

import signal
import subprocess

import pytest
from cryptography.fernet import Fernet

from tests.support.processes import faulty, stopped_at
from tests.support.servers import Postgres, wait_for

EXPIRE = "UPDATE tenancy_job SET lease_expires_at = now()"
QUEUE_A_DROP = """
from django.db import transaction
from tenancy.dropping import request_drop
transaction.atomic(request_drop)({0!r}, {0!r})
"""


@pytest.fixture
def host(xolo, pg_one, pg_two, unique):
    """Of the control database, which knows a tenant on the server "one"."""
    with Postgres(fsync="off") as host:
        xolo.environment |= {
            "XOLO_DATABASE_URL": host.url(f"postgres:{host.password}"),
            "XOLO_SECRET_KEY": unique * 6,
            "XOLO_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
        }
        xolo("migrate")
        for name, server in (("one", pg_one), ("two", pg_two)):
            add = ("servers", "add", name, "--url", server.url(), "--password-env", "SECRET")
            xolo(*add, SECRET=server.password)
        xolo("tenants", "create", unique, "--server", "one")
        yield host


def moving(slug):
    return ("move_tenant", slug, "--to", "two", "--drain-ms", "0")


def test_recovery_after_a_restore_spares_the_live_database(xolo, host, pg_two, unique):
    xolo("tenants", "create", spared := f"{unique}b", "--server", "two")
    xolo("shell", "-c", QUEUE_A_DROP.format(spared))
    mover = stopped_at(xolo, "switch", *moving(unique))
    dump = [host.programs / "pg_dump", xolo.environment["XOLO_DATABASE_URL"]]
    backup = subprocess.run(dump, check=True, capture_output=True, text=True).stdout
    mover.signal(signal.SIGCONT)
    mover.wait()
    pg_two.sql("CREATE TABLE since AS SELECT 1", unique)

    host.sql("CREATE DATABASE restored")
    host.psql(backup, "restored")
    host.sql(f"{EXPIRE} WHERE state = 'running'", "restored")
    xolo.environment["XOLO_DATABASE_URL"] = host.url(f"postgres:{host.password}", "restored")
    xolo("shell", "-c", "from tenancy.jobs import queue; queue.run_if_queued(3)")
    assert "so it was not run" in xolo("jobs", "show", "3").stdout
    assert spared in pg_two.databases()
    assert "run `restored check`" in xolo("recover", "--nothing-was-lost", status=1).stderr
    assert "cannot be cancelled" in xolo("jobs", "cancel", "4", status=1).stderr
    xolo("restored", "check")
    xolo("restored", "locate", unique, "--server", "two")
    xolo("tenants", "activate", unique)
    assert "Nothing to recover" in xolo("recover").stdout
    assert pg_two.sql("TABLE since", unique) == [(1,)]


@pytest.mark.slow
def test_after_a_failover_recovery_waits_for_the_operators_word(xolo, host, pg_two, unique):
    faulty(xolo, "SIGKILL", "switch", *moving(unique)).wait(-signal.SIGKILL)
    host.crash()
    host.configure(hot_standby="on")
    (host.data / "standby.signal").touch(0o666)
    host.start()
    host.sql("SELECT pg_promote()")
    wait_for(lambda: host.sql("SELECT pg_is_in_recovery()") == [(False,)])
    host.sql(EXPIRE)

    xolo("recover", status=1)
    assert unique in pg_two.databases()
    xolo("recover", "--nothing-was-lost")
    tenant = xolo("tenants", "show", unique, "--json").json()
    assert (tenant["server"], tenant["status"]) == ("one", "active")
    assert unique not in pg_two.databases()
