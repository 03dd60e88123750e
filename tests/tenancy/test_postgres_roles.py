"""Accounts: carried when missing, never altered, and never dropped while shared."""

from functools import partial

import psycopg
import pytest

from tenancy.dropping import request_drop
from tenancy.engines.base import Login
from tenancy.jobs import queue
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.tenants import adopt_tenant
from tests.support.cases import FOLDER, read_case
from tests.support.scene import Scene
from tests.support.servers import Postgres
from tests.support.sites import PostgresSite


def move(slug, site, **options):
    return queue.inline(
        partial(request_move, slug, site.server, MoveOptions(drain_ms=0, **options))
    )


def test_missing_roles_arrive_with_their_passwords_groups_and_settings(postgres, unique):
    postgres.source.host.psql(
        f"""CREATE ROLE {unique}_readers; GRANT SELECT ON orders TO {unique}_readers;
            CREATE ROLE {unique}_report LOGIN PASSWORD 'theirs' IN ROLE {unique}_readers;
            ALTER ROLE {unique}_report SET search_path = "a b", public;
            CREATE ROLE {unique}_unrelated LOGIN""",
        postgres.database,
    )
    postgres.moved()
    query = "SELECT count(*), current_setting('search_path') FROM orders"
    reporter = Login(f"{unique}_report", "theirs")
    assert postgres.target.sql(query, postgres.database, reporter) == [(3, '"a b", public')]
    assert f"{unique}_unrelated" not in postgres.target.host.roles()


def test_an_existing_role_is_never_altered(postgres):
    two, user = postgres.target.host, postgres.login.user
    two.sql(f"CREATE ROLE {user} LOGIN PASSWORD 'another' CONNECTION LIMIT 7")
    assert "refuses the tenant's password" in postgres.blockers()

    two.sql(f"ALTER ROLE {user} PASSWORD $${postgres.login.password}$$")
    row = f"SELECT * FROM pg_authid WHERE rolname = '{user}'"
    before = two.sql(row)
    postgres.moved()
    assert two.sql(row) == before


def test_existing_roles_must_have_the_memberships_and_search_path_of_the_source(postgres, unique):
    user = postgres.login.user
    postgres.source.sql(
        f"""CREATE ROLE {unique}_rw; GRANT ALL ON orders TO {unique}_rw;
            GRANT {unique}_rw TO {user};
            ALTER ROLE {user} SET search_path = app, public""",
        postgres.database,
    )
    two = postgres.target.host
    two.sql(
        f"CREATE ROLE {unique}_rw; CREATE ROLE {user} LOGIN PASSWORD $${postgres.login.password}$$"
    )
    for blocker in (blockers := postgres.preflight().blockers):
        two.sql(blocker.message.partition("Run there: ")[2].removesuffix("."))
    assert len(blockers) == 2
    postgres.moved()


def test_a_membership_keeps_its_options(control, pg_newer, unique, monkeypatch):
    monkeypatch.setenv("XOLO_PG_BIN", str(pg_newer.programs))
    with Postgres(pg_newer.programs, fsync="off") as other:
        scene = Scene(PostgresSite("one", other), PostgresSite("two", pg_newer), unique)
        other.sql(
            f"""CREATE ROLE {unique}_web;
                GRANT {scene.login.user} TO {unique}_web
                WITH ADMIN TRUE, INHERIT FALSE, SET FALSE"""
        )
        scene.moved()
    assert pg_newer.sql(
        f"""SELECT admin_option, inherit_option, set_option FROM pg_auth_members
            WHERE member = '{unique}_web'::regrole"""
    ) == [(True, False, False)]


def test_a_role_that_belongs_to_another_tenant_blocks_the_move(postgres, unique):
    two, user = postgres.target.host, postgres.login.user
    two.sql(f"CREATE ROLE {user} LOGIN PASSWORD 'another'")
    two.sql(f"CREATE DATABASE {unique}_other OWNER {user}")
    adopt_tenant("other", postgres.target.server, f"{unique}_other")
    job = postgres.move()
    assert job.error_code == "TENANCY_PREFLIGHT_FAILED"
    assert 'belongs to tenant "other"' in job.error


