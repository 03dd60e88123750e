"""A tenant's plan in the console."""

import json
from urllib.parse import urlencode

import pytest
from django.contrib import admin
from django.contrib.auth.models import Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.urls import reverse

from benchmarks.uuid_workload import Size, generate
from migrator.core.plan import Override
from migrator.demo import create_demo_store
from migrator.models import Plan
from tenancy.jobs import queue
from tenancy.models import Job, LogEntry
from tests.migrator.stores import PostgresDatabase, SqliteDatabase, U, plan
from tests.migrator.tenants import Adopted
from tests.tenancy.test_browser import press

CONFIRMED = {"backup": "on", "writers_stopped": "on"}
GRAPH = '\n{\r\n"code":"</textarea><b>u-mira",\n"user":"u-mira"}'
CELL = "?" + urlencode({"table": "middlewares", "id": "g/1&2", "column": "graph_json"})


class Pages:
    def __init__(self, client, acme):
        self.client, self.acme, self.db = client, acme, acme.db

    @property
    def plan(self):
        return Plan.objects.get()

    def url(self, action):
        arguments = [] if action in ("start", "changelist") else [self.plan.pk]
        return reverse(f"admin:migrator_plan_{action}", args=arguments)

    def get(self, action="change", query=""):
        return self.client.get(self.url(action) + query)

    def post(self, action, query="", **form):
        """Returns the page that follows, once any job has run."""
        response = self.client.post(self.url(action) + query, form)
        for job in Job.objects.filter(state="queued"):
            queue.run_if_queued(job.pk)
        return self.client.get(response.url).text if response.status_code == 302 else response.text

    def start(self, **form):
        return self.post("start", tenant=self.acme.tenant.pk, **form)


@pytest.fixture
def pages(console, sqlite):
    return Pages(console, Adopted(sqlite))


def upload(content):
    return SimpleUploadedFile("p.json", content)


def test_every_page_needs_its_permission_and_no_get_changes_anything(pages):
    pages.db.add("middlewares", id="g/1&2", graph_json=GRAPH)
    pages.start()
    staff, client = User.objects.create_user("staff", is_staff=True), Client()
    client.force_login(staff)
    model_admin = admin.site.get_model_admin(Plan)
    needs = {action.name: action.permission for action in model_admin.page_actions}
    needs |= {"start": "migrator.add_plan", "change": "migrator.view_plan"}
    # A profile's own pages are tried with a plan that has one.
    del needs["profile"], needs["download-profile"]
    before = list(Plan.objects.values()), Job.objects.count()
    for action, permission in needs.items():
        address = pages.url(action) + CELL
        staff.user_permissions.clear()
        assert (client.get(address).status_code, client.post(address).status_code) == (403, 403)
        staff.user_permissions.add(Permission.objects.get(codename=permission.split(".")[1]))
        response = client.get(address)
        assert response.status_code == 200, address
        assert "</textarea><b>" not in response.text
    assert "acme" in pages.get("changelist").text
    assert (list(Plan.objects.values()), Job.objects.count()) == before


def test_an_override_keeps_the_stored_line_endings_and_must_parse(pages):
    pages.db.add("middlewares", id="g/1&2", graph_json=GRAPH)
    page = pages.start(plan=upload(plan().as_file()))
    assert "opaque legacy reference at /code" in page
    assert pages.url("apply") not in page
    assert U in pages.get("override", CELL).text
    assert "invalid json" in pages.post("override", CELL, after="{").lower()

    as_a_browser_sends_it = GRAPH.replace("\r\n", "\n").replace("\n", "\r\n")
    page = pages.post("override", CELL, after=as_a_browser_sends_it)
    assert "has changed since the diagnosis" in page
    assert pages.plan.content.overrides == [
        Override("middlewares", "g/1&2", "graph_json", GRAPH, GRAPH)
    ]
    page = pages.post("diagnose")
    assert "override keeps a retired ID" in page
    assert pages.url("apply") in page

    pages.post("remove-override", CELL)
    assert "opaque legacy reference" in pages.post("diagnose")


def test_an_override_can_be_added_for_a_row_that_only_raised_a_notice(pages):
    pages.db.add("events", id="e'1", attributes='{"by":"u-mira"}')
    assert "unmapped event attribute" in pages.start()
    assert "does not exist" in pages.post("add-override", column="events.attributes", row="x")
    assert "&quot;by&quot;" in pages.post("add-override", column="events.attributes", row="e'1")
    pages.post("override", "?table=events&id=e'1&column=attributes", after="{}")
    assert "unmapped event attribute" not in pages.post("diagnose")


