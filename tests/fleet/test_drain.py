import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import pytest
from django.db import connection
from django.utils import timezone

from tenancy import servers
from tenancy.errors import InvalidInput, NoServerAvailable, WrongState
from tenancy.fleet import batches, drain, work
from tenancy.fleet.placement import make_plan
from tenancy.jobs import queue
from tenancy.jobs.run import Run
from tenancy.models import Batch, Job, KeptCopy, Server, Tenant, TenantSize
from tenancy.moves.move import Move, request_move
from tenancy.moves.options import MoveOptions
from tenancy.provisioning import request_create
from tenancy.tenants import adopt_tenant, set_status
from tests.fleet.conftest import Fleet
from tests.support.processes import faulty
from tests.support.production import Production
from tests.support.servers import wait_for
from tests.support.sites import SqliteSite


def test_every_tenant_arrives_on_every_engine(any_fleet):
    batch = any_fleet.drain(drop_source=True)
    assert (batch.state, batch.counts()["succeeded"]) == ("succeeded", 3), batches.summary(batch)
    assert any_fleet.homes() == ["two"] * 3
    assert not KeptCopy.objects.exists()
    any_fleet.assert_whole()


@pytest.mark.parametrize("engine", ["postgres", "schema", "mysql"])
def test_tenants_that_share_a_role_move_side_by_side(site_of, unique, monkeypatch, engine):
    fleet = Fleet(site_of(engine, "one"), site_of(engine, "two"), unique, 2)
    fleet.source.sql(f"CREATE USER {unique}_reports", fleet.slugs[0])
    for slug in fleet.slugs:
        fleet.source.sql(f"GRANT SELECT ON orders TO {unique}_reports", slug)
    step, record, both = Run.step, Run.record, threading.Barrier(2, timeout=30)

    def together(run, name, message):
        step(run, name, message)
        if name == "create":
            both.wait()

    def slowly(run, server, kind, *arguments):
        time.sleep(0.05 * (kind == "role"))
        record(run, server, kind, *arguments)

    monkeypatch.setattr(Run, "step", together)
    monkeypatch.setattr(Run, "record", slowly)
    batch = fleet.drain()
    assert batch.state == "succeeded", list(batch.items.values_list("note"))


def test_a_drain_can_be_live(postgres_sites, unique):
    fleet = Fleet(*postgres_sites, unique, 2)
    assert fleet.drain(limit=None, live=True, max_pause_ms=5000).state == "succeeded"
    assert {job.result["proof"]["outcome"] for job in Job.objects.all()} == {"match"}
    fleet.assert_whole()


def test_the_command_shows_its_plan_and_then_follows_it(fleet, xolo, tmp_path, pg_one):
    SqliteSite("three", tmp_path / "three")
    servers.update_server("three", None, None, max_tenants=1)
    servers.add_server("other-engine", pg_one.url(), pg_one.password)
    plan = xolo("servers", "drain", "one", "--dry-run", "--json").json()["plan"]
    assert Counter(each["to"] for each in plan) == {"two": 3, "three": 1}
    assert all(each["size_bytes"] for each in plan)
    assert (Batch.objects.count(), fleet.homes()) == (0, ["one"] * 4)

    refused = xolo("servers", "drain", "one", "--to", "other-engine", status=1)
    assert "never changes a tenant's engine" in refused.stderr
    result = xolo("servers", "drain", "one", "--drain-ms", "0", "--json").json()
    assert (result["state"], result["counts"]["succeeded"]) == ("succeeded", 4)
    assert dict(Tenant.objects.values_list("slug", "server__name")) == {
        each["tenant"]: each["to"] for each in plan
    }
    assert "drained" in xolo("servers", "list").stdout


@pytest.mark.parametrize("seed", range(5))
def test_a_plan_keeps_to_capacity_engine_and_names_and_balances_bytes(control, seed):
    chance = random.Random(seed)

    def server(name, version="PostgreSQL 15.4", **fields):
        return Server.objects.create(name=name, version=version, **fields)

    source, namesake = server("source"), server("namesake", max_tenants=9)
    open_ended = [server("a"), server("b", "PostgreSQL 18.0")]
    server("older", "PostgreSQL 14.1"), server("schemas", engine="postgres_schema")
    Tenant.objects.create(slug="squatter", server=namesake, database="t0")
    for number in range(60):
        tenant = Tenant.objects.create(slug=f"t{number}", server=source, database=f"t{number}")
        size = 10**6 if number == 0 else chance.randrange(1, 10**6)
        TenantSize.objects.create(tenant=tenant, bytes=size, measured_at=timezone.now())

    plan = make_plan(source, None, {})
    shares = {share.server: share for share in plan.shares}
    assert (shares.keys(), shares[namesake].tenants) == ({namesake, *open_ended}, 8)
    assert (plan.placements[0].slug, plan.placements[0].target) == ("t0", open_ended[0])
    assert abs(shares[open_ended[0]].size - shares[open_ended[1]].size) < 10**5


