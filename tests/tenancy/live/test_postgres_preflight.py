"""What a live move on PostgreSQL needs, and how the preflight says so."""

import socket

import pytest

from tenancy.engines.base import Login
from tenancy.engines.postgres.live import objects
from tenancy.servers import update_server
from tests.support.scene import LiveScene
from tests.support.servers import Postgres, free_port, wait_for
from tests.support.sites import PostgresSite


def test_the_preflight_names_late_tables_and_refuses_too_long_a_pause(postgres):
    postgres.run(
        "CREATE TABLE hits (page text)", "CREATE UNLOGGED TABLE cache (id int PRIMARY KEY)"
    )
    [note] = [note for note in postgres.preflight().notes if "under the fence" in note]
    assert "cache (unlogged), hits (no key)" in note
    postgres.run("INSERT INTO hits SELECT md5(n::text) FROM generate_series(1, 100000) n")
    assert "would then pass --max-pause-ms (250)" in postgres.blockers(max_pause_ms=250)


def test_the_preflight_names_each_missing_setting(control, pg_two, unique):
    with Postgres(fsync="off", max_replication_slots="0") as plain:
        scene = LiveScene(PostgresSite("one", plain), PostgresSite("two", pg_two), unique)
        blockers = scene.blockers()
        for advice in ("wal_level = logical", "max_replication_slots = 1", "max_slot_wal_keep"):
            assert advice in blockers
        assert "max_slot_wal_keep" not in scene.blockers(max_wal_mb=100)


def test_the_target_uses_the_sources_replication_address(postgres):
    update_server("one", None, None, None, f"127.0.0.1:{free_port()}")
    assert "--replication-address" in postgres.blockers()
    update_server("one", None, None, None, f"localhost:{postgres.source.host.port}")
    query = "SELECT subconninfo FROM pg_subscription"
    seen = []
    postgres.moved(at={"cutover": lambda: seen.extend(postgres.target.host.sql(query))})
    assert "host=localhost" in seen[0][0]
    assert postgres.source.host.password not in seen[0][0]


def test_admins_who_are_no_superusers_are_told_what_to_grant(control, pg_one, pg_newer, unique):
    admin = Login(f"{unique}_admin", f"secret-{unique}")
    for host in (pg_one, pg_newer):
        host.sql(f"CREATE ROLE {admin.user} LOGIN CREATEDB CREATEROLE PASSWORD '{admin.password}'")
    sites = PostgresSite("one", pg_one, admin), PostgresSite("two", pg_newer, admin)
    scene = LiveScene(*sites, unique)
    pg_one.sql(f"GRANT {scene.login.user} TO {admin.user}")
    scene.run("CREATE TABLE hits (page text)")
    blockers = scene.preflight().blockers
    assert len(blockers) == 3
    for blocker in blockers:
        host = pg_one if '"one"' in blocker.message else pg_newer
        host.sql(blocker.message.partition("Run there: ")[2].removesuffix("."))
    scene.moved(at={"cutover": scene.later("INSERT INTO hits VALUES ('a')")}, drop_source=True)
    scene.assert_lives_on(scene.target)
    assert admin.password not in (pg_newer.folder / "log").read_text()


def test_a_route_that_never_answers_is_refused_in_time(postgres, monkeypatch):
    """As behind a firewall that drops packets. The target ignores connect_timeout."""
    monkeypatch.setattr(objects, "ROUTE_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        update_server("one", None, None, None, f"127.0.0.1:{silent.getsockname()[1]}")
        blockers = postgres.blockers()
    assert "no answer within 1 s" in blockers
    assert "--replication-address" in blockers
    assert "password=" not in (postgres.target.host.folder / "log").read_text()


def test_the_route_is_judged_alike_in_any_language(control, pg_two, unique, monkeypatch):
    source = Postgres(fsync="off", wal_level="logical", lc_messages="C.UTF-8")
    monkeypatch.setenv("LANGUAGE", "es")
    with source:
        scene = LiveScene(PostgresSite("one", source), PostgresSite("two", pg_two), unique)
        with pytest.raises(scene.source.Error) as refusal:
            source.connect(password="wrong")
        if "usuario" not in str(refusal.value):
            pytest.skip("this PostgreSQL has no Spanish messages")
        assert scene.blockers(max_wal_mb=100) == ""
        (source.data / "pg_hba.conf").write_text(
            f"host all postgres,{scene.login.user} 127.0.0.1/32 scram-sha-256"
        )
        source.sql("SELECT pg_reload_conf()")
        assert "must let any user in" in scene.blockers(max_wal_mb=100)


@pytest.mark.parametrize(
    ("names", "is_blocked"), [("*", True), ('ANY 1 (a, "*")', True), ('"a*b", c', False)]
)
def test_the_subscription_must_not_become_a_synchronous_standby(postgres, names, is_blocked):
    """It would acknowledge, slowly, the commits of databases that it does not even receive."""
    host = postgres.source.host

    def set_names(value):
        host.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{value}'")
        host.sql("SELECT pg_reload_conf()")
        wait_for(lambda: host.sql("SHOW synchronous_standby_names") == [(value,)])

    set_names(names)
    try:
        assert ("synchronous_standby_names" in postgres.blockers()) == is_blocked
    finally:
        set_names("")
