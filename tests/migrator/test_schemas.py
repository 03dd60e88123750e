"""Stores with more in them than the profile knows. A clean diagnosis means that apply succeeds."""

import pytest

from migrator.core.conversion import Conversion
from migrator.errors import MigratorError
from migrator.stores import change
from migrator.stores.sqlite.store import SqliteStore
from tests.migrator.stores import (
    KEPT,
    PROFILE,
    O,
    PostgresDatabase,
    U,
    plan,
    uuid_of,
    without_bookkeeping,
)

EXTRAS = {
    "sqlite": """
        CREATE TRIGGER spy AFTER UPDATE ON events BEGIN INSERT INTO fired VALUES ('events'); END;
        CREATE TRIGGER guard BEFORE UPDATE ON users BEGIN SELECT RAISE(ABORT, 'no'); END;
        CREATE INDEX by_actor ON events (json_extract(attributes, '$.user')) WHERE user_id <> '';
        ANALYZE""",
    "postgres": """
        CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN INSERT INTO fired VALUES (TG_TABLE_NAME); RETURN NULL; END';
        CREATE TRIGGER spy AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON events
            EXECUTE FUNCTION spy();
        CREATE TRIGGER always BEFORE UPDATE OF id ON users FOR EACH ROW EXECUTE FUNCTION spy();
        ALTER TABLE users ENABLE ALWAYS TRIGGER always;
        CREATE TRIGGER off AFTER UPDATE ON users EXECUTE FUNCTION spy();
        ALTER TABLE users DISABLE TRIGGER off;
        CREATE RULE frozen AS ON UPDATE TO tenants DO INSTEAD NOTHING;
        CREATE INDEX by_actor ON events ((attributes::json ->> 'user')) WITH (fillfactor = 70)
            WHERE user_id <> '';
        CREATE INDEX by_length ON events (length(user_id));
        ALTER INDEX by_length ALTER 1 SET STATISTICS 500;
        COMMENT ON INDEX by_actor IS '100% it''s';
        COMMENT ON CONSTRAINT fk_memberships_user ON memberships IS 'kept';
        ALTER TABLE events CLUSTER ON idx_events_org_created, DROP severity,
            ADD n int GENERATED ALWAYS AS IDENTITY,
            ADD twice int GENERATED ALWAYS AS (n * 2) STORED,
            ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON events USING (user_id = current_user);
        GRANT SELECT (user_id), INSERT ON events TO PUBLIC""",
}


@pytest.fixture(params=["in place", "in bulk"])
def either_way(request, monkeypatch):
    if request.param == "in bulk":
        monkeypatch.setattr(change, "BULK_ROWS", 1)


def clean_then_applied(db, given):
    schema = db.schema()
    assert db.diagnose(given).issues == []
    outcome = db.apply(given)
    assert without_bookkeeping(db.schema()) == without_bookkeeping(schema)
    return outcome


def with_extras(db):
    db.add_all("events", [{"user_id": "u-mira", "attributes": '{"user":"u-mira"}'}, {}])
    db.script("CREATE TABLE fired (name text); CREATE VIEW seen AS SELECT user_id FROM events")
    db.script(EXTRAS[db.engine])
    before = db.cells()
    clean_then_applied(db, plan())
    after = db.cells()
    assert after["fired"] == []
    assert repr(after["events"]) == repr(before["events"]).replace("u-mira", U)
    assert after.get("sqlite_stat1") == before.get("sqlite_stat1")
    assert set(db.column("SELECT * FROM seen")) == {U, None}
    db.sql("UPDATE events SET message = 'now it fires' WHERE user_id <> ''")
    assert db.column("SELECT * FROM fired") == ["events"]


def test_the_schema_survives_and_no_trigger_fires(db, either_way):
    with_extras(db)


def test_the_same_on_a_newer_postgres(pg_newer, unique, either_way):
    with_extras(PostgresDatabase(pg_newer, unique).create())


