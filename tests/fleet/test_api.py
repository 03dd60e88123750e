import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test import Client
from django.utils import timezone
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from migrator.demo import create_demo_store
from tenancy.api.base import ApiView
from tenancy.api.description import Generator
from tenancy.jobs import queue
from tenancy.models import ApiToken, Job, LogEntry, Tenant
from tenancy.scopes import SCOPES
from tests.fleet.world import PARAMETER, Api, member_of, routes
from tests.support.processes import ROOT


@pytest.fixture
def api(control):
    return Api(*SCOPES)


def finish(api, started):
    """As a worker would. Returns the job as the API then shows it."""
    assert started.status_code == 202, started.text
    queue.run_if_queued(started.json()["id"])
    return api.client.get(started["Location"]).json()


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def test_a_tenants_whole_life(api, tmp_path):
    for name in ("one", "two"):
        added = api("POST", "servers", name=name, url=f"sqlite:///{tmp_path / name}")
        assert added.status_code == 201
    assert finish(api, api("POST", "tenants", slug="acme", server="one"))["state"] == "succeeded"
    assert api("POST", "tenants/acme/preflight", to="two").json()["blockers"] == []
    moved = finish(api, api("POST", "tenants/acme/moves", to="two", drain_ms=0))
    assert (moved["state"], moved["error"], moved["result"]["to"]) == ("succeeded", None, "two")
    assert moved["actor"].startswith("api:tool")
    assert "verified" in api.rows(f"jobs/{moved['id']}/log/")[-1]["message"]
    assert [(s["name"], s["tenants"]) for s in api.rows("servers/")] == [("one", 0), ("two", 1)]
    [blocker] = api("POST", "tenants/acme/preflight", to="one").json()["blockers"]
    assert "copy left by move" in blocker["message"]
    failed = finish(api, api("POST", "tenants/acme/moves", to="one"))
    assert (failed["state"], failed["error"]["code"]) == ("failed", blocker["code"])
    assert [job["id"] for job in api.rows("jobs/?state=failed&tenant=acme")] == [failed["id"]]

    paused = api("PUT", "tenants/acme/status", status="maintenance", message="Back at 5").json()
    assert (paused["status"], paused["message"]) == ("maintenance", "Back at 5")
    assert api.rows("tenants/?status=maintenance&server=two") == [paused]
    assert api.rows("tenants/?server=one") == []
    assert api("PUT", "tenants/acme/hostname", hostname="A.test").json()["hostname"] == "a.test"
    assert api("DELETE", "tenants/acme").status_code == 204
    adopted = api("POST", "tenants/acme/adopt", server="two", database="acme.sqlite3")
    assert (adopted.status_code, adopted.json()["adopted"]) == (201, True)

    [copy], name = api.rows("copies/?tenant=acme"), "acme.sqlite3"
    assert finish(api, api("POST", f"copies/{copy['id']}/drop", confirm=name))["error"] is None
    assert refusal(api("POST", "tenants/acme/drop", confirm="acme"))[0] == 400
    dropped = finish(api, api("POST", "tenants/acme/drop", key="k", confirm=name))
    assert api("POST", "tenants/acme/drop", key="k", confirm=name).json() == dropped
    assert list(tmp_path.rglob("*.sqlite3")) == []
    assert "dropped its database" in api.rows("tenants/acme/log/?limit=7")[-1]["message"]
    assert api("GET", "servers/one").json()["state"] == "open"
    assert api("DELETE", "servers/one").status_code == 204
    assert {entry.actor[:8] for entry in LogEntry.objects.all()[1:]} == {"api:tool"}


def test_passwords_go_in_and_never_come_out_or_go_to_a_new_address(api, postgres):
    host = postgres.source.host
    assert api("PATCH", "servers/one", max_tenants=3).json()["max_tenants"] == 3
    assert api("PATCH", "servers/one", max_tenants=None).json()["max_tenants"] is None
    assert "password again" in api("PATCH", "servers/one", url=postgres.target.host.url()).text
    wrong = api("PATCH", "servers/one", url=host.url(), password="hunter2")
    assert (refusal(wrong), "hunter2" in wrong.text) == ((424, "TENANCY_DATABASE_ERROR"), False)
    login = {"user": postgres.login.user, "password": postgres.login.password}
    answers = [
        api("PATCH", "servers/one", url=host.url(), password=host.password),
        api("POST", "servers/one/test"),
        api("PUT", f"tenants/{postgres.slug}/credentials", **login),
    ]
    assert [answer.status_code for answer in answers] == [200, 200, 200]
    postgres.assert_no_secret_in(*(answer.text for answer in answers))


def test_a_key_starts_one_job_however_often_it_is_sent(api, sqlite):
    route = f"tenants/{sqlite.slug}/moves"
    assert refusal(api("POST", route, key="k", to="three"))[0] == 404

    def send(_):
        try:
            return api("POST", route, key="k", to="two", drain_ms=0)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as threads:
        answers = list(threads.map(send, range(6)))
    assert {answer.json()["id"] for answer in answers} == {Job.objects.get().pk}
    assert sorted(answer["Idempotent-Replayed"] for answer in answers) == ["false", *5 * ["true"]]
    assert refusal(api("POST", route, key="other", to="two")) == (409, "TENANCY_LOCK_TIMEOUT")
    finish(api, answers[0])
    assert api("POST", route, key="k", drain_ms=0, to="two").json()["state"] == "succeeded"
    assert refusal(api("POST", route, key="k", to="one")) == (422, "API_IDEMPOTENCY_KEY_REUSED")
    assert Job.objects.count() == 1
    assert Api("tenants:move")("POST", route, key="k", to="one")["Idempotent-Replayed"] == "false"


