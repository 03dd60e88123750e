"""Nothing ordinary is refused or lost."""

import os
import subprocess

import pytest

from tenancy.models import Tenant
from tenancy.tenants import adopt_tenant
from tests.support.cases import cases, read_case
from tests.support.scene import Scene
from tests.support.sites import PostgresSite


def dump(host, database):
    """pg_dump is the independent witness: schema, data, owners, grants and settings."""
    script = subprocess.run(
        [
            host.programs / "pg_dump",
            "--create",
            "--load-via-partition-root",
            host.url(database=database),
        ],
        env=os.environ | {"PGPASSWORD": host.password, "PGCLIENTENCODING": "UTF8"},
        capture_output=True,
        check=True,
        text=True,
    ).stdout
    # A dump has a random key in these lines, and rows may change partition.
    return sorted(line for line in script.splitlines() if "restrict " not in line)


def move_case(scene, file):
    case = read_case(file, scene.slug)
    scene.source.host.psql(case["setup"] + case["during"], scene.database)
    before = dump(scene.source.host, scene.database)
    scene.moved()
    after = dump(scene.target.host, scene.database)
    assert scene.target.host.psql(case["check"], scene.database).splitlines() == case["expect"]
    return before, after


@pytest.mark.parametrize("file", cases("postgres"))
def test_a_case_arrives_whole(postgres, file):
    before, after = move_case(postgres, file)
    # Any restore puts a child table's inherited columns first.
    if file.stem != "cycles-and-inheritance":
        assert after == before


@pytest.mark.parametrize("file", cases("postgres"))
@pytest.mark.slow
def test_a_case_arrives_on_a_newer_major_version(control, pg_one, pg_newer, unique, file):
    move_case(Scene(PostgresSite("one", pg_one), PostgresSite("two", pg_newer), unique), file)


def test_pagila_moves_from_the_command_line(postgres_sites, xolo, samples, unique):
    one, two = (site.host for site in postgres_sites)
    one.sql(f"CREATE DATABASE {unique}")
    for part in ("schema", "data"):
        one.psql((samples / "pagila" / f"pagila-{part}.sql").read_text(), unique)
    before = dump(one, unique)

    xolo("tenants", "adopt", "pagila", "--server", "one", "--database", unique)
    mover = xolo("move_tenant", "pagila", "--to", "two", "--drain-ms", "0", "--json")
    result = mover.json()
    assert (result["from"], result["to"], result["method"]) == ("one", "two", "clone")
    assert (result["rows"]["rental"], result["source_dropped"]) == (16044, False)
    assert "Copied rental: 16,044 rows." in mover.stderr
    assert dump(two, unique) == before
    unanalysed = (
        "SELECT relname FROM pg_class WHERE relkind = 'r' AND oid > 16383 AND reltuples < 0"
    )
    assert two.sql(unanalysed, unique) == []


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ("ENCODING LATIN1 LOCALE 'C'", "\\xf1"),
        ("ENCODING SQL_ASCII LOCALE 'C' CONNECTION LIMIT 30", "\\xff80"),
        ("ENCODING EUC_JP LOCALE 'C'", "\\xa4a2"),
        ("LOCALE_PROVIDER icu ICU_LOCALE 'es'", "\\xc3b1"),
    ],
)
def test_encoding_locale_and_an_awkward_name_are_kept(postgres, options, value):
    one, two = postgres.source.host, postgres.target.host
    name = f"""{postgres.slug} "x"=y'z%s\\"""
    quoted = '"' + name.replace('"', '""') + '"'
    one.sql(f"CREATE DATABASE {quoted} TEMPLATE template0 {options}")
    one.sql(f"COMMENT ON DATABASE {quoted} IS 'ours'")
    one.sql(
        f"CREATE TABLE t AS SELECT convert_from('{value}', getdatabaseencoding()) AS word",
        name,
        client_encoding="UTF8",
    )
    Tenant.objects.all().delete()
    adopt_tenant(postgres.slug, postgres.source.server, name)
    properties = f"""SELECT (to_jsonb(d) - '{{oid,datfrozenxid,datminmxid}}'::text[])::text,
        shobj_description(oid, 'pg_database') FROM pg_database d WHERE datname = $${name}$$"""
    before = one.sql(properties)
    stored = "SELECT convert_to(word, getdatabaseencoding())::text FROM t"

    postgres.moved()
    assert two.sql(properties) == before
    assert two.sql(stored, name, client_encoding="UTF8") == [(value,)]


UNQUALIFIED_INDEX = """
    CREATE EXTENSION unaccent;
    CREATE FUNCTION plain(text) RETURNS text IMMUTABLE LANGUAGE sql
        AS $$SELECT unaccent('unaccent', $1)$$;
    CREATE INDEX ON customers (plain(name))
"""


def test_an_index_whose_function_leaves_names_unqualified_arrives(postgres):
    postgres.source.sql(UNQUALIFIED_INDEX, postgres.database)
    postgres.moved()


def test_a_version_that_cannot_build_such_an_index_says_why(control, pg_one, pg_newer, unique):
    scene = Scene(PostgresSite("one", pg_one), PostgresSite("two", pg_newer), unique)
    scene.source.sql(UNQUALIFIED_INDEX, scene.database)
    assert "must name schemas in its body" in scene.move().error
    scene.assert_lives_on(scene.source)


def test_a_stale_materialized_view_is_refreshed_with_a_warning(postgres):
    postgres.source.host.psql(
        """CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM customers;
           INSERT INTO customers (name) VALUES ('new')""",
        postgres.database,
    )
    postgres.moved()
    assert postgres.log().filter(level="warning", message__contains="was out of date").exists()


def test_a_sequence_changed_in_the_copy_fails_the_move(postgres):
    def damage():
        postgres.target.sql("SELECT nextval('orders_id_seq')", postgres.staged())

    assert "the value of sequence" in postgres.move(at={"verify": damage}).error
