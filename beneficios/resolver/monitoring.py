"""/readyz and /metrics. They answer while the databases are down, which is when they are asked."""

import time
from collections.abc import Iterator
from itertools import accumulate

from django.http import HttpRequest, HttpResponse
from django.views.decorators.cache import never_cache
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from beneficios.audit import tally
from beneficios.errors import KeyRefused, NotReady
from beneficios.resolver import service
from beneficios.resolver.views import refusal
from tenancy.fleet.metrics import fleet_metrics
from tenancy.models.tokens import bearer_secret, digest_of


class HostMetrics:
    """Of every web process that runs, or has run, on this host."""

    def collect(self) -> Iterator[Metric]:
        cells, in_queues, versions = tally.host_totals(service.running().outbox.folder)
        bounds = [*(str(bound / 1e6) for bound in tally.BUCKETS), "+Inf"]
        yield HistogramMetricFamily(
            "resolver_latencia_seconds",
            "Time to answer a payment, from its key to its JSON.",
            list(zip(bounds, accumulate(cells[tally.FIRST_BUCKET :]), strict=True)),
            cells[tally.LATENCY_US] / 1e6,
        )
        yield CounterMetricFamily("auditoria_encoladas", "Audit rows queued.", cells[tally.QUEUED])
        yield CounterMetricFamily(
            "auditoria_perdidas", "Audit rows lost, anywhere on their way.", cells[tally.LOST]
        )
        yield GaugeMetricFamily(
            "auditoria_en_cola", "Audit rows that the broker has yet to take.", in_queues
        )
        gauge = GaugeMetricFamily(
            "configuracion_version", "The oldest version that a process serves.", labels=["tenant"]
        )
        for slug, version in sorted(versions.items()):
            gauge.add_metric([slug], version)
        yield gauge


@never_cache
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        service.running().snapshot()
    except NotReady as error:
        return refusal(error)
    return HttpResponse("ok\n", "text/plain")


@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        tokens = service.running().snapshot().metrics_tokens
    except NotReady as error:
        return refusal(error)
    digest = digest_of(bearer_secret(request.headers.get("Authorization", "")))
    if tokens.get(digest, 0) <= time.time():
        return refusal(KeyRefused("send a token from `tokens create NAME --scope metrics:read`."))
    text = generate_latest(HostMetrics()) + generate_latest(fleet_metrics)
    return HttpResponse(text, CONTENT_TYPE_PLAIN_0_0_4)
