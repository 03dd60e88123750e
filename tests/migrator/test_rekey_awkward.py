"""Schemas on which a reference is easily missed, or given another row's ID."""

import pytest

from migrator.core.discovery.naming import Likely
from migrator.core.serialized.scan import same_document
from migrator.errors import Refused
from migrator.profiles import load_profile
from tests.migrator.rekeying import UUID, build, convert, discovered, dump, examine, revert, texts

on_sqlite = pytest.mark.parametrize("empty", ["sqlite"], indirect=True)
on_postgres = pytest.mark.parametrize("empty", ["postgres"], indirect=True)
CUSTOMERS = """CREATE TABLE customer (id $serial, name text);
               INSERT INTO customer (name) VALUES ('ana'), ('bo'), ('gone');
               DELETE FROM customer WHERE id = 3;"""


def test_likely_names():
    for table, column in [
        ("movies", "movie_id"),
        ("menus", "menu_id"),
        ("campuses", "campus_id"),
        ("customer", "id_customer"),
        ("customer", "billingcustomerid"),
    ]:
        assert Likely(table, [])(column), column


def test_each_id_is_paired_with_its_own_type(empty):
    before = build(
        empty,
        f"""{CUSTOMERS} CREATE TABLE shop (id int);
        CREATE TABLE django_content_type (id int PRIMARY KEY, app_label text, model text);
        INSERT INTO django_content_type VALUES (1, 'a', 'customer'), (2, 'a', 'shop');
        CREATE TABLE action (
            actor_content_type_id int REFERENCES django_content_type, actor_object_id int,
            target_content_type_id int REFERENCES django_content_type, target_object_id int);
        INSERT INTO action VALUES (1, 1, 2, 1), (2, 2, 1, 2);
        CREATE TABLE audit (table_name text, record_id int);
        INSERT INTO audit VALUES ('customer', 1), ('shop', 1);
        CREATE TABLE sale (customer_type text, customer_id int, id_customer numeric(9),
                           customer json);
        INSERT INTO sale VALUES ('shop', 1, 2, '{{"id": 1}}'), (NULL, 2, NULL, NULL)""",
    )
    profile = discovered(empty, "customer", decision="convert", type="text")
    ids = convert(empty, profile)["customer"]
    ana, bo = ids["1"], ids["2"]
    assert texts(empty, "SELECT actor_object_id, target_object_id FROM action") == [
        (ana, "1"),
        ("2", bo),
    ]
    assert empty.column("SELECT record_id FROM audit") == [ana, "1"]
    assert texts(empty, "SELECT customer_id, id_customer, CAST(customer AS text) FROM sale") == [
        (ana, bo, f'{{"id": "{ana}"}}'),
        (bo, None, None),
    ]
    assert revert(empty) == []
    assert dump(empty) == before


@on_sqlite
def test_a_misspelt_name_in_double_quotes_is_a_mistake(empty):
    build(
        empty,
        f"""{CUSTOMERS} CREATE TABLE note (on_type text, on_id int);
        INSERT INTO note VALUES ('Customer', 1)""",
    )
    text = discovered(empty, "customer", decision="convert").text
    with pytest.raises(Refused, match=r"`references\[0\].where`: no such column: on_tpye"):
        examine(empty, load_profile(text.replace('on_type\\"', 'on_tpye\\"')))


def test_a_text_column_stops_making_old_ids(empty):
    counted = "DEFAULT 'c' || nextval('n')" if empty.engine == "postgres" else ""
    before = build(
        empty,
        f"""{counted and "CREATE SEQUENCE n"}; CREATE TABLE t (id text {counted} PRIMARY KEY);
        CREATE TABLE u (t text DEFAULT 'guest' REFERENCES t); INSERT INTO t VALUES ('guest')""",
    )
    ids = convert(empty, discovered(empty, "t"))["t"]
    assert empty.column("INSERT INTO u DEFAULT VALUES RETURNING t") == [ids["guest"]]
    if counted:
        assert UUID.fullmatch(empty.value("INSERT INTO t DEFAULT VALUES RETURNING id"))
    empty.script(f"DELETE FROM u; DELETE FROM t WHERE id <> '{ids['guest']}'")
    revert(empty)
    assert dump(empty) == before


