"""Tells every process what changed.

An event is a row, committed with the change itself, and each process follows the rows in order.
Redis, where it is set, only wakes the followers sooner, so losing a message loses nothing.
"""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from django.db import connection, transaction
from django.db.models import F
from django.db.models.functions import Greatest

from tenancy.conf import conf
from tenancy.models import Event, EventCounter

if TYPE_CHECKING:
    import redis

TENANT_CHANGED = "tenant.changed"
SERVER_CHANGED = "server.changed"
DATABASE_MOVED = "database.moved"

CHANNEL = "xolo.events"
POLL_SECONDS = 0.5
POLL_SECONDS_WITH_REDIS = 1.5

logger = logging.getLogger(__name__)


@cache
def redis_client(url: str) -> "redis.Redis":
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    # Without timeouts, a Redis that has hung blocks its callers for ever.
    return redis.Redis.from_url(
        url, socket_timeout=0.5, socket_connect_timeout=0.5, retry=Retry(NoBackoff(), 1)
    )


def longest_delay() -> float:
    """Within this many seconds, every process has heard of an event."""
    return (POLL_SECONDS_WITH_REDIS if conf.REDIS_URL else POLL_SECONDS) + 0.1


def last_number() -> int:
    return EventCounter.objects.values_list("last", flat=True).first() or 0


def publish(name: str, tenant_slug: str = "", **data: Any) -> None:
    with transaction.atomic():
        counter = EventCounter.objects.filter(pk=1)
        if not counter.update(last=F("last") + 1):
            EventCounter.objects.get_or_create(pk=1)
            counter.update(last=F("last") + 1)
        event = Event.objects.create(
            number=counter.get().last, name=name, tenant_slug=tenant_slug, data=data
        )
        transaction.on_commit(partial(_announce, event))


def expire_cursors() -> None:
    """For a restored database, which would number new events as it did those that it has lost.

    By the clock, because a fixed leap would repeat if the same backup were restored twice.
    """
    EventCounter.objects.get_or_create(pk=1)
    EventCounter.objects.update(last=Greatest(F("last") + 1, time.time_ns() // 10**6))


def _announce(event: Event) -> None:
    # This process must not wait for its own follower to see what it has just done.
    follower.deliver(event)
    if not conf.REDIS_URL:
        return
    import redis

    try:
        redis_client(conf.REDIS_URL).publish(CHANNEL, json.dumps(event.as_dict()))
    except redis.RedisError as error:
        logger.warning("Redis did not take %s; processes will poll for it: %s", event, error)


class Follower:
    """Calls the subscribers with each event, at least once."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[Event], None]] = []
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._subscription: Any = None
        self._stopping = False

    def subscribe(self, subscriber: Callable[[Event], None]) -> None:
        self._subscribers.append(subscriber)

    def deliver(self, event: Event) -> None:
        for subscriber in self._subscribers:
            subscriber(event)

    def start(self) -> None:
        """Call before reading anything that an event would outdate."""
        with self._lock:
            if self._thread is None:
                cursor = last_number()
                self._thread = threading.Thread(
                    target=self._follow, args=[cursor], name="xolo-events", daemon=True
                )
                self._thread.start()

    def stop(self) -> None:
        if self._thread:
            self._stopping = True
            self._thread.join()
            self._reset()

    def _follow(self, cursor: int) -> None:
        failing = False
        while not self._stopping:
            self._wait()
            try:
                for event in Event.objects.filter(number__gt=cursor):
                    self.deliver(event)
                    cursor = event.number
                failing = False
            except Exception:
                if not failing:
                    logger.exception("Cannot follow events; trying again")
                failing = True
                connection.close()
        connection.close()

    def _wait(self) -> None:
        if conf.REDIS_URL:
            import redis

            try:
                if self._subscription is None:
                    self._subscription = redis_client(conf.REDIS_URL).pubsub()
                    self._subscription.subscribe(CHANNEL)
                self._subscription.get_message(timeout=POLL_SECONDS_WITH_REDIS)
                return
            except redis.RedisError:
                self._subscription.close()
                self._subscription = None
        time.sleep(POLL_SECONDS)


follower = Follower()
