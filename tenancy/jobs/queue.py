"""Getting jobs to the processes that run them."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.db.models.functions import Now
from django.utils.module_loading import import_string

from tenancy.conf import conf
from tenancy.errors import WrongState
from tenancy.jobs import lineage
from tenancy.jobs.kinds import JobKind
from tenancy.jobs.lease import Lease
from tenancy.jobs.run import Watcher
from tenancy.jobs.runner import CancelSource, execute, recover
from tenancy.models import Event, Job, LogEntry, Tenant
from tenancy.models.jobs import RESTORED

# Its own queue, so that an hour-long move never delays recovery or an application's tasks.
QUEUE = "xolo-jobs"
KEEP_EVENTS = timedelta(days=7)

logger = logging.getLogger(__name__)


def create(kind: type[JobKind], tenant: Tenant | None, actor: str, **fields: Any) -> Job:
    """Call inside the transaction that locked the tenant. The job holds it from here on."""
    if tenant:
        fields |= {
            "tenant_slug": tenant.slug,
            "previous_status": tenant.status,
            "previous_message": tenant.message,
        }
    job = Job.objects.create(
        kind=kind.name, tenant=tenant, actor=actor, lineage=lineage.current(), **fields
    )
    if tenant:
        tenant.held_by = job
        tenant.save(update_fields=["held_by"])
    return job


def in_background(request: Callable[[], Job]) -> Job:
    with transaction.atomic():
        job = request()
        transaction.on_commit(partial(send, job.pk))
    return job


def inline(
    request: Callable[[], Job], watcher: Watcher | None = None, cancels: CancelSource = nullcontext
) -> Job:
    """Run the job in this process. Must not be called inside a transaction."""
    # Claimed as it is saved, so that no worker runs it later if this process dies first.
    with transaction.atomic(durable=True):
        lease = Lease.claim(request().pk)
    assert lease
    return execute(lease, watcher, cancels)


def send(job_id: int) -> None:
    Job.objects.filter(pk=job_id).update(sent_at=Now())
    send_task("tenancy.run_job", job_id, queue=QUEUE)


def send_task(name: str, *arguments: object, queue: str | None = None) -> bool:
    """Whether the broker took it. The sweep sends jobs and batches again."""
    from kombu.exceptions import OperationalError

    app = import_string(conf.CELERY_APP or "celery.current_app")
    try:
        app.send_task(name, arguments, queue=queue, retry=False, ignore_result=True)
    except (OperationalError, OSError) as error:
        logger.warning("The broker did not take %s%s: %s", name, list(arguments), error)
        return False
    return True


def run_if_queued(job_id: int) -> None:
    if lease := Lease.claim(job_id):
        execute(lease)


def cancel(job: Job, actor: str = "") -> None:
    if RESTORED in job.settling:
        raise WrongState(f"{job} cannot be cancelled. {job.problems[RESTORED]} {job.advice}")
    with transaction.atomic():
        unfinished = Job.objects.filter(pk=job.pk, state__in=[Job.State.QUEUED, Job.State.RUNNING])
        if not unfinished.filter(committed=False).update(cancel_requested=True):
            raise WrongState(
                f"{job} has ended or has passed its point of no return, so it cannot be cancelled."
            )
        LogEntry.objects.create(
            tenant_slug=job.tenant_slug,
            job=job,
            actor=actor,
            operation="job.cancel",
            message=f"Asked to cancel {job}.",
        )
    # A job that no worker has claimed has nothing to undo, and must not wait for one.
    run_if_queued(job.pk)


def sweep() -> None:
    """Brokers lose messages and workers die. This makes up for both."""
    recover()
    stale = Now() - timedelta(seconds=conf.LEASE_SECONDS)
    unclaimed = Job.objects.filter(Q(sent_at=None) | Q(sent_at__lt=stale), state=Job.State.QUEUED)
    for job_id in unclaimed.order_by("pk").values_list("pk", flat=True):
        send(job_id)
    old = Event.objects.filter(at__lt=Now() - KEEP_EVENTS)
    if old.exists():
        old.delete()
