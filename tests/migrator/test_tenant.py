"""The conversion as a job: under the tenant's lease, maintenance and fence."""

import json
import signal
import sys
from contextlib import closing
from functools import partial

import pytest

from migrator.errors import StoreError
from migrator.jobs import Apply
from migrator.stores.postgres.store import PostgresStore
from migrator.stores.sqlite.store import SqliteStore
from tenancy import tenants
from tenancy.dropping import request_drop
from tenancy.engines.base import Login
from tenancy.errors import EngineError, TenantLocked, WrongState
from tenancy.jobs import journal, queue
from tenancy.models import Job, KeptCopy, Tenant
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tests.migrator.stores import PostgresDatabase, U, plan
from tests.migrator.tenants import DRIVER_ERRORS, STALE_WRITE, Adopted
from tests.support.scene import recover_now


@pytest.mark.slow
def test_the_command_converts_a_tenant_and_still_answers_while_it_is_fenced(acme, xolo, tmp_path):
    acme.db.add("events", attributes='{"reviewer":"u-mira"}')
    file, other = tmp_path / "p.json", tmp_path / "other.json"
    other.write_bytes(plan().as_file())
    run = partial(xolo, "migrate_uuid")
    run("plan", "-out", file, "--tenant", "acme")
    mira = json.loads(file.read_text())["ids"]["users"]["u-mira"]
    apply = "apply", "-tenant", "acme", "-writers-stopped", "-plan"

    done = run(*apply, file)
    assert (done.json()["applied"], done.json()["changed"]["users.id"]) == (True, 1)
    assert "then activate it" in done.stderr
    [notice] = acme.log("uuid.apply.notice")
    assert (notice.level, notice.message[:24]) == ("info", "unmapped event attribute")

    assert run(*apply, file).json()["result"] == "unchanged"
    assert "a different one" in run(*apply, other, status=1).stderr
    assert f"users,u-mira,{mira}" in run("export", "--tenant", "acme").stdout
    acme.assert_fenced_until_activated(mira)


def test_a_blocked_command_prints_the_report_and_reopens_the_tenant(acme, xolo):
    acme.db.add("alerts", id="a", query="{")
    refused = xolo("migrate_uuid", "apply", "--tenant", "acme", "-writers-stopped", status=1)
    assert refused.json()["issues"][0].startswith("alerts[a].query: eventql:")
    acme.assert_open_with("u-mira")


def test_a_connected_writer_is_stopped_and_nothing_else_may_take_the_tenant(acme):
    def meanwhile():
        assert acme.tenant.status == "maintenance"
        with pytest.raises(TenantLocked):
            tenants.set_status("acme", Tenant.Status.ACTIVE)

    with closing(acme.db.connect()) as old_binary:
        job = acme.apply(rewrite=meanwhile)
        assert (job.state, job.error) == ("succeeded", "")
        with pytest.raises(DRIVER_ERRORS):
            old_binary.execute(STALE_WRITE)
    warned = [
        "will end these connections: pid" in each.message for each in acme.log("uuid.apply.note")
    ]
    assert warned == [True] * (acme.db.engine == "postgres")
    assert not KeptCopy.objects.exists()
    for request in (
        partial(request_move, "acme", acme.server, MoveOptions()),
        partial(request_drop, "acme", acme.tenant.database),
        partial(tenants.remove_tenant, "acme"),
    ):
        with pytest.raises(WrongState, match="Activate it first"):
            queue.inline(request)
    tenants.set_status("acme", Tenant.Status.SUSPENDED)
    tenants.set_status("acme", Tenant.Status.MAINTENANCE)
    acme.assert_fenced_until_activated()
    assert acme.apply().result["result"] == "unchanged"
    assert acme.tenant.status == "active"


def test_a_dry_run_and_a_cancellation_leave_the_tenant_as_it_was(acme):
    before = acme.db.everything()
    assert acme.apply(dry_run=True).result["changed"]["users.id"] == 1
    assert acme.apply(rewrite=lambda: cancel(acme)).state == "cancelled"
    assert acme.db.everything() == before
    assert not acme.tenant.uuid_plans.filter(state="applied").exists()
    acme.assert_open_with("u-mira")


def cancel(acme):
    queue.cancel(acme.tenant.held_by)


def test_an_empty_tenant_never_gets_a_schema(control, empty):
    empty.sql("VACUUM")
    job = Adopted(empty).apply()
    assert (job.state, job.error_code, job.step) == ("failed", "MIGRATOR_REFUSED", "preflight")
    assert empty.cells() == {}


def test_it_runs_as_the_tenant_whose_login_owns_the_tables(control, pg_one, unique):
    db = PostgresDatabase(pg_one, unique)
    db.script(
        f"CREATE ROLE {unique} LOGIN PASSWORD 'pw'; CREATE SCHEMA AUTHORIZATION {unique};"
        f"ALTER DATABASE {unique} OWNER TO {unique}"
    )
    db.dsn = pg_one.url(f"{unique}:pw", unique)
    acme = Adopted(db.create(), Login(unique, "pw"))
    assert acme.apply().error == ""
    acme.assert_fenced_until_activated()
    assert db.value("SELECT digest FROM common_recoveries") == plan().digest


@pytest.mark.parametrize("point", ["fence", "checkpoint", "before-commit", "after-commit", "hold"])
def test_a_killed_job_is_settled_by_what_the_database_holds(acme, xolo, tmp_path, point):
    (tmp_path / "p.json").write_bytes(plan().as_file())
    xolo.spawn(
        *(sys.executable, "-m", "tests.migrator.faulty", "SIGKILL", point),
        *("apply", "--tenant", "acme", "-writers-stopped", "-plan", tmp_path / "p.json"),
    ).wait(-signal.SIGKILL)
    [job] = recover_now()
    if point in ("after-commit", "hold"):
        assert (job.state, job.error, job.result["applied"]) == ("succeeded", "", True)
        acme.assert_fenced_until_activated()
    else:
        assert job.state == "failed"
        acme.assert_open_with("u-mira")


def test_while_the_outcome_is_unknown_the_tenant_stays_held(acme, monkeypatch):
    def lose_the_answer(commit):
        def committed(store):
            commit(store)
            raise StoreError("the connection was lost.")

        return committed

    def unreachable(*_):
        raise EngineError("the server is down.")

    with monkeypatch.context() as patch:
        for store in (SqliteStore, PostgresStore):
            patch.setattr(store, "commit", lose_the_answer(store.commit))
        patch.setattr(Apply, "ask_database", unreachable)
        job = acme.apply()
    assert (job.state, job.settled, acme.tenant.held_by) == ("failed", False, job)

    with monkeypatch.context() as patch:
        patch.setattr(journal, "hold_fences", unreachable)
        recover_now()
    with pytest.raises(TenantLocked, match="has not finished"):
        tenants.set_status("acme", Tenant.Status.ACTIVE)

    recover_now()
    job = Job.objects.get()
    assert (job.state, job.error, job.summary[:9]) == ("succeeded", "", "Converted")
    acme.assert_fenced_until_activated(U)
