"""Whatever happens, and whenever, the database is wholly old or wholly new."""

import os
import resource
import signal
import sys
import threading
from contextlib import closing

import pytest

from migrator.core import conversion
from migrator.core.conversion import Conversion
from migrator.core.observer import Observer
from migrator.errors import Busy, InDoubt, NotVerified, Refused, StoreError
from migrator.stores import change
from migrator.stores.postgres.catalog import LOCK_KEY
from tests.migrator.stores import PROFILE, PostgresDatabase, U, plan, without_bookkeeping
from tests.migrator.test_history import roll_back_to_marker_21
from tests.migrator.test_schemas import EXTRAS
from tests.support.servers import Postgres, wait_for

WAITING = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


class At(Observer):
    def __init__(self, **actions):
        self.actions = actions

    def step(self, name, message):
        self.actions.pop(name, lambda: None)()

    def committing(self, outcome):
        self.step("commit", "")


def fill(db, events=change.BULK_ROWS):
    """Enough for the bulk path, with triggers, a view and grants."""
    event = {"user_id": "u-mira", "attributes": '{"user":"u-mira"}', "message": "m" * 200}
    db.add_all("events", [event] * events)
    db.add("alerts", query='{user="u-mira"}')
    db.add("virtual_models", graph_json='{"value":"u-mira"}')
    db.add("memberships")
    db.script("CREATE TABLE fired (name text); CREATE VIEW seen AS SELECT user_id FROM events")
    db.script(EXTRAS[db.engine])
    return db.everything()


def assert_wholly_new(db, before):
    schema, cells = db.everything()
    assert without_bookkeeping(schema) == without_bookkeeping(before[0])
    assert "u-mira" not in repr(cells | {"common_recoveries": None})
    assert (cells["fired"], len(cells["events"])) == ([], len(before[1]["events"]))
    assert db.diagnose(plan()).applied


@pytest.fixture
def faulty(migrate, tmp_path):
    (tmp_path / "p.json").write_bytes(plan().as_file())

    def start(db, number, point):
        command = sys.executable, "-m", "tests.migrator.faulty", number, point
        arguments = "apply", "-writers-stopped", "-plan", tmp_path / "p.json"
        return migrate.spawn(*command, *arguments, XOLO_STORAGE_DATABASE_DSN=db.dsn)

    return start


def test_a_process_killed_at_each_step(db, faulty):
    before = fill(db)
    for point in ("scan", "rewrite", "verify", "checkpoint", "before-commit"):
        faulty(db, "SIGKILL", point).wait(-signal.SIGKILL)
        assert not db.diagnose(plan()).applied
        assert db.everything() == before, point
    faulty(db, "SIGKILL", "after-commit").wait(-signal.SIGKILL)
    assert_wholly_new(db, before)


def test_a_journal_that_a_killed_process_left_does_not_stop_a_diagnosis(sqlite, faulty):
    # More than the page cache, so that the file itself has been written to.
    sqlite.add_all("events", [{"user_id": "u-mira", "message": "m" * 3000}] * 10_000)
    faulty(sqlite, "SIGKILL", "checkpoint").wait(-signal.SIGKILL)
    assert U.encode() in sqlite.path.read_bytes()
    assert sqlite.diagnose(plan()).issues == []
    assert sqlite.column("SELECT DISTINCT user_id FROM events") == ["u-mira"]