def test_a_revert_restores_a_lost_counter_and_names_uuids_that_have_spread(empty):
    build(empty, CUSTOMERS)
    ana = convert(empty, discovered(empty, "customer"))["customer"]["1"]
    empty.script("VACUUM" if empty.engine == "sqlite" else "DROP SEQUENCE customer_id_seq")
    empty.script(f"CREATE TABLE late (n int, who text); INSERT INTO late VALUES (7, '{ana}')")
    notices = revert(empty)
    assert empty.value("INSERT INTO customer (name) VALUES ('new') RETURNING id") == 4
    assert [line.partition(" [")[0] for line in notices] == ["may keep a UUID: late.who"]


@on_sqlite
@pytest.mark.parametrize("key", ["PRIMARY KEY AUTOINCREMENT", ", PRIMARY KEY (id AUTOINCREMENT)"])
def test_a_revert_keeps_what_was_altered_since(empty, key):
    build(
        empty,
        f"""CREATE TABLE t (id integer {key}); CREATE TABLE u (id int PRIMARY KEY REFERENCES t);
        CREATE TABLE v (u int DEFAULT 1 REFERENCES u);
        INSERT INTO t VALUES (1); INSERT INTO u VALUES (1); INSERT INTO v VALUES (1)""",
    )
    convert(empty, discovered(empty, "t"))
    empty.script("ALTER TABLE t ADD later; ALTER TABLE u RENAME TO w")
    revert(empty)
    assert 'CREATE TABLE v (u INT DEFAULT 1 REFERENCES "w")' in empty.schema()
    assert "AUTOINCREMENT" in empty.value("SELECT sql FROM sqlite_master WHERE name = 't'")


def test_an_edit_to_a_document_is_not_taken_for_another_spelling():
    assert same_document('{"a": 1e2, "b": 0}', '{"b":0,"a":100}')
    assert not same_document('{"a": 1}', '{"a": true}')
    assert not same_document("0.1", "0.10000000000000000001")


@on_postgres
def test_rows_that_move_while_their_table_is_altered_keep_their_own_values(empty):
    before = build(
        empty,
        """CREATE DOMAIN key AS int CHECK (VALUE > 0);
        CREATE TABLE customer (id key PRIMARY KEY, n int, meta jsonb);
        CREATE TABLE doc (n int, head jsonb); CREATE TABLE bill (body jsonb) INHERITS (doc);
        INSERT INTO customer SELECT n, n, jsonb_build_object('customer_id', n)
            FROM generate_series(1, 4) AS n;
        INSERT INTO bill SELECT n, meta, meta FROM customer;
        DELETE FROM bill WHERE n = 1; DELETE FROM customer WHERE n = 1;
        ALTER TABLE doc ALTER head SET STORAGE EXTERNAL, ALTER head SET COMPRESSION pglz;
        CREATE MATERIALIZED VIEW wide AS SELECT id, 'long'::text AS words FROM customer;
        CREATE INDEX tidy ON wide (id); ALTER TABLE wide CLUSTER ON tidy;
        CREATE STATISTICS s ON id, n FROM customer; ALTER STATISTICS s SET STATISTICS 7;
        CREATE TABLE other (n int);
        CREATE RULE off AS ON INSERT TO other DO DELETE FROM customer WHERE id IS NULL;
        ALTER TABLE other DISABLE RULE off""",
    )
    ids = convert(empty, discovered(empty, "customer", decision="convert", keep_old="was"))
    assert empty.sql(
        "SELECT n, meta, head, body FROM customer JOIN bill USING (n) ORDER BY was"
    ) == [(n, *[{"customer_id": ids["customer"][str(n)]}] * 3) for n in (2, 3, 4)]
    revert(empty)
    assert dump(empty) == before


def test_a_view_that_casts_an_id_out_of_json_is_named(empty):
    build(
        empty,
        f"""{CUSTOMERS} CREATE TABLE event (payload json);
        INSERT INTO event VALUES ('{{"customer_id": 1, "qty": 2}}');
        CREATE VIEW who AS SELECT CAST(payload ->> 'customer_id' AS integer) FROM event;
        CREATE VIEW many AS SELECT CAST(payload ->> 'qty' AS integer) FROM event""",
    )
    [notice] = examine(empty, discovered(empty, "customer", decision="convert"))[1].notices
    assert notice.endswith("who: it seems to take event.payload for a number; review it")
