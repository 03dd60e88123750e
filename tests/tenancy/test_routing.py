"""What an application sees: the context manager, the router, the middleware and the task base."""

import time
from functools import partial

import pytest
from django.db import IntegrityError, OperationalError, connections, transaction
from django.http import HttpResponse, StreamingHttpResponse
from django.test import Client
from django.urls import path

from tenancy import bus, tenants
from tenancy.errors import TenantContextError, TenantNotFound, TenantUnavailable
from tenancy.jobs import queue
from tenancy.models import Tenant
from tenancy.provisioning import request_create
from tenancy.routing import current_tenant, tenant
from tenancy.routing.pool import pool
from tests.support.notes.models import Note
from tests.support.servers import wait_for
from xolo.celery import app as celery


def texts():
    return list(Note.objects.order_by("pk").values_list("text", flat=True))


def show(request):
    return HttpResponse(" ".join(texts()) if request.tenant else "no tenant")


def stream(request):
    return StreamingHttpResponse(texts()[-1] for _ in range(2))


def outlast_the_drain(request):
    request.META["meanwhile"]()
    Note.objects.create(text="too late")


def fail(request):
    raise request.META["error"]


urlpatterns = [
    path("", show),
    path("stream", stream),
    path("slow", outlast_the_drain),
    path("fail", fail),
]


def make(site, slug):
    queue.inline(partial(request_create, slug, site.server))
    with tenant(slug):
        Note.objects.create(text=slug)
    return slug


@pytest.fixture
def pair(sqlite_sites):
    return [make(sqlite_sites[0], slug) for slug in ("acme", "globex")]


@pytest.fixture
def site(settings):
    settings.ROOT_URLCONF = __name__
    settings.MIDDLEWARE = ["tenancy.routing.TenantMiddleware"]
    settings.ALLOWED_HOSTS = ["*"]
    settings.XOLO_TENANT_DOMAIN = "shops.test"
    return Client()


def test_tenant_data_outside_a_tenant_raises(pair):
    with pytest.raises(TenantContextError):
        texts()
    with pytest.raises(TenantNotFound), tenant("nobody"):
        pass


def test_blocks_nest_and_a_row_cannot_cross_to_another_tenant(pair):
    with tenant("acme"):
        note = Note.objects.last()
        with tenant("globex"):
            assert texts() == ["welcome", "globex"]
            with pytest.raises(TenantContextError):
                note.save()
        assert texts() == ["welcome", "acme"]


def test_a_transaction_rolls_back_in_the_tenants_database(pair):
    with tenant("acme") as inside:
        with transaction.atomic(using=inside.alias):
            Note.objects.all().delete()
            transaction.set_rollback(True, using=inside.alias)
        assert len(texts()) == 2


def test_a_tenant_in_maintenance_cannot_be_entered(pair):
    tenants.set_status("acme", Tenant.Status.MAINTENANCE, "Stocktaking")
    with pytest.raises(TenantUnavailable, match="Stocktaking"), tenant("acme"):
        pass


def test_idle_connections_are_bounded(pair, settings):
    settings.XOLO_IDLE_CONNECTIONS = 1
    used = []
    for slug in pair:
        with tenant(slug):
            texts()
            used.append(current_tenant().connection)
    assert [each.connection is None for each in used] == [True, False]
    assert list(connections) == ["default"]


def test_the_middleware_finds_the_tenant_by_host_name_or_header(pair, site):
    tenants.set_hostname("globex", "Globex.Example.com")
    for headers, expected in [
        ({"host": "acme.shops.test:8000"}, b"welcome acme"),
        ({"host": "globex.example.com"}, b"welcome globex"),
        ({"x-tenant": "globex"}, b"welcome globex"),
        ({"host": "acme.shops.test", "x-tenant": "globex"}, b"welcome acme"),
        ({}, b"no tenant"),
    ]:
        assert site.get("/", headers=headers).content == expected
    assert site.get("/", headers={"x-tenant": "nobody"}).status_code == 404
    assert site.get("/stream", headers={"x-tenant": "acme"}).getvalue() == b"acmeacme"


def test_a_warm_request_asks_the_control_database_nothing(pair, site, django_assert_num_queries):
    def ask():
        return site.get("/", headers={"host": "api.example.com", "x-tenant": "acme"}).text

    bus.follower.stop()
    ask()
    with django_assert_num_queries(0):
        assert ask() == "welcome acme"
    tenants.set_hostname("globex", "api.example.com")
    assert ask() == "welcome globex"


def test_the_middleware_answers_for_a_closed_tenant(pair, site):
    tenants.set_status("acme", Tenant.Status.MAINTENANCE, "<b>Back soon</b>")
    response = site.get("/", headers={"x-tenant": "acme"})
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert (response.text, response["Content-Type"][:10]) == ("<b>Back soon</b>", "text/plain")
    tenants.set_status("acme", Tenant.Status.SUSPENDED)
    assert site.get("/", headers={"x-tenant": "acme"}).status_code == 403


def test_a_request_that_meets_the_fence_gets_503_and_the_next_one_the_new_server(
    sites, site, xolo, unique
):
    make(sites[0], unique)
    move = partial(xolo, "move_tenant", unique, "--to", "two", "--drain-ms", "0")
    assert site.get("/slow", headers={"x-tenant": unique}, meanwhile=move).status_code == 503
    assert site.get("/", headers={"x-tenant": unique}).text == f"welcome {unique}"


@pytest.mark.parametrize(("error", "status"), [(OperationalError, 503), (IntegrityError, 500)])
def test_near_a_cutover_only_an_error_that_a_fence_could_cause_gets_503(pair, site, error, status):
    Tenant.objects.update(cutover=Tenant.Cutover.NEAR)
    site.raise_request_exception = False
    assert site.get("/fail", headers={"x-tenant": "acme"}, error=error()).status_code == status


@pytest.mark.parametrize("with_redis", [False, True])
def test_another_process_follows_a_move_and_closes_its_old_connections(
    sqlite_sites, xolo, settings, redis_server, with_redis
):
    settings.XOLO_CONNECTION_GRACE_SECONDS = 1
    settings.XOLO_REDIS_URL = url = redis_server.url if with_redis else ""
    make(sqlite_sites[0], "acme")
    with tenant("acme") as inside:
        texts()
        old = inside.connection
    xolo("move_tenant", "acme", "--to", "two", "--drain-ms", "0", XOLO_REDIS_URL=url)
    wait_for(lambda: old.connection is None)
    with tenant("acme") as inside:
        Note.objects.create(text="after")
        assert inside.route.server == "two"
    pool.close_idle("acme")


@pytest.mark.slow
def test_a_task_waits_out_maintenance_on_a_real_worker(pair, xolo, sqlite_sites):
    def stored(slug):
        return sqlite_sites[0].sql("SELECT text FROM notes_note WHERE id > 2", f"{slug}.sqlite3")

    tenants.set_status("acme", Tenant.Status.MAINTENANCE)
    for slug in pair:
        celery.send_task("notes.write", [slug, "queued"])
    xolo.serve()
    wait_for(lambda: stored("globex"), 60)
    time.sleep(0.5)
    assert stored("acme") == []
    tenants.set_status("acme", Tenant.Status.ACTIVE)
    assert wait_for(lambda: stored("acme"), 60) == [("queued",)]