def test_foreign_keys_from_unknown_tables_are_followed(db, either_way):
    db.add("memberships")
    db.add_all(
        "quota", [{"scope": scope, "scope_id": "u-mira"} for scope in ("user", "application")]
    )
    db.script(
        """CREATE TABLE "Odd ""name" (who text PRIMARY KEY REFERENCES users ON UPDATE RESTRICT,
               boss text REFERENCES "Odd ""name" ON UPDATE SET NULL);
           CREATE TABLE chained (who text REFERENCES "Odd ""name" ON UPDATE CASCADE);
           CREATE TABLE seats (a text, b text,
               FOREIGN KEY (a, b) REFERENCES memberships (user_id, org_id));
           CREATE TABLE alarms (kind text, who text,
               FOREIGN KEY (kind, who) REFERENCES quota (scope, scope_id));
           INSERT INTO "Odd ""name" VALUES ('u-mira', 'u-mira');
           INSERT INTO chained VALUES ('u-mira'), (NULL);
           INSERT INTO seats VALUES ('u-mira', 'o-lab');
           INSERT INTO alarms VALUES ('user', 'u-mira'), ('application', 'u-mira')"""
    )
    assert clean_then_applied(db, plan()).changed["chained.who"] == 1
    assert db.sql('SELECT * FROM "Odd ""name"') == [(U, U)]
    assert set(db.column("SELECT * FROM chained")) == {U, None}
    assert db.sql("SELECT * FROM seats") == [(U, O)]
    assert set(db.sql("SELECT * FROM alarms")) == {("user", U), ("application", "u-mira")}


def test_sqlite_names_ignore_case_and_a_table_may_have_no_rowid(sqlite):
    sqlite.script(
        """CREATE TABLE Notes (Who text REFERENCES USERS (ID), rowid text);
           INSERT INTO Notes VALUES ('u-mira', 'x');
           DROP TABLE events;
           CREATE TABLE EVENTS (id text PRIMARY KEY, Attributes text) WITHOUT ROWID;
           INSERT INTO events VALUES ('a', '{"user":"u-mira"}'), ('b', '{"org":"o-lab"}')"""
    )
    clean_then_applied(sqlite, plan())
    assert sqlite.column("SELECT who FROM notes") == [U]
    assert sqlite.column("SELECT attributes FROM events") == [
        f'{{"user":"{U}"}}',
        f'{{"org":"{O}"}}',
    ]


def test_postgres_partitions_other_schemas_and_jsonb_are_converted(postgres, either_way):
    postgres.script(
        """DROP TABLE events;
           CREATE TABLE events (id text, user_id text, day int, attributes jsonb)
               PARTITION BY LIST (day);
           CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
           CREATE TABLE events_2 PARTITION OF events DEFAULT;
           CREATE INDEX ON events (user_id);
           CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
           CREATE TRIGGER no BEFORE UPDATE ON events FOR EACH ROW EXECUTE FUNCTION no();
           ALTER TABLE events_2 DISABLE TRIGGER no;
           INSERT INTO events VALUES ('e', 'u-mira', 1, '{"user": "u-mira"}'),
                                     ('e', NULL, 2, '{"org": "o-lab"}');
           CREATE SCHEMA crm;
           CREATE TABLE crm.users (who varchar(36) REFERENCES public.users) PARTITION BY HASH (who);
           CREATE TABLE crm.a PARTITION OF crm.users FOR VALUES WITH (MODULUS 2, REMAINDER 0);
           CREATE TABLE crm.b PARTITION OF crm.users FOR VALUES WITH (MODULUS 2, REMAINDER 1);
           INSERT INTO crm.users VALUES ('u-mira');
           CREATE MATERIALIZED VIEW totals AS SELECT id FROM users"""
    )
    assert clean_then_applied(postgres, plan()).report.notices == [
        "materialized view: totals: it keeps the old IDs until refreshed"
    ]
    assert postgres.sql("SELECT user_id, attributes FROM events ORDER BY day") == [
        (U, {"user": U}),
        (None, {"org": O}),
    ]
    assert postgres.column("SELECT * FROM crm.users") == [U]


