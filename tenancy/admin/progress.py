"""How far a job has come, read from its row and its log, and what to do if it has failed."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

from django.utils import timezone
from django.utils.translation import gettext

from tenancy.errors import PreflightFailed
from tenancy.models import Job, LogEntry

COPYING = ["create", "schema", "copy", "sequences", "verify"]
# Before this much has been copied for this long, an estimate would be a guess.
ESTIMATE_AFTER_SHARE, ESTIMATE_AFTER = 0.01, timedelta(seconds=2)


def steps_of_move(job: Job) -> list[str]:
    if not job.options.get("live"):
        return ["lock", "preflight", "maintenance", "drain", "fence", *COPYING, "switch"]
    hold = ["hold"] if job.options.get("hold") else []
    return ["lock", "preflight", "snapshot", *COPYING, "replicate", *hold, "cutover", "switch"]


# By kind of job, its steps up to the point of no return. Any other step shows once it has begun.
EXPECTED_STEPS: dict[str, Callable[[Job], list[str]]] = {
    "move": steps_of_move,
    "create": lambda job: ["create", "migrate", "activate"],
    "migrate": lambda job: ["migrate"],
    "drop": lambda job: ["check", "fence", "unregister"],
    "drop_copy": lambda job: ["check", "drop"],
}


class Step(NamedTuple):
    name: str
    # done, running, failed, cancelled or waiting
    state: str
    took: timedelta | None = None


class Copying(NamedTuple):
    tables_copied: int
    rows: int
    # None where a table's size is unknown.
    percent: int | None
    left: timedelta | None


def steps(job: Job, log: Sequence[LogEntry]) -> list[Step]:
    begun = [(entry.data["step"], entry.at) for entry in log if "step" in entry.data]
    stopped_at = next((e.data["failed_step"] for e in log if "failed_step" in e.data), None)
    ends = [at for _, at in begun[1:]] + [job.finished_at or timezone.now()]
    found: dict[str, Step] = {}
    for number, ((name, began), end) in enumerate(zip(begun, ends, strict=False), 1):
        if name == stopped_at or name in job.problems:
            state = "cancelled" if job.cancel_requested and name == stopped_at else "failed"
        else:
            state = "running" if number == len(begun) and not job.ended else "done"
        # A live move may come back to a step. Its last turn is the one that counts.
        found[name] = Step(name, state, end - began)
    if not (job.ended or job.error or job.committed) and job.kind in EXPECTED_STEPS:
        for name in EXPECTED_STEPS[job.kind](job):
            found.setdefault(name, Step(name, "waiting"))
    return list(found.values())


def copying(job: Job, taken: Sequence[Step]) -> Copying:
    rows = sum(table["rows"] for table in job.progress)
    to_copy = [table for table in job.progress if table["state"] != "copied"]
    copied = len(job.progress) - len(to_copy)
    # Estimates are the server's statistics, which a table may have outgrown.
    remaining = sum(max(0, table["estimate"] - table["rows"]) for table in to_copy)
    if to_copy and not remaining:
        return Copying(copied, rows, None, None)
    share = rows / (rows + remaining) if to_copy else 1
    took = next((s.took for s in taken if (s.name, s.state) == ("copy", "running")), None)
    if to_copy and took and took > ESTIMATE_AFTER and share > ESTIMATE_AFTER_SHARE:
        return Copying(copied, rows, int(100 * share), took * remaining / rows)
    return Copying(copied, rows, int(100 * share), None)


def next_thing(job: Job) -> str:
    """For a job that has left nothing behind. Otherwise `Job.advice` says what is still to do."""
    if job.state != Job.State.FAILED or job.committed or not job.settled:
        return ""
    if job.error_code == PreflightFailed.code:
        return gettext("Nothing was changed. Mend each blocker, then move the tenant again.")
    return gettext("Mend the cause, then start it again from the tenant's page.")
