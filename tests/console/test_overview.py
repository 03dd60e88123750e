"""The first page, the search box and a tenant's page."""

import re
from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from beneficios import tasks
from beneficios.audit import ledger
from beneficios.models import AuditLoss, Traffic
from migrator.models import Plan
from tenancy import tenants
from tenancy.admin import paging
from tenancy.jobs import queue
from tenancy.models import (
    Batch,
    Finding,
    Job,
    JournalEntry,
    KeptCopy,
    LogEntry,
    Server,
    Tenant,
    TenantSchema,
)
from tenancy.templatetags.console import page_of
from tests.beneficios.conftest import consume, new_shop, resolver, shop, take_messages  # noqa: F401
from tests.console.pages import eventful_fleet
from tests.fleet.world import member_of
from xolo.roles import EDITOR


def allowed(*codenames):
    client = member_of()
    client.user.user_permissions.set(Permission.objects.filter(codename__in=codenames))
    return client


def test_with_no_tenants_the_first_page_and_every_list_say_how_to_start(console):
    page = console.get("/admin/")
    assert "Register the server that holds your databases" in page.text
    for _, lists in page.context["menu"]:
        for each in lists:
            listed = console.get(each["admin_url"])
            if not listed.context["cl"].result_count:
                assert re.search(r'xolo-empty"><p>\w', listed.text), each["name"]


def test_a_failure_needs_attention_until_it_is_tried_again_or_is_old(sqlite, console):
    def failed():
        return console.get("/admin/").context["failed_jobs"]["rows"]

    assert "Nothing needs attention" in console.get("/admin/").text
    job = sqlite.move(to=sqlite.source)
    assert failed() == [job]
    assert "Nothing needs attention" not in console.get("/admin/").text
    Job.objects.update(finished_at=timezone.now() - timedelta(days=8))
    assert failed() == []
    Job.objects.update(finished_at=timezone.now())
    sqlite.moved()
    assert failed() == []


def test_a_tenant_in_maintenance_needs_attention_unless_a_job_is_at_work_on_it(sqlite, console):
    tenants.set_status(sqlite.slug, "maintenance")
    assert console.get("/admin/").context["closed_tenants"]["rows"] == [sqlite.tenant]
    job = queue.in_background(sqlite.request())
    shown = console.get("/admin/").context
    assert (shown["closed_tenants"]["rows"], shown["unfinished_jobs"]["rows"]) == ([], [job])


def test_traffic_counts_each_answer_once_and_losses_are_net_of_rows_found(shop, console):  # noqa: F811
    for _ in range(3):
        shop.pay()
    # A broker may repeat its messages.
    consume(2 * take_messages())
    ledger.lose(AuditLoss.Reason.VANISHED, 5)
    AuditLoss.objects.create(reason=AuditLoss.Reason.FOUND, count=-3)
    page = console.get("/admin/")
    assert (page.context["answered"], page.context["chart"].total) == (3, "3")
    assert "2 audit rows were lost" in page.text

    editor = member_of(EDITOR, tenants=[shop.tenant]).get("/admin/")
    assert ("acme" in editor.text, "audit rows" in editor.text) == (True, False)
    assert "chart" not in editor.context

    Traffic.objects.update(hour=timezone.now() - timedelta(hours=25))
    tasks.tend_audit()
    assert not Traffic.objects.exists()


def test_the_search_finds_tenants_servers_and_jobs_for_those_who_may_see_them(sqlite, console):
    def found(text, client=console):
        page = client.get("/admin/search/", {"find": text})
        assert page.status_code == 200
        kinds = ("tenants", "servers", "jobs")
        return [row for kind in kinds for row in page.context.get(kind) or []]

    job = sqlite.moved()
    tenants.set_hostname(sqlite.slug, "shop.example.com")
    assert found(f" {sqlite.slug[1:].upper()} ") == [sqlite.tenant, job]
    assert found("shop.example") == [sqlite.tenant]
    assert found("two") == [sqlite.target.server]
    for text in (f"#{job.pk}", f"move {job.pk}", f"Job {job.pk}"):
        assert found(text) == [job]
    for text in ("", "%", "_" * 3, "\0", "9" * 30, "x" * 5000, "²", "<b>"):
        assert found(text) == []
    assert found(sqlite.slug, allowed("view_job")) == [job]
    assert found("two", allowed("view_job", "view_tenant")) == []