def test_a_plan_is_downloaded_and_uploaded_and_a_bad_file_changes_nothing(pages):
    pages.start()
    downloaded = pages.get("download")
    assert downloaded["Content-Disposition"] == 'attachment; filename="acme-plan.json"'
    digest = pages.plan.digest
    assert "Regenerate it" in pages.post("upload", plan=upload(b'{"version": 1}'))
    assert pages.plan.digest == digest
    pages.post("upload", plan=upload(plan().as_file()))
    assert f"users,u-mira,{U}" in pages.get("export").text
    pages.post("upload", plan=upload(downloaded.content))
    assert (pages.plan.digest, pages.plan.standing) == (digest, "ready")
    assert "has a plan already" in pages.start()


def test_apply_needs_both_confirmations_and_the_plan_that_was_reviewed(pages):
    pages.start()
    digest = pages.plan.digest
    for missing in CONFIRMED:
        assert "required" in pages.post("apply", digest=digest, **CONFIRMED | {missing: ""})
    pages.post("upload", plan=upload(plan().as_file()))
    assert "has changed since" in pages.post("apply", digest=digest, **CONFIRMED)
    assert not Job.objects.filter(kind="uuid_conversion").exists()

    assert "Converted 5 values" in pages.post("apply", digest=pages.plan.digest, **CONFIRMED)
    assert LogEntry.objects.get(operation="uuid.confirm").actor == "console:operator"
    pages.acme.assert_fenced_until_activated()
    assert "never changes" in pages.post("upload", plan=upload(plan().as_file()))


def test_a_row_added_since_the_diagnosis_blocks_until_the_mapping_is_updated(pages):
    pages.start(plan=upload(plan().as_file()))
    pages.db.add("users", id="u-new")
    assert "missing mapping key" in pages.post("apply", digest=pages.plan.digest, **CONFIRMED)
    assert (pages.acme.tenant.status, pages.plan.standing) == ("active", "blocked")
    assert "Nothing blocks" in pages.post("refresh")
    users = json.loads(pages.get("download").content)["ids"]["users"]
    assert (users["u-mira"], len(users["u-new"])) == (U, 36)


def test_the_demo_store_has_one_issue_and_one_notice(tmp_path):
    db = SqliteDatabase(tmp_path / "demo.sqlite3")
    for _ in range(2):
        create_demo_store(db.path)
    report = db.diagnose()
    assert (len(report.drafts), len(report.notices), report.counts["users"]) == (1, 1, 9)


def test_only_a_superuser_can_bring_a_profile(pages, operator):
    profile = b'families.users = {table = "users"}'
    operator.user_permissions.set(Permission.objects.all())
    User.objects.update(is_superuser=False)
    pages.start(profile=upload(profile))
    assert (pages.plan.profile_text, pages.plan.standing) == ("", "ready")
    User.objects.update(is_superuser=True)
    page = pages.post("upload", plan=upload(plan().as_file()), profile=upload(profile))
    assert "unexpected mapping family" in page


def test_a_diagnosis_that_fails_says_why_on_the_plans_page(pages):
    pages.db.sql("DROP TABLE migrations")
    assert "no history table" in pages.start()


def test_an_operator_converts_a_generated_store_in_the_browser(xolo, page, pg_one, unique):
    db = PostgresDatabase(pg_one, unique)
    generate(db.dsn, Size(users=40, events=2500, usage=2500, graphs=5))
    mira = db.column("SELECT id FROM users")[0]
    db.add("alerts", id="a", query=f'{{user=~"{mira}"}}')
    db.add("events", attributes=f'{{"tenant_user":"{mira}"}}')
    acme = Adopted(db)
    page.goto(f"{xolo.serve().url}/admin/tenancy/tenant/{acme.tenant.pk}/change/")
    press(page, "Diagnose its IDs")
    press(page, "Diagnose")
    page.get_by_text("regexp on user contains legacy ID").wait_for()
    page.get_by_text("unmapped event attribute").wait_for()

    press(page, "Write override")
    new = page.get_by_role("row", name=mira).get_by_role("cell").last.inner_text()
    page.get_by_label("After").fill(f'{{user="{new}"}}')
    press(page, "Save")
    press(page, "Diagnose")
    press(page, "Diagnose")
    page.get_by_text("Nothing blocks this plan.").wait_for()

    press(page, "Apply")
    page.get_by_label("I have a backup").check()
    page.get_by_label("Every server, replica and worker").check()
    press(page, "Apply")
    page.locator("h2", has_text="succeeded").wait_for()
    assert acme.tenant.status == "maintenance"
    assert pg_one.sql(f"SELECT datallowconn FROM pg_database WHERE datname = '{unique}'") == [
        (False,)
    ]

    press(page, "acme")
    press(page, "Activate")
    press(page, "Activate")
    page.locator("h2", has_text="active").wait_for()
    assert db.value("SELECT query FROM alerts WHERE id = 'a'") == f'{{user="{new}"}}'
    assert db.diagnose().applied
