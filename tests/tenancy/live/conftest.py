from contextlib import closing

import pytest
from django.db import connection

from tests.support.bank import SCHEMA, Bank
from tests.support.scene import LiveScene

ENGINES = ["postgres", "mysql"]


@pytest.fixture(params=ENGINES)
def live(request, site_of, unique):
    """On every engine that can move live."""
    return LiveScene(site_of(request.param, "one"), site_of(request.param, "two"), unique)


@pytest.fixture
def postgres(postgres_sites, unique):
    return LiveScene(*postgres_sites, unique)


@pytest.fixture
def mysql(mysql_sites, unique):
    return LiveScene(*mysql_sites, unique)


@pytest.fixture
def bank(live):
    """Not yet started."""

    def connect():
        with closing(connection):
            site = live.source if live.tenant.server == live.source.server else live.target
        return site.connect(live.database, live.login)

    live.run(*(statement.format(key=live.source.key) for statement in SCHEMA))
    return Bank(connect, per_second=100, clients=2)
