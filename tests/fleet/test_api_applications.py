"""The lookup, the feed, and the manual's client."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from tenancy import bus, credentials, restoring, tenants
from tenancy.connecting import connection_of
from tenancy.jobs import queue
from tenancy.models import Event, Tenant
from tenancy.provisioning import request_create
from tests.fleet.world import Api
from tests.support.processes import ROOT
from tests.support.scene import LiveScene
from tests.support.servers import wait_for


def test_a_lookup_gives_the_connection_only_while_the_tenant_is_active(postgres):
    api, route = Api("lookup:read", tenant=postgres.tenant), f"tenants/{postgres.slug}/lookup"

    def again(answer):
        return api.client.get(f"/api/v1/{route}/", headers={"If-None-Match": answer["ETag"]})

    first = api("GET", route)
    assert first.json()["connection"]["password"] == postgres.login.password
    assert first.json()["connection"] == connection_of(postgres.tenant)
    same = again(first)
    assert (same.status_code, same.content, same["ETag"]) == (304, b"", first["ETag"])
    for answer in (first, same):
        assert {"no-store", "private"} <= set(answer["Cache-Control"].split(", "))
    postgres.moved()
    found = again(first).json()["connection"]
    with psycopg.connect(found["url"]) as database:
        assert database.info.port == found["port"] == postgres.target.host.port
    for status, message in (("maintenance", "Back at 5"), ("suspended", "")):
        tenants.set_status(postgres.slug, status, message)
        shown = api("GET", route).json()
        assert (shown["status"], shown["message"], shown["connection"]) == (status, message, None)


def test_a_lookup_of_a_tenant_with_no_database_or_of_none(control):
    Tenant.objects.create(slug="new", status="provisioning")
    api = Api("lookup:read")
    assert api("GET", "tenants/new/lookup").json()["connection"] is None
    assert api("GET", "tenants/old/lookup").json()["error"]["code"] == "TENANCY_TENANT_NOT_FOUND"


def follow(api, cursor, limit):
    events = []
    while True:
        page = api("GET", f"events/?after={cursor}&limit={limit}").json()
        events, cursor = events + page["results"], page["cursor"]
        if not page["more"]:
            return events, cursor


def test_the_feed_and_redis_carry_the_same_events(sqlite, redis_server, settings):
    settings.XOLO_REDIS_URL = redis_server.url
    Tenant.objects.create(slug="other", status="active")
    api, own = Api("events:read"), Api("events:read", tenant=sqlite.tenant)
    start = api("GET", "events").json()["cursor"]
    with closing(redis_server.client().pubsub(ignore_subscribe_messages=True)) as channel:
        channel.subscribe("xolo.events")
        channel.get_message(timeout=5)
        sqlite.moved()
        bus.publish("benefits.changed", sqlite.slug)
        tenants.remove_tenant("other")
        published = [json.loads(channel.get_message(timeout=5)["data"]) for _ in range(6)]
    events, cursor = follow(api, start, 1000)
    assert [(event["event"], event.get("status", event.get("to"))) for event in events] == [
        ("tenant.changed", "maintenance"), ("tenant.changed", None), ("tenant.changed", "active"),
        ("database.moved", "two"), ("tenant.changed", None),
    ]  # fmt: skip
    assert events == [event for event in published if event["event"] != "benefits.changed"]
    assert follow(api, start, 1) == (events, cursor)
    assert follow(own, start, 2) == (events[:-1], cursor)


def test_a_gap_is_an_error_and_never_a_silence(control):
    api = Api("events:read")
    for _ in range(4):
        bus.publish(bus.TENANT_CHANGED, "acme")
    last = bus.last_number()
    Event.objects.filter(number=last - 1).delete()
    answers = [api("GET", f"events/?after={last + n}") for n in (-3, -2, -1, 0, 1)]
    assert [answer.status_code for answer in answers] == [410, 410, 200, 200, 410]
    assert answers[0].json()["error"]["code"] == "TENANCY_CURSOR_EXPIRED"


def test_a_cursor_from_before_a_restore_never_skips_the_events_since(control):
    api = Api("events:read")
    cursor = bus.last_number() + 2
    restoring.abandon_jobs()
    fresh = api("GET", "events").json()["cursor"]
    for _ in range(4):
        bus.publish(bus.TENANT_CHANGED, "acme")
    assert api("GET", f"events/?after={cursor}").status_code == 410
    assert len(follow(api, fresh, 3)[0]) == 4


def test_the_feed_has_every_status_of_a_new_tenant(sqlite_sites):
    api, start = Api("events:read"), bus.last_number()
    queue.inline(lambda: request_create("new"))
    assert [event["status"] for event in follow(api, start, 9)[0]] == ["provisioning", "active"]


def manuals_client():
    source = re.search(r"```python\n(import.*?)```", (ROOT / "docs/api.md").read_text(), re.S)[1]
    assert len([line for line in source.splitlines() if line.strip()]) < 35
    assert "django" not in source
    exec(source, defined := {})
    return defined["Tenant"]


@pytest.mark.parametrize("engine", ["postgres", "schema"])
def test_the_manuals_client_loses_no_write_in_a_cold_move_or_a_live_one(
    site_of, unique, xolo, engine
):
    scene = LiveScene(site_of(engine, "one"), site_of(engine, "two"), unique)
    token = credentials.issue_token("shop", ["lookup:read"])[1]
    client = manuals_client()(xolo.web().url, token, scene.slug)
    acknowledged, stop = [], threading.Event()

    def write():
        insert = "INSERT INTO orders (id, customer) VALUES (%s, 1) ON CONFLICT DO NOTHING"
        while not stop.wait(0.005):
            order = 1000 + len(acknowledged)
            client.run(lambda db, order=order: db.execute(insert, [order]), seconds=60)
            acknowledged.append(order)

    def keeps_writing():
        wanted = len(acknowledged) + 20
        wait_for(lambda: len(acknowledged) > wanted or (writer.done() and writer.result()))

    with ThreadPoolExecutor(1) as threads:
        writer = threads.submit(write)
        try:
            keeps_writing()
            assert scene.move(live=False, drop_source=True).state == "succeeded"
            keeps_writing()
            if engine == "postgres":
                scene.moved(scene.source)
                keeps_writing()
        finally:
            stop.set()
        writer.result()
    stored = client.run(lambda db: db.execute("SELECT id FROM orders WHERE id >= 1000").fetchall())
    assert sorted(order for (order,) in stored) == acknowledged
    with pytest.raises(psycopg.errors.UndefinedTable):
        client.run(lambda db: db.execute("SELECT FROM nowhere"))
    client.db.close()