def test_mariadb_is_not_drained_into_mysql(control):
    source, target = (
        Server.objects.create(name=name, engine="mysql", version=f"{name} 10.11.2")
        for name in ("MariaDB", "MySQL")
    )
    with pytest.raises(NoServerAvailable, match="another engine"):
        make_plan(source, target, {})


def test_a_drain_that_can_move_nobody_changes_nothing(fleet):
    servers.update_server("two", None, None, max_tenants=0)
    with pytest.raises(NoServerAvailable, match="free slot"):
        fleet.start()
    for bad in ({"limit": 0}, {"live": True}, {"to": fleet.source.server}):
        with pytest.raises(InvalidInput):
            fleet.start(**bad)
    assert not Batch.objects.exists()


def test_failures_do_not_stop_the_rest_and_resuming_plans_them_again(fleet, xolo):
    servers.update_server("two", None, None, max_tenants=3)
    fleet.target.create(fleet.slugs[0])
    failed = xolo("servers", "drain", "one", "--drain-ms", "0", status=1)
    assert "already exists" in failed.stdout
    assert "no suitable server has a free slot" in failed.stdout
    assert fleet.homes() == ["one", "two", "two", "one"]
    fleet.assert_whole()

    servers.update_server("two", None, None, max_tenants=4)
    for file in fleet.target.folder.glob(f"{fleet.slugs[0]}.*"):
        file.unlink()
    assert "4 succeeded" in xolo("batches", "resume", Batch.objects.get().pk).stdout


def test_a_server_takes_no_tenant_while_it_drains_and_is_not_chosen_afterwards(fleet):
    one = fleet.source.server
    stray = fleet.target.create_shop("stray")
    adopt_tenant("stray", fleet.target.server, *stray)
    batch = batches.pause(fleet.start().pk)
    for attempt in (
        partial(adopt_tenant, "new", one, *fleet.source.create_shop("new")),
        partial(queue.inline, partial(request_create, "made", one)),
        partial(queue.inline, partial(request_move, "stray", one, MoveOptions())),
    ):
        with pytest.raises(NoServerAvailable, match="being drained"):
            attempt()
    with pytest.raises(WrongState, match="batches cancel"):
        drain.reopen(one)

    work.inline(batches.resume(batch))
    assert queue.inline(partial(request_create, "first")).target.name == "two"
    assert queue.inline(partial(request_create, "named", one)).state == "succeeded"
    drain.reopen(one)
    assert queue.inline(partial(request_create, "second")).target.name == "one"


def test_a_tenant_that_was_arriving_or_held_is_moved_once_it_is_free(fleet, monkeypatch):
    monkeypatch.setattr(queue, "send", lambda job_id: None)
    adopt_tenant("late", fleet.target.server, *fleet.target.create_shop("late"))
    options = MoveOptions(drain_ms=0, drop_source=True)
    arriving = queue.in_background(partial(request_move, "late", fleet.source.server, options))

    def say(line):
        if line.startswith("Waiting"):
            queue.run_if_queued(arriving.pk)

    assert work.inline(fleet.start(), say=say).counts()["succeeded"] == 5
    assert not fleet.source.server.tenants.exists()


def test_two_drains_into_one_server_share_its_limit(fleet, tmp_path, monkeypatch):
    other = Fleet(SqliteSite("three", tmp_path / "three"), fleet.target, "other", 4)
    perform, inside, most = Move.perform, [], []

    def watched(move):
        inside.append(move)
        most.append(len(inside))
        perform(move)
        inside.remove(move)

    def run(batch):
        with closing(connection):
            return work.inline(batch).state

    monkeypatch.setattr(Move, "perform", watched)
    started = [each.start(3, fleet.target.server, drain_ms=200) for each in (fleet, other)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, started)) == ["succeeded"] * 2
    assert max(most) == 3


def test_pausing_lets_the_move_under_way_finish_and_cancelling_opens_the_server(fleet):
    batches.set_state(fleet.start(), Batch.State.FAILED)
    batch = fleet.start(limit=1)
    assert work.inline(batch, say=lambda _: batches.pause(batch.pk)).state == "paused"
    assert fleet.homes().count("two") == 1
    assert batches.cancel(batch.pk).counts()["skipped"] == 3
    assert servers.intake(fleet.source.server) == "open"
    with pytest.raises(WrongState):
        batches.resume(batch)


