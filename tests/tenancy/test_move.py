"""What a move promises, on every engine."""

import itertools
import threading
import time
from contextlib import closing, suppress
from functools import partial

import pytest

from tenancy import bus, tenants
from tenancy.dropping import request_copy_drop
from tenancy.errors import InvalidInput, NoServerAvailable, TenantLocked
from tenancy.jobs import queue
from tenancy.models import Event, Job, KeptCopy, Server, Tenant
from tests.support.servers import wait_for


def test_the_steps_run_in_order_and_are_logged(scene):
    job = scene.moved()

    assert [entry.data["step"] for entry in scene.log("database.move.step")] == [
        "lock", "preflight", "maintenance", "drain", "fence", "create", "schema", "copy",
        "sequences", "verify", "switch", "invalidate", "keep_target", "activate", "publish",
        "keep_source", "release_slot",
    ]  # fmt: skip
    tables = {entry.data["table"]: entry.data["rows"] for entry in scene.log("database.move.table")}
    assert tables == job.result["rows"] == {"customers": 3, "orders": 3}
    assert scene.log().filter(operation="database.move").count() == 2
    assert Event.objects.get(name=bus.DATABASE_MOVED).data == {"from": "one", "to": "two"}
    scene.assert_lives_on(scene.target)
    scene.assert_no_secret_in()


def test_the_tenant_is_in_maintenance_with_the_message_until_the_switch(scene):
    seen = []

    def look():
        seen.append((scene.tenant.status, scene.tenant.message, scene.tenant.server.name))

    scene.moved(message="Back soon", at=dict.fromkeys(["preflight", "drain", "switch"], look))
    assert seen == [("active", "", "one"), *2 * [("maintenance", "Back soon", "one")]]
    assert scene.tenant.message == ""


@pytest.mark.parametrize(("status", "message"), [("suspended", ""), ("maintenance", "Stocktaking")])
def test_a_closed_tenant_returns_to_its_state(sqlite, status, message):
    tenants.set_status(sqlite.slug, status, message)
    sqlite.moved(message="Moving")
    sqlite.assert_lives_on(sqlite.target, status)
    assert sqlite.tenant.message == message


def test_drop_source_drops_it(scene):
    assert scene.moved(drop_source=True).result["source_dropped"] is True
    assert scene.database not in scene.source.databases()
    assert not KeptCopy.objects.exists()
    scene.assert_lives_on(scene.target)


def test_a_kept_copy_blocks_the_way_back_until_it_is_dropped(scene):
    scene.moved()
    copy = KeptCopy.objects.get()
    back = scene.move(to=scene.source)
    assert back.error_code == "TENANCY_TENANT_MOVE_FAILED"
    assert f"copies drop {copy.pk}" in back.error

    with pytest.raises(InvalidInput, match="type its name"):
        queue.inline(partial(request_copy_drop, copy, "yes"))
    assert queue.inline(partial(request_copy_drop, copy, scene.database)).state == "succeeded"
    scene.moved(to=scene.source, drop_source=True)
    scene.assert_lives_on(scene.source)


def test_an_existing_database_on_the_target_is_never_touched(scene):
    scene.target.create(scene.slug)
    scene.target.sql("CREATE TABLE theirs (id integer)", scene.database)
    job = scene.move()
    assert job.state == "failed"
    assert "already exists" in job.error
    assert not scene.log("database.move.step").filter(data__step="maintenance").exists()
    assert scene.target.sql("SELECT count(*) FROM theirs", scene.database) == [(0,)]


def test_a_database_that_appears_on_the_target_during_the_move_survives(scene):
    def squat():
        scene.target.create_database(scene.database)
        scene.target.sql("CREATE TABLE theirs (id integer)", scene.database)

    assert scene.move(at={"create": squat}).state == "failed"
    assert scene.target.sql("SELECT count(*) FROM theirs", scene.database) == [(0,)]
    scene.target_before.add(scene.database)
    scene.assert_lives_on(scene.source)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE orders SET note = 'First' WHERE id = 1", "orders has the same number of rows"),
        ("UPDATE orders SET note = NULL WHERE id = 3", "different checksum"),
        ("DELETE FROM orders WHERE id = 2", "orders has 3 rows on the source and 2 in the copy"),
        ("CREATE INDEX extra ON orders (id, customer)", "schema differs"),
    ],
)
def test_damage_to_the_copy_fails_the_move(scene, damage, complaint):
    job = scene.move(at={"verify": lambda: scene.target.sql(damage, scene.staged())})
    assert (job.state, job.error_code) == ("failed", "TENANCY_TENANT_MOVE_FAILED")
    assert complaint in job.error
    assert scene.log().get(level="error").data["cause"] == "TENANCY_VERIFICATION_FAILED"
    scene.assert_lives_on(scene.source)


def test_no_acknowledged_write_is_lost_by_clients_that_know_nothing_of_xolo(scene):
    acknowledged, numbers, stop = [], itertools.count(), threading.Event()

    def write(login):
        while not stop.wait(0.002):
            with (
                suppress(scene.source.Error),
                closing(scene.source.connect(scene.database, login)) as connection,
            ):
                while not stop.wait(0.002):
                    name = f"w{next(numbers)}"
                    connection.cursor().execute(f"INSERT INTO customers (name) VALUES ('{name}')")
                    acknowledged.append(name)

    writers = [threading.Thread(target=write, args=[login]) for login in (None, scene.login) * 2]
    for writer in writers:
        writer.start()
    try:
        wait_for(lambda: len(acknowledged) > 20)
        scene.moved()
        time.sleep(0.2)
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    arrived = {name for (name,) in scene.target.sql("SELECT name FROM customers", scene.database)}
    assert set(acknowledged) <= arrived
    scene.assert_lives_on(scene.target)


def test_a_connection_from_before_the_move_cannot_write_to_the_kept_source(scene):
    with closing(scene.source.connect(scene.database)) as stale:
        stale.cursor().execute("UPDATE orders SET note = note")
        scene.moved()
        with pytest.raises(scene.source.Error):
            stale.cursor().execute("DELETE FROM orders")


def test_a_full_target_is_refused_before_anything_happens(sqlite):
    Server.objects.filter(name="two").update(max_tenants=0)
    assert "is full" in sqlite.blockers()
    with pytest.raises(NoServerAvailable):
        sqlite.move()
    assert not Job.objects.exists()
    sqlite.assert_lives_on(sqlite.source)


def test_a_tenant_cannot_be_activated_or_removed_while_a_job_holds_it(sqlite):
    def interfere():
        with pytest.raises(TenantLocked, match="is held by move"):
            tenants.set_status(sqlite.slug, Tenant.Status.ACTIVE)
        with pytest.raises(TenantLocked):
            tenants.remove_tenant(sqlite.slug)

    sqlite.moved(at={"copy": interfere})


def test_a_move_to_the_same_server_is_refused(sqlite):
    job = sqlite.move(to=sqlite.source)
    assert (job.error_code, "already on" in job.error) == ("TENANCY_PREFLIGHT_FAILED", True)
    sqlite.assert_lives_on(sqlite.source)


@pytest.mark.parametrize("step", ["drain", "copy", "switch"])
def test_a_cancelled_move_rolls_back(scene, step):
    job = scene.move(drain_ms=1, at={step: lambda: queue.cancel(Job.objects.get())})
    assert job.state == "cancelled"
    scene.assert_lives_on(scene.source)