def test_a_signal_cancels_until_the_commit_begins(db, faulty):
    before = fill(db)
    for number in ("SIGINT", "SIGTERM"):
        assert "cancelled. Nothing was changed" in faulty(db, number, "verify").wait(1).stderr
        assert db.everything() == before
    assert faulty(db, "SIGTERM", "after-commit").wait().json()["applied"]
    assert_wholly_new(db, before)


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_full_disk_on_sqlite(sqlite, faulty, journal):
    sqlite.sql(f"PRAGMA journal_mode = {journal}")
    before = fill(sqlite)
    stopped = faulty(sqlite, "SIGSTOP", "scan")
    os.waitid(os.P_PID, stopped.pid, os.WSTOPPED)
    resource.prlimit(stopped.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    stopped.signal(signal.SIGCONT)
    assert "Check the disk and the room on it" in stopped.wait(1).stderr
    assert sqlite.everything() == before
    sqlite.apply(plan())
    assert_wholly_new(sqlite, before)


def test_a_server_that_runs_out_of_room_or_crashes():
    with Postgres(fsync="off", temp_file_limit="64kB") as server:
        db = PostgresDatabase(server, "store").create()
        before = fill(db)
        with db.open() as store:
            # Sorts now spill to disk, where they may have no more than the limit.
            spill = At(rewrite=lambda: store.run("SET LOCAL work_mem = '64kB'"))
            with pytest.raises(StoreError, match=r"temp_file_limit.*Nothing was changed"):
                Conversion(store, PROFILE, plan(), spill).apply()
        with pytest.raises(StoreError):
            db.apply(plan(), observer=At(checkpoint=server.crash))
        server.start()
        assert db.everything() == before


def test_a_connection_lost_at_each_step(postgres):
    before = fill(postgres)

    def cut():
        postgres.server.sql(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            f"WHERE datname = '{postgres.name}'"
        )

    for point in ("scan", "rewrite", "verify", "checkpoint", "commit"):
        with pytest.raises(InDoubt if point == "commit" else StoreError):
            postgres.apply(plan(), observer=At(**{point: cut}))
        assert postgres.everything() == before, point
    postgres.apply(plan())
    assert_wholly_new(postgres, before)


def test_35_a_checkpoint_that_cannot_be_written_undoes_everything(db):
    db.sql("CREATE TABLE common_recoveries (id int CHECK (id > 1), digest text, artifact text)")
    before = fill(db)
    with pytest.raises(StoreError, match=r"(?i)check constraint.*Nothing was changed"):
        db.apply(plan())
    assert db.everything() == before
    db.sql("DROP TABLE common_recoveries")
    db.apply(plan())
    assert_wholly_new(db, before)


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        ("INSERT INTO user_roles (user_id) VALUES ('nobody')", "(?i)foreign key"),
        ("UPDATE alerts SET owner_id = 'u-mira'", "alerts.owner_id holds the retired ID"),
        ("DELETE FROM alerts", "alerts had 1 rows, now 0"),
    ],
)
def test_36_what_verification_finds_undoes_the_earlier_migrations_too(db, sabotage, cause):
    roll_back_to_marker_21(db)
    before = fill(db, events=1)
    with db.open() as store, pytest.raises((NotVerified, StoreError), match=cause):
        Conversion(store, PROFILE, plan(), At(verify=lambda: store.run(sabotage))).apply()
    assert db.everything() == before


def test_another_client_is_named_and_blocks_even_the_automatic_migration(postgres, migrate):
    with postgres.server.connect(postgres.name, application_name="old-gateway") as client:
        named = f'pid {client.info.backend_pid} (user "postgres", application "old-gateway"'
        assert named in migrate(postgres, "startup", status=1).stderr
    assert postgres.column("SELECT id FROM users") == ["u-mira"]


def test_a_client_that_connects_meanwhile_finds_the_tables_locked_and_blocks(postgres):
    late = []

    def connect():
        late.append(postgres.connect())
        locked = late[0].execute(
            """SELECT relation::regclass::text FROM pg_locks WHERE mode = 'AccessExclusiveLock'
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
        )
        late.append({table for (table,) in locked})

    with pytest.raises(Refused, match="other clients are connected"):
        postgres.apply(plan(), observer=At(mapping=connect))
    late[0].close()
    assert late[1] >= {table for each in PROFILE.references for table in each.tables} | {"tenants"}
    assert postgres.column("SELECT id FROM users") == ["u-mira"]


def test_postgres_waits_for_the_lock_until_it_is_free_or_cancelled(postgres, migrate):
    here = (
        f"{WAITING} AND database = (SELECT oid FROM pg_database WHERE datname = '{postgres.name}')"
    )
    with postgres.connect() as holder:
        holder.execute(f"SELECT pg_advisory_lock({LOCK_KEY})")
        patient, impatient = (migrate.start(postgres, "startup") for _ in range(2))
        wait_for(lambda: postgres.server.sql(here) == [(2,)])
        impatient.signal(signal.SIGTERM)
        assert "cancelled" in impatient.wait(1).stderr
    assert patient.wait().json()["result"] == "converted"


def test_a_lock_that_times_out_is_tried_11_times_100_ms_apart(db, monkeypatch):
    pauses = []
    monkeypatch.setattr(conversion, "sleep", pauses.append)
    with closing(db.connect()) as holder:
        if db.engine == "sqlite":
            with db.open() as store:
                assert store.busy_timeout_ms == 5000
            holder.execute("BEGIN IMMEDIATE")
            db.dsn += "?_busy_timeout=1"
        else:
            holder.execute(f"SELECT pg_advisory_lock({LOCK_KEY})")
            db.dsn += "?options=-c%20lock_timeout%3D1"
        with pytest.raises(Busy):
            db.apply(plan())
    assert pauses == [0.1] * 10


def test_sqlite_waits_for_a_writer_that_finishes(sqlite):
    with closing(sqlite.connect()) as holder:
        holder.execute("BEGIN IMMEDIATE")
        holder.execute("INSERT INTO events (id, user_id) VALUES ('last', 'u-mira')")
        finish = threading.Timer(0.3, holder.execute, ["COMMIT"])
        sqlite.apply(plan(), observer=At(lock=finish.start))
        finish.join()
    assert sqlite.column("SELECT user_id FROM events") == [U]
