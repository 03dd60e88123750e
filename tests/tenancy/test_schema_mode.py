"""A tenant that is a schema. The shared move and fault tests also run on it."""

import threading
from contextlib import closing
from functools import partial

import pytest

from tenancy import tenants
from tenancy.dropping import request_copy_drop
from tenancy.engines.base import Login
from tenancy.errors import AlreadyRegistered, EngineError
from tenancy.jobs import queue
from tenancy.models import KeptCopy, Tenant
from tenancy.moves.options import MoveOptions
from tenancy.moves.preflight import preview
from tenancy.provisioning import request_create
from tenancy.routing import tenant
from tenancy.routing.directory import directory
from tenancy.servers import add_server
from tests.support.cases import FOLDER, read_case
from tests.support.notes.models import Note
from tests.support.scene import Scene
from tests.support.servers import wait_for
from tests.support.sites import SchemaSite


@pytest.fixture
def schema(site_of, unique):
    return Scene(site_of("schema", "one"), site_of("schema", "two"), unique)


def script(site, name, text):
    return site.host.psql(f'SET search_path = "{name}", public;\n{text}', site.shared)


def test_neighbours_keep_writing_through_a_rollback_a_move_and_a_drop(site_of, unique):
    one, two = site_of("schema", "one"), site_of("schema", "two")
    neighbours = [(site, *site.create_shop(f"{unique}n")) for site in (one, two)]
    scene, stop, written = Scene(one, two, unique), threading.Event(), {one: 0, two: 0}

    def write(site, name, login):
        with closing(site.connect(name, login)) as connection:
            # Never idle outside a transaction, so a fence that reached it would wait or end it.
            while not stop.is_set():
                with connection.transaction():
                    connection.execute("INSERT INTO orders (customer) VALUES (1)")
                    stop.wait(0.005)
                written[site] += 1

    def both_write():
        before = dict(written)
        wait_for(lambda: all(written[site] > before[site] for site in before), 10)

    writers = [threading.Thread(target=write, args=each) for each in neighbours]
    for writer in writers:
        writer.start()
    try:
        damage = partial(two.sql, "DELETE FROM orders", scene.database)
        assert scene.move(at={"verify": damage}).state == "failed"
        scene.moved(drop_source=True, at=dict.fromkeys(["create", "switch"], both_write))
        both_write()
    finally:
        stop.set()
        for writer in writers:
            writer.join()
    for site, name, _ in neighbours:
        assert site.sql("SELECT count(*) FROM orders", name) == [(3 + written[site],)]
    scene.assert_lives_on(two)


def test_created_tenants_are_routed_kept_apart_and_moved(site_of, xolo, unique):
    one, two = site_of("schema", "one"), site_of("schema", "two")
    for site in (one, two):
        site.host.sql(f"REVOKE CONNECT ON DATABASE {site.shared} FROM PUBLIC")
        site.sql("CREATE TABLE django_migrations (theirs int)", "public")
    roles = one.host.roles()
    for slug in (f"{unique}-a", f"{unique}-b"):
        assert queue.inline(partial(request_create, slug, one.server)).error == ""
        with tenant(slug):
            Note.objects.create(text=slug)
    first, second = Tenant.objects.all()
    with pytest.raises(one.Error, match="permission denied"):
        one.sql(f'SELECT * FROM "{second.database}".notes_note', first.database, first.login)

    xolo("move_tenant", first.slug, "--to", "two", "--drain-ms", "0", "--drop-source")
    directory.clear()
    with tenant(first.slug) as inside:
        assert (inside.route.server, Note.objects.last().text) == ("two", first.slug)
    assert one.host.roles() - roles == {second.username}


@pytest.mark.parametrize(
    "name",
    ["cycles-and-inheritance", "generated-columns", "nested-partitions", "row-level-security",
     "sequences", "types-without-binary-form", "large-tables"],
)  # fmt: skip
def test_a_case_arrives_whole(schema, name):
    case = read_case(FOLDER / "postgres" / f"{name}.sql", schema.slug)
    script(schema.source, schema.database, case["setup"])
    schema.moved(drop_source=True)
    assert script(schema.target, schema.database, case["check"]).splitlines() == case["expect"]


