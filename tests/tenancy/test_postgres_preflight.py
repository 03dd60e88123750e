"""What stops a move is found before anyone sees a 503, or else ends in a rollback."""

import subprocess

import pytest

from tenancy.errors import EngineError
from tenancy.models import Job, Server
from tenancy.servers import add_server, get_server
from tests.support.scene import Scene
from tests.support.servers import Postgres
from tests.support.sites import PostgresSite


def assert_refused(scene, *causes):
    job = scene.move()
    assert job.error_code == "TENANCY_PREFLIGHT_FAILED"
    for cause in causes:
        assert cause in job.error
    assert not scene.log().filter(data__step="maintenance").exists()


def test_a_dry_run_reports_size_and_method_and_changes_nothing(postgres, xolo):
    report = xolo(*postgres.command, "--dry-run", "--json").json()
    assert (report["method"], report["tables"], report["blockers"]) == ("clone", 2, [])
    assert report["size_bytes"] > 1_000_000
    assert not Job.objects.exists()
    postgres.assert_lives_on(postgres.source)


def test_a_dry_run_reports_every_blocker_at_once(postgres, xolo, tmp_path):
    old = tmp_path / "pg_dump"
    old.write_text("#!/bin/sh\necho 'pg_dump (PostgreSQL) 11.2'\n")
    old.chmod(0o755)
    Server.objects.filter(name="two").update(max_tenants=0)
    # Both servers share their files, so only the catalogue can hold an extension that one lacks.
    postgres.source.sql(
        "CREATE EXTENSION citext; UPDATE pg_extension SET extname = 'rare' WHERE oid > 16383",
        postgres.database,
    )
    refused = xolo(*postgres.command, "--dry-run", status=1, XOLO_PG_BIN=str(tmp_path)).stderr
    for blocker in ("newest pg_dump here is version 11", 'lacks the extension "rare"', "is full"):
        assert blocker in refused


def test_an_older_target_is_refused(control, pg_one, pg_newer, unique, monkeypatch):
    monkeypatch.setenv("XOLO_PG_BIN", str(pg_newer.programs))
    scene = Scene(PostgresSite("one", pg_newer), PostgresSite("two", pg_one), unique)
    assert_refused(scene, "which is older than the source's")


def test_the_newer_version_moves_to_its_like(control, pg_newer, unique, monkeypatch):
    monkeypatch.setenv("XOLO_PG_BIN", str(pg_newer.programs))
    with Postgres(pg_newer.programs, fsync="off") as other:
        scene = Scene(PostgresSite("one", pg_newer), PostgresSite("two", other), unique)
        scene.source.sql(
            "CREATE TABLE v (n int, twice int GENERATED ALWAYS AS (n * 2));"
            "INSERT INTO v VALUES (4)",
            scene.database,
        )
        scene.moved()
        assert other.sql("SELECT twice FROM v", scene.database) == [(8,)]
        scene.assert_lives_on(scene.target)


def test_a_target_that_is_down_is_refused(postgres):
    postgres.target.host.crash()
    assert_refused(postgres, 'server "two"')


def test_stale_credentials_are_refused(postgres):
    postgres.source.host.sql(f"ALTER ROLE {postgres.login.user} PASSWORD 'rotated'")
    assert_refused(postgres, "tenants credentials")


def test_a_prepared_transaction_aborts_the_move_and_can_still_commit(postgres):
    one, name = postgres.source, postgres.slug
    one.sql(
        f"BEGIN; INSERT INTO customers (name) VALUES ('late'); PREPARE TRANSACTION '{name}'",
        postgres.database,
    )
    job = postgres.move()
    one.sql(f"COMMIT PREPARED '{name}'", postgres.database)
    assert f"has a prepared transaction ('{name}')" in job.error
    assert one.sql("SELECT count(*) FROM customers", postgres.database) == [(4,)]
    postgres.assert_lives_on(one)


def test_an_open_transaction_is_ended_and_never_acknowledged(postgres):
    with postgres.source.connect(postgres.database) as client:
        client.execute("BEGIN; LOCK orders; DELETE FROM orders")
        postgres.moved()
        with pytest.raises(postgres.source.Error):
            client.execute("COMMIT")
    postgres.assert_lives_on(postgres.target)


def test_a_move_over_verified_tls(control, pg_one, unique):
    server = Postgres(fsync="off", ssl="on")
    certificate, key = server.data / "server.crt", server.data / "server.key"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1",
         "-keyout", key, "-out", certificate],
        check=True, capture_output=True, user=server.data.stat().st_uid,
    )  # fmt: skip
    (server.data / "pg_hba.conf").write_text("hostssl all all 127.0.0.1/32 scram-sha-256\n")
    with server:
        with pytest.raises(EngineError, match="no encryption"):
            add_server("plain", f"{server.url()}?sslmode=disable", server.password)
        scene = Scene(PostgresSite("one", server), PostgresSite("two", pg_one), unique)
        Server.objects.filter(name="one").update(sslmode="verify-full", sslrootcert=certificate)
        scene.source.server = get_server("one")
        scene.moved()
        scene.assert_lives_on(scene.target)
