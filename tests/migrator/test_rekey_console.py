"""Discovering, converting and reverting another schema in the console."""

import pytest
from django.contrib.auth.models import Permission, User

from migrator.models import Plan
from tenancy.models import Tenant
from tenancy.tenants import set_status
from tests.migrator.rekeying import build, dump
from tests.migrator.stores import PostgresDatabase, SqliteDatabase
from tests.migrator.tenants import Adopted
from tests.migrator.test_console import CONFIRMED, Pages
from tests.migrator.test_rekey import LOOSE, SHOP
from tests.migrator.test_revert import revert_tenant
from tests.migrator.test_shared_servers import AdoptedSchema, Schema
from tests.tenancy.test_browser import press


@pytest.mark.slow
def test_an_operator_discovers_converts_and_reverts_in_the_browser(xolo, page, pg_one, unique):
    def confirm(action):
        press(page, action)
        page.get_by_label("I have a backup").check()
        page.get_by_label("Every server, replica and worker").check()
        press(page, action)
        page.locator("h2", has_text="succeeded").wait_for()
        press(page, "acme")

    db = PostgresDatabase(pg_one, unique)
    before, acme = build(db, LOOSE), Adopted(db)
    page.goto(f"{xolo.serve().url}/admin/tenancy/tenant/{acme.tenant.pk}/change/")
    press(page, "Diagnose its IDs")
    page.get_by_label("Tables to re-key").fill("customers")
    press(page, "Diagnose")
    page.get_by_text("undecided candidate").first.wait_for()
    press(page, "Decide candidates")
    page.get_by_role("button", name="Save and diagnose").wait_for()
    for choice in page.locator("select[name^=candidate]").all():
        choice.select_option("convert")
    press(page, "Save and diagnose")
    page.get_by_text("Nothing blocks this plan.").wait_for()
    confirm("Apply")
    assert Plan.objects.get(state="applied").job.result["changed"]["comments.about_id"] == 2
    press(page, "Open the plan")
    confirm("Revert")
    set_status("acme", Tenant.Status.ACTIVE)
    assert dump(db) == before


def test_a_mistake_can_be_corrected_and_only_a_superuser_edits_a_profile(
    console, operator, tmp_path
):
    db = SqliteDatabase(tmp_path / "shop.sqlite")
    build(db, SHOP)
    pages = Pages(console, Adopted(db))
    assert "Did you mean customer?" in pages.start(tables="costumer")
    assert "Nothing blocks" in pages.post("discover", tables="customer", keep_old="was")
    text, mapping = pages.get("download-profile").text, pages.plan.content.ids
    assert "`families.customer.version`" in pages.post("profile", text=text.replace("= 4", "= 5"))
    assert "Nothing blocks" in pages.post("profile", text=text.replace('"was"', '"old"'))
    assert pages.plan.content.ids == mapping
    pages.post("profile", text=text.replace("= 4", "= 7"))
    assert {new[14] for new in pages.plan.content.ids["customer"].values()} == {"7"}

    operator.user_permissions.set(Permission.objects.all())
    User.objects.update(is_superuser=False)
    assert pages.client.post(pages.url("profile"), {"text": text}).status_code == 403
    pages.post("apply", digest=pages.plan.digest, **CONFIRMED)
    assert db.column("SELECT was FROM customer ORDER BY id") == [1, 2, 3]
    job_page = pages.post("revert", digest=pages.plan.digest, **CONFIRMED)
    assert ("UUID revert" in job_page, "Uuid" in job_page) == (True, False)


def test_a_blocked_plan_lists_each_candidate_once(console, tmp_path):
    db = SqliteDatabase(tmp_path / "loose.sqlite")
    build(db, LOOSE)
    pages = Pages(console, Adopted(db))
    page = pages.start(tables="customers")
    assert pages.plan.standing == "blocked"
    assert page.count("visits.customer_id [references customers]") == 1
    assert "Each undecided candidate blocks the conversion." in page


@pytest.mark.slow
def test_a_schema_tenant_goes_through_two_conversions_and_back(
    control, pg_one, unique, xolo, tmp_path
):
    shared = PostgresDatabase(pg_one, unique)
    ours = Schema(shared, "acme")
    ours.script(SHOP.replace("$serial", "serial PRIMARY KEY"))
    acme, run = AdoptedSchema(ours), "migrate_uuid"
    before = dump(shared)
    for table in ("customer", "photo"):
        profile = tmp_path / f"{table}.toml"
        xolo(run, "discover", "--tenant", "acme", "--table", table, "-out", profile)
        xolo(run, "apply", "--tenant", "acme", "--profile", profile, "-writers-stopped")
        set_status("acme", Tenant.Status.ACTIVE)
    assert [revert_tenant().error for _ in range(2)] == ["", ""]
    set_status("acme", Tenant.Status.ACTIVE)
    assert (dump(shared), acme.tenant.uuid_plans.filter(state="reverted").count()) == (before, 2)
    shared.drop()
