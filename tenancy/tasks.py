from celery import shared_task

from tenancy.jobs import queue


@shared_task(name="tenancy.run_job", ignore_result=True)
def run_job(job_id: int) -> None:
    queue.run_if_queued(job_id)


@shared_task(name="tenancy.sweep", ignore_result=True)
def sweep() -> None:
    queue.sweep()