def test_tenants_that_share_a_role_can_follow_each_other_and_it_goes_with_the_last(
    postgres, unique
):
    one, two, user = postgres.source, postgres.target, postgres.login.user
    one.host.sql(f"CREATE DATABASE {unique}_twin OWNER {user}")
    adopt_tenant("twin", one.server, f"{unique}_twin", postgres.login)
    postgres.moved(drop_source=True)
    assert one.sql("SELECT 1", f"{unique}_twin", postgres.login) == [(1,)]

    assert move("twin", two, drop_source=True).error == ""
    queue.inline(partial(request_drop, postgres.slug, postgres.database))
    assert two.sql("SELECT 1", f"{unique}_twin", postgres.login) == [(1,)]
    assert user in one.host.roles()


def test_a_login_that_fails_on_the_target_fails_the_move(postgres):
    def lock_out():
        postgres.target.host.sql(f"ALTER ROLE {postgres.login.user} PASSWORD 'changed'")

    assert "password authentication failed" in postgres.move(at={"verify": lock_out}).error
    postgres.assert_lives_on(postgres.source)


@pytest.fixture(params=["pg_two", "pg_newer"])
def hosted(request, control, pg_one, unique):
    """As on a hosted service: CREATEDB, CREATEROLE, and on the source the owner's role."""
    admin, sites = Login(f"{unique}_admin", f"secret-{unique}"), []
    for name, host in (("one", pg_one), ("two", request.getfixturevalue(request.param))):
        host.sql(f"CREATE ROLE {admin.user} LOGIN CREATEDB CREATEROLE PASSWORD '{admin.password}'")
        sites.append(PostgresSite(name, host, admin))
    scene = Scene(*sites, unique)
    scene.admin = admin.user
    pg_one.sql(f"GRANT {scene.login.user} TO {admin.user}")
    return scene


def test_an_admin_who_is_no_superuser_can_roll_back_move_and_drop(hosted, unique):
    hosted.source.host.sql(f"CREATE ROLE {unique}_report LOGIN PASSWORD 'theirs'")
    hosted.source_before.add(f"{unique}_report")
    hosted.source.sql(
        f"""CREATE EXTENSION citext; CREATE SCHEMA extra; CREATE TABLE extra.t (name citext);
            SELECT lo_from_bytea(0, 'x'); GRANT SELECT ON orders TO {unique}_report;
            CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM orders;
            ALTER DATABASE {hosted.database} SET timezone = 'Asia/Tokyo';
            ALTER DATABASE {hosted.database} CONNECTION LIMIT 3;
            REVOKE ALL ON DATABASE {hosted.database} FROM PUBLIC""",
        hosted.database,
        hosted.login,
    )
    assert f"will have no password on the target: {unique}_report" in str(hosted.preflight().notes)

    def damage():
        hosted.target.sql("DELETE FROM orders", hosted.staged())

    assert "orders has 3 rows" in hosted.move(at={"verify": damage}).error
    hosted.assert_lives_on(hosted.source)
    with hosted.source.connect(hosted.database, hosted.login) as application:
        hosted.moved(drop_source=True)
        with pytest.raises(psycopg.OperationalError):
            application.execute("SELECT 1")
    hosted.assert_lives_on(hosted.target)


def test_the_preflight_names_the_grants_that_such_an_admin_lacks(hosted, unique):
    one = hosted.source.host
    one.sql(f"CREATE ROLE {unique}_visitor LOGIN PASSWORD 'x'")
    with (
        one.connect(hosted.database),
        one.connect(hosted.database, user=f"{unique}_visitor", password="x"),
    ):
        blockers = hosted.blockers()
    assert 'superuser "postgres" is connected' in blockers
    assert "GRANT pg_signal_backend TO" in blockers
    one.sql(f"ALTER ROLE {hosted.login.user} SET log_min_duration_statement = 5")
    assert "the setting log_min_duration_statement" in hosted.blockers()
    one.sql(f"REVOKE {hosted.login.user} FROM {hosted.admin}")
    assert f'GRANT "{hosted.login.user}" TO "{hosted.admin}"' in hosted.blockers()


def test_rows_hidden_from_such_an_admin_block_the_move_until_it_may_see_them(hosted, unique):
    case = read_case(FOLDER / "postgres" / "row-level-security.sql", unique)
    hosted.source.host.psql(
        f"{case['setup']} GRANT {unique}_rls TO {hosted.admin}", hosted.database
    )
    assert "row-level security hides in public.memo" in hosted.move().error
    for site in (hosted.source, hosted.target):
        site.host.sql(f"ALTER ROLE {hosted.admin} BYPASSRLS")
    hosted.moved()
    assert hosted.target.host.psql(case["check"], hosted.database).split() == case["expect"]
