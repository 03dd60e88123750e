"""Schemas that no profile was written for."""

import json
import random
import re

import pytest

from migrator.core.conversion import Conversion
from migrator.core.findings import Blocked
from migrator.errors import Refused
from migrator.profiles import load_profile
from tests.migrator.rekeying import UUID, build, convert, discovered, dump, examine, revert, texts
from tests.migrator.stores import KEPT, PostgresDatabase

SHOP = """
    CREATE TABLE customer (id $serial, name text NOT NULL, region int,
        referrer int REFERENCES customer ON DELETE SET NULL, UNIQUE (region, id));
    CREATE TABLE profile (id INTEGER PRIMARY KEY REFERENCES customer ON DELETE CASCADE, bio text);
    CREATE TABLE photo (n $serial, profile bigint DEFAULT 1 REFERENCES profile);
    CREATE TABLE "Odd ""one" (region int, "Who, me" int,
        FOREIGN KEY (region, "Who, me") REFERENCES customer (region, id));
    CREATE INDEX by_referrer ON customer (referrer) WHERE referrer IS NOT NULL;
    CREATE VIEW named AS SELECT c.id, c.name, bio FROM customer c JOIN profile p ON p.id = c.id;
    INSERT INTO customer (name, region) VALUES ('ana', 1), ('bo', 1), ('cy', 2), ('gone', 2);
    DELETE FROM customer WHERE name = 'gone';
    UPDATE customer SET referrer = 1 WHERE name = 'bo';
    INSERT INTO profile VALUES (1, 'first'), (3, 'third');
    INSERT INTO photo (profile) VALUES (3), (NULL), (1);
    INSERT INTO "Odd ""one" VALUES (2, 3), (NULL, NULL)"""
JOINS = [
    "SELECT c.name, r.name FROM customer c JOIN customer r ON r.id = c.referrer",
    "SELECT name, bio FROM named ORDER BY 1",
    "SELECT n, name FROM photo JOIN customer ON id = profile ORDER BY 1",
    'SELECT name FROM "Odd ""one" JOIN customer ON id = "Who, me"',
]
LOOSE = """
    CREATE TABLE customers (id $serial, name text, extra json);
    CREATE TABLE products (id $serial);
    CREATE TABLE visits (id $serial, customer_id int, pages int, max_customers int);
    CREATE TABLE comments (id $serial, about_type text, about_id bigint CHECK (about_id >= 0));
    CREATE TABLE events (id $serial, payload json);
    INSERT INTO customers (name, extra)
        VALUES ('ana', '{"customer_id": "2"}'), ('bo', '{"customer_id": 1}');
    INSERT INTO products DEFAULT VALUES;
    INSERT INTO visits (customer_id, pages, max_customers) VALUES (2, 1, 1), (9, 2, 2);
    INSERT INTO comments (about_type, about_id)
        VALUES ('Customer', 1), ('Product', 1), ('Customer', 7), ('Customer', 2);
    INSERT INTO events (payload) VALUES
        ('{"n": 1,  "customerId":2, "text": "customer 1", "customer_ids": [1, 12, 2], "x": 1.0}'),
        ('{"qty": 2}'), (NULL), ('{"order": {"id": 1, "customer": {"id": 1}}}')"""


@pytest.mark.parametrize("form", ["default", "text", "hex"])
def test_declared_references_convert_unedited_and_revert_to_the_same_dump(empty, form):
    before = build(empty, SHOP + "; ANALYZE")
    joined = list(map(empty.sql, JOINS))
    profile = discovered(empty, "customer", **({} if form == "default" else {"type": form}))
    assert (len(profile.references), profile.candidates) == (4, {})
    ids = convert(empty, profile)["customer"]
    assert list(map(empty.sql, JOINS)) == joined
    assert all(map(UUID.fullmatch, ids.values()))
    stored = {old: new.replace("-", "") if form == "hex" else new for old, new in ids.items()}
    assert texts(empty, "SELECT id FROM customer ORDER BY name") == [(stored[n],) for n in "123"]
    revert(empty)
    assert dump(empty) == before