def test_a_page_has_no_link_that_its_reader_may_not_follow(tmp_path, resolver):  # noqa: F811
    eventful_fleet(tmp_path)
    for model in (Tenant, Job, Server, KeptCopy, Batch, Finding, TenantSchema, Plan):
        client = allowed(codename := f"view_{model._meta.model_name}")
        pages = [
            client.get(address).text for address in ("/admin/", page_of(model.objects.first()))
        ]
        links = set(re.findall(r'<a [^>]*href="(/admin/[^"]*)"', "".join(pages)))
        assert len(links) > 2
        assert [link for link in links if client.get(link).status_code == 403] == [], codename


def test_the_timeline_is_newest_first_with_each_job_folded_into_its_outcome(sqlite, console):
    job = sqlite.moved()
    tenants.set_status(sqlite.slug, "suspended")
    page = console.get(page_of(sqlite.tenant))
    suspended, moved, adopted = page.context["timeline"]
    assert (moved.job, moved.headline.message) == (job, job.summary)
    assert moved.lines[0].message.startswith("Moving from")
    assert "suspended" in suspended.headline.message
    assert adopted.headline.message.startswith("Adopted")
    offered = [button.label for button in page.context["buttons"]]
    assert (offered[0], "Suspend" in offered) == ("Activate", False)


def test_the_source_is_dropped_only_with_its_name_typed(sqlite, console):
    address = page_of(sqlite.tenant).replace("change", "move")
    form = {"target": sqlite.target.server.pk, "jobs": 1, "confirmed": "two", "drop_source": "on"}
    for typed in ({}, {"typed": sqlite.database.upper()}):
        assert "To drop the source, type its name" in console.post(address, form | typed).text
    assert not Job.objects.exists()
    # The options of a live move are hidden, and may hold what was chosen before.
    console.post(address, form | {"typed": sqlite.database, "hold": "on"})
    assert Job.objects.get().options["drop_source"]


@pytest.mark.parametrize(("page", "footer"), [(1, "100 rows or more"), (3, "120 rows")])
def test_a_long_list_is_counted_only_some_pages_ahead(console, monkeypatch, page, footer):
    monkeypatch.setattr(paging, "PAGES_AHEAD", 2)
    LogEntry.objects.bulk_create(LogEntry(message="Something.") for _ in range(120))
    text = console.get("/admin/tenancy/logentry/", {"p": page}).text
    assert re.search(r"\d+ rows.*", text)[0] == footer


def test_more_that_needs_attention_costs_no_more_queries(tmp_path, console, resolver):  # noqa: F811
    acme, _ = eventful_fleet(tmp_path)

    def like(row, **changes):
        row.pk, row._state.adding = None, True
        vars(row).update(changes)
        type(row).objects.bulk_create([row])
        return row

    def add_rows(number):
        name = f"more{number}"
        like(Server.objects.last(), name=name, max_tenants=3)
        busy = like(Job.objects.first(), token=f"busy{number}", state="running", settled=False)
        like(Tenant.objects.first(), slug=name, database=name, held_by_id=busy.pk)
        like(Tenant.objects.first(), slug=f"{name}b", database=f"{name}b", status="maintenance")
        job = like(acme.jobs.last(), token=name, state="failed")
        like(LogEntry.objects.filter(tenant_slug="acme").last(), job_id=job.pk)
        like(JournalEntry.objects.filter(kind="fence").first(), job_id=job.pk)

    def queries(address):
        with CaptureQueriesContext(connection) as made:
            assert console.get(address).status_code == 200
        return len(made)

    add_rows(0)
    addresses = ["/admin/", "/admin/search/?find=e", page_of(acme), "/admin/tenancy/tenant/"]
    before = {address: queries(address) for address in addresses}
    for number in range(1, 4):
        add_rows(number)
    assert {address: n for address in before if (n := queries(address)) > before[address]} == {}


def test_a_lists_footer_counts_rows_whatever_the_list_is_called(console, sqlite):
    for name in ("lost", "stray"):
        Finding.objects.create(server=sqlite.source.server, kind="unowned", name=name)
    page = " ".join(console.get("/admin/tenancy/finding/").text.split())
    assert ("2 rows" in page, "2 health" in page) == (True, False)


@pytest.mark.parametrize("query", ["q=nobody", "status__exact=failed"])
def test_a_search_or_a_filter_that_matches_nothing_says_so(console, sqlite, query):
    assert "Nothing matches" in console.get(f"/admin/tenancy/tenant/?{query}").text
