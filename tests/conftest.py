import os
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.core.management import call_command
from django.db import connection, connections
from django.test import Client

from tenancy import bus
from tenancy.routing.directory import directory
from tenancy.routing.pool import pool
from tests.support.mysql_servers import chosen_server
from tests.support.processes import Xolo
from tests.support.servers import Postgres, Redis

SETTINGS = {
    "fsync": "off",
    "wal_level": "logical",
    "max_slot_wal_keep_size": "1GB",
    # Otherwise a subscription may wait five seconds for its worker.
    "wal_retrieve_retry_interval": "100ms",
}
# The session's PostgreSQL servers that have been started, by fixture.
SHARED = {}


@pytest.fixture(scope="session")
def migrated(django_db_blocker):
    """An image of the empty control database. Restoring it is far quicker than `flush`."""
    with closing(sqlite3.connect(":memory:")) as image:
        with django_db_blocker.unblock():
            call_command("migrate", verbosity=0)
            call_command("flush", interactive=False, verbosity=0)
            connection.connection.backup(image)
        yield image


@pytest.fixture
def control(migrated, django_db_blocker):
    """The control database: really committed, shared with child processes, and empty."""
    with django_db_blocker.unblock():
        connection.ensure_connection()
        migrated.backup(connection.connection)
        yield
        bus.follower.stop()
        directory.clear()
        pool.retire(lambda _: True)


@pytest.fixture(scope="session")
def pg_one():
    with Postgres(**SETTINGS) as SHARED["pg_one"]:
        yield SHARED["pg_one"]


@pytest.fixture(scope="session")
def pg_two():
    with Postgres(**SETTINGS) as SHARED["pg_two"]:
        yield SHARED["pg_two"]


@pytest.fixture(scope="session")
def pg_newer():
    if not (programs := os.environ.get("XOLO_TEST_NEWER_POSTGRES")):
        pytest.skip("XOLO_TEST_NEWER_POSTGRES does not name a newer PostgreSQL's bin folder")
    with Postgres(Path(programs), **SETTINGS) as SHARED["pg_newer"]:
        yield SHARED["pg_newer"]


@pytest.fixture(scope="session")
def mysql_one():
    with chosen_server(0, default_time_zone="-06:00") as server:
        yield server


@pytest.fixture(scope="session")
def mysql_two():
    """Unlike the first in whatever a session inherits."""
    unlike = {"default_time_zone": "+05:30", "sql_mode": "TRADITIONAL", "local_infile": "1"}
    with chosen_server(1, **unlike) as server:
        yield server


@pytest.fixture
def redis_server():
    with Redis() as server:
        yield server


@pytest.fixture
def samples():
    if not (folder := os.environ.get("XOLO_TEST_SAMPLES")):
        pytest.skip("XOLO_TEST_SAMPLES does not name the folder of public samples")
    return Path(folder)


@pytest.fixture
def unique(request):
    """A name that no other test has used on the shared servers."""
    yield (name := f"t{secrets.token_hex(4)}")
    # Left to the end, they would be written out and vacuumed, and take a minute to delete.
    for fixture in {"pg_one", "pg_two", "pg_newer"}.intersection(request.fixturenames):
        if server := SHARED.get(fixture):
            server.drop_databases(name)


@pytest.fixture
def xolo(control):
    with closing(Xolo()) as commands:
        yield commands


@pytest.fixture
def operator(control):
    from django.contrib.auth.models import User

    return User.objects.create_superuser("operator")


@pytest.fixture
def console(operator):
    """Django's test client, logged in as a superuser."""
    client = Client()
    client.force_login(operator)
    return client


@pytest.fixture
def page(console, monkeypatch):
    """A Chromium page, logged in as a superuser to any console served on this control database."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    # Playwright runs an event loop in this thread, and the test still uses the ORM.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    session = console.cookies["sessionid"].value
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        context = browser.new_context(viewport={"width": 1300, "height": 900})
        context.add_cookies([{"name": "sessionid", "value": session, "url": "http://127.0.0.1"}])
        context.set_default_timeout(60_000)
        yield context.new_page()
        browser.close()
        connections.close_all()