@pytest.mark.parametrize("version", [4, 7])
def test_new_rows_get_uuids_and_after_a_revert_the_next_integers(empty, version):
    build(empty, SHOP)
    ids = convert(empty, discovered(empty, "customer", version=version))["customer"]
    empty.sql("INSERT INTO customer (name) VALUES ('new')")
    [(new,)] = texts(empty, "SELECT id FROM customer WHERE name = 'new'")
    assert UUID.fullmatch(new)
    assert {each[14] for each in (new, *ids.values())} == {str(version)}
    kind = "uuid" if empty.engine == "postgres" else "text"
    empty.script(
        f"""INSERT INTO profile VALUES ('{new}', 'late'); INSERT INTO photo DEFAULT VALUES;
            ALTER TABLE customer ADD later text;
            CREATE TABLE added (who {kind} REFERENCES customer);
            INSERT INTO added VALUES ('{new}')"""
    )
    assert revert(empty) == ["added since: customer.id: 1 rows get the next integers"]
    empty.sql("INSERT INTO customer (name) VALUES ('next')")
    assert empty.sql("SELECT id, name FROM customer WHERE id > 3") == [(5, "new"), (6, "next")]
    assert empty.sql("SELECT who, bio FROM added JOIN profile ON id = who") == [(5, "late")]
    assert empty.value("SELECT profile FROM photo WHERE n = 4") == 1


def test_version_7_follows_the_old_order_and_the_old_id_can_be_kept(empty):
    numbers = random.Random(7).sample(range(-50, 10**9), 5000)
    rows = ", ".join(f"({number})" for number in [-3, 9, 10, *numbers])
    before = build(empty, f"CREATE TABLE t (id $serial); INSERT INTO t VALUES {rows}")
    ids = convert(empty, discovered(empty, "t", version=7, keep_old="was"))["t"]
    kept = texts(empty, "SELECT was, id FROM t ORDER BY id")
    assert kept == [(str(old), ids[str(old)]) for old in sorted([-3, 9, 10, *numbers])]
    revert(empty)
    assert dump(empty) == before


def test_what_no_constraint_declares_blocks_until_it_is_decided(empty):
    before = build(empty, LOOSE)
    profile = discovered(empty, "customers")
    assert sorted(map(str, profile.candidates.values())) == [
        """comments.about_id [references customers; "about_type" = 'Customer']""",
        'customers.extra [references customers; key "customer_id"]',
        'events.payload [references customers; key "customer.id"]',
        'events.payload [references customers; key "customerId"]',
        'events.payload [references customers; key "customer_ids"]',
        "visits.customer_id [references customers]",
    ]
    issues = examine(empty, profile)[1].issues
    assert [line[:19] for line in issues] == ["undecided candidate"] * 6
    assert 'its name: 1 of 2 sampled values are IDs of customers, such as "2"' in issues[-1]
    with empty.open() as store, pytest.raises(Blocked):
        Conversion(store, profile).apply()
    assert dump(empty) == before

    convert(empty, discovered(empty, "customers", decision="dismiss"))
    assert empty.column("SELECT customer_id FROM visits") == [2, 9]
    revert(empty)
    assert dump(empty) == before


def test_pairs_and_json_are_converted_under_their_keys_alone(empty):
    before = build(empty, LOOSE)
    ids = convert(empty, discovered(empty, "customers", decision="convert"))["customers"]
    ana, bo = ids["1"], ids["2"]
    assert empty.column("SELECT about_id FROM comments ORDER BY id") == [ana, "1", "7", bo]
    assert texts(empty, "SELECT customer_id, pages FROM visits") == [
        (bo, "1"),
        (ids.get("9", "9"), "2"),
    ]
    assert empty.column("SELECT CAST(payload AS text) FROM events ORDER BY id") == [
        f'{{"n": 1,  "customerId":"{bo}", "text": "customer 1", '
        f'"customer_ids": ["{ana}", 12, "{bo}"], "x": 1.0}}',
        '{"qty": 2}',
        None,
        f'{{"order": {{"id": 1, "customer": {{"id": "{ana}"}}}}}}',
    ]
    revert(empty)
    assert dump(empty) == before


