from argparse import ArgumentParser
from typing import Any

from tenancy.errors import InvalidInput
from tenancy.jobs import queue
from tenancy.management.base import XoloCommand, taking
from tenancy.models import Job
from tenancy.moves.live import request_cutover

LISTED = 50


def get_job(number: int) -> Job:
    if job := Job.objects.filter(pk=number).first():
        return job
    raise InvalidInput(f"there is no job {number}. `jobs list` shows the latest.")


class Command(XoloCommand):
    help = "List, follow and cancel jobs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subcommand = self.subcommands(parser)
        command = taking(subcommand, "job", type=int)
        subcommand("list", f"List the latest {LISTED} jobs.")
        command("show", "Show how a job is going, or how it ended.")
        command("cancel", "Roll back a job that has not switched yet.")
        command("cutover", "End the hold of a live move.")

    def do_cutover(self, job: int, **_: Any) -> None:
        request_cutover(get_job(job), self.actor)
        self.show(get_job(job).as_dict(), f"Asked job {job} to cut over.")

    def do_list(self, **_: Any) -> None:
        self.show_table(
            [job.as_dict() for job in Job.objects.all()[:LISTED]],
            ["job", "kind", "tenant", "state", "step", "settled"],
            "No jobs yet.",
        )

    def do_show(self, job: int, **_: Any) -> None:
        found = get_job(job)
        lines = [
            f'{found} of "{found.tenant_slug}": {found.state}'
            + ("" if found.ended or not found.step else f", at step {found.step}"),
            f"Lag: {found.lag_ms:,} ms" if found.lag_ms is not None else "",
            found.summary,
            found.error and f"{found.error_code}: {found.error}",
            *(f"Step {step} failed: {cause}" for step, cause in found.problems.items()),
            found.advice,
        ]
        self.show(found.as_dict(), "\n".join(filter(None, lines)))

    def do_cancel(self, job: int, **_: Any) -> None:
        queue.cancel(get_job(job), self.actor)
        self.show(get_job(job).as_dict(), f"Asked job {job} to roll back.")
