"""A batch's rows: which tenant goes next, what became of each, pausing and resuming.

Every change is made under a lock on the batch's row, so any number of processes can work on one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar, TypeVar

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from tenancy.errors import InvalidInput, WrongState, XoloError
from tenancy.jobs.lease import Lease
from tenancy.models import Batch, BatchItem, Job, LogEntry

MOST_AT_ONCE = 32
Item = BatchItem.State


class NotYet(Exception):
    """The item stays waiting."""


class BatchKind(ABC):
    name: ClassVar[str]
    # How often a job is started whose process keeps dying.
    attempts: ClassVar[int] = 1

    def __init__(self, batch: Batch) -> None:
        self.batch = batch

    def startable(self, waiting: QuerySet[BatchItem]) -> QuerySet[BatchItem]:
        return waiting

    def reason_to_skip(self, item: BatchItem) -> str:
        return "" if item.tenant else "It is no longer registered."

    @abstractmethod
    def request(self, item: BatchItem) -> Job: ...

    def reason_to_pause(self, ended: Job) -> str:
        return ""

    @abstractmethod
    def permissions(self) -> list[str]:
        """What starting it takes in the console. Resuming starts jobs too."""

    def lock_for_resuming(self) -> "BatchKind":
        return lock(self.batch.pk)

    def retry(self) -> None:
        self.batch.items.filter(state=Item.FAILED).update(state=Item.WAITING, attempts=0, note="")


Kind = TypeVar("Kind", bound=type[BatchKind])
KINDS: dict[str, type[BatchKind]] = {}


def register(kind: Kind) -> Kind:
    KINDS[kind.name] = kind
    return kind


def check_limit(limit: int) -> int:
    if not 1 <= limit <= MOST_AT_ONCE:
        raise InvalidInput(f"between 1 and {MOST_AT_ONCE} tenants can be worked on at once.")
    return limit


def get_batch(number: int) -> Batch:
    if batch := Batch.objects.select_related("server").filter(pk=number).first():
        return batch
    raise InvalidInput(f"there is no batch {number}. `batches list` shows the latest.")


def lock(number: int) -> BatchKind:
    """Call inside a transaction."""
    # An update, because SQLite has no SELECT FOR UPDATE.
    Batch.objects.filter(pk=number).update(state=F("state"))
    batch = Batch.objects.get(pk=number)
    return KINDS[batch.kind](batch)


def add_items(batch: Batch, items: Iterable[BatchItem]) -> None:
    listed = list(items)
    for item in listed:
        item.batch = batch
    BatchItem.objects.bulk_create(listed, batch_size=2000)


def log(batch: Batch, verb: str, message: str, actor: str, level: str = "info") -> None:
    LogEntry.objects.create(
        operation=f"{batch.kind}.{verb}",
        message=message,
        actor=actor,
        level=level,
        data={"batch": batch.pk},
    )


def set_state(batch: Batch, state: Batch.State, why_paused: str = "") -> None:
    batch.state, batch.why_paused = state, why_paused
    finished_at = Now() if batch.ended else None
    Batch.objects.filter(pk=batch.pk).update(
        state=state, why_paused=why_paused, finished_at=finished_at
    )


def set_item(item: BatchItem, state: BatchItem.State, note: str = "") -> None:
    item.state, item.note = state, note
    item.save(update_fields=["state", "note", "job", "attempts"])


def catch_up(kind: BatchKind) -> int:
    """Note the jobs that have ended, and return how many have not."""
    batch, running = kind.batch, 0
    for item in batch.items.filter(state=Item.RUNNING).select_related("job").defer("job__progress"):
        job = item.job
        assert job
        if not job.ended:
            running += 1
            continue
        if (reason := kind.reason_to_pause(job)) and batch.state == Batch.State.RUNNING:
            set_state(batch, Batch.State.PAUSED, reason)
            log(batch, "pause", f"Paused {batch}. {reason}", batch.actor, LogEntry.Level.ERROR)
        interrupted = job.result.get("interrupted") and item.attempts < kind.attempts
        put_off = job.state == Job.State.CANCELLED and batch.state == Batch.State.PAUSED
        if job.state == Job.State.SUCCEEDED:
            set_item(item, Item.SUCCEEDED, job.advice)
        elif (interrupted or put_off) and job.settled and not job.committed:
            set_item(item, Item.WAITING)
        else:
            set_item(item, Item.FAILED, f"{job.error_code}: {job.error}")
    return running


def conclude_if_done(batch: Batch) -> None:
    if batch.state != Batch.State.RUNNING:
        return
    counts = batch.counts()
    if not (counts[Item.WAITING] or counts[Item.RUNNING]):
        set_state(batch, Batch.State.FAILED if counts[Item.FAILED] else Batch.State.SUCCEEDED)
        level = LogEntry.Level.ERROR if counts[Item.FAILED] else LogEntry.Level.INFO
        log(batch, "end", summary(batch), batch.actor, level)


def summary(batch: Batch) -> str:
    counted = ", ".join(f"{n:,} {state}" for state, n in batch.counts().items() if n)
    where = f' of server "{batch.server}"' if batch.server else ""
    text = f"{str(batch).capitalize()}{where}: {batch.state}. Tenants: {counted or 'none'}."
    return f"{text} {batch.why_paused}".strip()


def start_next(number: int) -> Lease | None:
    """The next tenant's job, claimed as it is saved. None if none may start now."""
    with transaction.atomic(durable=True):
        kind = lock(number)
        batch, running = kind.batch, catch_up(kind)
        if batch.state != Batch.State.RUNNING or running >= batch.limit:
            return None
        # A tenant that another job holds keeps its place in the line.
        free = batch.items.filter(state=Item.WAITING).exclude(
            tenant__held_by__state__in=[Job.State.QUEUED, Job.State.RUNNING]
        )
        waiting = kind.startable(free).select_related("tenant", "target")
        while item := waiting.first():
            if reason := kind.reason_to_skip(item):
                set_item(item, Item.SKIPPED, reason)
                continue
            try:
                with transaction.atomic():
                    item.job = kind.request(item)
            except NotYet:
                return None
            except XoloError as error:
                set_item(item, Item.FAILED, str(error))
                continue
            item.attempts += 1
            set_item(item, Item.RUNNING)
            return Lease.claim(item.job.pk)
        conclude_if_done(batch)
        return None


