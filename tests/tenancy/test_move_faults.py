"""Whatever breaks, the tenant ends up whole and writable on exactly one server."""

import signal
from pathlib import Path

import pytest

from tenancy import bus, tenants
from tenancy.errors import EngineError, WrongState
from tenancy.jobs import journal, queue
from tenancy.models import Job, KeptCopy, Tenant
from tenancy.moves import move
from tests.support.marks import slow_for
from tests.support.processes import faulty, stopped_at
from tests.support.scene import recover_now
from tests.support.servers import wait_for

BEFORE_THE_SWITCH = [
    "lock", "preflight", "maintenance", "drain", "fence", "journal-fence", "create",
    "journal-database", "schema", "copy", "rows", "sequences", "verify", "switch",
]  # fmt: skip
AFTER_THE_SWITCH = [
    "invalidate",
    "activate",
    "publish",
    "keep_target",
    "drop_source",
    "release_slot",
]
NEARLY_REPEATED = {
    "lock", "preflight", "drain", "create", "schema", "copy", "sequences", "publish", "keep_target",
}  # fmt: skip


@pytest.mark.parametrize("point", slow_for(NEARLY_REPEATED, BEFORE_THE_SWITCH + AFTER_THE_SWITCH))
def test_a_killed_mover_is_recovered(scene, xolo, point):
    mover = faulty(xolo, "SIGKILL", point, *scene.command, "--drop-source").wait(-signal.SIGKILL)
    [job] = recover_now()
    if point in AFTER_THE_SWITCH:
        assert (job.state, job.result["source_dropped"]) == ("succeeded", True)
        assert scene.database not in scene.source.databases()
        scene.assert_lives_on(scene.target)
    else:
        assert (job.state, job.error_code) == ("failed", "TENANCY_TENANT_MOVE_FAILED")
        scene.assert_lives_on(scene.source)
    scene.assert_no_secret_in(mover.stderr)


def test_a_mover_killed_while_it_creates_roles_or_keeps_the_source(postgres, xolo):
    faulty(xolo, "SIGKILL", "journal-role", *postgres.command).wait(-signal.SIGKILL)
    recover_now()
    postgres.assert_lives_on(postgres.source)
    faulty(xolo, "SIGKILL", "keep_source", *postgres.command).wait(-signal.SIGKILL)
    recover_now()
    postgres.assert_lives_on(postgres.target)
    assert postgres.database in postgres.source.databases()


@pytest.mark.parametrize("point", ["unfence", "discard"])
def test_recovery_itself_can_be_killed(scene, xolo, point):
    faulty(xolo, "SIGKILL", "switch", *scene.command).wait(-signal.SIGKILL)
    Job.objects.update(lease_expires_at=Job.objects.get().created_at)
    faulty(xolo, "SIGKILL", point, "recover").wait(-signal.SIGKILL)
    recover_now()
    scene.assert_lives_on(scene.source)


def test_recovery_never_drops_the_source_while_the_target_is_down_or_gone(postgres, xolo):
    faulty(xolo, "SIGKILL", "invalidate", *postgres.command, "--drop-source").wait(-signal.SIGKILL)
    postgres.target.host.crash()
    assert "drop_source" in recover_now()[0].problems
    assert xolo("servers", "forget", "two", "--confirm", "two", "--json").json()["tenants"] == [
        postgres.slug
    ]
    [job] = recover_now()
    assert (job.settled, job.result["source_dropped"]) == (True, False)

    postgres.source.host.sql(f"ALTER DATABASE {postgres.database} ALLOW_CONNECTIONS true")
    failed = postgres.tenant
    adopted, _ = tenants.adopt_tenant(postgres.slug, postgres.source.server, postgres.database)
    assert (failed.status, adopted.pk, postgres.tenant.status) == ("failed", failed.pk, "active")
    assert not KeptCopy.objects.exists()


def test_a_source_that_is_gone_for_good_can_be_forgotten(postgres, xolo):
    forget = ("servers", "forget", "one", "--confirm", "one")
    assert "is not lost" in xolo(*forget, status=1).stderr
    postgres.move(at={"copy": postgres.source.host.crash})
    assert "servers forget" in xolo("tenants", "remove", postgres.slug, status=1).stderr
    xolo(*forget)
    recover_now()
    assert Job.objects.get().settled
    assert postgres.target.contents() == postgres.target_before
    tenants.remove_tenant(postgres.slug)


