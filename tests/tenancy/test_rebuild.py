"""`--rebuild`: the schema from the tenant's migrations, and rows that suit any engine."""

import itertools
import shlex
import signal
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from beneficios.audit.table import TABLE as AUDIT_TABLE
from tenancy.engines import values
from tenancy.engines.portable import Column
from tenancy.routing import tenant
from tests.support.processes import ROOT
from tests.support.scene import RebuildScene, recover_now
from tests.support.shop.models import Customer, Order, Sample

ENGINES = ["postgres", "mysql", "sqlite"]
DIRECTIONS = [*itertools.product(ENGINES, ENGINES), ("schema", "postgres"), ("sqlite", "schema")]
SAMPLES = [
    {},
    {
        "small": -16000, "big": -(2**63), "positive": 2**31 - 1, "flag": False, "real": 0.1 + 0.2,
        "money": Decimal("-12345678901.2340"), "word": "", "text": "\\N\t\r\n\\. ñ 😀 '\"",
        "email": "a@example.com", "file": "a/b.pdf", "blob": bytes(range(256)),
        "token": UUID(int=1), "day": date(1999, 12, 31),
        "document": {"b": [1.5, None, True, "\\ñ"], "a": {"": 2**53 + 1},
                     "sevenths": [n / 7 for n in range(1, 100)]},
        "clock": time(23, 59, 59, 120000), "moment": datetime(1969, 7, 20, 20, 17, 0, 50, UTC),
        "span": -timedelta(days=40000, microseconds=1), "address": "2001:db8::1",
    },
    {
        "small": 0, "big": 2**63 - 1, "positive": 0, "flag": True, "real": 1e-300,
        "money": Decimal(100),
        "word": "trailing ", "text": "x" * 300_000, "blob": b"", "token": UUID(int=2**128 - 1),
        "document": "just text", "day": date(2038, 1, 20), "clock": time(0, 0),
        "moment": datetime(2100, 1, 1, tzinfo=UTC), "span": timedelta(0), "address": "10.0.0.1",
    },
]  # fmt: skip


@pytest.fixture
def between(site_of, unique):
    return lambda source, target: RebuildScene(
        site_of(source, "one"), site_of(target, "two"), unique
    )


@pytest.fixture(params=[("sqlite", "postgres"), ("postgres", "sqlite")], ids="-".join)
def crossing(request, between):
    return between(*request.param).fill_shop()


def everything():
    rows = [list(model.objects.order_by("pk").values()) for model in (Customer, Order, Sample)]
    for row in rows[-1]:
        row["blob"] = row["blob"] if row["blob"] is None else bytes(row["blob"])
    return rows, list(Sample.fans.through.objects.order_by("pk").values())


@pytest.mark.parametrize("direction", DIRECTIONS, ids="-".join)
def test_every_field_type_arrives_and_can_be_searched_for(between, direction):
    scene = between(*direction).fill_shop()
    # The migrations seed this row, and the tenant has since changed it.
    scene.run("UPDATE notes_note SET text = 'edited'")
    with tenant(scene.slug):
        # A child with a lower key than its parent, and a cycle through orders.
        Customer.objects.filter(pk=1).update(referrer=3, last_order=2)
        for fields in SAMPLES:
            Sample.objects.create(**fields).fans.add(2)
        before = everything()

    job = scene.moved(batch_size=2)
    assert job.result["method"] == "rebuild"
    assert {"django_migrations", AUDIT_TABLE} < job.result["rows"].keys()
    assert scene.run("SELECT text FROM notes_note") == [("edited",)]
    with tenant(scene.slug):
        assert everything() == before
        for name in SAMPLES[1].keys() - {"document", "real"}:
            for pk in (2, 3):
                if name in SAMPLES[pk - 1]:
                    assert Sample.objects.get(**{name: SAMPLES[pk - 1][name]}).pk == pk, name
        assert Sample.objects.get(document__b__0=1.5).pk == 2
    scene.assert_lives_on(scene.target)
    scene.assert_no_secret_in()


def test_changing_engine_is_never_chosen_silently(crossing):
    job = crossing.move(rebuild=False)
    assert (job.error_code, "--rebuild" in job.error) == ("TENANCY_PREFLIGHT_FAILED", True)


def test_a_tenant_can_go_there_and_back_from_the_command_line(crossing, xolo):
    xolo(*crossing.command, "--drop-source", "--batch-size", "1")
    crossing.moved(to=crossing.source, drop_source=True)
    crossing.source_before.add(crossing.login.user)
    crossing.assert_lives_on(crossing.source)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("CREATE TABLE extra (id integer)", "do not create table extra"),
        ("ALTER TABLE orders ADD extra integer", "do not create column orders.extra"),
        ("CREATE VIEW names AS SELECT name FROM customers", "do not create view names"),
        ("ALTER TABLE shop_sample DROP email", "source lacks column shop_sample.email"),
        ("DELETE FROM django_migrations WHERE app = 'shop'", "lacks migration shop.0001_initial"),
    ],
)
def test_a_schema_that_the_migrations_do_not_describe_is_rolled_back(crossing, change, complaint):
    crossing.run(change)
    job = crossing.move()
    assert (job.error_code, complaint in job.error) == ("TENANCY_TENANT_MOVE_FAILED", True), (
        job.error
    )
    crossing.assert_lives_on(crossing.source)


