import logging
import os
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.db import OperationalError, connection

from beneficios.audit.broker import QUEUE as AUDIT_QUEUE
from tenancy.checks import check_stored_secrets
from tenancy.errors import InvalidInput
from tenancy.jobs.queue import QUEUE
from tenancy.management.base import XoloCommand
from xolo.startup import prepare_control_database
from xolo.supervisor import supervise


def services(bind: str, workers: int, job_workers: int) -> dict[str, list[str]]:
    celery = [sys.executable, "-m", "celery", "--quiet", "--app", "xolo.celery"]
    worker = [*celery, "worker", "--without-mingle", "--without-gossip", "--without-heartbeat"]
    return {
        "web": [
            sys.executable, "-m", "gunicorn", "--config", "python:xolo.gunicorn",
            "--bind", bind, "--workers", str(workers),
        ],
        "job worker": [*worker, "--hostname", "jobs@%h", "--queues", QUEUE, "-c", str(job_workers)],
        "task worker": [*worker, "--hostname", "tasks@%h", "--queues", "celery", "-c", "2"],
        "audit worker": [*worker, "--hostname", "audit@%h", "--queues", AUDIT_QUEUE, "-P", "solo"],
        "scheduler": [*celery, "beat"],
    }  # fmt: skip


class Command(XoloCommand):
    help = "Run the console, the Celery workers and the scheduler."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--bind", metavar="HOST:PORT", default="127.0.0.1:8000", help="default: %(default)s"
        )
        parser.add_argument(
            "--workers", type=int, metavar="N", default=2, help="web processes (default: 2)"
        )
        parser.add_argument(
            "--job-workers",
            type=int,
            metavar="N",
            default=2,
            help="jobs to run at once (default: 2)",
        )

    def say(self, text: str) -> None:
        if settings.XOLO_JSON_LOGS:
            logging.getLogger("xolo.serve").info("%s", text)
        else:
            super().say(text)

    def do_command(self, bind: str, workers: int, job_workers: int, **_: Any) -> None:
        if min(workers, job_workers) < 1:
            raise InvalidInput("--workers and --job-workers must be at least 1.")
        self.check()
        try:
            connection.ensure_connection()
        except OperationalError as error:
            # Payments are answered from the last good snapshot until it is back.
            self.say(f"The control database is out of reach. Starting without it.\n{error}")
        else:
            prepare_control_database(self.say)
            # Not a refusal: once a key is lost, the console is where to save passwords again.
            for problem in check_stored_secrets():
                self.say(f"WARNING {problem.msg}")
        connection.close()
        hosts = " ".join([*settings.ALLOWED_HOSTS, bind.rpartition(":")[0]])
        self.say(f"Starting the console at http://{bind}/admin/. Ctrl-C stops it.")
        # In a checkout, the processes would otherwise find Xolo only from its own folder.
        path = os.pathsep.join(filter(None, [sys.path[0], os.environ.get("PYTHONPATH")]))
        supervise(
            services(bind, workers, job_workers),
            # The checks have just run, and Celery would run them again in each process.
            {
                **os.environ,
                "XOLO_ALLOWED_HOSTS": hosts,
                "PYTHONPATH": path,
                "CELERY_SKIP_CHECKS": "1",
            },
            self.say,
            # A move can take an hour, and payments must be answered meanwhile.
            slowest="job worker",
        )
