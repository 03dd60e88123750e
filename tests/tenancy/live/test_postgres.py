"""What logical replication does not carry by itself, and what it needs."""

import os
import subprocess
import threading
from contextlib import closing

import pytest

from tenancy.moves.live import Cutover
from tests.support.cases import cases, read_case
from tests.support.scene import LiveScene
from tests.support.servers import wait_for
from tests.support.sites import PostgresSite
from tests.tenancy.test_postgres_contents import dump

BUSY_SCHEMA = """
    CREATE TABLE papers (id int PRIMARY KEY, body text, seen int DEFAULT 0,
                         twice int GENERATED ALWAYS AS (seen * 2) STORED);
    ALTER TABLE papers ALTER body SET STORAGE EXTERNAL;
    INSERT INTO papers SELECT n, repeat(md5(n::text), 5000) FROM generate_series(1, 4) n;
    CREATE TABLE pages (id serial PRIMARY KEY, paper int REFERENCES papers ON DELETE CASCADE);
    CREATE TABLE margins (paper int REFERENCES papers ON DELETE CASCADE, meta json);
    INSERT INTO pages (paper) VALUES (1), (2); INSERT INTO margins VALUES (1, '{}'), (2, '[]');
    CREATE TABLE history (id serial PRIMARY KEY, what text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN INSERT INTO public.history (what) VALUES (tg_name); RETURN NULL; END$$;
    CREATE TRIGGER usual AFTER UPDATE ON papers FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TRIGGER always AFTER UPDATE ON papers FOR EACH ROW EXECUTE FUNCTION note();
    ALTER TABLE papers ENABLE ALWAYS TRIGGER always;
    CREATE TRIGGER late AFTER INSERT OR DELETE ON margins FOR EACH ROW EXECUTE FUNCTION note();
    CREATE TABLE days (id int, day int, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
    CREATE TABLE monday PARTITION OF days FOR VALUES IN (1);
    CREATE TABLE tuesday PARTITION OF days FOR VALUES IN (2);
    CREATE TABLE friday PARTITION OF days FOR VALUES IN (5);
    INSERT INTO days VALUES (1, 1), (2, 5);
    CREATE TABLE carts (id serial PRIMARY KEY); CREATE TABLE items (cart int REFERENCES carts);
    INSERT INTO carts DEFAULT VALUES; INSERT INTO items VALUES (1);
    CREATE TABLE put_off (id int PRIMARY KEY DEFERRABLE); INSERT INTO put_off VALUES (1), (2);
    CREATE TABLE computed (n int, id int GENERATED ALWAYS AS (n + 1) STORED PRIMARY KEY);
    INSERT INTO computed VALUES (1);
    CREATE DOMAIN small AS int; CREATE TABLE sizes (id int PRIMARY KEY, size small);
    INSERT INTO sizes VALUES (1, 50);
    ALTER DOMAIN small ADD CONSTRAINT nine CHECK (VALUE < 9) NOT VALID;
    ALTER TABLE computed ADD CONSTRAINT big CHECK (n > 1) NOT VALID;
    COMMENT ON CONSTRAINT big ON computed IS 'kept';
    CREATE TABLE ledger AS SELECT 1 AS n;
    CREATE MATERIALIZED VIEW total AS SELECT sum(seen) FROM papers;
    CREATE PUBLICATION theirs FOR TABLE ledger WITH (publish = 'insert, delete');
    SELECT lo_from_bytea(7001, 'old'), lo_from_bytea(7002, 'gone');
"""
BUSY_WORK = """
    UPDATE papers SET seen = 1; DELETE FROM papers WHERE id = 1;
    UPDATE papers SET id = 9 WHERE id = 3;
    UPDATE margins SET meta = '{"a": 1}'; UPDATE days SET day = 2 WHERE id = 1; TRUNCATE friday;
    TRUNCATE carts CASCADE; INSERT INTO carts DEFAULT VALUES; INSERT INTO items VALUES (2);
    UPDATE put_off SET id = id + 1; UPDATE computed SET n = 5; UPDATE sizes SET id = 2;
    SELECT lo_put(7001, 0, 'new'), lo_unlink(7002), lo_from_bytea(7003, 'added');
    CREATE TEMP TABLE scratch (id serial PRIMARY KEY); VACUUM FULL pages; ANALYZE;
    REFRESH MATERIALIZED VIEW total; SELECT setval('history_id_seq', 500, false);
"""


