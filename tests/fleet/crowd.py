"""Many tenants like one real one, and the queries that each page then costs."""

import secrets
from copy import copy

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from beneficios.configuration.fingerprints import fingerprints
from beneficios.models import Program, Revision
from tenancy.models import Job, KeptCopy, LogEntry, Tenant
from tests.fleet.world import routes

FILTERED = [
    "/admin/tenancy/tenant/?q=shop7", "/admin/tenancy/tenant/?status__exact=active&o=-3",
    "/admin/tenancy/job/?q=shop7", "/admin/tenancy/job/?state__exact=failed",
    "/admin/tenancy/logentry/?q=acme", "/admin/tenancy/logentry/?level__exact=info",
    "/admin/tenancy/logentry/?level__exact=error", "/admin/beneficios/benefit/?q=only",
    "/admin/search/?find=shop", "/admin/search/?find=nothing",
    "/api/v1/tenants/?limit=500", "/api/v1/tenants/?after=shop9&status=active",
    "/api/v1/jobs/?limit=500", "/api/v1/jobs/?tenant=acme", "/api/v1/copies/?limit=500",
    "/api/v1/plans/?limit=500", "/api/v1/tenants/acme/log/?limit=500", "/api/v1/events/?after=0",
]  # fmt: skip


def clone(row, **changes):
    """Unsaved, and with values of its own wherever one must be unique."""
    twin = copy(row)
    twin.pk = None
    for field in row._meta.fields:
        if field.unique and field.get_internal_type() == "CharField" and not field.null:
            setattr(twin, field.name, secrets.token_hex(8))
    for name, value in changes.items():
        setattr(twin, name, value)
    return twin


def add_crowd(model, server, numbers):
    """Each new tenant gets a copy of the model tenant's latest row of every kind."""
    model.refresh_from_db()
    names = [f"shop{number}" for number in numbers]
    crowd = Tenant.objects.bulk_create(
        (clone(model, slug=name, database=name, server=server) for name in names), 500
    )
    for relation in Tenant._meta.related_objects:
        rows, key = relation.related_model._default_manager, relation.field.name
        if sample := rows.filter(**{key: model}).order_by("pk").last():
            twins = (clone(sample, **{key: each}, tenant_slug=each.slug) for each in crowd)
            rows.bulk_create(twins, 500)
    jobs = list(Job.objects.filter(tenant__pk__gte=crowd[0].pk))
    kept, line = KeptCopy.objects.first(), LogEntry.objects.last()
    KeptCopy.objects.bulk_create((clone(kept, job=job, name=job.tenant_slug) for job in jobs), 500)
    LogEntry.objects.bulk_create((clone(line, tenant_slug=name) for name in names), 500)
    # Or the resolver's next refresh would publish every one of them again.
    known = fingerprints(crowd[0].pk, crowd[-1].pk)
    versions = Revision.objects.filter(tenant__pk__gte=crowd[0].pk).values_list("tenant", "pk")
    Program.objects.filter(tenant__pk__gte=crowd[0].pk).delete()
    Program.objects.bulk_create(
        (Program(tenant_id=pk, revision_id=last, fingerprint=known[pk]) for pk, last in versions),
        500,
    )


def addresses(tenant):
    walked = (route for route in routes() if route.pattern.startswith(("/admin/", "/api/")))
    return [*(route.address(tenant) for route in walked if route.pattern.endswith("/")), *FILTERED]


def queries_by_page(pages, user, secret):
    """Of those that answer a GET."""
    client = Client(headers={"Authorization": f"Bearer {secret}", "Host": "localhost"})
    client.force_login(user)
    counts = {}
    for page in pages:
        connection.queries_log.clear()
        with CaptureQueriesContext(connection) as queries:
            if client.get(page).status_code == 200:
                counts[page] = len(queries)
    return counts
