import shutil
from contextlib import closing

import pytest

from tenancy.engines.sqlite import connection
from tenancy.errors import EngineError
from tenancy.models import Tenant
from tenancy.tenants import adopt_tenant


def test_commits_that_are_still_in_the_wal_arrive(sqlite):
    with closing(sqlite.source.connect(sqlite.database)) as holder:
        holder.executescript(
            """PRAGMA wal_autocheckpoint = 0; CREATE TABLE jot (id INTEGER PRIMARY KEY);
               PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO jot VALUES (1);"""
        )
        sqlite.moved()
    assert sqlite.target.sql("SELECT count(*) FROM jot", sqlite.database) == [(1,)]


def test_every_kind_of_object_arrives_and_is_fenced_in_the_kept_copy(sqlite):
    with closing(sqlite.source.connect(sqlite.database)) as source:
        source.executescript(
            """PRAGMA user_version = 7;
               CREATE VIRTUAL TABLE search USING fts5(body); INSERT INTO search VALUES ('needle');
               CREATE TABLE "odd "" name" (k PRIMARY KEY, v, g AS (k || 'x')) WITHOUT ROWID;
               INSERT INTO "odd "" name" VALUES (1, 1.0), (2, x'00'), (3, CAST(x'ff' AS text));
               CREATE VIEW names AS SELECT name FROM customers;
               CREATE TRIGGER t AFTER DELETE ON orders BEGIN SELECT 1; END;"""
        )
        schema = source.execute("SELECT * FROM sqlite_master").fetchall()
    sqlite.moved()
    run = sqlite.target.sql
    assert run("SELECT * FROM sqlite_master", sqlite.database) == schema
    assert run("SELECT * FROM search('needle'), pragma_user_version", sqlite.database) == [
        ("needle", 7)
    ]
    with pytest.raises(sqlite.source.Error):
        sqlite.source.sql("INSERT INTO search VALUES ('late')", sqlite.database)


def test_a_kept_copy_refuses_blob_io(sqlite):
    sqlite.moved()
    with (
        closing(sqlite.source.connect(sqlite.database)) as stale,
        pytest.raises(sqlite.source.Error),
    ):
        stale.blobopen("orders", "note", 1).write(b"FIRST")


def test_chinook_moves(sqlite, samples):
    original = samples / "chinook" / "Chinook_Sqlite_AutoIncrementPKs.sqlite"
    shutil.copyfile(original, sqlite.source.folder / "chinook.db")
    Tenant.objects.all().delete()
    adopt_tenant(sqlite.slug, sqlite.source.server, "chinook.db")
    assert (sqlite.source.folder / "chinook.db").read_bytes() == original.read_bytes()
    assert sqlite.moved().result["rows"]["Track"] == 3503


def test_an_open_writer_aborts_the_move_and_can_still_commit(sqlite, monkeypatch):
    monkeypatch.setattr(connection, "WRITER_WAIT_SECONDS", 0.2)
    with closing(sqlite.source.connect(sqlite.database)) as writer:
        writer.executescript("BEGIN; INSERT INTO customers (name) VALUES ('slow');")
        assert "write transaction open" in sqlite.move().error
        writer.execute("COMMIT")
    assert sqlite.source.sql("SELECT count(*) FROM customers", sqlite.database) == [(4,)]
    sqlite.assert_lives_on(sqlite.source)


@pytest.mark.parametrize("step", ["create", "verify"])
def test_a_table_created_behind_the_fence_aborts_the_move(sqlite, step):
    def create():
        sqlite.source.sql("CREATE TABLE late AS SELECT 1", sqlite.database)

    assert sqlite.move(at={step: create}).state == "failed"
    sqlite.assert_lives_on(sqlite.source)


@pytest.mark.parametrize("name", ["../two", "/etc/hostname", "missing.db", "link.db", "text.db"])
def test_only_a_database_inside_the_folder_can_be_adopted(sqlite, name):
    folder = sqlite.source.folder
    (folder / "link.db").symlink_to(folder / sqlite.database)
    (folder / "text.db").write_text("not a database, though long enough to have a header")
    with pytest.raises(EngineError):
        adopt_tenant("other", sqlite.source.server, name)
    assert not (folder / "missing.db").exists()