def test_the_target_takes_no_write_before_the_switch(postgres):
    def write_early():
        with pytest.raises(postgres.target.Error, match="not currently accepting"):
            postgres.target.connect(postgres.database, postgres.login)

    postgres.moved(at={"switch": write_early})


@pytest.mark.parametrize("point", ["copy", "keep_source"])
def test_a_client_cannot_create_the_database_again_while_it_is_fenced(postgres, xolo, point):
    postgres.source.host.sql(f"ALTER ROLE {postgres.login.user} CREATEDB")
    faulty(xolo, "SIGKILL", point, *postgres.command).wait(-signal.SIGKILL)
    with pytest.raises(postgres.source.Error, match="already exists"):
        postgres.source.sql(f"CREATE DATABASE {postgres.database}", "postgres", postgres.login)
    recover_now()
    postgres.assert_lives_on(postgres.source if point == "copy" else postgres.target)


def test_recover_leaves_a_job_alone_until_its_lease_runs_out(sqlite, xolo):
    faulty(xolo, "SIGKILL", "copy", *sqlite.command).wait(-signal.SIGKILL)
    assert "Left move 1 alone" in xolo("recover").stderr
    Job.objects.update(lease_expires_at=Job.objects.get().created_at)
    assert xolo("recover", "--json").json()["jobs"][0]["settled"] is True
    sqlite.assert_lives_on(sqlite.source)


def test_serve_recovers_by_itself_and_sends_a_lost_message_again(postgres, xolo, monkeypatch):
    xolo.environment["XOLO_LEASE_SECONDS"] = "4"
    faulty(xolo, "SIGKILL", "verify", *postgres.command).wait(-signal.SIGKILL)
    web = xolo.serve()
    wait_for(lambda: Job.objects.get().settled)
    postgres.assert_lives_on(postgres.source)

    monkeypatch.setattr(queue, "send", lambda job_id: None)
    job = queue.in_background(postgres.request())
    wait_for(lambda: Job.objects.get(pk=job.pk).settled, 60)
    postgres.assert_lives_on(postgres.target)
    web.signal(signal.SIGTERM)
    postgres.assert_no_secret_in(web.wait().stderr)


@pytest.mark.parametrize(
    "point", slow_for({"create", "verify"}, ["fence", "create", "copy", "verify", "switch"])
)
def test_a_stalled_mover_that_wakes_after_recovery_changes_nothing(scene, xolo, point):
    mover = stopped_at(xolo, point, *scene.command, "--drop-source")
    recover_now()
    scene.assert_lives_on(scene.source)
    # What it was going to create, publish or drop now belongs to another move.
    scene.moved()
    mover.signal(signal.SIGCONT)
    assert "TENANCY_LEASE_LOST" in mover.wait(1).stderr
    scene.assert_lives_on(scene.target)
    assert scene.database in scene.source.databases()


def test_a_mover_stalled_before_dropping_the_source_spares_what_moved_back(scene, xolo):
    mover = stopped_at(xolo, "drop_source", *scene.command, "--drop-source")
    recover_now()
    scene.moved(to=scene.source, drop_source=True)
    mover.signal(signal.SIGCONT)
    mover.wait(1)
    scene.assert_lives_on(scene.source)


@pytest.mark.parametrize("number", ["SIGINT", "SIGTERM"])
@pytest.mark.slow
def test_ctrl_c_rolls_back(scene, xolo, number):
    mover = faulty(xolo, number, "rows", *scene.command, "--json").wait(1)
    assert mover.json()["state"] == "cancelled"
    assert "Traceback" not in mover.stderr
    scene.assert_lives_on(scene.source)


def test_of_two_moves_at_once_one_is_refused(scene, xolo):
    first = stopped_at(xolo, "drain", *scene.command)
    assert "TENANCY_LOCK_TIMEOUT" in xolo(*scene.command, status=1).stderr
    first.signal(signal.SIGCONT)
    first.wait()
    scene.assert_lives_on(scene.target)


def test_moves_that_race_for_the_lock_move_the_tenant_once(sqlite, xolo):
    movers = [xolo.start(*sqlite.command) for _ in range(3)]
    assert sorted(mover.popen.wait() for mover in movers) == [0, 1, 1]
    sqlite.assert_lives_on(sqlite.target)


