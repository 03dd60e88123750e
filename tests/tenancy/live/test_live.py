"""A live move, on every engine that has one."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.request import urlopen

import pytest
from django.db import connection
from django.http import HttpResponse
from django.test import Client
from django.urls import path, reverse

from tenancy import tenants
from tenancy.errors import InvalidInput, TenantUnavailable
from tenancy.jobs import queue
from tenancy.models import Job, KeptCopy, Tenant
from tenancy.moves import live as live_steps
from tenancy.moves.options import MoveOptions
from tenancy.routing import tenant
from tests.support.scene import LiveScene
from tests.support.servers import wait_for

NOTE = "INSERT INTO orders (customer, note) VALUES (1, '{}')"


def order(request):
    with request.tenant.connection.cursor() as cursor:
        cursor.execute(NOTE.format("web"))
    return HttpResponse(request.tenant.route.server)


urlpatterns = [path("", order)]


def notes(scene):
    query = "SELECT note FROM orders WHERE id > 3 ORDER BY id"
    return [note for (note,) in scene.run(query, on=scene.target)]


def test_no_acknowledged_transfer_is_lost_or_doubled(live, bank, xolo):
    with bank:
        bank.await_writes()
        mover = xolo(*live.command, "--drop-source", "--json")
        bank.await_writes()
    bank.audit()
    result = mover.json()
    assert (result["method"], result["proof"]["outcome"]) == ("live", "match")
    assert result["source_dropped"]
    assert result["rows"]["bank_transfers"] > 10
    assert result["pause_ms"] > 0
    live.assert_lives_on(live.target)
    live.assert_no_secret_in(mover.stderr)


def test_the_tenant_is_active_and_writable_at_every_step_until_the_pause(live):
    steps = ["snapshot", "create", "schema", "copy", "sequences", "verify", "replicate", "cutover"]

    def write(step):
        assert live.tenant.status == "active"
        live.run(NOTE.format(step))

    live.moved(at={step: lambda step=step: write(step) for step in steps})
    assert notes(live) == steps
    assert live.log("database.move.proof").get().level == "info"
    assert KeptCopy.objects.count() == 1
    live.assert_lives_on(live.target)


def test_a_suspended_tenant_stays_suspended(live):
    tenants.set_status(live.slug, Tenant.Status.SUSPENDED)
    live.moved()
    live.assert_lives_on(live.target, "suspended")


def test_a_neighbours_changes_never_reach_the_target(live):
    database, login = live.source.create_shop(f"{live.slug}_next")
    live.source_before = live.source.contents()
    live.target.create_shop(f"{live.slug}_next")
    live.moved(at={"cutover": lambda: live.source.sql(NOTE.format("theirs"), database, login)})
    assert notes(live) == []
    assert live.target.sql("SELECT count(*) FROM orders", database) == [(3,)]


def test_an_open_transaction_cannot_commit_to_the_old_copy(live):
    writer = live.source.connect(live.database, live.login)

    def begin():
        writer.cursor().execute("BEGIN")
        writer.cursor().execute(NOTE.format("unfinished"))

    live.moved(at={"cutover": begin})
    with pytest.raises(live.source.Error):
        writer.cursor().execute("COMMIT")
    assert notes(live) == []


def test_a_cutover_that_never_fits_gives_up_and_loses_nothing(live, bank, monkeypatch):
    monkeypatch.setattr(live_steps, "ATTEMPTS", 2)
    with bank:
        job = live.move(max_pause_ms=1)
        bank.await_writes()
    bank.audit()
    assert (job.state, job.result["attempts"]) == ("failed", 2)
    assert "Raise --max-pause-ms" in job.error
    assert live.log("database.move.note").filter(message__contains="none is likely to fit")
    live.assert_lives_on(live.source)


def test_a_missed_cutover_reopens_the_source_and_the_next_one_carries_its_writes(live):
    """The target is held up, by a lock on the row that the last write changes."""
    locker = []

    def hold_up():
        locker.append(live.enter_closed_target())
        locker[0].cursor().execute("BEGIN")
        locker[0].cursor().execute("SELECT * FROM customers WHERE id = 1 FOR UPDATE")

    def attempt(cutover):
        if cutover.job.result["attempts"] == 1:
            live.run("UPDATE customers SET name = 'late' WHERE id = 1")
        try:
            original(cutover)
        finally:
            if locker:
                locker.pop().close()
                live.run(NOTE.format("between"))

    original = live_steps.Cutover.attempt
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(live_steps.Cutover, "attempt", attempt)
        job = live.moved(at={"cutover": hold_up}, max_pause_ms=1000)
    assert job.result["attempts"] >= 2
    assert "waiting for the target" in live.log("database.move.note").last().message
    assert notes(live) == ["between"]
    assert live.run("SELECT name FROM customers WHERE id = 1", on=live.target) == [("late",)]
    live.assert_lives_on(live.target)


def test_the_lag_counts_from_the_last_write_that_the_target_is_known_to_have(mysql):
    """Here that is the snapshot, and then a row lock holds the target up."""
    lags = []

    def watch(locker):
        with closing(locker), closing(connection):
            lags.append(wait_for(lambda: Job.objects.get().lag_ms))

    def hold_up():
        locker = mysql.enter_closed_target()
        locker.cursor().execute("BEGIN")
        locker.cursor().execute("SELECT * FROM customers WHERE id = 1 FOR UPDATE")
        mysql.run("UPDATE customers SET name = 'late' WHERE id = 1")
        time.sleep(1.5)
        threads.submit(watch, locker)

    with ThreadPoolExecutor() as threads:
        mysql.moved(at={"replicate": hold_up})
    assert lags[0] > 1500


def holding(scene, xolo):
    mover = xolo.start(*scene.command, "--hold")
    wait_for(lambda: mover.popen.poll() or Job.objects.filter(step="hold").exists(), 60)
    assert mover.popen.poll() is None, mover.stderr
    return mover, Job.objects.get()


def test_a_held_move_shows_its_lag_and_cuts_over_when_asked(live, xolo, console):
    mover, job = holding(live, xolo)
    live.run(NOTE.format("held"))
    page = console.get(reverse("admin:tenancy_job_change", args=[job.pk])).content.decode()
    assert "Cut over" in page
    assert "<dt>Lag</dt>" in page
    assert live.tenant.server == live.source.server
    console.post(reverse("admin:tenancy_job_cutover", args=[job.pk]))
    mover.wait()
    assert notes(live) == ["held"]
    page = console.get(reverse("admin:tenancy_job_change", args=[job.pk])).content.decode()
    assert "Both sides were equal" in page
    assert "is not holding" in xolo("jobs", "cutover", job.pk, status=1).stderr
    live.assert_lives_on(live.target)


@pytest.mark.slow
def test_serve_answers_until_its_held_move_has_ended(postgres, xolo):
    web = xolo.serve()
    job = queue.in_background(postgres.request(hold=True))
    wait_for(lambda: Job.objects.get().is_holding, 60)
    web.signal(signal.SIGTERM)
    wait_for(lambda: "Stopping" in web.stderr)
    time.sleep(2)
    with urlopen(f"{web.url}/healthz") as answer:
        assert answer.status == 200
    xolo("jobs", "cutover", job.pk)
    web.wait()
    postgres.assert_lives_on(postgres.target)


def test_a_held_move_can_be_cancelled(live, xolo):
    mover, job = holding(live, xolo)
    xolo("jobs", "cancel", job.pk)
    mover.wait(1)
    live.assert_lives_on(live.source)


@pytest.mark.parametrize("step", ["copy", "cutover"])
@pytest.mark.parametrize(
    "ddl", ["CREATE TABLE extra (id int PRIMARY KEY)", "ALTER TABLE orders ADD COLUMN extra int"]
)
def test_ddl_aborts_the_move_with_the_source_serving(live, step, ddl):
    job = live.move(at={step: live.later(ddl, NOTE.format("after"))})
    assert "changed during the move" in job.error
    live.assert_lives_on(live.source)


def test_a_difference_at_the_switch_is_a_loud_failure_that_keeps_the_source(live):
    def corrupt():
        with closing(live.enter_closed_target()) as intruder:
            intruder.cursor().execute("UPDATE customers SET name = 'wrong' WHERE id = 2")

    job = live.move(at={"cutover": corrupt}, drop_source=True)
    assert (job.state, job.error_code) == ("failed", "TENANCY_VERIFICATION_FAILED")
    assert job.result["proof"]["mismatch"] == ["customers"]
    assert live.log("database.move.proof").get().level == "error"
    assert (job.result["source_dropped"], KeptCopy.objects.count()) == (False, 1)
    live.assert_lives_on(live.target)


def test_writes_after_the_switch_do_not_disturb_the_proof(live):
    live.moved(at={"prove": live.later("UPDATE customers SET name = id", on=live.target)})


@pytest.mark.parametrize("change", ["TRUNCATE TABLE orders", "ALTER TABLE orders DROP COLUMN note"])
def test_a_table_truncated_or_altered_after_the_switch_is_inconclusive(live, change):
    job = live.move(at={"prove": live.later(change, on=live.target)}, drop_source=True)
    assert job.state == "succeeded"
    assert job.result["proof"] == {
        "outcome": "inconclusive", "mismatch": [], "inconclusive": ["orders"],
    }  # fmt: skip
    assert (job.result["source_dropped"], KeptCopy.objects.count()) == (False, 1)


def test_requests_wait_out_the_pause_and_none_fails(live, xolo, settings):
    settings.ROOT_URLCONF = __name__
    settings.MIDDLEWARE = ["tenancy.routing.TenantMiddleware"]
    done = threading.Event()

    def browse(_):
        answers, client = [], Client(headers={"x-tenant": live.slug}, raise_request_exception=False)
        with closing(connection):
            while not done.is_set() or answers[-1][1] != b"two":
                response = client.get("/")
                answers.append((response.status_code, response.content))
                time.sleep(0.02)
        return answers

    with ThreadPoolExecutor() as threads:
        browsing = threads.map(browse, range(3))
        try:
            xolo(*live.command, "--drain-ms", "700")
        finally:
            done.set()
        answers = [answer for each in browsing for answer in each]
    assert set(answers) == {(200, b"one"), (200, b"two")}
    assert notes(live) == ["web"] * len(answers)


def test_a_pause_that_outlasts_the_wait_is_maintenance(sqlite, settings):
    settings.XOLO_PAUSE_WAIT_SECONDS = 0.05
    Tenant.objects.update(cutover="paused")
    with pytest.raises(TenantUnavailable), tenant(sqlite.slug):
        pass


@pytest.mark.parametrize("engine", ["sqlite", "schema"])
def test_a_live_move_never_falls_back_to_a_cold_one(site_of, unique, engine):
    scene = LiveScene(site_of(engine, "one"), site_of(engine, "two"), unique)
    job = scene.move()
    assert job.error_code == "TENANCY_PREFLIGHT_FAILED"
    assert "without --live" in job.error


@pytest.mark.parametrize(
    "options",
    [{"live": True, "rebuild": True}, {"hold": True}, {"live": True, "max_pause_ms": 0}],
)
def test_options_that_contradict_each_other_are_refused(options):
    with pytest.raises(InvalidInput):
        MoveOptions(**options)