def test_a_failed_after_switch_command_pauses_the_drain(fleet, settings):
    settings.XOLO_AFTER_SWITCH_COMMAND = "false"
    batch = fleet.drain(limit=1, drop_source=True)
    [closed] = Tenant.objects.filter(status="maintenance")
    assert (batch.state, fleet.homes().count("two")) == ("paused", 1)
    assert f'failed for tenant "{closed}"' in batch.why_paused
    work.sweep()
    assert Batch.objects.get().state == "paused"

    settings.XOLO_AFTER_SWITCH_COMMAND = "true"
    set_status(closed.slug, "active")
    assert work.inline(batches.resume(batch)).state == "succeeded"
    fleet.assert_whole()


def test_only_a_database_with_clients_waits_for_their_requests(postgres_sites, unique):
    fleet = Fleet(*postgres_sites, unique, 2)
    with closing(fleet.source.connect(fleet.slugs[0])):
        fleet.drain(drain_ms=None)
    waits = [job.log.get(data__step="drain").message for job in Job.objects.order_by("tenant_slug")]
    assert [message.split()[0] for message in waits] == ["Waiting", "Nobody"]


def test_ctrl_c_pauses_and_rolls_back(fleet, xolo):
    drainer = xolo.start("servers", "drain", "one", "--drain-ms", "60000", "--per-server", "2")
    wait_for(lambda: Job.objects.filter(step="drain").count() == 2)
    drainer.signal(signal.SIGINT)
    assert "is paused" in drainer.wait(1).stderr
    assert Batch.objects.get().counts()["waiting"] == 4
    fleet.assert_whole()


@pytest.mark.parametrize("point", ["copy", "activate"])
def test_the_same_command_carries_on_after_a_kill(fleet, xolo, point):
    command = ("servers", "drain", "one", "--drain-ms", "0")
    faulty(xolo, "SIGKILL", point, *command).wait(-signal.SIGKILL)
    Job.objects.update(lease_expires_at=timezone.now())
    xolo(*command)
    assert (Batch.objects.get().state, fleet.homes()) == ("succeeded", ["two"] * 4)
    fleet.assert_whole()


def test_a_worker_goes_back_to_its_queue_between_turns(fleet, monkeypatch):
    sent = []
    monkeypatch.setattr(queue, "send_task", lambda name, number, queue: sent.append(number))
    monkeypatch.setattr(work, "TURN_SECONDS", 0.1)
    batch = work.in_background(fleet.start(limit=1, drain_ms=150))
    turns = 0
    while sent:
        work.take_turn(sent.pop())
        turns += 1
    assert (turns, batches.get_batch(batch.pk).state) == (4, "succeeded")


@pytest.mark.slow
def test_killing_a_worker_in_mid_drain_loses_nothing(postgres_sites, redis_server, unique):
    one, two = postgres_sites
    logins = dict(one.create_shop(f"{unique}_{number}") for number in range(6))
    acknowledged, stop = {name: [] for name in logins}, threading.Event()

    def write():
        """As clients that keep the old address, until the fence refuses them."""
        while not stop.wait(0.05):
            name = random.choice(list(logins))
            with suppress(one.Error):
                note = str(time.monotonic_ns())
                one.sql(f"INSERT INTO orders (customer, note) VALUES (1, '{note}')", name)
                acknowledged[name].append(note)

    with Production(one.host, redis_server, XOLO_LEASE_SECONDS="4") as production:
        production.add_server("one", one.host)
        production.add_server("two", two.host)
        production.adopt("one", logins)
        victim, _ = production.start_worker(), production.start_worker()
        production.start_scheduler()
        with ThreadPoolExecutor() as pool:
            pool.submit(write)
            try:
                production.run("servers", "drain", "one", "--drop-source", "--background")
                running = "SELECT count(*) FROM tenancy_job WHERE state = 'running'"
                fenced = "SELECT 1 FROM tenancy_journalentry WHERE kind = 'database'"
                wait_for(lambda: production.sql(fenced) and production.sql(running) == [(4,)])
                victim.kill()
                wait_for(lambda: production.sql("SELECT finished_at FROM tenancy_batch")[0][0], 120)
            finally:
                stop.set()
        result = production.run("batches", "show", "1", "--json").json()
        assert (result["state"], result["counts"]["succeeded"]) == ("succeeded", 6), result
        assert production.sql("SELECT 1 FROM tenancy_logentry WHERE operation ~ 'recover'")
        assert production.sql("SELECT DISTINCT status FROM tenancy_tenant") == [("active",)]
    assert any(acknowledged.values())
    for name, login in logins.items():
        arrived = {note for (note,) in two.sql("SELECT note FROM orders", name, login)}
        assert {"first", *acknowledged[name]} <= arrived
    assert not logins.keys() & one.databases()