def test_a_job_can_be_cancelled_until_it_has_ended(api, sqlite):
    job = api("POST", f"tenants/{sqlite.slug}/moves", to="two").json()["id"]
    assert refusal(api("POST", f"jobs/{job}/cutover")) == (409, "TENANCY_WRONG_STATE")
    for _ in range(2):
        assert api("POST", f"jobs/{job}/cancel").json()["state"] == "cancelled"
    sqlite.assert_lives_on(sqlite.source)
    assert refusal(api("POST", f"jobs/{sqlite.moved().pk}/cancel")) == (409, "TENANCY_WRONG_STATE")


def test_bad_input_names_its_field_and_starts_nothing(api, sqlite):
    route = f"tenants/{sqlite.slug}/moves"
    for field, value in (("dry_run", True), ("jobs", 0), ("message", "a\0"), ("to", "\ud800")):
        answer = api("POST", route, **{"to": "two", field: value})
        assert refusal(answer) == (400, "TENANCY_INVALID_INPUT")
        assert answer.json()["error"]["problems"][0]["field"] == field
    assert "cannot also be a rebuild" in api("POST", route, to="two", live=True, rebuild=True).text
    assert refusal(api("POST", route, key="é", to="two"))[0] == 400
    assert refusal(api("GET", "tenants/?stats=active"))[0] == 400
    assert refusal(api("GET", route))[0] == 405
    assert refusal(api("GET", "tenants/nobody/log")) == (404, "TENANCY_TENANT_NOT_FOUND")
    assert "tenants:drop" in Api("tenants:move")("POST", route, to="two", drop_source=True).text
    assert not Job.objects.exists()
    ApiToken.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert refusal(api("GET", "tenants")) == (401, "API_AUTHENTICATION_FAILED")


def test_pages_miss_and_repeat_no_row(api):
    slugs = [f"t{n:02}" for n in range(7)]
    Tenant.objects.bulk_create(Tenant(slug=slug, status="active") for slug in reversed(slugs))
    jobs = Job.objects.bulk_create(Job(kind="move") for _ in slugs)
    for limit in (1, 3, 7, 8):
        assert [row["slug"] for row in api.rows(f"tenants/?limit={limit}")] == slugs
        assert [row["id"] for row in api.rows(f"jobs/?limit={limit}")] == [j.pk for j in jobs][::-1]


def test_a_plan_is_diagnosed_mended_and_applied(api, sqlite_sites):
    create_demo_store(sqlite_sites[0].folder / "store.db")
    api("POST", "tenants/acme/adopt", server="one", database="store.db")
    route = f"plans/{finish(api, api('POST', 'tenants/acme/plans'))['options']['plan']}"
    blocked, document = api("GET", route).json(), api("GET", f"{route}/document").json()
    assert (blocked["standing"], len(blocked["drafts"])) == ("blocked", 1)
    assert refusal(api("POST", "tenants/acme/plans")) == (409, "MIGRATOR_REFUSED")
    assert refusal(api("PUT", f"{route}/document", version=1)) == (400, "MIGRATOR_BAD_PLAN")

    query = f'{{user="{document["ids"]["users"]["user-1"]}"}}'
    document["serialized_overrides"] = [blocked["drafts"][0] | {"after": query}]
    finish(api, api("PUT", f"{route}/document", **document))
    finish(api, api("POST", f"{route}/diagnose"))
    [ready] = api.rows("plans/?tenant=acme")
    assert ready["standing"] == "ready"
    sure = {"digest": ready["digest"], "backup": True, "writers_stopped": True}
    assert refusal(api("POST", f"{route}/apply", **sure | {"backup": False}))[0] == 400
    assert refusal(api("POST", f"{route}/apply", **sure | {"digest": blocked["digest"]}))[0] == 409
    assert finish(api, api("POST", f"{route}/apply", **sure))["state"] == "succeeded"
    assert sqlite_sites[0].sql("SELECT query FROM alerts", "store.db") == [(query,)]
    assert api("GET", "tenants/acme").json()["status"] == "maintenance"


def test_the_description_is_valid_private_and_has_every_route(api):
    GENERATOR_STATS.reset()
    validate_schema(json.loads(json.dumps(Generator().get_schema(public=True))))
    assert not GENERATOR_STATS
    served = {
        (PARAMETER.sub(r"{\1}", route.pattern), method)
        for route in routes()
        if issubclass(route.handler or object, ApiView) and route.pattern.endswith("/")
        for method in route.handler.http_method_names
        if hasattr(route.handler, method)
    }
    paths = api("GET", "openapi.json").json()["paths"]
    assert {(path, method) for path in paths for method in paths[path]} == served
    assert Client().get("/api/v1/openapi.json").status_code == 401
    assert "https://" not in member_of().get("/api/v1/docs/").text
    manual = (ROOT / "docs" / "api.md").read_text()
    assert [scope for scope in SCOPES if f"`{scope}`" not in manual] == []