def test_triggers_routines_and_large_objects_block_it_and_the_preflight_names_them(between):
    scene = between("postgres", "sqlite").fill_shop()
    scene.run(
        """CREATE FUNCTION noop() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
           CREATE TRIGGER watch BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION noop();
           CREATE PROCEDURE tidy() LANGUAGE sql AS 'SELECT 1'; SELECT lo_create(0)"""
    )
    assert "large objects, routine tidy, trigger watch" in str(scene.preflight().notes)
    assert "large objects, routine tidy, trigger watch" in scene.move().error
    scene.assert_lives_on(scene.source)


@pytest.mark.parametrize(
    ("direction", "column", "value"),
    [
        (("sqlite", "postgres"), "word", "'longer than twenty characters'"),
        (("sqlite", "postgres"), "big", "'not a number'"),
        (("sqlite", "postgres"), "money", "1.23456"),
        (("sqlite", "postgres"), "text", "'a' || char(0) || 'b'"),
        (("sqlite", "postgres"), "text", "x'ff'"),
        (("sqlite", "postgres"), "moment", "'2020-01-01 00:00:00.123456789'"),
        (("sqlite", "postgres"), "token", "'nonsense'"),
        (("postgres", "sqlite"), "money", "1234567890123456.7891"),
        (("postgres", "sqlite"), "real", "'NaN'"),
        (("postgres", "sqlite"), "moment", "'infinity'"),
        (("postgres", "sqlite"), "span", "'1 month'"),
        (("sqlite", "mysql"), "word", "'longer than twenty characters'"),
        (("sqlite", "mysql"), "money", "1.23456"),
        (("postgres", "mysql"), "real", "'Infinity'"),
        (("mysql", "sqlite"), "clock", "'100:00:00'"),
    ],
)
def test_a_value_that_the_target_cannot_hold_is_named_and_rolled_back(
    between, direction, column, value
):
    scene = between(*direction).fill_shop()
    scene.run(f"INSERT INTO shop_sample ({column}) VALUES ({value})")
    assert f"cannot hold a value of shop_sample.{column}" in scene.move().error
    scene.assert_lives_on(scene.source)


@pytest.mark.parametrize("target", ENGINES)
def test_a_row_without_its_parent_is_refused(between, target):
    scene = between("sqlite", target).fill_shop()
    scene.run("INSERT INTO orders (customer) VALUES (99)")
    assert "orders" in scene.move().error
    scene.assert_lives_on(scene.source)


def test_damage_to_the_copy_fails_the_move(crossing):
    def damage():
        crossing.target.sql("UPDATE orders SET note = '' WHERE id = 2", crossing.staged())

    assert "orders.note" in crossing.move(at={"verify": damage}).error
    crossing.assert_lives_on(crossing.source)


@pytest.mark.parametrize("point", ["schema", "rows", "switch", "activate"])
@pytest.mark.slow
def test_a_killed_rebuild_is_recovered(crossing, xolo, point):
    faulty = (sys.executable, "-m", "tests.support.faulty", "SIGKILL", point)
    xolo.spawn(*faulty, *crossing.command).wait(-signal.SIGKILL)
    recover_now()
    crossing.assert_lives_on(crossing.target if point == "activate" else crossing.source)


@pytest.fixture
def migrate_with(settings):
    def use(*command):
        settings.XOLO_TENANT_APPS = []
        settings.XOLO_TENANT_MIGRATE_COMMAND = shlex.join(map(str, command))

    return use


@pytest.mark.parametrize(
    "direction", [("sqlite", "postgres"), ("postgres", "schema")], ids="-".join
)
def test_alembic_creates_and_rebuilds_a_tenant(between, migrate_with, direction):
    migrate_with(
        sys.executable,
        "-m",
        "alembic",
        "-c",
        ROOT / "tests/support/ledger/alembic.ini",
        "upgrade",
        "head",
    )
    scene = between(*direction)
    scene.run(
        """INSERT INTO accounts (name, opened, details)
           VALUES ('b', '2020-01-02 03:04:05.000000', '[1]')"""
    )
    assert scene.moved().result["rows"] == {"accounts": 2, "alembic_version": 1, AUDIT_TABLE: 0}
    scene.run("INSERT INTO accounts (name) VALUES ('c')")
    assert scene.run("SELECT id, name, opened::text, details FROM accounts ORDER BY id") == [
        (1, "seeded", None, None), (2, "b", "2020-01-02 03:04:05", [1]), (3, "c", None, None),
    ]  # fmt: skip


@pytest.fixture
def from_script(between, migrate_with, pg_one):
    def scene(script):
        migrate_with("sh", "-c", f'{pg_one.programs}/psql -X "$DATABASE_URL" -c "$0"', script)
        return between("postgres", "postgres")

    return scene


