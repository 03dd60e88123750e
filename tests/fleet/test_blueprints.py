"""Tenants that are alike share one dump. None may get another's schema."""

from contextlib import closing

import pytest

from tenancy.engines.postgres import dump as dumping
from tenancy.engines.postgres.fingerprint import fingerprint
from tenancy.fleet import batches
from tenancy.jobs.run import Run
from tenancy.models import Job
from tenancy.tenants import adopt_tenant
from tests.fleet.conftest import Fleet
from tests.support.cases import cases, read_case
from tests.tenancy.test_postgres_contents import dump

# {me} is the owner, and {other} a role that every tenant names.
APPLICATION = """
    CREATE EXTENSION citext;
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE DOMAIN age AS int CHECK (VALUE > 0);
    CREATE TABLE {other} (id int GENERATED ALWAYS AS IDENTITY, mail citext UNIQUE, m mood, a age,
                          signed text DEFAULT 'OWNER TO "{other}"');
    CREATE VIEW seen AS SELECT id FROM {other};
    CREATE FUNCTION f(n int DEFAULT 1) RETURNS int LANGUAGE sql AS 'SELECT n';
    CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
    CREATE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION noop();
    CREATE POLICY mine ON orders TO {other} USING (id > 0);
    CREATE TABLE events (at int) PARTITION BY RANGE (at);
    CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
    GRANT SELECT ON orders TO pg_monitor;
    REVOKE TRUNCATE ON orders FROM {me};
    ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO pg_monitor;
    ALTER ROLE {me} IN DATABASE {database} SET work_mem = '9MB';
    REVOKE ALL ON DATABASE {database} FROM PUBLIC;
"""
CHANGES = """
    ALTER TABLE orders ADD x int
    ALTER TABLE orders RENAME note TO memo
    ALTER TABLE orders ALTER note SET DEFAULT 'a'
    ALTER TABLE orders ALTER note TYPE text COLLATE "C"
    ALTER TABLE orders ALTER note SET STORAGE MAIN
    ALTER TABLE orders ALTER note SET STATISTICS 7
    ALTER TABLE orders ALTER note SET COMPRESSION pglz
    ALTER TABLE orders ALTER customer DROP NOT NULL
    ALTER TABLE orders SET (fillfactor = 50)
    ALTER TABLE orders SET (toast.autovacuum_enabled = false)
    ALTER TABLE orders SET UNLOGGED
    ALTER TABLE orders REPLICA IDENTITY FULL
    ALTER TABLE orders CLUSTER ON orders_by_customer
    ALTER TABLE orders ENABLE ROW LEVEL SECURITY
    ALTER TABLE orders DISABLE TRIGGER touch
    ALTER TABLE orders ALTER CONSTRAINT orders_customer_fkey DEFERRABLE
    ALTER TABLE orders ADD CHECK (id > 0)
    ALTER TABLE orders OWNER TO pg_monitor
    ALTER TABLE events DETACH PARTITION events_1
    DROP INDEX orders_by_customer; CREATE INDEX orders_by_customer ON orders (customer DESC)
    DROP INDEX orders_by_customer; CREATE INDEX orders_by_customer ON orders (customer) WHERE id > 1
    ALTER INDEX orders_by_customer DEPENDS ON EXTENSION citext
    ALTER SEQUENCE orders_id_seq CACHE 5
    ALTER SEQUENCE orders_id_seq OWNED BY orders.customer
    ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'
    ALTER DOMAIN age SET DEFAULT 3
    ALTER POLICY mine ON orders USING (id > 1)
    ALTER POLICY mine ON orders TO PUBLIC
    ALTER FUNCTION f SET work_mem = '1MB'
    CREATE OR REPLACE FUNCTION f(n int DEFAULT 2) RETURNS int LANGUAGE sql AS 'SELECT n'
    CREATE OR REPLACE VIEW seen AS SELECT 1 AS id
    CREATE OR REPLACE TRIGGER touch BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION noop('x')
    ALTER EXTENSION citext ADD FUNCTION f
    GRANT SELECT (note) ON orders TO PUBLIC
    GRANT SELECT (xmin) ON orders TO PUBLIC
    GRANT SELECT ON orders TO pg_monitor WITH GRANT OPTION
    GRANT SELECT ON pg_authid TO pg_monitor
    GRANT SELECT (rolname) ON pg_authid TO pg_monitor
    REVOKE EXECUTE ON FUNCTION pg_sleep FROM PUBLIC
    REVOKE USAGE ON TYPE money FROM PUBLIC
    REVOKE USAGE ON LANGUAGE plpgsql FROM PUBLIC
    REVOKE USAGE ON SCHEMA public FROM PUBLIC
    ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO PUBLIC
    COMMENT ON COLUMN orders.note IS 'x'
    COMMENT ON SCHEMA public IS 'x'
    COMMENT ON DATABASE {database} IS 'x'
    ALTER DATABASE {database} SET timezone = 'UTC'
    ALTER DATABASE {database} CONNECTION LIMIT 9
    GRANT TEMP ON DATABASE {database} TO PUBLIC
    CREATE SCHEMA empty
    CREATE STATISTICS s ON id, customer FROM orders
    CREATE COLLATION c FROM "C"
    CREATE PUBLICATION p
    CREATE CAST (point AS int) WITH INOUT
    CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = int4um)
    CREATE AGGREGATE total (int) (SFUNC = int4pl, STYPE = int)
    CREATE TYPE span AS RANGE (SUBTYPE = time)
    CREATE TEXT SEARCH CONFIGURATION t (COPY = simple)
    CREATE FOREIGN DATA WRAPPER w
"""