@pytest.mark.parametrize("choices", [{}, {"keep_old": "was"}, {"type": "uuid"}, {"type": "hex"}])
def test_text_keys(empty, choices):
    if (empty.engine, choices) == ("sqlite", {"type": "uuid"}):
        choices = {"version": 7}
    before = build(
        empty,
        f"""CREATE TABLE "User" (id varchar(36) PRIMARY KEY DEFAULT 'x', name text);
            CREATE TABLE post (n int, "authorId" varchar(12) REFERENCES "User",
                               seen text, meta text);
            CREATE VIEW by AS SELECT n, name FROM post JOIN "User" ON id = "authorId";
            INSERT INTO "User" VALUES ('ck"one-0001', 'ana'), ('{KEPT}', 'bo');
            INSERT INTO post VALUES (1, 'ck"one-0001', 'ck"one-0001', '{{"x": "ck\\"one-0001"}}'),
                                    (2, NULL, '{KEPT}', '{{"x": "\\u0063k\\"one-0001"}}')""",
    )
    ids = convert(empty, discovered(empty, "User", decision="convert", **choices))["User"]
    assert (ids[KEPT], empty.sql("SELECT * FROM by")) == (KEPT, [(1, "ana")])
    assert empty.column('SELECT name FROM post JOIN "User" ON id = seen ORDER BY n') == [
        "ana",
        "bo",
    ]
    assert {json.loads(each)["x"] for each in empty.column("SELECT meta FROM post")} == {
        ids['ck"one-0001']
    }
    revert(empty)
    assert dump(empty) == before


def test_a_row_added_since_keeps_its_uuid_where_the_key_was_text(empty):
    build(empty, "CREATE TABLE t (id varchar(5) PRIMARY KEY); INSERT INTO t VALUES ('a')")
    convert(empty, discovered(empty, "t"))
    empty.sql(f"INSERT INTO t VALUES ('{KEPT}')")
    revert(empty)
    assert empty.column("SELECT id FROM t ORDER BY id") == [KEPT, "a"]


def test_conversions_follow_each_other_and_are_reverted_latest_first(empty):
    dumps, profiles = [build(empty, LOOSE)], []
    for table in ("customers", "products", "events"):
        profiles.append(discovered(empty, table, decision="convert"))
        convert(empty, profiles[-1])
        dumps.append(dump(empty))
    assert empty.value("SELECT count(*) FROM comments WHERE length(about_id) = 36") == 3
    with empty.open() as store:
        assert Conversion(store, profiles[0]).apply().result == "unchanged"
    with pytest.raises(Refused, match="Revert that one first"):
        revert(empty, profiles[0])
    revert(empty, dry_run=True)
    assert dump(empty) == dumps.pop()
    for profile in reversed(profiles):
        revert(empty, profile)
        assert dump(empty) == dumps.pop()
    with pytest.raises(Refused, match="no conversion to revert"):
        revert(empty)


def test_an_empty_table_still_changes_type(empty):
    before = build(empty, "CREATE TABLE t (id $serial, n int); CREATE TABLE u (t int REFERENCES t)")
    convert(empty, discovered(empty, "t"))
    empty.sql("INSERT INTO t (n) VALUES (1)")
    assert UUID.fullmatch(str(empty.value("SELECT id FROM t")))
    empty.sql("DELETE FROM t")
    revert(empty)
    assert dump(empty) == before