def test_a_message_delivered_twice_moves_the_tenant_once(sqlite, xolo):
    job = queue.in_background(sqlite.request(drain_ms=500))
    queue.send(job.pk)
    xolo.serve("--workers", "1", "--job-workers", "2")
    wait_for(lambda: Job.objects.get().settled)
    queue.run_if_queued(job.pk)
    assert sqlite.log("database.move.step").filter(data__step="lock").count() == 1
    sqlite.assert_lives_on(sqlite.target)


def test_a_target_that_stops_in_mid_copy_frees_the_tenant_at_once(postgres, xolo):
    postgres.source.sql(
        "CREATE TABLE big AS SELECT g, md5(g::text) FROM generate_series(1, 600000) g",
        postgres.database,
    )
    mover = stopped_at(xolo, "rows", *postgres.command)
    postgres.target.host.crash()
    mover.signal(signal.SIGCONT)
    assert 'TENANCY_TENANT_MOVE_FAILED: server "two"' in mover.wait(1).stderr
    assert (postgres.tenant.status, postgres.tenant.held_by) == ("active", None)
    postgres.source.sql("INSERT INTO orders (customer) VALUES (1)", postgres.database)

    assert "TENANCY_RECOVERY_INCOMPLETE" in xolo("recover", status=1).stderr
    postgres.target.host.start()
    xolo("recover")
    postgres.assert_lives_on(postgres.source)
    postgres.assert_no_secret_in(mover.stderr)


def test_the_fence_outlives_a_restart_of_the_source(postgres):
    job = postgres.move(at={"copy": postgres.source.host.crash})
    assert (job.state, postgres.tenant.status) == ("failed", "maintenance")
    assert "still fenced" in job.advice
    postgres.source.host.start()
    with pytest.raises(postgres.source.Error):
        postgres.source.connect(postgres.database)
    recover_now()
    postgres.assert_lives_on(postgres.source)


def break_step(monkeypatch, step):
    def fail(*_, **__):
        raise EngineError("out of order")

    if step == "invalidate":
        publish = bus.publish
        monkeypatch.setattr(
            bus, "publish", lambda *a, **data: publish(*a, **data) if data else fail()
        )
        return
    owner, name = {
        "activate": (move.Move, "reopen"),
        "publish": (move.Move, "announce"),
        "keep_target": (journal, "keep_created"),
        "keep_source": (journal, "keep_fences"),
        "drop_source": (move, "drop_fenced_source"),
        "release_slot": (move.Move, "release_slot"),
    }[step]
    monkeypatch.setattr(owner, name, fail)


@pytest.mark.parametrize("step", [*AFTER_THE_SWITCH, "keep_source"])
def test_nothing_undoes_a_switch(scene, monkeypatch, step):
    with monkeypatch.context() as broken:
        break_step(broken, step)
        job = scene.move(drop_source=step != "keep_source")
    assert (job.state, job.problems) == ("succeeded", {step: "out of order"})
    assert [line.operation for line in scene.log().filter(level="error")] == [
        f"database.move.{step}"
    ]
    assert scene.tenant.server == scene.target.server

    recover_now()
    if step == "activate":
        assert scene.tenant.status == "maintenance"
        tenants.set_status(scene.slug, Tenant.Status.ACTIVE)
    scene.assert_lives_on(scene.target)


def test_a_move_cannot_be_cancelled_after_its_switch(sqlite):
    def cancel():
        with pytest.raises(WrongState, match="point of no return"):
            queue.cancel(Job.objects.get())

    sqlite.moved(at={"activate": cancel})


def test_no_password_is_on_the_command_line_of_pg_dump(postgres, xolo, tmp_path):
    real = postgres.source.host.programs / "pg_dump"
    spy = Path(tmp_path, "pg_dump")
    spy.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/seen\nexec {real} "$@"\n')
    spy.chmod(0o755)
    mover = xolo(*postgres.command, XOLO_PG_BIN=str(tmp_path))
    seen = (tmp_path / "seen").read_text()
    assert "--dbname" in seen
    postgres.assert_no_secret_in(seen, mover.stdout, mover.stderr)
    postgres.assert_no_secret_in((postgres.target.host.folder / "log").read_text())
