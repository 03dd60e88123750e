"""Running a batch's jobs side by side, in a command's own process or in the workers'."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, nullcontext, suppress
from datetime import timedelta
from functools import partial

from django.db import connection, transaction
from django.db.models import Q
from django.db.models.functions import Now

from tenancy.conf import conf
from tenancy.engines.spares import Spares
from tenancy.errors import LeaseLost, WrongState
from tenancy.fleet import batches
from tenancy.jobs import queue
from tenancy.jobs.lease import Lease, spare_connection
from tenancy.jobs.runner import CancelSource, execute, recover
from tenancy.models import Batch, BatchItem, Job

# After this a worker goes back to its queue, where other jobs or a shutdown may be waiting.
TURN_SECONDS = 20
# The workers that share a batch. One interpreter could not keep its servers busy.
WORKERS = 2
POLL_SECONDS = 0.5

logger = logging.getLogger(__name__)


def outcome(job: Job) -> str:
    if job.state == Job.State.SUCCEEDED:
        return f"{job.summary} {job.advice}".strip()
    return f'{str(job).capitalize()} of "{job.tenant_slug}" {job.state}: {job.error}'


class Shift:
    """One process's share of a batch."""

    def __init__(self, number: int, threads: int, say: Callable[[str], None]) -> None:
        self.number, self.threads, self.say = number, threads, say
        self.stopped = False
        # When each began.
        self.running: dict[Future[Job | None], float] = {}
        self._cancels: set[Callable[[], None]] = set()
        self._spares = Spares(for_many_jobs=True)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="xolo-batch")

    def fill(self) -> None:
        while not self.stopped and len(self.running) < self.threads:
            if not (lease := batches.start_next(self.number)):
                return
            self.running[self._pool.submit(self._execute, lease)] = time.monotonic()

    def wait(self) -> None:
        if not self.running:
            time.sleep(POLL_SECONDS)
        for future in wait(self.running, POLL_SECONDS, FIRST_COMPLETED).done:
            del self.running[future]
            if job := future.result():
                self.say(outcome(job))

    def stop(self) -> None:
        """Roll back what is under way. Safe in a signal handler."""
        self.stopped = True
        for cancel in list(self._cancels):
            cancel()

    def close(self) -> None:
        self._pool.shutdown()
        self._spares.close()

    @contextmanager
    def _stoppable(self, cancel: Callable[[], None]) -> Iterator[None]:
        self._cancels.add(cancel)
        if self.stopped:
            cancel()
        try:
            yield
        finally:
            self._cancels.remove(cancel)

    def _execute(self, lease: Lease) -> Job | None:
        with spare_connection(self._spares):
            try:
                return execute(lease, cancels=self._stoppable, spares=self._spares)
            except Exception as error:
                # Its lease runs out, and recovery settles it like any dead job.
                logger.error(
                    "Gave up job %s: %s",
                    lease.job_id,
                    error,
                    exc_info=not isinstance(error, LeaseLost),
                )
                connection.close()
                return None


def inline(
    batch: Batch,
    actor: str = "",
    say: Callable[[str], None] = lambda _: None,
    cancels: CancelSource = nullcontext,
) -> Batch:
    """Until it ends or is paused. A cancellation pauses it, and rolls back the jobs under way."""
    recover_at, is_pausing, was_idle = 0.0, False, False
    with closing(Shift(batch.pk, batch.limit, say)) as shift, cancels(shift.stop):
        while True:
            # There may be no scheduler to settle what a dead process left.
            if time.monotonic() > recover_at:
                for job in recover():
                    if job.settled:
                        say(outcome(job))
                recover_at = time.monotonic() + conf.LEASE_SECONDS / 6
            if shift.stopped and not is_pausing:
                is_pausing = True
                with suppress(WrongState):
                    batches.pause(batch.pk, actor)
            shift.fill()
            if not shift.running:
                batch = batches.review(batch.pk)[0]
                if is_pausing or batch.state != Batch.State.RUNNING:
                    return batch
                if not was_idle:
                    say("Waiting for jobs of other processes. `jobs list` shows them.")
            was_idle = not shift.running
            shift.wait()


def in_background(batch: Batch) -> Batch:
    transaction.on_commit(partial(send, batch.pk, min(batch.limit, WORKERS)))
    return batch


def send(number: int, workers: int) -> None:
    Batch.objects.filter(pk=number).update(sent_at=Now())
    for _ in range(workers):
        queue.send_task("tenancy.work_on_batch", number, queue=queue.QUEUE)


def take_turn(number: int) -> None:
    if not (batch := Batch.objects.filter(pk=number).first()):
        return
    until = time.monotonic() + TURN_SECONDS
    with closing(Shift(number, math.ceil(batch.limit / WORKERS), lambda _: None)) as shift:
        while True:
            # While a long job keeps this process anyway, its other threads stay at work.
            if min([time.monotonic(), *shift.running.values()]) < until:
                shift.fill()
            if not shift.running:
                break
            shift.wait()
    if batches.review(number)[0].state == Batch.State.RUNNING and time.monotonic() > until:
        send(number, 1)


def sweep() -> None:
    """Carries on after a restart, a dead worker or a lost message."""
    stale = Q(sent_at=None) | Q(sent_at__lt=Now() - timedelta(seconds=conf.LEASE_SECONDS))
    with_jobs = BatchItem.objects.filter(state=BatchItem.State.RUNNING).values("batch")
    unsettled = Batch.objects.filter(Q(state=Batch.State.RUNNING) | Q(pk__in=with_jobs))
    for number in unsettled.values_list("pk", flat=True):
        batch, running = batches.review(number)
        has_room = batch.state == Batch.State.RUNNING and running < batch.limit
        if has_room and Batch.objects.filter(stale, pk=number).exists():
            send(number, min(batch.limit - running, WORKERS))
