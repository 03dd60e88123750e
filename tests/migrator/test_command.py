"""`migrate_uuid` with a DSN, as a real process."""

import json
import sys
import tomllib

import pytest

from benchmarks.uuid_workload import Size, generate
from migrator.errors import StoreError
from migrator.stores.dsn import open_store
from tests.migrator.stores import MARKER, U, plan
from tests.support.processes import ROOT

APPLY = "apply", "-writers-stopped"


def test_a_generated_store_is_converted_with_the_documents_own_commands(empty, migrate, tmp_path):
    generate(empty.dsn, Size(users=40, events=2500, usage=2500, graphs=5))
    mira = empty.column("SELECT id FROM users")[0]
    empty.add("alerts", id="a", query=f'{{user=~"{mira}"}} | actor_id="{mira}"')
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    script = "from {} import {}; {}()".format(
        *(entry := scripts["xolo-migrate"].split(":")), entry[1]
    )

    def xolo_migrate(*arguments, status=0):
        environment = {"XOLO_STORAGE_DATABASE_DSN": empty.dsn, "PYTHONPATH": str(ROOT)}
        command = sys.executable, "-c", script, *arguments
        return migrate.spawn(*command, cwd=tmp_path, **environment).wait(status)

    report = xolo_migrate("diagnose", status=1).json()
    assert list(report) == ["artifact_sha256", "counts", "issues", "applied"]
    assert (report["counts"]["events"], len(report["issues"])) == (2500, 1)
    assert "recovery.overrides.json" in xolo_migrate("plan", "-out", "recovery.json").stderr

    saved, drafts = tmp_path / "recovery.json", tmp_path / "recovery.overrides.json"
    edited = json.loads(saved.read_text()) | json.loads(drafts.read_text())
    new, [draft] = edited["ids"]["users"][mira], edited["serialized_overrides"]
    assert draft["after"] == f'{{user=~"{mira}"}} | actor_id="{new}"'
    draft["after"] = draft["after"].replace(f'~"{mira}', f'"{new}')
    saved.write_text(json.dumps(edited))

    digest = xolo_migrate("diagnose", "-plan", "recovery.json").json()["artifact_sha256"]
    done = xolo_migrate("apply", "-plan", "recovery.json", "-writers-stopped")
    assert (done.json()["applied"], done.json()["artifact_sha256"]) == (True, digest)
    assert done.json()["changed"]["events.attributes"] == 2500
    assert "rewrite: Rewriting events.org_id (2,500)" in done.stderr
    assert empty.value("SELECT query FROM alerts WHERE id = 'a'") == draft["after"]
    joined = "SELECT count(*) FROM events JOIN users u ON u.id = user_id WHERE length(u.id) = 36"
    assert empty.value(joined) == 2500
    assert f"users,{mira},{new}\r\n" in xolo_migrate("export").stdout
    assert drafts.stat().st_mode & 0o777 == 0o600
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_01_diagnose_and_plan_leave_the_file_as_it_was(sqlite, migrate, tmp_path, journal):
    sqlite.sql(f"PRAGMA journal_mode = {journal}")
    before = sqlite.path.read_bytes()
    migrate(sqlite, "diagnose")
    migrate(sqlite, "plan", "--out=p.json")
    saved = (tmp_path / "p.json").read_text()
    assert json.loads(saved)["version"] == 2
    assert (tmp_path / "p.json").stat().st_mode & 0o777 == 0o600
    assert "never overwritten" in migrate(sqlite, "plan", "-out", "p.json", status=1).stderr
    assert (sqlite.path.read_bytes(), (tmp_path / "p.json").read_text()) == (before, saved)


def test_02_only_a_real_apply_without_a_plan_creates_a_file(migrate, tmp_path):
    (tmp_path / "p.json").write_bytes(plan().as_file())
    for command in (["diagnose"], ["plan", "-out", "q.json"], [*APPLY, "-plan", "p.json"]):
        refused = migrate("new.sqlite", *command, status=1)
        assert refused.stderr.startswith("migrate: the SQLite file")
    assert migrate("new.sqlite", *APPLY, "--dry-run").json()["applied"] is False
    assert [file.name for file in tmp_path.iterdir()] == ["p.json"]


def test_03_apply_needs_the_flag(sqlite, migrate):
    for flags in ([], ["-writers-stopped=false"]):
        refused = migrate(sqlite, "apply", "-plan", "p.json", "--json", *flags, status=1)
        assert "-writers-stopped" in refused.json()["error"]["message"]


