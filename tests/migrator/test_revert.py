"""Undoing a conversion: of the gateway's store, when killed, and for a tenant."""

import signal
import sys
from functools import partial

import pytest

from migrator import plans
from migrator.core.plan import Override
from migrator.errors import NotVerified, StoreError
from migrator.jobs import Revert
from migrator.models import Plan
from tenancy.jobs import queue
from tenancy.models import Tenant
from tenancy.tenants import set_status
from tests.migrator.rekeying import build, convert, discovered, dump, revert
from tests.migrator.stores import KEPT, U, plan, uuid_of
from tests.migrator.tenants import DRIVER_ERRORS, STALE_WRITE, Adopted
from tests.migrator.test_rekey import SHOP
from tests.support.scene import AtStep

AWKWARD = 'u-"<\\é'
REGEXP = Override("alerts", "a", "query", '{user=~"u-mi.*"}', f'{{user="{U}"}}')


def test_the_gateways_store_comes_back_with_its_overrides_and_spellings(db):
    db.add("users", id=AWKWARD)
    db.add("alerts", id="a", query=REGEXP.before)
    db.add("alerts", query='{user="u-\\"<\\\\é", org="o-lab"}')
    db.add("events", user_id="u-mira", attributes='{"user" : "u-\\u006dira"}')
    db.add("events", user_id="u-gone", attributes='{"user":"u-mira","note":"u-mira"}')
    db.add("virtual_models", graph_json='{"value":"u-\\"\\u003c\\\\é","org":"o-lab"}')
    db.add("plugin_node_secrets", org_id="~:u-mira")
    before = db.everything()
    db.apply(plan(REGEXP, users={AWKWARD: uuid_of(1)}))
    assert revert(db) == []
    assert db.everything() == before
    assert db.apply(plan(REGEXP, users={AWKWARD: uuid_of(1)})).result == "converted"


def test_what_was_written_since_follows_and_a_new_row_keeps_its_uuid(db):
    db.add("users", id=AWKWARD)
    db.add("alerts", id="a", query=REGEXP.before)
    db.apply(plan(REGEXP, users={AWKWARD: uuid_of(1)}))
    db.add("users", id=KEPT, tenant_id=db.value("SELECT id FROM tenants"))
    db.add("events", user_id=KEPT, attributes=f'{{"actor_id":"{uuid_of(1)}"}}')
    db.add("alerts", id="b", query=f'{{user=~"{U}|x"}}')
    db.sql(f"""UPDATE alerts SET query = '{{user!="{U}"}}' WHERE id = 'a'""")
    [notice] = revert(db)
    assert notice == 'may keep a UUID: alerts.query [rows]: 1 distinct values; examples: "b"'
    assert db.sql("SELECT user_id, attributes FROM events") == [
        (KEPT, '{"actor_id":"u-\\"<\\\\é"}')
    ]
    assert db.value(f"SELECT tenant_id FROM users WHERE id = '{KEPT}'") == "t-north"
    assert db.value("SELECT query FROM alerts WHERE id = 'a'") == '{user!="u-mira"}'


def test_a_revert_that_would_merge_two_rows_changes_nothing(db):
    db.apply(plan())
    db.add("users", id="u-mira", tenant_id=db.value("SELECT id FROM tenants"))
    before = db.everything()
    with pytest.raises(StoreError, match=r"(?i)unique.*Nothing was changed"):
        revert(db)
    assert db.everything() == before


def test_an_edited_checkpoint_is_refused(empty):
    build(empty, SHOP)
    convert(empty, discovered(empty, "customer"))
    empty.sql("UPDATE common_recoveries SET artifact = artifact || ' ' WHERE id < 0")
    with pytest.raises(NotVerified, match="has been edited"):
        revert(empty)


def test_a_kill_leaves_the_old_schema_or_the_new(empty, migrate):
    def killed(point, *command):
        faulty = sys.executable, "-m", "tests.migrator.faulty", "SIGKILL", point, *command
        started = migrate.spawn(*faulty, "-writers-stopped", XOLO_STORAGE_DATABASE_DSN=empty.dsn)
        started.wait(-signal.SIGKILL)

    before, profile = build(empty, SHOP), migrate.folder / "p.toml"
    migrate(empty, "discover", "--table", "customer", "-out", profile)
    killed("before-commit", "apply", "--profile", profile)
    assert dump(empty) == before
    killed("after-commit", "apply", "--profile", profile)
    converted = dump(empty)
    killed("verify", "revert")
    assert dump(empty) == converted != before
    assert "needs -writers-stopped" in migrate(empty, "revert", status=1).stderr
    killed("after-commit", "revert")
    assert dump(empty) == before


def revert_tenant(dry_run=False, **at):
    request = partial(plans.request_revert, "acme", "", "", dry_run, "test")
    return queue.inline(request, AtStep(at))


def fail():
    raise StoreError("the disk is full.")


def assert_fenced(acme):
    assert (acme.tenant.status, acme.tenant.held_by) == ("maintenance", None)
    with pytest.raises(DRIVER_ERRORS, match=r"fenced|not currently accepting"):
        acme.db.sql(STALE_WRITE)


def test_a_tenant_that_is_still_fenced_is_reverted_and_never_left_open(acme, xolo):
    before = acme.db.everything()
    acme.apply()
    assert revert_tenant(dry_run=True).result["result"] == "reverted"
    assert_fenced(acme)
    assert "the disk is full" in revert_tenant(verify=fail).error
    assert_fenced(acme)
    assert Plan.objects.filter(state="applied").count() == 1

    done = xolo("migrate_uuid", "revert", "--tenant", "acme", "-writers-stopped")
    assert "expects the old IDs" in done.stderr
    assert_fenced(acme)
    assert Plan.objects.filter(state="reverted").count() == 1
    set_status("acme", Tenant.Status.ACTIVE)
    assert acme.db.everything() == before
    assert "no conversion to revert" in revert_tenant().error
    acme.assert_open_with("u-mira")


def test_a_revert_that_fails_after_its_commit_is_found_to_have_happened(acme, monkeypatch):
    acme.apply()
    set_status("acme", Tenant.Status.ACTIVE)
    monkeypatch.setattr(Revert, "finish", lambda *_: fail())
    assert revert_tenant().state == "succeeded"
    assert_fenced(acme)
    set_status("acme", Tenant.Status.ACTIVE)
    acme.assert_open_with("u-mira")


@pytest.mark.parametrize("empty", ["postgres"], indirect=True)
def test_sql_in_a_checkpoint_that_no_job_wrote_is_not_run_as_the_admin(control, empty):
    build(empty, SHOP)
    convert(empty, discovered(empty, "customer"))
    acme = Adopted(empty)
    assert "not run as the server's admin" in revert_tenant().error
    assert acme.tenant.status == "active"