@pytest.mark.parametrize("seed", range(4))
def test_random_schemas_keep_their_joins_and_revert_exactly(empty, seed):
    rng, script, joins, keys = random.Random(seed), [], [], {}
    for n in range(5):
        keys[n] = rng.sample(range(1, rng.choice([40, 10**9])), rng.randint(1, 20))
        parents = [rng.randint(0, n) for _ in range(rng.randint(0, 3))]
        columns = "".join(
            f", p{at} {rng.choice(['int', 'bigint'])} REFERENCES t{parent}"
            for at, parent in enumerate(parents)
        )
        rows = [
            ", ".join(map(str, [key, key, *(rng.choice([*keys[p], "NULL"]) for p in parents)]))
            for key in keys[n]
        ]
        script += [
            f"CREATE TABLE t{n} (id $serial, tag int{columns})",
            f"INSERT INTO t{n} VALUES ({'), ('.join(rows)})",
        ]
        joins += [
            f"SELECT a.tag, b.tag FROM t{n} a LEFT JOIN t{parent} b ON b.id = a.p{at} ORDER BY 1"
            for at, parent in enumerate(parents)
        ]
    before = build(empty, ";".join(script))
    joined, tables = list(map(empty.sql, joins)), rng.sample([f"t{n}" for n in keys], 4)
    for chosen in (tables[:2], tables[2:]):
        convert(empty, discovered(empty, *chosen, version=rng.choice([4, 7])))
        assert list(map(empty.sql, joins)) == joined
    revert(empty)
    revert(empty)
    assert dump(empty) == before


RICH = """
    CREATE ROLE {role};
    CREATE DOMAIN ref AS bigint;
    CREATE TABLE customer (id bigint GENERATED ALWAYS AS IDENTITY (START 10) PRIMARY KEY,
                           name text, loud text GENERATED ALWAYS AS (upper(name)) STORED);
    CREATE TABLE sale (customer_id int, day int, data jsonb, PRIMARY KEY (day, customer_id),
        CONSTRAINT sold FOREIGN KEY (customer_id) REFERENCES customer ON DELETE CASCADE DEFERRABLE
    ) PARTITION BY RANGE (day);
    CREATE TABLE sale_1 PARTITION OF sale FOR VALUES FROM (0) TO (10);
    CREATE TABLE sale_2 PARTITION OF sale DEFAULT;
    CREATE INDEX by_buyer ON sale (customer_id);
    ALTER INDEX sale_1_customer_id_idx RENAME TO early_buyers;
    CREATE INDEX as_text ON customer ((id::text));
    CREATE INDEX by_name ON customer (id, lower(name));
    ALTER INDEX by_name ALTER 2 SET STATISTICS 9;
    CREATE TABLE fan (of ref REFERENCES customer); INSERT INTO fan VALUES (NULL);
    CREATE TABLE club (customer_ids int[] DEFAULT '{{}}');
    CREATE SCHEMA crm; CREATE TABLE crm.note (who bigint REFERENCES customer);
    CREATE VIEW totals WITH (security_barrier) AS
        SELECT id, name, count(*) FROM customer JOIN sale ON customer_id = id GROUP BY id;
    CREATE VIEW crm.top AS SELECT name, id::text AS label FROM totals;
    CREATE MATERIALIZED VIEW frozen AS SELECT id FROM totals; CREATE UNIQUE INDEX ON frozen (id);
    CREATE FUNCTION everyone() RETURNS SETOF totals LANGUAGE sql AS 'SELECT * FROM totals';
    CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
    CREATE TRIGGER instead INSTEAD OF INSERT ON totals FOR EACH ROW EXECUTE FUNCTION fail();
    CREATE TRIGGER moved BEFORE UPDATE OF customer_id ON sale FOR EACH ROW
        WHEN (old.customer_id <> new.customer_id) EXECUTE FUNCTION fail();
    ALTER TABLE sale_2 DISABLE TRIGGER moved;
    CREATE RULE kept AS ON DELETE TO crm.note DO ALSO DELETE FROM customer WHERE id = old.who;
    CREATE POLICY own ON crm.note TO {role} USING (who IN (SELECT id FROM customer));
    CREATE STATISTICS together ON id, name FROM customer;
    ALTER TABLE customer CLUSTER ON customer_pkey;
    ALTER VIEW totals ALTER name SET DEFAULT 'x'; ALTER VIEW crm.top OWNER TO {role};
    GRANT SELECT ON totals, customer TO {role} WITH GRANT OPTION;
    GRANT UPDATE (name) ON totals TO PUBLIC; GRANT USAGE ON customer_id_seq TO {role};
    REVOKE ALL ON FUNCTION everyone FROM PUBLIC;
    ALTER DEFAULT PRIVILEGES GRANT DELETE ON TABLES TO {role};
    COMMENT ON VIEW totals IS '100% it''s'; COMMENT ON COLUMN totals.id IS 'a';
    COMMENT ON COLUMN customer.id IS 'b'; COMMENT ON CONSTRAINT sold ON sale IS 'c';
    COMMENT ON INDEX early_buyers IS 'd'; COMMENT ON TRIGGER moved ON sale IS 'e';
    COMMENT ON POLICY own ON crm.note IS 'f'; COMMENT ON SEQUENCE customer_id_seq IS 'g';
    COMMENT ON CONSTRAINT customer_pkey ON customer IS 'h';
    INSERT INTO customer (name) VALUES ('ana'), ('bo');
    INSERT INTO sale VALUES (11, 1, '{{"customer": 10}}'), (10, 20, '{{"customer": 11}}');
    INSERT INTO club VALUES ('{{11,NULL,10}}'), ('{{}}'), (NULL);
    INSERT INTO crm.note VALUES (10)"""


