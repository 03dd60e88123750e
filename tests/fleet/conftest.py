import pytest

from tenancy.fleet import drain, work
from tenancy.models import Tenant
from tenancy.moves.options import MoveOptions
from tenancy.tenants import adopt_tenant
from tests.tenancy.conftest import *  # noqa: F403  The same servers and scenes.


class Fleet:
    """Some adopted tenants on one server, and another server."""

    def __init__(self, source, target, prefix, count):
        self.source, self.target = source, target
        self.slugs = [f"{prefix}{number}" for number in range(count)]
        for slug in self.slugs:
            adopt_tenant(slug, source.server, *source.create_shop(slug))

    def start(self, limit=2, to=None, **options):
        options = MoveOptions(**{"drain_ms": 0} | options)
        return drain.start(self.source.server, to, options, limit)[0]

    def drain(self, *arguments, **options):
        return work.inline(self.start(*arguments, **options))

    def homes(self):
        return [Tenant.objects.get(slug=slug).server.name for slug in self.slugs]

    def assert_whole(self):
        for tenant in Tenant.objects.filter(slug__in=self.slugs):
            site = self.source if tenant.server == self.source.server else self.target
            assert (tenant.status, tenant.held_by) == ("active", None)
            site.sql("UPDATE orders SET note = note", tenant.database, tenant.login)
            assert site.sql("SELECT count(*) FROM orders", tenant.database, tenant.login) == [(3,)]


@pytest.fixture
def fleet(sqlite_sites, unique):
    return Fleet(*sqlite_sites, unique, 4)


@pytest.fixture
def any_fleet(sites, unique):
    """On every engine."""
    return Fleet(*sites, unique, 3)
