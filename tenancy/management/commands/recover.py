from argparse import ArgumentParser
from contextlib import closing
from typing import Any

from tenancy.errors import RecoveryIncomplete
from tenancy.jobs import lineage
from tenancy.jobs.runner import recover
from tenancy.management.base import Failure, XoloCommand, add_json
from tenancy.management.terminal import Terminal
from tenancy.models import Job


class Command(XoloCommand):
    help = "Settle every job whose lease has run out: back before its switch, forward after it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--nothing-was-lost",
            action="store_true",
            help="also settle the jobs from before a failover of the control database",
        )
        add_json(parser)

    def do_command(self, nothing_was_lost: bool, **_: Any) -> None:
        if nothing_was_lost:
            lineage.vouch()
        with closing(Terminal(self.stderr)) as terminal:
            jobs = recover(terminal)
        for job in Job.objects.filter(state=Job.State.RUNNING).exclude(lease_holder=""):
            self.say(f"Left {job} alone: its lease lasts until {job.lease_expires_at:%H:%M:%S %Z}.")
        document: dict[str, object] = {"jobs": [job.as_dict() for job in jobs]}
        if stuck := [job for job in jobs if not job.settled]:
            causes = (f"{job}: {' '.join(job.problems.values())} {job.advice}" for job in stuck)
            message = "\n".join(
                ["some jobs are not settled yet. Mend the cause and run this again.", *causes]
            )
            raise Failure(RecoveryIncomplete.code, message, document)
        lines = [f'Settled {job} of "{job.tenant_slug}": {job.state}.' for job in jobs]
        self.show(document, "\n".join(lines) or "Nothing to recover.")
