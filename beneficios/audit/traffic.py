"""Answers by the hour, over every tenant and host, for the console's first page."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db.models import F, Sum
from django.utils import timezone

from beneficios.audit.batches import Row
from beneficios.models import Traffic

HOUR = timedelta(hours=1)
HOURS_KEPT = 24


class Hour(NamedTuple):
    start: datetime
    answered: int
    latency_us: int


def count(source_id: int, rows: Iterable[Row]) -> None:
    """Call while the source's account is locked, so that nobody else writes these rows."""
    latencies = defaultdict(list)
    for row in rows:
        latencies[int(row.decided_at.timestamp()) // 3600].append(row.latency_us)
    for hour, each in latencies.items():
        key = {"source_id": source_id, "hour": datetime.fromtimestamp(hour * 3600, UTC)}
        if not Traffic.objects.filter(**key).update(
            answered=F("answered") + len(each), latency_us=F("latency_us") + sum(each)
        ):
            Traffic.objects.create(**key, answered=len(each), latency_us=sum(each))


def forget_old() -> None:
    old = Traffic.objects.filter(hour__lt=timezone.now() - HOURS_KEPT * HOUR)
    if old.exists():
        old.delete()


def last_day() -> list[Hour]:
    latest = timezone.now().replace(minute=0, second=0, microsecond=0)
    starts = [latest - HOUR * back for back in reversed(range(HOURS_KEPT))]
    totals = Traffic.objects.values_list("hour").annotate(Sum("answered"), Sum("latency_us"))
    hours = {start: Hour(start, int(answered), int(latency)) for start, answered, latency in totals}
    return [hours.get(start, Hour(start, 0, 0)) for start in starts]
