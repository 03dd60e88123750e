from celery import shared_task

from tenancy.fleet import health, schemas, work
from tenancy.jobs import queue


@shared_task(name="tenancy.run_job", ignore_result=True)
def run_job(job_id: int) -> None:
    queue.run_if_queued(job_id)


@shared_task(name="tenancy.sweep", ignore_result=True)
def sweep() -> None:
    queue.sweep()
    work.sweep()


@shared_task(name="tenancy.work_on_batch", ignore_result=True)
def work_on_batch(number: int) -> None:
    work.take_turn(number)


# With a limit, because a server that hangs in mid-answer would keep the worker for ever.
@shared_task(name="tenancy.check_health", ignore_result=True, time_limit=900)
def check_health() -> None:
    health.check_due()


@shared_task(name="tenancy.read_schemas", ignore_result=True)
def read_schemas() -> None:
    schemas.refresh(schemas.standings())