@pytest.fixture
def alike(postgres_sites, unique):
    fleet = Fleet(*postgres_sites, unique, 3)
    for slug in fleet.slugs:
        # The first tenant's owner is also a table's name, and a role in every tenant's policy.
        script = APPLICATION.format(me=f"{slug}_app", other=f"{unique}0_app", database=slug)
        fleet.source.sql(f"SET ROLE {slug}_app; {script}", slug)
    return fleet


@pytest.fixture
def dumps(monkeypatch):
    runs, run = [], dumping.run_pg_dump
    monkeypatch.setattr(dumping, "run_pg_dump", lambda *given: runs.append(given) or run(*given))
    return runs


def test_one_dump_serves_tenants_that_differ_only_in_their_owner(alike, dumps):
    alike.source.sql("COMMENT ON TABLE orders IS 'only here'", alike.slugs[1])
    before = [dump(alike.source.host, slug) for slug in alike.slugs]
    batch = alike.drain(limit=1)
    assert (batch.state, len(dumps)) == ("succeeded", 2), list(batch.items.values_list("note"))
    assert [dump(alike.target.host, slug) for slug in alike.slugs] == before


def test_a_grant_on_a_built_in_object_stays_with_its_role(postgres_sites, unique):
    fleet = Fleet(*postgres_sites, unique, 2)
    for slug in fleet.slugs:
        fleet.source.sql(f"GRANT SELECT ON pg_authid TO {unique}0_app", slug)
    before = [dump(fleet.source.host, slug) for slug in fleet.slugs]
    assert fleet.drain(limit=1).state == "succeeded"
    assert [dump(fleet.target.host, slug) for slug in fleet.slugs] == before


def test_whatever_pg_dump_writes_changes_the_fingerprint(alike):
    slug = alike.slugs[0]
    with alike.source.server.open() as engine, closing(engine.server.connect(slug)) as inside:
        owner = engine.server.require(slug).datdba

        def after(change):
            inside.run(f"BEGIN; SET LOCAL search_path = public; {change}; RESET search_path")
            digest = fingerprint(engine.server, inside, owner)
            inside.run("ROLLBACK")
            return digest

        original = after("")
        assert original == after("DELETE FROM orders; ANALYZE; REINDEX TABLE orders") is not None
        changes = CHANGES.format(database=slug).strip().splitlines()
        assert [change for change in changes if after(change) == original] == []


@pytest.mark.parametrize(
    "damage", ["DROP INDEX orders_by_customer", "SELECT nextval('orders_id_seq')"]
)
def test_a_copy_from_a_proven_dump_is_still_verified(postgres_sites, unique, monkeypatch, damage):
    fleet, step = Fleet(*postgres_sites, unique, 2), Run.step

    def damage_the_second(run, name, message):
        if name == "verify" and Job.objects.count() == 2:
            fleet.target.sql(damage, f"xolo-job-{run.token}-target")
        step(run, name, message)

    monkeypatch.setattr(Run, "step", damage_the_second)
    assert "schema differs" in fleet.drain(limit=1).items.get(state="failed").note
    fleet.assert_whole()


@pytest.mark.parametrize("file", cases("postgres"))
@pytest.mark.slow
def test_a_case_and_its_twin_arrive_whole(postgres_sites, unique, file):
    one, two = postgres_sites
    fleet, twin, case = Fleet(one, two, unique, 1), f"{unique}_twin", read_case(file, unique)
    one.host.psql(case["setup"], fleet.slugs[0])
    one.host.sql(f"CREATE DATABASE {twin} TEMPLATE {fleet.slugs[0]} OWNER {fleet.slugs[0]}_app")
    adopt_tenant(twin, one.server, twin)
    before = [dump(one.host, name) for name in (fleet.slugs[0], twin)]
    batch = fleet.drain(limit=1)
    assert batch.state == "succeeded", (batches.summary(batch), batch.items.last().note)
    # Any restore puts a child table's inherited columns first.
    if file.stem != "cycles-and-inheritance":
        assert [dump(two.host, name) for name in (fleet.slugs[0], twin)] == before
