import os
import secrets
from pathlib import Path

import pytest

from tenancy import bus
from tenancy.routing.directory import directory
from tenancy.routing.pool import pool
from tests.support.servers import Postgres, Redis


@pytest.fixture
def control(django_db_setup, django_db_blocker):
    """The control database: really committed, shared with child processes, emptied afterwards."""
    from django.core.management import call_command

    with django_db_blocker.unblock():
        call_command("flush", interactive=False, verbosity=0)
        yield
        bus.follower.stop()
        directory.clear()
        pool.retire(lambda _: True)


@pytest.fixture(scope="session")
def pg_one():
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture(scope="session")
def pg_two():
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture(scope="session")
def pg_newer():
    if not (programs := os.environ.get("XOLO_TEST_NEWER_POSTGRES")):
        pytest.skip("XOLO_TEST_NEWER_POSTGRES does not name a newer PostgreSQL's bin folder")
    with Postgres(Path(programs), fsync="off") as server:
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
def unique():
    """A name that no other test has used on the shared servers."""
    return f"t{secrets.token_hex(4)}"