def test_04_help_and_usage_errors_open_nothing(migrate, tmp_path):
    for command in (["diagnose", "-h"], ["plan", "-help"], ["apply", "-help"]):
        assert migrate("new.sqlite", *command).stdout.startswith("usage: xolo-migrate")
    for command in (["plan"], ["plan", "-out", "a", "-plan", "b"], [*APPLY, "extra"]):
        migrate("new.sqlite", *command, status=2)
    assert list(tmp_path.iterdir()) == []


def test_05_a_new_database_gets_a_schema_and_is_told_so(empty, migrate):
    done = migrate(empty, *APPLY)
    assert (done.json()["applied"], done.json()["result"]) == (True, "created")
    assert "a new schema was created, and nothing was converted" in done.stderr
    migrate(empty, "startup", XOLO_STORAGE_AUTO_MIGRATE="false")


def test_a_dry_run_does_everything_and_keeps_nothing(db, migrate):
    before = db.everything()
    done = migrate(db, *APPLY, "--dry-run")
    assert (done.json()["applied"], done.json()["changed"]["users.id"]) == (False, 1)
    assert "checkpoint:" in done.stderr
    assert db.everything() == before


def test_startup_checks_or_migrates_as_the_setting_says(db, migrate):
    db.add("events", attributes='{"tenant_user":"u-mira"}')
    before = db.everything()
    for setting, cause in (("false", "pending migrations"), ("flase", "must be true or false")):
        assert cause in migrate(db, "startup", status=1, XOLO_STORAGE_AUTO_MIGRATE=setting).stderr
    assert db.everything() == before
    log = migrate(db, "startup").stderr
    assert "rolling upgrades are not supported" in log
    assert (
        'INFO unmapped event attribute: events.attributes [key "tenant_user"]: 1 distinct values; '
        'examples: "u-mira"'
    ) in log
    # A replica that is already serving does not keep the next one from starting.
    replica = db.connect()
    assert migrate(db, "startup").stderr == "The store is up to date.\n"
    replica.close()


def test_42_three_processes_start_at_once(db, migrate):
    db.add_all("events", [{"user_id": "u-mira", "attributes": '{"user":"u-mira"}'}] * 1500)
    started = [migrate.start(db, "startup") for _ in range(3)]
    results = sorted(process.wait().json()["result"] for process in started)
    assert results == ["converted", "unchanged", "unchanged"]
    mira = db.make_plan().ids["users"]["u-mira"]
    assert db.sql("SELECT DISTINCT user_id, attributes FROM events") == [
        (mira, f'{{"user":"{mira}"}}')
    ]
    assert db.value(f"SELECT count(*) FROM migrations WHERE id = '{MARKER}'") == 1


def test_a_profile_file_replaces_the_built_in_one(sqlite, migrate, tmp_path):
    (tmp_path / "users.toml").write_text('[families.users]\ntable = "users"')
    (tmp_path / "p.json").write_text(json.dumps({"version": 2, "ids": {"users": {"u-mira": U}}}))
    migrate(sqlite, *APPLY, "--profile", "users.toml", "-plan", "p.json")
    assert sqlite.sql("SELECT id, tenant_id FROM users") == [(U, "t-north")]


def test_every_form_of_dsn_is_read(sqlite, postgres, pg_one):
    keywords = f" user=postgres host=127.0.0.1 port={pg_one.port} dbname={postgres.name} "
    for db, dsn in (
        (postgres, f"{keywords} password={pg_one.password}"),
        (postgres, postgres.dsn.replace("postgres:", "postgresql:", 1)),
        (sqlite, f"file:{sqlite.path}?_pragma=foreign_keys(1)"),
        (sqlite, f"{sqlite.path}?_busy_timeout=10\n"),
    ):
        db.dsn = dsn
        assert db.diagnose().counts["users"] == 1


def test_no_error_repeats_a_password(pg_one):
    for dsn, cause in (
        (pg_one.url("postgres:s3cret"), "password was refused"),
        (pg_one.url("postgres:s3cret%zz"), "not one that libpq reads"),
        ("host=127.0.0.1 password=a s3cret", "not one that libpq reads"),
        ("postgresql+psycopg://u:s3cret@127.0.0.1/d", "neither a SQLite path"),
        ("user=u password=s3cret", "neither a SQLite path"),
        ("", "is not set"),
    ):
        with pytest.raises(StoreError, match=cause) as refused:
            open_store(dsn, "create")
        assert "s3cret" not in repr([refused.value, refused.value.__context__])


def test_a_folder_is_not_taken_for_a_failing_disk(migrate, tmp_path):
    assert "is a folder" in migrate(str(tmp_path), "diagnose", status=1).stderr