def test_a_published_table_is_updated_so_that_subscribers_follow(postgres, monkeypatch):
    monkeypatch.setattr(change, "BULK_ROWS", 1)
    for table in ("events", "usage_records"):
        postgres.add(table, user_id="u-mira")
    postgres.sql("CREATE PUBLICATION feed FOR TABLE events WITH (publish = 'update')")
    files = "SELECT pg_relation_filenode('events'), pg_relation_filenode('usage_records')"
    [before] = postgres.sql(files)
    postgres.apply(plan())
    [after] = postgres.sql(files)
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)


NOTES = "CREATE TABLE notes (who {} REFERENCES users{}); INSERT INTO notes VALUES ('u-mira')".format
OBSTACLES = {
    "a check": (None, NOTES("text", " CHECK (length(who) < 21)"), "constraint: notes"),
    "a unique expression": (
        None,
        f"""INSERT INTO users (id, tenant_id) VALUES ('{KEPT}', 't-north');
            CREATE UNIQUE INDEX one ON users (length(id))""",
        "constraint: users",
    ),
    "a counter that has the new ID already": (
        None,
        f"""INSERT INTO quota_usages VALUES ('user', 'u-mira', 'o-lab', 'USD', 'd', 1),
                                            ('user', '{U}', 'o-lab', 'USD', 'd', 2)""",
        "constraint: quota_usages",
    ),
    "a key to a table that stays": (
        None,
        """CREATE TABLE people (id text PRIMARY KEY); INSERT INTO people VALUES ('u-mira');
           DROP TABLE events; CREATE TABLE events (user_id text REFERENCES people);
           INSERT INTO events VALUES ('u-mira')""",
        "foreign key: events.user_id",
    ),
    "a row that REPLACE would delete": (
        "sqlite",
        f"""DROP TABLE events; CREATE TABLE events (user_id text UNIQUE ON CONFLICT REPLACE);
            INSERT INTO events VALUES ('u-mira'), ('{U}')""",
        "constraint: events",
    ),
    "a broken key elsewhere": (
        "sqlite",
        "INSERT INTO role_permissions (role_id, code) VALUES ('gone', 'c')",
        "broken foreign key: role_permissions.role_id [references roles]: 1 distinct values",
    ),
    "an empty owner": (
        "sqlite",
        "INSERT INTO auth_tokens (id, owner_id) VALUES ('k', '')",
        "broken foreign key: auth_tokens.owner_id",
    ),
    "an orphan under a key": (
        "sqlite",
        "INSERT INTO user_roles (user_id) VALUES ('gone')",
        "orphan: user_roles.user_id",
    ),
    "a short column": ("postgres", NOTES("varchar(20)", ""), "column type: notes.who"),
    "a domain": (
        "postgres",
        "CREATE DOMAIN xid20 AS text CHECK (length(VALUE) < 21);" + NOTES("xid20", ""),
        "constraint: notes",
    ),
    "no partition": (
        "postgres",
        """CREATE TABLE notes (who text REFERENCES users) PARTITION BY LIST (who);
           CREATE TABLE hers PARTITION OF notes FOR VALUES IN ('u-mira');
           INSERT INTO notes VALUES ('u-mira')""",
        "constraint: notes",
    ),
    "no replica identity": (
        "postgres",
        NOTES("text", "") + "; CREATE PUBLICATION feed FOR TABLE notes",
        "replica identity: notes",
    ),
    "a short query column": (
        "postgres",
        """ALTER TABLE alerts ALTER query TYPE varchar(20);
           INSERT INTO alerts (id, query) VALUES ('a', '{user="u-mira"}')""",
        "alerts[a].query: longer than",
    ),
}


@pytest.mark.parametrize(
    ("engine", "script", "start"),
    [
        pytest.param(engine, script, start, id=f"{name}, {engine}")
        for name, (only, script, start) in OBSTACLES.items()
        for engine in ([only] if only else ["sqlite", "postgres"])
    ],
)
def test_what_would_fail_the_apply_is_in_the_diagnosis(request, engine, script, start):
    db = request.getfixturevalue(engine)
    db.script(script)
    given = plan(users={id: id for id in db.column("SELECT id FROM users") if id == KEPT})
    [issue] = db.diagnose(given).issues
    assert issue.startswith(start)
    before = db.cells()
    with pytest.raises(MigratorError):
        db.apply(given)
    assert db.cells() == before