def move_while(scene, step, script):
    """Returns the source's dump after the script, which nothing follows."""
    dumps = []

    def run():
        scene.source.host.psql(script, scene.database)

    job = scene.move(at={step: run})
    if job.state == "succeeded":
        scene.source.host.sql(f"ALTER DATABASE {scene.database} ALLOW_CONNECTIONS true")
        dumps = [dump(site.host, scene.database) for site in (scene.source, scene.target)]
        assert job.result["proof"]["outcome"] == "match"
    return job, dumps


@pytest.mark.parametrize("file", cases("postgres"))
def test_a_case_arrives_whole_with_its_during_part(postgres, file):
    case = read_case(file, postgres.slug)
    postgres.source.host.psql(case["setup"], postgres.database)
    job, dumps = move_while(postgres, "cutover", case["during"])
    home = postgres.target
    if file.stem == "ddl-during-move":
        assert "changed during the move" in job.error
        home = postgres.source
    else:
        assert job.error == ""
        # Any restore puts a child table's inherited columns first.
        assert dumps[0] == dumps[1] or file.stem == "cycles-and-inheritance"
    assert home.host.psql(case["check"], postgres.database).splitlines() == case["expect"]


@pytest.mark.parametrize(
    ("step", "target"), [("copy", "pg_two"), ("verify", "pg_two"), ("cutover", "pg_newer")]
)
def test_every_kind_of_change_arrives_once(request, control, pg_one, unique, step, target):
    two = PostgresSite("two", request.getfixturevalue(target))
    scene = LiveScene(PostgresSite("one", pg_one), two, unique)
    pg_one.psql(BUSY_SCHEMA, scene.database)
    job, dumps = move_while(scene, step, BUSY_WORK)
    assert job.error == ""
    if target == "pg_two":
        assert dumps[0] == dumps[1]
    assert two.sql("TABLE total", scene.database) == [(3,)]
    two.sql("UPDATE papers SET seen = 2 WHERE id = 2", scene.database)
    assert two.sql("SELECT * FROM history WHERE id >= 500", scene.database) == [
        (500, "always"), (501, "usual"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "change",
    [
        "GRANT SELECT ON orders TO PUBLIC",
        "CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1'",
        "ALTER TABLE orders ALTER note TYPE text USING upper(note)",
        "ALTER SEQUENCE orders_id_seq INCREMENT 2",
        "COMMENT ON TABLE orders IS 'new'",
        "ALTER SEQUENCE orders_id_seq OWNED BY NONE",
        "COMMENT ON DATABASE {database} IS 'new'",
        "ALTER DATABASE {database} SET work_mem = '9MB'",
        "ALTER ROLE {database}_app CONNECTION LIMIT 50",
    ],
)
@pytest.mark.slow
def test_no_kind_of_ddl_is_lost(postgres, change):
    job, _ = move_while(postgres, "cutover", change.format(database=postgres.database))
    assert "changed during the move" in job.error


def test_the_move_aborts_before_the_source_keeps_too_much_wal(postgres):
    def fill():
        postgres.source.host.sql("SELECT pg_logical_emit_message(true, 'x', repeat('x', 3000000))")
        threading.Event().wait(0.6)

    job = postgres.move(at={"copy": fill}, max_wal_mb=1)
    assert "more than 1 MB of WAL" in job.error
    postgres.assert_lives_on(postgres.source)


def test_the_copy_gives_way_to_an_application_that_needs_its_table(postgres):
    """The target's lock keeps the reader in the middle of that table."""
    postgres.run("INSERT INTO orders (customer, note) SELECT 1, repeat(md5(n::text), 30) "
                 "FROM generate_series(1, 30000) n")  # fmt: skip
    reading = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'COPY%orders%TO STDOUT%'"
    held = []

    def lock_on_the_source():
        wait_for(lambda: postgres.source.host.sql(reading))
        postgres.run("BEGIN; LOCK orders; COMMIT")

    def stall():
        held.append(postgres.target.connect(postgres.staged()))
        held[0].execute("BEGIN; LOCK orders")
        waiter.start()

    waiter = threading.Thread(target=lock_on_the_source)
    job = postgres.move(at={"copy": stall})
    waiter.join()
    assert "gave way" in job.error
    postgres.assert_lives_on(postgres.source)


def test_a_broken_replication_connection_is_mended(postgres):
    def cut():
        postgres.source.host.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
        postgres.run("INSERT INTO customers (name) VALUES ('after the cut')")

    assert postgres.moved(at={"cutover": cut}).result["rows"]["customers"] == 4


def test_a_change_that_the_target_refuses_aborts_the_move(postgres):
    def clash():
        with closing(postgres.enter_closed_target()) as intruder:
            intruder.execute("INSERT INTO customers VALUES (50, 'first')")
        postgres.run("INSERT INTO customers VALUES (50, 'second')")

    assert "cannot apply" in postgres.move(at={"cutover": clash}).error
    postgres.assert_lives_on(postgres.source)


def test_a_prepared_transaction_puts_the_cutover_off(postgres, monkeypatch):
    monkeypatch.setattr("tenancy.moves.live.ATTEMPTS", 1)
    prepare = "BEGIN; INSERT INTO customers (name) VALUES ('in doubt'); PREPARE TRANSACTION 'x'"
    job = postgres.move(at={"cutover": postgres.later(prepare)})
    postgres.run("COMMIT PREPARED 'x'")
    assert "has a prepared transaction" in job.error
    postgres.assert_lives_on(postgres.source)


def test_a_sequence_that_restarts_and_returns_to_its_value_is_set_again(postgres, monkeypatch):
    """The target replays the restart, but none of the values drawn after it."""
    refill = "TRUNCATE rates RESTART IDENTITY; INSERT INTO rates (n) VALUES (1), (2)"
    postgres.run("CREATE TABLE rates (id serial PRIMARY KEY, n int)", refill)
    original = Cutover.attempt
    monkeypatch.setattr(Cutover, "attempt", lambda self: (postgres.run(refill), original(self)))
    postgres.moved()
    assert postgres.run("SELECT nextval('rates_id_seq')", on=postgres.target) == [(3,)]


def test_only_views_refreshed_during_the_move_are_refreshed_and_in_order(postgres):
    postgres.run(
        """CREATE MATERIALIZED VIEW m AS SELECT count(*) FROM orders;
           CREATE MATERIALIZED VIEW a AS TABLE m; CREATE MATERIALIZED VIEW z AS TABLE a;
           CREATE MATERIALIZED VIEW stale AS TABLE m;
           INSERT INTO orders (customer) VALUES (1); REFRESH MATERIALIZED VIEW m"""
    )
    work = ["INSERT INTO orders (customer) VALUES (1)"]
    work += [f"REFRESH MATERIALIZED VIEW {name}" for name in "maz"]
    postgres.moved(at={"cutover": postgres.later(*work)})
    query = "SELECT * FROM m, a, z, stale"
    assert postgres.run(query, on=postgres.target) == [(5, 5, 5, 4)]


def test_the_tenant_can_still_back_itself_up(postgres):
    """pg_dump locks every table that it finds, the marker included."""
    backups = []

    def back_up(site):
        url = site.host.url(postgres.login.user, postgres.database)
        password = os.environ | {"PGPASSWORD": postgres.login.password}
        command = [site.host.programs / "pg_dump", url]
        backups.append(subprocess.run(command, env=password, capture_output=True, text=True))

    postgres.moved(
        at={"cutover": lambda: back_up(postgres.source), "prove": lambda: back_up(postgres.target)}
    )
    assert [(each.returncode, "O'Hara" in each.stdout) for each in backups] == [(0, True)] * 2


def test_tables_that_swap_names_after_the_switch_are_inconclusive(postgres):
    postgres.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b AS SELECT 1 AS id")
    swap = "ALTER TABLE a RENAME TO x; ALTER TABLE b RENAME TO a; ALTER TABLE x RENAME TO b"
    job = postgres.move(at={"prove": postgres.later(swap, on=postgres.target)})
    assert (job.state, job.result["proof"]["inconclusive"]) == ("succeeded", ["a", "b"])
