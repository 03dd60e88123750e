"""The current tenant, for this thread or coroutine."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from django.db import DataError, IntegrityError, ProgrammingError, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from tenancy.conf import conf
from tenancy.errors import TenantContextError, TenantSuspended, TenantUnavailable
from tenancy.models import Tenant
from tenancy.models.tenants import DEFAULT_MESSAGE
from tenancy.routing.directory import Route, directory
from tenancy.routing.pool import ALIAS_PREFIX, Pooled, pool
from tenancy.tenants import not_found

PAUSE_POLL_SECONDS = 0.01


class TenantContext:
    def __init__(self, route: Route, outer: "TenantContext | None") -> None:
        self.slug, self.route, self.outer = route.slug, route, outer
        self.open = True
        # Per thread, because asynchronous code runs its queries in other threads.
        self._borrowed: dict[int, Pooled] = {}

    @property
    def connection(self) -> BaseDatabaseWrapper:
        thread = threading.get_ident()
        if thread not in self._borrowed:
            self._borrowed[thread] = pool.take(self.route)
        connection = self._borrowed[thread].connection
        # Set for this thread only. Django's DATABASES never grows with the number of tenants.
        connections[connection.alias] = connection
        return connection

    @property
    def alias(self) -> str:
        """For `transaction.atomic(using=...)`. It stays the same when the tenant moves."""
        return self.connection.alias

    def close(self) -> None:
        self.open = False
        with suppress(AttributeError):
            del connections[ALIAS_PREFIX + self.slug]
        while self._borrowed:
            pool.give_back(self._borrowed.popitem()[1])


_current: ContextVar[TenantContext | None] = ContextVar("xolo_tenant", default=None)


def current_tenant() -> TenantContext:
    context = _current.get()
    if context is None or not context.open:
        raise TenantContextError(
            'tenant data was used outside a tenant. Wrap the code in `with tenant("slug"):`.'
        )
    return context


def enclosing_block(slug: str) -> TenantContext | None:
    enclosing = _current.get()
    while enclosing and not (enclosing.open and enclosing.slug == slug):
        enclosing = enclosing.outer
    return enclosing


@contextmanager
def use_route(route: Route) -> Iterator[TenantContext]:
    """Enter a tenant whatever its status. For code that has checked it, or holds its lease."""
    # A block nested in another for the same tenant shares its connection and its transaction.
    enclosing = enclosing_block(route.slug)
    context = enclosing or TenantContext(route, _current.get())
    reset = _current.set(context)
    try:
        yield context
    finally:
        _current.reset(reset)
        if not enclosing:
            context.close()


def route_of(slug: str) -> Route:
    if route := directory.find("slug", slug):
        return route
    raise not_found(slug)


def admit(route: Route) -> Route:
    """Waits out a live move's pause, and returns where the tenant is then. Raises if closed."""
    deadline = time.monotonic() + conf.PAUSE_WAIT_SECONDS
    # Work that is already under way is what the pause is waiting for.
    while route.cutover == Tenant.Cutover.PAUSED and not enclosing_block(route.slug):
        require_open(route)
        if time.monotonic() > deadline:
            raise TenantUnavailable(DEFAULT_MESSAGE)
        time.sleep(PAUSE_POLL_SECONDS)
        route = route_of(route.slug)
    require_open(route)
    return route


def require_open(route: Route) -> None:
    if route.status == Tenant.Status.SUSPENDED:
        raise TenantSuspended("This account is suspended.")
    if route.status != Tenant.Status.ACTIVE:
        raise TenantUnavailable(route.message or DEFAULT_MESSAGE)


def is_outdated(route: Route, error: Exception) -> bool:
    """After a database error: whether a fence explains it, because the tenant paused or moved."""
    now = directory.find("slug", route.slug, fresh=True)
    if now is None:
        return False
    if (now.status, now.database) != (route.status, route.database):
        return True
    # A live move's fence ends connections or raises a signal. These are the application's own.
    is_own = isinstance(error, IntegrityError | DataError | ProgrammingError)
    return bool(now.cutover) and not is_own


@contextmanager
def tenant(slug: str) -> Iterator[TenantContext]:
    """Send the block's queries on tenant apps to this tenant's database."""
    with use_route(admit(route_of(slug))) as context:
        yield context