def test_what_the_migrations_create_survives_and_no_trigger_fires(from_script):
    scene = from_script(
        """CREATE TABLE keyless (page json, n int); CREATE INDEX ON keyless (n);
           CREATE TABLE node (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
                              parent int REFERENCES node);
           CREATE TABLE part (n int) PARTITION BY LIST (n);
           CREATE TABLE rest PARTITION OF part DEFAULT;
           CREATE SEQUENCE countdown INCREMENT -1;
           CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO keyless VALUES (''{}'', 1); RETURN NEW; END';
           CREATE TRIGGER noting BEFORE INSERT ON part FOR EACH ROW EXECUTE FUNCTION note();
           CREATE MATERIALIZED VIEW total AS SELECT count(*) FROM keyless"""
    )
    scene.run(
        "INSERT INTO node (parent) VALUES (2), (NULL)",
        "INSERT INTO part VALUES (1), (1)",
        "SELECT nextval('countdown')",
    )
    assert scene.moved(batch_size=1).result["rows"] == {
        "keyless": 2,
        "node": 2,
        "part": 2,
        AUDIT_TABLE: 0,
    }
    assert scene.run(
        "INSERT INTO part VALUES (2)",
        "SELECT count(*), (TABLE total), nextval('countdown'), nextval('node_id_seq') FROM keyless",
    ) == [(3, 2, -2, 3)]


@pytest.mark.parametrize(
    ("made", "drifted", "value"),
    [
        ("float8", "numeric", "0.12345678901234567890123"),
        ("float8", "bigint", 2**53 + 1),
        ("timestamp", "bigint", 1701011200000),
        ("time", "interval", "'0.12 seconds'"),
        ("interval", "text", "'soon'"),
    ],
)
def test_a_column_of_another_type_changes_no_value(from_script, made, drifted, value):
    scene = from_script(f"CREATE TABLE t (c {made})")
    scene.run(f"ALTER TABLE t ALTER c TYPE {drifted} USING NULL", f"INSERT INTO t VALUES ({value})")
    assert "cannot hold a value of t.c" in scene.move().error


def test_a_decimal_leaves_sqlite_with_every_digit_that_is_not_noise(between):
    scene = between("sqlite", "postgres")
    scene.run("INSERT INTO shop_sample (money) VALUES (12345678901234.56), (0.1 + 0.2)")
    scene.moved()
    assert scene.run("SELECT money FROM shop_sample ORDER BY id") == [
        (Decimal("12345678901234.56"),), (Decimal("0.3"),),
    ]  # fmt: skip


def test_a_byte_that_unicode_lacks_does_not_leave_mysql_as_a_question_mark(between):
    scene = between("mysql", "sqlite")
    scene.run(
        "ALTER TABLE shop_sample MODIFY word varchar(20) CHARSET cp1250",
        "INSERT INTO shop_sample (word) VALUES ('Łódź?'), (NULL), (X'81')",
    )
    assert "cannot hold a value of shop_sample.word" in scene.move().error
    scene.run("DELETE FROM shop_sample WHERE id = 3")
    scene.moved()
    assert scene.run("SELECT word FROM shop_sample ORDER BY id") == [("Łódź?",), (None,)]


def test_a_cycle_that_the_target_cannot_defer_is_refused(from_script):
    scene = from_script(
        """CREATE TABLE hen (id int PRIMARY KEY, egg int);
           CREATE TABLE egg (id int PRIMARY KEY, hen int REFERENCES hen);
           ALTER TABLE hen ADD FOREIGN KEY (egg) REFERENCES egg"""
    )
    assert "egg, hen form a cycle" in scene.move().error
    assert scene.target.contents() == scene.target_before


def test_a_failing_command_shows_its_output_without_any_secret(between, migrate_with):
    scene = between("postgres", "postgres").fill_shop()
    migrate_with("sh", "-c", "env | grep -E 'XOLO|DATABASE'; exit 3")
    error = scene.move().error
    assert "status 3" in error
    assert f"XOLO_TENANT_URL=postgresql://{scene.login.user}:***@" in error
    assert "XOLO_HOME" not in error
    scene.assert_lives_on(scene.source)


def test_without_migrations_there_is_nothing_to_rebuild_from(crossing, settings):
    settings.XOLO_TENANT_APPS = []
    assert "none are set" in crossing.blockers()


def digest(kind, *texts):
    made = values.Digest([Column("c", "", kind)])
    made.add([texts])
    return made.total


@settings(derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.decimals(-1000, 1000, places=2), st.decimals(-1000, 1000, places=2), st.integers(0, 4))
def test_decimals_have_one_checksum_exactly_when_they_are_equal(one, other, padding):
    for kind in ("decimal", "json"):
        spellings = {digest(kind, text) for text in (f"{one + 0}{'0' * padding}", f"{one + 0:e}")}
        assert len(spellings) == 1
        assert (digest(kind, str(other + 0)) in spellings) == (one == other)
