"""This process's idle tenant connections: a bounded number, closed when their tenant moves."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.utils import load_backend

from tenancy import bus
from tenancy.conf import conf
from tenancy.models import Event
from tenancy.routing.directory import Route

ALIAS_PREFIX = "tenant:"


class Pooled:
    def __init__(self, route: Route) -> None:
        self.route = route
        self.retired = False
        # The health check replaces a connection that a rolled-back move's fence has ended.
        given = route.database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}
        settings = connections.configure_settings({DEFAULT_DB_ALIAS: given})[DEFAULT_DB_ALIAS]
        backend = load_backend(settings["ENGINE"])
        self.connection: BaseDatabaseWrapper = backend.DatabaseWrapper(
            settings, ALIAS_PREFIX + route.slug
        )
        # One thread uses it at a time, but not always the one that opened it.
        self.connection.inc_thread_sharing()


class Pool:
    def __init__(self) -> None:
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        bus.follower.subscribe(self._on_event)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Pooled] = []
        self._all: WeakSet[Pooled] = WeakSet()

    def take(self, route: Route) -> Pooled:
        with self._lock:
            for pooled in reversed(self._idle):
                if pooled.route.slug == route.slug and pooled.route.database == route.database:
                    self._idle.remove(pooled)
                    return pooled
            pooled = Pooled(route)
            self._all.add(pooled)
            return pooled

    def give_back(self, pooled: Pooled) -> None:
        connection = pooled.connection
        connection.close_if_unusable_or_obsolete()
        connection.queries_log.clear()
        with self._lock:
            reusable = connection.connection and not (pooled.retired or connection.in_atomic_block)
            if reusable:
                self._idle.append(pooled)
            surplus = self._idle[: max(0, len(self._idle) - conf.IDLE_CONNECTIONS)]
            del self._idle[: len(surplus)]
        for each in surplus if reusable else [pooled, *surplus]:
            each.connection.close()

    def retire(self, chosen: Callable[[Pooled], bool]) -> None:
        """Idle connections close now. One that is in use closes when its block ends."""
        with self._lock:
            for pooled in filter(chosen, self._all):
                pooled.retired = True
            closing = [pooled for pooled in self._idle if pooled.retired]
            self._idle = [pooled for pooled in self._idle if not pooled.retired]
        for pooled in closing:
            pooled.connection.close()

    def close_idle(self, slug: str) -> None:
        self.retire(lambda pooled: pooled.route.slug == slug)

    def _on_event(self, event: Event) -> None:
        removed = event.name == bus.TENANT_CHANGED and event.data.get("status", "") is None
        if removed:
            self.close_idle(event.tenant_slug)
        elif event.name == bus.DATABASE_MOVED:
            old = (event.tenant_slug, event.data["from"])
            timer = threading.Timer(
                conf.CONNECTION_GRACE_SECONDS,
                self.retire,
                [lambda pooled: (pooled.route.slug, pooled.route.server) == old],
            )
            timer.daemon = True
            timer.start()


pool = Pool()
