import json
import signal
import threading
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tenancy import servers
from tenancy.fleet import health, metrics
from tenancy.models import Finding, Job, JournalEntry, ServerHealth, Tenant, TenantSize
from tests.support.scene import recover_now
from tests.support.servers import wait_for

STEPS = ["fence", "create", "copy", "verify", "switch", "activate", "keep_source", "release_slot"]


def check(scene):
    """Other tests' databases are on the shared servers too."""
    for site in (scene.source, scene.target):
        health.check(site.server)
    return set(Finding.objects.values_list("server__name", "kind", "name"))


def test_a_move_under_way_and_its_kept_copy_are_no_findings(scene):
    others, seen = check(scene), []
    assert scene.database not in {name for *_, name in others}
    assert TenantSize.objects.get().bytes > 8000
    scene.moved(at=dict.fromkeys(STEPS, lambda: seen.append(check(scene))))
    assert seen == [others] * len(STEPS)
    assert check(scene) == others


def test_it_finds_what_does_not_add_up_and_changes_nothing(scene, unique):
    others = check(scene)
    scene.moved()
    stray, _ = scene.source.create(f"{unique}_stray")
    Tenant.objects.create(slug="lost", server=scene.target.server, database="lost")
    # As after restoring the control database from before the move.
    Tenant.objects.filter(slug=scene.slug).update(server=scene.source.server)
    JournalEntry.objects.all().delete()
    before = scene.source.contents(), scene.target.contents()
    found = {each for each in check(scene) - others if not each[2].startswith("xolo-job-")}
    assert found == {
        ("one", "unowned", stray),
        ("two", "missing", "lost"),
        ("one", "fence", scene.database),
        ("two", "unowned", scene.database),
    }
    assert (scene.source.contents(), scene.target.contents()) == before


def test_it_finds_leftover_slots_and_a_reopened_copy_until_they_are_mended(postgres):
    others, host = check(postgres), postgres.source.host
    job = postgres.moved()
    slot = "xolo_job_0123456789abcdef"
    host.sql(f"SELECT pg_create_physical_replication_slot('{slot}')")
    host.sql(f"ALTER DATABASE {postgres.database} ALLOW_CONNECTIONS true")
    Job.objects.update(slot=postgres.source.server)
    assert check(postgres) - others == {
        ("one", "slot", slot), ("one", "slot", str(job)), ("one", "unowned", postgres.database),
    }  # fmt: skip
    since = Finding.objects.get(name=slot).since
    check(postgres)
    assert Finding.objects.get(name=slot).since == since

    host.sql(f"SELECT pg_drop_replication_slot('{slot}')")
    host.sql(f"ALTER DATABASE {postgres.database} ALLOW_CONNECTIONS false")
    Job.objects.update(slot=None)
    assert check(postgres) == others


def test_a_fence_that_recovery_has_not_lifted_is_found(postgres):
    postgres.move(at={"copy": postgres.source.host.crash})
    assert ("one", "unreachable", "one") in check(postgres)
    assert ServerHealth.objects.get(server__name="one").reachable is False
    postgres.source.host.start()
    found = check(postgres)
    assert ("one", "fence", postgres.database) in found
    assert not {"unreachable", "missing"} & {kind for _, kind, _ in found}
    recover_now()
    assert ("one", "fence", postgres.database) not in check(postgres)


def test_the_command_fails_when_it_finds_something(sqlite, xolo):
    assert "adds up" in xolo("servers", "check").stdout
    assert xolo("tenants", "show", sqlite.slug, "--json").json()["size_bytes"] > 0
    sqlite.target.folder.rmdir()
    result = xolo("servers", "check", "--json", status=1).json()
    assert [each["reachable"] for each in result["servers"]] == [True, False]
    assert [each["kind"] for each in result["findings"]] == ["unreachable"]


def test_several_schedulers_check_a_server_once(sqlite, monkeypatch):
    checked = []
    monkeypatch.setattr(health, "check", checked.append)
    health.check_due()
    health.check_due()
    assert [server.name for server in checked] == ["one", "two"]


@pytest.mark.slow
def test_serve_checks_by_itself_reports_metrics_and_logs_json(sqlite, xolo):
    servers.update_server("two", None, None, max_tenants=7)
    sqlite.source.create("stray")
    token = xolo("tokens", "create", "scraper", "--scope", "metrics:read").stdout.strip()
    web = xolo.serve(XOLO_HEALTH_SECONDS="1", XOLO_JSON_LOGS="true")
    xolo(*sqlite.command, "--background")
    wait_for(lambda: Job.objects.get().settled and TenantSize.objects.exists(), 60)

    def scrape():
        headers = {"Authorization": f"Bearer {token}"}
        with urllib.request.urlopen(
            urllib.request.Request(f"{web.url}/metrics", None, headers)
        ) as f:
            families = text_string_to_metric_families(f.read().decode())
        samples = [sample for family in families for sample in family.samples]
        values = {(each.name, *each.labels.values()): each.value for each in samples}
        return ("xolo_server_up", "two") in values and values

    values = wait_for(scrape)
    assert values["xolo_jobs_ended_total", "move", "succeeded"] == 1
    assert values["xolo_move_pause_seconds_count", "clone"] == 1
    pause_ms = Job.objects.get().result["pause_ms"]
    assert values["xolo_move_pause_seconds_sum", "clone"] == pause_ms / 1000
    assert (values["xolo_server_tenants", "two"], values["xolo_server_max_tenants", "two"]) == (
        1,
        7,
    )
    assert values["xolo_server_up", "two"] == values["xolo_control_up",] == 1
    assert values["xolo_findings", "unowned", "one"] == 1

    web.signal(signal.SIGTERM)
    lines = [json.loads(line) for line in web.wait().stderr.splitlines()]
    assert all({"at", "level", "logger", "message"} <= line.keys() for line in lines)
    logged = [line["message"] for line in lines if line.get("tenant") == sqlite.slug]
    assert logged == [entry.message for entry in sqlite.log("database.move")]
    assert any("stray.sqlite3" in line["message"] for line in lines)


def test_a_scrape_is_answered_while_the_control_database_hangs(monkeypatch):
    hung = threading.Event()
    monkeypatch.setattr(metrics, "read", lambda: (hung.wait(), []))
    monkeypatch.setattr(metrics, "PATIENCE_SECONDS", 0.01)
    collector = metrics.FleetMetrics()
    for _ in range(2):
        [family] = collector.collect()
        assert (family.name, family.samples[0].value) == ("xolo_control_up", 0)
    hung.set()