def test_extensions_and_role_settings_are_carried(schema):
    script(
        schema.source,
        schema.database,
        f"""CREATE EXTENSION citext SCHEMA public; CREATE EXTENSION pgcrypto SCHEMA public;
            CREATE EXTENSION hstore SCHEMA public;
            CREATE TABLE handle (name citext PRIMARY KEY); INSERT INTO handle VALUES ('MiXed');
            CREATE FUNCTION salt() RETURNS text LANGUAGE plpgsql
                AS 'BEGIN RETURN gen_salt(''bf''); END';
            ALTER ROLE {schema.login.user} IN DATABASE {schema.source.shared}
                SET work_mem = '9MB'""",
    )
    assert "target lacks the extensions hstore" in str(schema.preflight().notes)
    schema.moved()
    query = "SELECT length(salt()) FROM handle WHERE name = 'mixed'"
    assert script(schema.target, schema.database, query) == "29\n"
    assert schema.target.sql("SHOW work_mem", schema.database, schema.login) == [("9MB",)]


@pytest.mark.parametrize(
    ("tie", "complaint"),
    [
        (
            "CREATE TABLE t (plan int REFERENCES public.plans)",
            "depends on table public.plans",
        ),
        ("CREATE VIEW v AS TABLE public.plans", "public.plans"),
        ("CREATE TYPE public.mood AS ENUM (); CREATE TABLE t (m mood)", "type public.mood"),
        ("CREATE FUNCTION f() RETURNS void LANGUAGE sql AS 'DELETE FROM plans'", "public.plans"),
        ("CREATE TABLE t AS SELECT lo_create(0) AS scan", "may refer to large objects"),
        ("CREATE VIEW public.report AS TABLE orders", "outside the schema need it"),
        ("ALTER TABLE plans ADD FOREIGN KEY (id) REFERENCES orders", "outside the schema need it"),
        (
            "CREATE TABLE p (n int) PARTITION BY LIST (n);"
            "CREATE TABLE public.stray PARTITION OF p DEFAULT",
            "public.stray is tied to this schema",
        ),
    ],
)
def test_a_tie_to_another_schema_is_a_blocker(schema, tie, complaint):
    script(schema.source, schema.database, f"CREATE TABLE public.plans (id int PRIMARY KEY); {tie}")
    assert complaint in schema.blockers()


def test_a_kept_copy_that_a_neighbour_has_come_to_need_is_not_dropped(schema):
    schema.moved()
    script(schema.source, schema.database, "CREATE VIEW public.report AS TABLE orders")
    job = queue.inline(partial(request_copy_drop, KeptCopy.objects.get(), schema.database))
    assert "would take other objects with it" in job.error
    assert schema.source.sql("SELECT count(*) FROM report", "public") == [(3,)]


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT nextval('orders_id_seq')",
        "CREATE TABLE late AS SELECT 1",
        "ALTER TABLE orders ALTER note TYPE text USING 'rewritten'",
        """DO $$ DECLARE fence name := (SELECT max(tgname) FROM pg_trigger WHERE NOT tgisinternal);
           BEGIN EXECUTE format('ALTER TABLE customers DISABLE TRIGGER %I', fence);
                 INSERT INTO customers VALUES (9, 'slipped in');
                 EXECUTE format('ALTER TABLE customers ENABLE ALWAYS TRIGGER %I', fence); END $$""",
    ],
    ids=["nextval", "create", "rewrite", "disable"],
)
def test_what_the_triggers_cannot_stop_aborts_the_move(schema, statement):
    slip = partial(schema.source.sql, statement, schema.database, schema.login)
    error = schema.move(at={"verify": slip}).error
    assert "another program changed" in error or "differs from the source" in error
    assert schema.tenant.server == schema.source.server