@pytest.mark.parametrize(
    ("server", "form"), [("pg_one", "uuid"), ("pg_one", "text"), ("pg_newer", "uuid")]
)
def test_everything_around_a_postgres_table_survives(request, server, form, unique):
    db = PostgresDatabase(request.getfixturevalue(server), unique)
    before, schema = build(db, RICH.format(role=unique)), db.schema()
    ids = convert(db, discovered(db, "customer", decision="convert", type=form))["customer"]
    ana, bo = ids["10"], ids["11"]
    assert texts(db, "SELECT customer_id, data ->> 'customer' FROM sale") == [(bo, ana), (ana, bo)]
    assert db.column("SELECT customer_ids::text[] FROM club") == [[bo, None, ana], [], None]
    assert sorted(texts(db, "SELECT * FROM frozen")) == sorted([(ana,), (bo,)])
    changed = ("CREATE TABLE", "IDENTITY", "customer_id_seq", "::text")
    assert [each for each in schema - db.schema() if not any(w in each for w in changed)] == []
    revert(db)
    assert dump(db) == before


CASUALTIES = {
    "view: public.v": "CREATE VIEW u AS SELECT id FROM t; CREATE VIEW v AS SELECT id + 1 FROM u",
    "materialized view: public.v": "CREATE MATERIALIZED VIEW v AS SELECT sum(id) FROM t",
    "constraint: small": "ALTER TABLE t ADD CONSTRAINT small CHECK (id < 100)",
    "index: odd": "CREATE INDEX odd ON t ((id % 2))",
    "policy: p": "CREATE POLICY p ON t USING (id = current_setting('a.b')::int)",
    "trigger: g": """CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW WHEN (new.id = 1)
                     EXECUTE FUNCTION suppress_redundant_updates_trigger()""",
    "function: f(integer)": "CREATE FUNCTION f(n int) RETURNS bool RETURN n IN (SELECT id FROM t)",
    "generated column: t.g": "ALTER TABLE t ADD g int GENERATED ALWAYS AS (id * 2) STORED",
    "partition key: p.t": "CREATE TABLE p (t int REFERENCES t) PARTITION BY RANGE (t)",
    "row type: h.whole": "CREATE TABLE h (whole t)",
    "publication: feed": "CREATE PUBLICATION feed FOR TABLE t",
    "default: d.t": "CREATE TABLE d (t int DEFAULT 0 REFERENCES t)",
    "array: a.t_ids": "CREATE TABLE a (t_ids int[]); INSERT INTO a VALUES ('{{1},{1}}')",
}


