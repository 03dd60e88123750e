import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from tenancy.fleet import batches, health, schemas, work
from tenancy.jobs import queue
from tenancy.models import (
    Batch,
    BatchItem,
    Finding,
    Job,
    SchemaRecord,
    Server,
    ServerHealth,
    Tenant,
    TenantSchema,
)
from tests.fleet.world import member_of
from tests.tenancy.test_console import url

MODELS = [Batch, Finding, TenantSchema]


@pytest.fixture
def sent(monkeypatch):
    """The broker's messages."""
    messages = []

    def send_task(name, *arguments, queue=None):
        messages.append((name, *arguments))
        return True

    monkeypatch.setattr(queue, "send_task", send_task)
    return messages


def confirmation(page):
    return {"confirmed": re.search(r'name="confirmed" value="([^"]+)"', page.text)[1]}


def every_page():
    for model in MODELS:
        row, view = model.objects.filter().last(), f"tenancy.view_{model._meta.model_name}"
        yield from [(url(model, "changelist"), view), (url(row, "change"), view)]
        pages = admin.site.get_model_admin(model)
        yield from ((url(model, action.name), action.permission) for action in pages.list_actions)
        yield from ((url(row, action.name), action.permission) for action in pages.page_actions)


def test_every_page_needs_its_permission_and_no_get_changes_anything(fleet, sent):
    def everything():
        models = [*MODELS, BatchItem, Job, SchemaRecord, ServerHealth]
        return [list(model.objects.values()) for model in models]

    fleet.source.create("<script>")
    health.check(fleet.source.server)
    fleet.start()
    staff, client = User.objects.create_user("staff", is_staff=True), Client()
    client.force_login(staff)
    before = everything()
    for address, permission in every_page():
        staff.user_permissions.clear()
        assert (client.get(address).status_code, client.post(address).status_code) == (403, 403)
        staff.user_permissions.add(Permission.objects.get(codename=permission.split(".")[1]))
        page = client.get(address)
        assert page.status_code == 200, address
        assert "<script>.sqlite3" not in page.text
    assert (everything(), sent) == (before, [])


def test_a_drain_starts_only_from_the_plan_that_was_shown(fleet, console, sent):
    address = url(fleet.source.server, "drain")
    page = console.post(address, {"per_server": 4})
    assert fleet.slugs[0] in page.text
    console.post(
        address, {"per_server": 4, "drop_source": "on", "typed": "one"} | confirmation(page)
    )
    assert not Batch.objects.exists()

    console.post(address, {"per_server": 4} | confirmation(page))
    batch = Batch.objects.get()
    assert sent == [("tenancy.work_on_batch", batch.pk)] * 2
    console.post(url(batch, "pause"))
    work.take_turn(batch.pk)
    assert fleet.homes() == ["one"] * 4
    console.post(url(batch, "resume"))
    batch.options["move"]["drain_ms"] = 0
    batch.save(update_fields=["options"])
    work.take_turn(batch.pk)
    assert console.get(url(batch, "change")).text.count("verified.") == 4
    assert {job.actor for job in Job.objects.all()} == {"console:operator"}
    assert "drained" not in console.post(url(fleet.source.server, "reopen"), follow=True).text


def test_resuming_a_drain_takes_the_permissions_that_starting_it_does(fleet, sent):
    batch, client = batches.pause(fleet.start(drop_source=True).pk), member_of()
    for name, status in (("steer_batch", 403), ("move_tenant", 403), ("drop_tenant", 302)):
        client.user.user_permissions.add(Permission.objects.get(codename=name))
        assert client.post(url(batch, "resume")).status_code == status


def test_many_are_adopted_after_a_preview_and_then_migrated(sqlite_sites, console, sent):
    for name in ("eu-1", "eu-2", "us-1"):
        sqlite_sites[0].create(name)
    form = {"server": sqlite_sites[0].server.pk, "pattern": "*"}
    page = console.post(url(Tenant, "adopt_many"), form)
    assert ("Adopt 3 databases" in page.text, Tenant.objects.count()) == (True, 0)
    console.post(url(Tenant, "adopt_many"), form | confirmation(page))

    console.post(url(TenantSchema, "migrate"), {"pattern": "eu-*", "parallel": 2})
    work.take_turn(Batch.objects.get().pk)
    assert schemas.counts() == {"current": 2, "behind": 0, "failed": 0, "unknown": 1}
    page = console.get(url(TenantSchema, "changelist"), {"standing": "unknown"}).text
    assert ("us-1" in page, "eu-1" in page) == (True, False)


def test_more_tenants_take_no_more_queries(fleet, console):
    server = fleet.source.server

    def queries():
        health.check(server)
        batch = fleet.start()
        job = Job.objects.create(kind="move", state="failed")
        batch.items.update(job=job)
        schemas.refresh(Tenant.objects.all())
        requests = [(console.get, url(model, "changelist")) for model in MODELS]
        requests += [(console.get, url(row, "change")) for row in (batch, Server.objects.first())]
        requests += [(console.post, url(server, "drain"))]
        counts = []
        for send, address in requests:
            with CaptureQueriesContext(connection) as captured:
                assert send(address).status_code == 200
            counts.append(len(captured))
        return counts

    def lose(numbers):
        Tenant.objects.bulk_create(
            Tenant(slug=f"lost{n}", server=server, database=f"lost{n}") for n in numbers
        )

    lose(range(1))
    queries()
    few = queries()
    lose(range(1, 61))
    assert queries() == few
