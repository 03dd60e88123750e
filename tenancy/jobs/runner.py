"""A job's whole life. Failure, cancellation and crash recovery all end in `settle`."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial

from django.db import connection
from django.db.models.functions import Now

from tenancy.engines.spares import Spares
from tenancy.errors import Cancelled, EngineError, LeaseLost, XoloError, describe
from tenancy.jobs import journal, lineage
from tenancy.jobs.kinds import KINDS, JobKind
from tenancy.jobs.lease import EXPIRED, Lease
from tenancy.jobs.run import Run, Watcher
from tenancy.models import Job, LogEntry, Tenant
from tenancy.models.jobs import RESTORED

logger = logging.getLogger(__name__)

# Given a run's `cancel`, arranges for it to be called while the block lasts.
CancelSource = Callable[[Callable[[], None]], AbstractContextManager[object]]


def prepare(lease: Lease, watcher: Watcher | None, spares: Spares) -> JobKind:
    job = Job.objects.get(pk=lease.job_id)
    kind = KINDS[job.kind]
    return kind(Run(job, lease, kind.operation, watcher or Watcher(), spares))


def execute(
    lease: Lease,
    watcher: Watcher | None = None,
    cancels: CancelSource = nullcontext,
    spares: Spares | None = None,
) -> Job:
    """Run a claimed job to its end, and return it as it ended."""
    if spares is None:
        with closing(Spares()) as own:
            return execute(lease, watcher, cancels, own)
    kind = prepare(lease, watcher, spares)
    run = kind.run
    if run.job.cancel_requested:
        run.cancel()
    with closing(run), cancels(run.cancel), lease.heartbeat(run.cancel, run.interrupt, spares):
        failure = None
        try:
            run.stop_if_cancelled()
            lineage.require_unbroken(run.job)
            kind.perform()
        except Exception as error:
            # A cancellation cuts the connections, and what they then raise is not the cause.
            failure = Cancelled("it was cancelled.") if run.cancelled.is_set() else error
            run.forget_sessions()
        run.begin_settling()
        if failure and not isinstance(failure, XoloError):
            logger.error("%s failed", run.job, exc_info=failure)
        if failure and not run.job.committed:
            record_failure(kind, failure)
        settle(kind)
    return run.job


def recover(watcher: Watcher | None = None) -> list[Job]:
    """Settle every job whose lease has run out."""
    recovered = []
    for job_id in Job.objects.filter(EXPIRED).order_by("pk").values_list("pk", flat=True):
        if lease := Lease.take_over(job_id):
            kind = prepare(lease, watcher, Spares())
            # One job's trouble must not keep the others' tenants waiting.
            try:
                take_over(kind)
            except LeaseLost:
                continue
            except Exception:
                logger.exception("Cannot recover %s", kind.job)
                connection.close_if_unusable_or_obsolete()
            recovered.append(kind.job)
    return recovered


def take_over(kind: JobKind) -> None:
    run, job = kind.run, kind.job
    if lineage.is_broken(job):
        lineage.set_aside(run)
        return
    if job.settling.pop(RESTORED, None):
        run.lease.update(settling=job.settling)
    heartbeat = run.lease.heartbeat(run.cancel, run.interrupt, run.spares)
    with closing(run.spares), closing(run), heartbeat:
        run.begin_settling()
        if not job.ended:
            silence = f"its process died or stalled during step {job.step or 'lock'}."
            run.log(run.line(f"Recovering {job}: {silence}", "recover", LogEntry.Level.WARNING))
            for server in filter(None, (job.source, job.target)):
                # Opening a server ends the job's old sessions. The steps that need it report it.
                with suppress(EngineError):
                    run.engine(server)
            if not (job.committed or job.error):
                cause = Cancelled if job.cancel_requested else XoloError
                job.result["interrupted"] = not job.cancel_requested
                run.lease.update(result=job.result)
                record_failure(kind, cause(f"{silence} Nothing was lost; start it again."))
        settle(kind)


def record_failure(kind: JobKind, error: Exception) -> None:
    """Before the rollback, so that the cause survives a crash during it."""
    run, job = kind.run, kind.job
    refused = isinstance(error, kind.refusals)
    job.error_code = error.code if refused and isinstance(error, XoloError) else kind.failure.code
    job.error = describe(error)
    job.cancel_requested = isinstance(error, Cancelled)
    cause = getattr(error, "code", type(error).__name__)
    run.log(
        run.line(
            f"{job.error_code}: {job.error}",
            level=LogEntry.Level.ERROR,
            code=job.error_code,
            cause=cause,
            failed_step=job.step,
            outcome="failed",
        ),
        error_code=job.error_code,
        error=job.error,
        cancel_requested=job.cancel_requested,
    )


def settle(kind: JobKind) -> None:
    """Backwards before the commit, forwards after it. What fails is left for the next recovery."""
    run, job = kind.run, kind.job
    is_certain = job.committed or kind.resolve_doubt()
    if job.committed:
        kind.complete()
        job.state = Job.State.FAILED if kind.has_failed() else Job.State.SUCCEEDED
    else:
        if is_certain:
            roll_back(kind)
        job.state = Job.State.CANCELLED if job.cancel_requested else Job.State.FAILED
    unfinished = job.journal.filter(state=journal.OPEN).exists()
    job.settled = not unfinished and not job.problems.keys() - kind.left_to_the_operator
    if job.committed and not job.finished_at:
        summary = kind.summary()
        run.log(run.line(summary, outcome=job.state), summary=summary)
    with run.lease.transaction(
        state=job.state,
        settled=job.settled,
        finished_at=job.finished_at or Now(),
        # Expired at once, so that recovery can go on with whatever is left.
        lease_holder="",
        lease_expires_at=Now(),
    ):
        if job.committed:
            Tenant.objects.filter(held_by=job).update(held_by=None)
    job.refresh_from_db()


def roll_back(kind: JobKind) -> None:
    """The source first: the tenant must not wait for a target that may be down."""
    run = kind.run
    held = Tenant.objects.filter(held_by=run.job)
    fenced = run.job.journal.filter(kind="fence").exists() and not run.attempt_step(
        "unfence", "Lifting the fence.", partial(journal.lift_fences, run)
    )
    if not fenced and held.exists():
        with run.lease.transaction():
            kind.restore_tenant()
    journal.stop_replication(run)
    if run.job.journal.filter(kind__in=["database", "role"]).exists():
        run.attempt_step("discard", "Removing what was created.", kind.discard)
    # A tenant whose database is still fenced stays held, so that nobody can activate it.
    with run.lease.transaction(slot=None):
        if not fenced:
            held.update(held_by=None)
