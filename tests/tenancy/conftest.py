import pytest

from tests.support.scene import Scene
from tests.support.sites import PostgresSite, SqliteSite


@pytest.fixture
def postgres_sites(control, pg_one, pg_two):
    yield PostgresSite("one", pg_one), PostgresSite("two", pg_two)
    for host in (pg_one, pg_two):
        host.start()


@pytest.fixture
def sqlite_sites(control, tmp_path):
    return SqliteSite("one", tmp_path / "one"), SqliteSite("two", tmp_path / "two")


@pytest.fixture(params=["postgres", "sqlite"])
def sites(request):
    return request.getfixturevalue(f"{request.param}_sites")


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