@pytest.mark.parametrize("name", CASUALTIES)
def test_what_cannot_survive_the_new_type_is_named(pg_one, unique, name):
    db = PostgresDatabase(pg_one, unique)
    db.script(
        f"CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t VALUES (1); {CASUALTIES[name]}"
    )
    profile = discovered(db, "t", decision="convert")
    [issue] = examine(db, profile)[1].issues
    assert issue.startswith(name)
    with db.open() as store, pytest.raises(Blocked):
        Conversion(store, profile).apply()


@pytest.mark.parametrize(
    "definition",
    [
        "(/* a, b */ \"id\" integer NOT NULL, -- c)\n v text DEFAULT ',', "
        'PRIMARY KEY("id" AUTOINCREMENT))',
        "([id] INT DEFAULT -1 PRIMARY KEY, v ANY) STRICT",
        "(`id` UNSIGNED BIG INT PRIMARY KEY, v) WITHOUT ROWID",
        "(id INTEGER PRIMARY KEY DESC CHECK (id > 0), v, w AS (v || 'x') STORED, UNIQUE (v))",
    ],
)
@pytest.mark.parametrize("empty", ["sqlite"], indirect=True)
def test_a_sqlite_table_is_rebuilt_however_it_was_written(empty, definition):
    before = build(
        empty,
        f"""CREATE TABLE t {definition}; CREATE TABLE log (v);
            CREATE TABLE c (t REFERENCES T (ID) ON DELETE SET DEFAULT, raw);
            CREATE TRIGGER spy AFTER INSERT ON t BEGIN INSERT INTO log VALUES (new.v); END;
            CREATE VIEW next AS SELECT id + 1 FROM t;
            INSERT INTO t (id, v) VALUES (5, 'a'); INSERT INTO c VALUES (5, x'ff00'), (5, 1.0)""",
    )
    profile = discovered(empty, "T", type="hex")
    assert examine(empty, profile)[1].notices == [
        "view: next: it seems to take t.id for a number; review it"
    ]
    convert(empty, profile)
    assert empty.sql("SELECT v, length(id) FROM t JOIN c ON t = id") == [("a", 32)] * 2
    assert (empty.column("SELECT * FROM log"), empty.value("PRAGMA integrity_check")) == (
        ["a"],
        "ok",
    )
    revert(empty)
    assert dump(empty) == before


@pytest.mark.parametrize(
    ("written", "mistaken", "key"),
    [
        ('table = "customers"', 'table = "customer"', "families.customers.table"),
        ('column = "about_id"', 'column = "about"', "references[0].column"),
        ("about_type\\\" = 'Customer'", 'about_type\\" = Customer', "references[0].where"),
        ('# keep_old = "old_id"', 'keep_old = "name"', "families.customers.keep_old"),
    ],
)
def test_a_profile_that_does_not_fit_names_the_key_and_the_line(empty, written, mistaken, key):
    build(empty, LOOSE)
    text = discovered(empty, "customers", decision="convert").text
    line = text[: text.index(written)].count("\n") + 1
    with pytest.raises(Refused, match=re.escape(f"line {line}, `{key}`")):
        examine(empty, load_profile(text.replace(written, mistaken)))


def test_a_table_without_a_key_of_its_own_is_refused(empty):
    build(empty, SHOP)
    for table, cause in {"profile": "shares the key of customer", 'Odd "one': "no primary"}.items():
        with pytest.raises(Refused, match=cause):
            discovered(empty, table)
    assert list(discovered(empty, "profile", "customer").families) == ["customer"]
