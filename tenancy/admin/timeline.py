"""A tenant's log, newest first, with each job's lines folded into one event."""

from itertools import groupby
from typing import NamedTuple

from tenancy.models import Job, LogEntry

LINES_READ = 200
EVENTS_SHOWN = 12


class Event(NamedTuple):
    job: Job | None
    # The line that says how it ended, or else the latest.
    headline: LogEntry
    lines: list[LogEntry]


def timeline(slug: str) -> list[Event]:
    log = LogEntry.objects.filter(tenant_slug=slug).exclude(operation__endswith=".table")
    latest = list(log.order_by("-id")[:LINES_READ])
    jobs = Job.objects.brief().in_bulk({e.job_id for e in latest if e.job_id})
    events = []
    for _, group in groupby(latest, lambda entry: entry.job_id or -entry.pk):
        lines = list(group)
        headline = next((entry for entry in lines if "outcome" in entry.data), lines[0])
        events.append(Event(jobs.get(headline.job_id), headline, lines[::-1]))
    return events[:EVENTS_SHOWN]
