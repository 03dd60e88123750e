"""Where each tenant lives, cached per process and outdated by the bus."""

import time
from dataclasses import dataclass, field
from typing import Any, Self

from tenancy import bus
from tenancy.conf import conf
from tenancy.engines import open_engine
from tenancy.engines.base import Login
from tenancy.models import Event, Server, Tenant

MOST_MISSES = 1000


@dataclass(frozen=True)
class Route:
    slug: str
    status: str
    message: str
    server: str
    # An entry for Django's DATABASES. It holds the password.
    database: dict[str, Any] = field(repr=False)
    cutover: str = ""

    @classmethod
    def to(cls, tenant: Tenant, server: Server | None) -> Self:
        database = {}
        if server:
            # An application has no use for the admin's password, so it is not decrypted.
            with open_engine(server.address(admin=Login())) as engine:
                database = engine.connection_settings(tenant.database, tenant.login)
        where = str(server or "")
        return cls(tenant.slug, tenant.status, tenant.message, where, database, tenant.cutover)


class Directory:
    def __init__(self) -> None:
        self._routes: dict[tuple[str, str], tuple[float, Route | None]] = {}
        self._changes = self._misses = 0
        bus.follower.subscribe(self._outdate)

    def find(self, by: str, value: str, fresh: bool = False) -> Route | None:
        """By "slug" or "hostname"."""
        expires, route = self._routes.get((by, value), (0, None))
        if not fresh and time.monotonic() < expires:
            return route
        bus.follower.start()
        changes = self._changes
        tenant = Tenant.objects.select_related("server").filter(**{by: value}).first()
        route = Route.to(tenant, tenant.server) if tenant else None
        self._routes[by, value] = (time.monotonic() + conf.ROUTE_TTL_SECONDS, route)
        # The site's own host name is a miss on every request, but a client can invent any number.
        self._misses += not (route or expires or by == "slug")
        unwanted = not route and (by == "slug" or (self._misses > MOST_MISSES and not expires))
        # An event that arrived while we were reading may have been about this very tenant.
        # Near a cutover there is no time for events, so every request asks.
        if unwanted or changes != self._changes or (route and route.cutover):
            self._routes.pop((by, value), None)
        return route

    def clear(self) -> None:
        self._changes += 1
        self._routes.clear()

    def _outdate(self, event: Event) -> None:
        self._changes += 1
        self._misses = 0
        for key, (_, route) in self._routes.copy().items():
            if not route or route.slug == event.tenant_slug or event.name == bus.SERVER_CHANGED:
                self._routes.pop(key, None)


directory = Directory()