def test_an_ordinary_owner_can_convert_and_a_mere_writer_is_told_why_not(pg_one, unique):
    db = PostgresDatabase(pg_one, unique)
    db.script(
        f"""CREATE ROLE {unique} LOGIN PASSWORD 'pw'; CREATE ROLE {unique}_w LOGIN PASSWORD 'pw';
            CREATE SCHEMA app AUTHORIZATION {unique}; CREATE TABLE public.private ();
            ALTER DATABASE {unique} SET search_path = app"""
    )
    db.dsn = pg_one.url(f"{unique}:pw", unique)
    db.create().script(
        f"""GRANT ALL ON SCHEMA app TO {unique}_w;
            GRANT ALL ON ALL TABLES IN SCHEMA app TO {unique}_w"""
    )
    owner, db.dsn = db.dsn, pg_one.url(f"{unique}_w:pw", unique)
    expected = f"permission: users: role {unique}_w does not own it; connect as {unique}"
    assert expected in db.diagnose().issues
    db.dsn = owner
    db.sql("ALTER TABLE events ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    with pytest.raises(MigratorError, match="row-level security"):
        db.apply(plan())
    db.sql("ALTER TABLE events NO FORCE ROW LEVEL SECURITY")
    assert db.diagnose(plan()).issues == []
    assert db.apply(plan()).result == "converted"


def test_40_tables_with_the_temporary_names_are_untouched(db, either_way):
    names = ["ids", "changes", "changes_4", "rows"]
    for name in names:
        db.script(f"CREATE TABLE uuid_recovery_{name} AS SELECT 'u-mira' AS mine")
    db.add("events", attributes='{"user":"u-mira"}')
    if db.engine == "postgres":
        db.sql(f"ALTER DATABASE {db.name} SET search_path = public, pg_temp")
    with db.open() as store:
        Conversion(store, PROFILE, plan()).apply()
        if db.engine == "postgres":
            assert db.sql("SELECT relname FROM pg_class WHERE relpersistence = 't'") == []
    assert [db.value(f"SELECT * FROM uuid_recovery_{name}") for name in names] == ["u-mira"] * 4
    assert db.value("SELECT attributes FROM events") == f'{{"user":"{U}"}}'


def test_41_statements_on_events_do_not_grow_with_users_and_one_writes(db, monkeypatch):
    statements = []
    db.add_all("events", [{"user_id": "u-mira", "attributes": '{"user":"u-mira"}'}] * 2001)

    def on_events():
        statements.clear()
        with db.open() as store:
            if db.engine == "postgres":
                execute = store.session.execute
                store.session.execute = lambda sql, *more: (
                    statements.append(sql) or execute(sql, *more)
                )
            Conversion(store, PROFILE, dry_run=True).apply()
        return [statement for statement in statements if '"events"' in statement]

    connect = SqliteStore._connect

    def traced(store, mode):
        connection = connect(store, mode)
        connection.set_trace_callback(statements.append)
        return connection

    monkeypatch.setattr(SqliteStore, "_connect", traced)
    db.add("users", id=uuid_of(1))
    few = on_events()
    db.add_all("users", [{}] * 1000)
    assert len(on_events()) == len(few)
    assert sum("UPDATE " in each or "INSERT INTO" in each for each in few) == 1


@pytest.mark.slow
def test_rows_that_a_policy_hides_are_named_and_never_skipped(postgres, unique):
    postgres.script(
        f"""CREATE ROLE {unique} LOGIN PASSWORD 'pw'; GRANT ALL ON SCHEMA public TO {unique};
            GRANT ALL ON ALL TABLES IN SCHEMA public TO {unique};
            ALTER TABLE events OWNER TO {unique}, ENABLE ROW LEVEL SECURITY,
                FORCE ROW LEVEL SECURITY"""
    )
    postgres.dsn = postgres.server.url(f"{unique}:pw", postgres.name)
    with postgres.open() as store, store.reading():
        lines = store.obstacles([store.catalog().tables["events"]])
    assert [line[:45] for line in lines] == ["permission: events: row-level security hides "]