def test_an_open_writer_is_ended_and_a_prepared_one_aborts_the_move(schema, monkeypatch):
    monkeypatch.setattr("tenancy.engines.postgres_schema.connection.PATIENCE", "100ms")
    one, name = schema.source, schema.slug
    one.sql(f"BEGIN; UPDATE orders SET note = note; PREPARE TRANSACTION '{name}'", schema.database)
    job = schema.move()
    one.sql(f"COMMIT PREPARED '{name}'", schema.database)
    assert f"prepared transaction ('{name}')" in job.error
    assert job.settled
    with one.connect(schema.database) as client:
        client.execute("BEGIN; DELETE FROM orders")
        schema.moved()
        with pytest.raises(one.Error):
            client.execute("COMMIT")
    schema.assert_lives_on(schema.target)


def test_an_awkward_schema_name_and_two_databases_of_one_instance(control, pg_one, unique):
    one, two = (SchemaSite(name, pg_one, f"{unique}_{name}") for name in ("one", "two"))
    scene, name = Scene(one, two, unique), 'Odd "name".* \\ ñ'
    tenants.remove_tenant(unique)
    one.sql(f'ALTER SCHEMA {unique} RENAME TO "Odd ""name"".* \\ ñ"', "public")
    tenants.adopt_tenant(unique, one.server, name, scene.login)
    scene.moved(drop_source=True)
    with tenant(unique) as inside, inside.connection.cursor() as cursor:
        cursor.execute("SELECT current_database(), count(*) FROM orders")
        assert cursor.fetchall() == [(two.shared, 3)]


def test_an_admin_who_is_no_superuser(control, pg_one, pg_two, unique):
    admin, sites = Login(f"{unique}_admin", "secret"), []
    for name, host in (("one", pg_one), ("two", pg_two)):
        host.sql(f"CREATE ROLE {admin.user} LOGIN CREATEROLE PASSWORD 'secret'")
        sites.append(SchemaSite(name, host, f"{unique}_{name}", admin))
    scene = Scene(*sites, unique)
    assert "GRANT CREATE ON DATABASE" in scene.blockers()
    for site in sites:
        site.host.sql(f"GRANT CREATE ON DATABASE {site.shared} TO {admin.user}")
    pg_one.sql(f"GRANT {scene.login.user} TO {admin.user}")
    scene.moved(drop_source=True)
    scene.assert_lives_on(scene.target)


def test_neither_public_nor_the_shared_database_can_be_a_tenant(schema):
    one = schema.source
    with pytest.raises(EngineError, match="shared by the whole database"):
        tenants.adopt_tenant("all", one.server, "public")
    whole = add_server("whole", one.host.url(), one.host.password)
    with pytest.raises(AlreadyRegistered, match='holds the schemas of server "one"'):
        tenants.adopt_tenant("all", whole, one.shared)


def test_a_rebuild_would_leave_large_objects_behind_too(schema):
    script(schema.source, schema.database, "CREATE TABLE t AS SELECT lo_create(0) AS scan")
    findings = preview(schema.tenant, schema.target.server, MoveOptions(rebuild=True)).findings
    assert "t.scan may refer to large objects" in str([each.message for each in findings.blockers])


def test_a_subscription_which_no_statement_trigger_stops_is_a_blocker(schema):
    source, target, name = schema.source, schema.target, schema.database
    table = f"CREATE SCHEMA IF NOT EXISTS {name}; CREATE TABLE {name}.fed (n int)"
    target.host.sql(f"CREATE DATABASE {name}_feed")
    target.host.sql(f"{table}; CREATE PUBLICATION feed FOR TABLE {name}.fed", f"{name}_feed")
    address = target.host.url(f"postgres:{target.host.password}", f"{name}_feed")
    script(
        source,
        name,
        f"""{table}; CREATE SUBSCRIPTION feeder CONNECTION '{address}' PUBLICATION feed
            WITH (enabled = false, create_slot = false, slot_name = NONE)""",
    )
    assert "subscription feeder writes to the schema" in schema.blockers()
