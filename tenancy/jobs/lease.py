"""The right to work on a job. Times are the control database's, so hosts' clocks do not matter."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Self

from django.db import DEFAULT_DB_ALIAS, connection, connections, transaction
from django.db import Error as DatabaseError
from django.db.models import Q, QuerySet
from django.db.models.expressions import Combinable
from django.db.models.functions import Now

from tenancy.conf import conf
from tenancy.engines.spares import Spares
from tenancy.errors import LeaseLost
from tenancy.jobs import statements
from tenancy.models import Job, LogEntry
from tenancy.models.jobs import new_token

WATCH_SECONDS = 0.25
EXPIRED = Q(settled=False, lease_expires_at__lte=Now())

logger = logging.getLogger(__name__)


def expiry() -> Combinable:
    return Now() + timedelta(seconds=conf.LEASE_SECONDS)


@contextmanager
def spare_connection(spares: Spares) -> Iterator[None]:
    """For a thread of our own, which would otherwise log in to the control database anew."""
    if not (spare := spares.take(DEFAULT_DB_ALIAS)):
        spare = connections.create_connection(DEFAULT_DB_ALIAS)
        spare.inc_thread_sharing()
    spare.close_if_unusable_or_obsolete()
    connections[DEFAULT_DB_ALIAS] = spare
    try:
        yield
    finally:
        del connections[DEFAULT_DB_ALIAS]
        spares.give(DEFAULT_DB_ALIAS, spare)


class Lease:
    def __init__(self, job_id: int) -> None:
        self.job_id = job_id
        self.holder = new_token()

    @classmethod
    def _acquire(cls, job_id: int, condition: Q, **changes: Any) -> Self | None:
        lease = cls(job_id)
        # Conditional: of two workers given the same message, or two sweeps, only one succeeds.
        won = Job.objects.filter(condition, pk=job_id).update(
            lease_holder=lease.holder, lease_expires_at=expiry(), **changes
        )
        return lease if won else None

    @classmethod
    def claim(cls, job_id: int) -> Self | None:
        return cls._acquire(job_id, Q(state=Job.State.QUEUED), state=Job.State.RUNNING)

    @classmethod
    def take_over(cls, job_id: int) -> Self | None:
        return cls._acquire(job_id, EXPIRED)

    @property
    def _held(self) -> QuerySet[Job]:
        return Job.objects.filter(pk=self.job_id, lease_holder=self.holder)

    def _lost(self) -> LeaseLost:
        return LeaseLost(
            f"job {self.job_id} was silent for too long and another process took it over, so this "
            "one changed nothing more. The tenant's log says how the job ended."
        )

    def check(self) -> None:
        self.is_cancelled()

    def is_cancelled(self) -> bool:
        if (cancelled := statements.is_cancelled(self.job_id, self.holder)) is None:
            raise self._lost()
        return cancelled

    def update(self, **changes: Any) -> None:
        if statements.can_write(changes):
            is_held = statements.write(self.job_id, self.holder, changes)
        else:
            is_held = bool(self._held.update(**{"lease_expires_at": expiry(), **changes}))
        if not is_held:
            raise self._lost()

    def log(self, lines: list[LogEntry], changes: dict[str, Any], durable: bool = True) -> None:
        """What is not `durable` is seen at once, and reaches the disk with the next commit."""
        if not statements.can_write(changes):
            with self.transaction(**changes):
                LogEntry.objects.bulk_create(lines)
        elif not statements.write(self.job_id, self.holder, changes, lines, durable):
            raise self._lost()

    @contextmanager
    def transaction(self, **changes: Any) -> Iterator[None]:
        """Commits only under the lease: the job's row stays locked, so nobody can take it over."""
        with transaction.atomic():
            if connection.vendor == "postgresql" and not statements.can_write(changes):
                # For the limit that it sets on how long the row stays locked.
                self.update()
            self.update(**changes)
            yield

    @contextmanager
    def heartbeat(
        self, on_cancel: Callable[[], None], on_loss: Callable[[], None], spares: Spares
    ) -> Iterator[None]:
        stop = threading.Event()

        @spare_connection(spares)
        def beat() -> None:
            renewed = time.monotonic()
            while not stop.wait(WATCH_SECONDS):
                try:
                    if time.monotonic() - renewed > conf.LEASE_SECONDS / 4:
                        self.update()
                        renewed = time.monotonic()
                    if self.is_cancelled():
                        on_cancel()
                except LeaseLost:
                    on_loss()
                    break
                except DatabaseError as error:
                    logger.warning("Job %s cannot renew its lease: %s", self.job_id, error)
                    connection.close()

        thread = threading.Thread(target=beat, name="xolo-heartbeat", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
