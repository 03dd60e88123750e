"""The fleet's Prometheus metrics. They come from the control database, so every host's agree."""

import logging
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import BigIntegerField, Count, Q, Sum
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from tenancy import tenant_schema
from tenancy.fleet import schemas
from tenancy.jobs.lease import EXPIRED
from tenancy.models import Batch, BatchItem, Finding, Job, Server, ServerHealth, Tenant
from tenancy.models.jobs import RESTORED
from tenancy.servers import closed_servers

PAUSE_BUCKETS_MS = (50, 100, 250, 500, 1000, 2500, 5000, 15_000, 60_000, 300_000, 1_800_000)
# The longest that a scrape waits for the control database.
PATIENCE_SECONDS = 1
# A reading that a scrape gave up on is still good for the next one.
FRESH_SECONDS = 120

# Each has its labels' values, then its number.
Rows = Iterable[tuple[Any, ...]]

logger = logging.getLogger(__name__)


def gauge(name: str, meaning: str, labels: list[str], rows: Rows) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for *values, number in rows:
        if number is not None:
            family.add_metric([str(value) for value in values], float(number))
    return family


def jobs() -> Iterator[Metric]:
    counted = list(Job.objects.order_by().values_list("kind", "state").annotate(Count("pk")))
    unfinished = [row for row in counted if row[1] in (Job.State.QUEUED, Job.State.RUNNING)]
    yield gauge("xolo_jobs", "Jobs that are queued or running.", ["kind", "state"], unfinished)
    ended = CounterMetricFamily("xolo_jobs_ended", "Jobs that ended.", labels=["kind", "state"])
    for kind, state, count in sorted(set(counted) - set(unfinished)):
        ended.add_metric([kind, state], count)
    yield ended
    untended = Q(finished_at__isnull=False) | Q(settling__has_key=RESTORED) | EXPIRED
    stuck = Job.objects.filter(untended, settled=False).count()
    yield GaugeMetricFamily("xolo_jobs_unsettled", "Jobs that recovery has yet to settle.", stuck)
    unended = Batch.objects.filter(state__in=Batch.UNFINISHED).order_by()
    states = unended.values_list("kind", "state").annotate(Count("pk"))
    yield gauge("xolo_batches", "Unfinished drains and migrations.", ["kind", "state"], states)
    items = BatchItem.objects.filter(batch__in=unended).order_by()
    progress = items.values_list("batch__kind", "state").annotate(Count("pk"))
    yield gauge("xolo_batch_tenants", "Their tenants.", ["kind", "state"], progress)


def pauses() -> Metric:
    family = HistogramMetricFamily(
        "xolo_move_pause_seconds", "How long each move paused its tenant.", labels=["method"]
    )
    buckets = {str(bound): Count("pk", filter=Q(ms__lte=bound)) for bound in PAUSE_BUCKETS_MS}
    for method, *counts, total_ms in (
        Job.objects.filter(kind="move", committed=True, result__has_key="pause_ms")
        .annotate(method=KT("result__method"), ms=Cast(KT("result__pause_ms"), BigIntegerField()))
        .order_by()
        .values_list("method")
        .annotate(**buckets, all=Count("pk"), total=Sum("ms"))
    ):
        bounds = [*(str(bound / 1000) for bound in PAUSE_BUCKETS_MS), "+Inf"]
        family.add_metric([method], list(zip(bounds, counts, strict=True)), float(total_ms) / 1000)
    return family


def capacity() -> Iterator[Metric]:
    def per_server(name: str, meaning: str, rows: Rows) -> Metric:
        return gauge(f"xolo_server_{name}", meaning, ["server"], rows)

    servers, closed = list(Server.objects.with_load()), closed_servers()
    yield per_server("tenants", "Slots in use.", [(each, each.load) for each in servers])
    yield per_server("max_tenants", "Its limit.", [(each, each.max_tenants) for each in servers])
    yield per_server("closed", "1 after a drain.", [(each, each.pk in closed) for each in servers])
    housed = Tenant.objects.filter(server__isnull=False).order_by().values_list("server__name")
    yield per_server("bytes", "The size of its tenants.", housed.annotate(Sum("size__bytes")))
    checks = ServerHealth.objects.filter(checked_at__isnull=False).select_related("server")
    yield per_server("up", "1 if the last check reached it.", [(c, c.reachable) for c in checks])
    times = [(each, each.checked_at and each.checked_at.timestamp()) for each in checks]
    yield per_server("check_timestamp_seconds", "When it was last checked.", times)


def tenants() -> Iterator[Metric]:
    statuses = Tenant.objects.order_by().values_list("status").annotate(Count("pk"))
    yield gauge("xolo_tenants", "Tenants by status.", ["status"], statuses)
    found = Finding.objects.order_by().values_list("server__name", "kind").annotate(Count("pk"))
    yield gauge("xolo_findings", "What the health check found.", ["server", "kind"], found)
    if tenant_schema.has_migrations():
        counts = schemas.counts().items()
        yield gauge("xolo_tenant_schemas", "Tenants by migrations.", ["standing"], counts)


def read() -> tuple[float, list[Metric]]:
    connection.close_if_unusable_or_obsolete()
    try:
        return time.monotonic(), [*jobs(), pauses(), *capacity(), *tenants()]
    except DatabaseError as error:
        logger.warning("Cannot read the fleet's metrics: %s", error)
        connection.close()
        return time.monotonic(), []


class FleetMetrics:
    """Read on a thread of its own: a scrape must be answered while the control database hangs."""

    def __init__(self) -> None:
        self._reader = ThreadPoolExecutor(1, thread_name_prefix="xolo-metrics")
        self._reading: Future[tuple[float, list[Metric]]] | None = None
        self._last: tuple[float, list[Metric]] = (0, [])

    def collect(self) -> Iterator[Metric]:
        if not self._reading or self._reading.done():
            if self._reading and not self._reading.exception():
                self._last = self._reading.result()
            self._reading = reading = self._reader.submit(read)
            if wait([reading], PATIENCE_SECONDS).done:
                self._last = reading.result()
        read_at, families = self._last
        is_fresh = bool(families) and time.monotonic() - read_at < FRESH_SECONDS
        yield GaugeMetricFamily("xolo_control_up", "1 if the control database answers.", is_fresh)
        yield from families if is_fresh else ()


fleet_metrics = FleetMetrics()