def review(number: int) -> tuple[Batch, int]:
    """The batch, brought up to date, and how many of its jobs are running."""
    with transaction.atomic():
        kind = lock(number)
        running = catch_up(kind)
        conclude_if_done(kind.batch)
    return kind.batch, running


def pause(number: int, actor: str = "") -> Batch:
    """Jobs that are under way finish."""
    with transaction.atomic():
        batch = lock(number).batch
        if batch.ended:
            raise WrongState(f"{batch} has ended, so there is nothing to pause.")
        if batch.state == Batch.State.RUNNING:
            set_state(batch, Batch.State.PAUSED)
            log(batch, "pause", f"Paused {batch}.", actor)
    return batch


def resume(batch: Batch, actor: str = "") -> Batch:
    """Go on, and try the tenants that failed again. Pass the batch to `work` afterwards."""
    with transaction.atomic():
        kind = KINDS[batch.kind](batch).lock_for_resuming()
        batch = kind.batch
        if batch.state in (Batch.State.SUCCEEDED, Batch.State.CANCELLED):
            raise WrongState(f"{batch} has ended as {batch.state}. Start a new one.")
        # While it is still paused, so that a failure that came before cannot pause it again.
        catch_up(kind)
        kind.retry()
        set_state(batch, Batch.State.RUNNING)
        log(batch, "resume", f"Resumed {batch}.", actor)
    return batch


def cancel(number: int, actor: str = "") -> Batch:
    """Jobs that are under way finish, and nothing is undone. A drain's server opens again."""
    with transaction.atomic():
        batch = lock(number).batch
        if batch.ended:
            raise WrongState(f"{batch} has ended, so there is nothing to cancel.")
        batch.items.filter(state=Item.WAITING).update(state=Item.SKIPPED)
        if batch.server:
            # An earlier drain that failed would keep it closed too.
            batch.server.drains.update(closes_server=False)
        set_state(batch, Batch.State.CANCELLED)
        log(batch, "cancel", f"Cancelled {batch}.", actor)
    return batch
