from contextlib import ExitStack

import pytest

from tests.support.mysql_site import MysqlSite
from tests.support.scene import Scene
from tests.support.sites import PostgresSite, SchemaSite, SqliteSite


@pytest.fixture
def site_of(request, control, tmp_path, unique):
    """Registers the server "one" or "two", of an engine."""
    hosts = []

    def register(engine, name):
        if engine == "sqlite":
            return SqliteSite(name, tmp_path / name)
        if engine == "mysql":
            hosts.append(host := request.getfixturevalue(f"mysql_{name}"))
            return MysqlSite(name, host)
        hosts.append(host := request.getfixturevalue(f"pg_{name}"))
        if engine == "schema":
            return SchemaSite(name, host, f"{unique}_{name}")
        return PostgresSite(name, host)

    yield register
    # A test may have crashed one.
    for host in hosts:
        host.start()


@pytest.fixture
def postgres_sites(site_of):
    return site_of("postgres", "one"), site_of("postgres", "two")


@pytest.fixture
def sqlite_sites(site_of):
    return site_of("sqlite", "one"), site_of("sqlite", "two")


@pytest.fixture(params=["postgres", "schema", "mysql", "sqlite"])
def sites(request, site_of):
    return site_of(request.param, "one"), site_of(request.param, "two")


@pytest.fixture
def scene(sites, unique):
    """On every engine."""
    return Scene(*sites, unique)


@pytest.fixture
def postgres(postgres_sites, unique):
    return Scene(*postgres_sites, unique)


@pytest.fixture
def sqlite(sqlite_sites, unique):
    return Scene(*sqlite_sites, unique)


@pytest.fixture
def mysql_sites(site_of):
    return site_of("mysql", "one"), site_of("mysql", "two")


@pytest.fixture
def mysql(mysql_sites, unique):
    return Scene(*mysql_sites, unique)


@pytest.fixture
def global_setting():
    """Changes a MySQL or MariaDB server's setting until the test ends."""
    with ExitStack() as undo:

        def change(host, name, value):
            [(before,)] = host.sql(f"SELECT @@global.{name} LIMIT 1")
            undo.callback(host.sql, f"SET GLOBAL {name} = {before!r}")
            host.sql(f"SET GLOBAL {name} = {value!r}")

        yield change
