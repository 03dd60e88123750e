"""Markers, the checkpoint, pending migrations and new databases."""

import hashlib

import pytest

from migrator.core.conversion import Conversion
from migrator.core.diagnosis import check_history, diagnose
from migrator.core.findings import Blocked
from migrator.core.plan import Override
from migrator.errors import NotVerified, Refused
from migrator.profiles import load_profile
from tests.migrator.stores import MARKER, PROFILE, O, U, plan

XID = "cv37img5tppgl4002k{}0".format


def check(db):
    with db.open() as store:
        check_history(store, PROFILE)


def create(db, **options):
    with db.open("create") as store:
        return Conversion(store, PROFILE, may_create=True, **options).apply()


def roll_back_to_marker_21(db):
    db.script(
        """DELETE FROM migrations WHERE id LIKE '2026093%';
           DROP INDEX idx_memberships_user_org;
           DROP INDEX idx_plugin_node_secret_scope_plugin_node_key;
           CREATE INDEX idx_plugin_node_secret_node_key ON plugin_node_secrets (node_id, key)"""
    )


def test_33_a_plan_applies_twice_and_a_different_one_is_refused(db):
    db.add("alerts", id="a", query="{")
    applied = plan(Override("alerts", "a", "query", "{", "{}"))
    assert db.apply(applied).markers == [MARKER]
    [(digest, artifact)] = db.sql("SELECT digest, artifact FROM common_recoveries WHERE id = 1")
    assert digest == applied.digest == hashlib.sha256(artifact.encode()).hexdigest()
    converted = db.everything()
    assert db.apply(applied).result == db.apply().result == "unchanged"
    assert db.make_plan() == applied
    assert db.diagnose(applied).applied
    for refused in (db.apply, db.diagnose):
        with pytest.raises(Refused, match="a different one"):
            refused(plan())
    assert db.everything() == converted


def test_34_a_retired_id_written_afterwards_is_found(db):
    db.apply(plan())
    db.add("usage_records", org_id=O, user_id="u-mira")
    with pytest.raises(NotVerified, match=r'usage_records\.user_id holds the retired ID "u-mira"'):
        db.diagnose()


def test_an_edited_checkpoint_is_not_trusted(db):
    db.apply(plan())
    db.sql("UPDATE common_recoveries SET artifact = replace(artifact, 'u-mira', 'u-mina')")
    with pytest.raises(NotVerified, match="does not match its digest"):
        db.diagnose()


def test_37_pending_migrations_run_first_in_the_same_transaction(db):
    schema = db.schema()
    roll_back_to_marker_21(db)
    past = "2020-01-01T00:00:00Z"
    db.add_all(
        "invite_tokens",
        [
            {"id": XID(1)},
            {"id": XID(2), "expires_at": "2999-01-01T00:00:00+02:00", "max_uses": 2},
            {"id": XID(3), "expires_at": past},
            {"id": XID(4), "max_uses": 1, "uses_count": 1},
            {"id": "secret-and-long-token"},
        ],
    )
    before = db.everything()
    assert db.diagnose(plan()).issues == []
    db.apply(plan(), dry_run=True)
    assert db.everything() == before
    assert db.apply(plan()).markers == ["202609300001", "202609300002", "202609300003", MARKER]
    revoked = (
        "SELECT id, org_id, created_by_user_id FROM invite_tokens WHERE revoked_at IS NOT NULL"
    )
    assert sorted(db.sql(revoked)) == [(XID(1), O, U), (XID(2), O, U)]
    assert schema <= db.schema()
    assert "idx_plugin_node_secret_node_key" not in str(db.schema())
    check(db)


def test_what_would_fail_a_pending_migration_is_diagnosed(db):
    roll_back_to_marker_21(db)
    db.add_all("memberships", [{}, {}])
    db.add_all("plugin_node_secrets", [{"id": "s", "key": " "}, *[{"node_id": "n"}] * 2])
    assert [issue.split(":")[0] for issue in db.diagnose().issues] == [
        "blank secret key part",
        "duplicate membership",
        "duplicate secret key",
    ]
    with pytest.raises(Blocked):
        db.apply()


def test_a_migration_that_is_missing_after_the_conversion_still_runs(db):
    db.apply(plan())
    roll_back_to_marker_21(db)
    assert db.apply().result == "migrated"
    check(db)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("DELETE FROM migrations WHERE id = '202609240001'", "previous release first"),
        ("INSERT INTO migrations VALUES ('202610080001')", 'unknown migrations .*"202610080001"'),
        ("DROP TABLE migrations", "no schema is created"),
        ("DROP TABLE tenants", r"has no tenants\.id"),
    ],
)
def test_a_store_that_is_older_newer_or_something_else_is_refused(db, statement, cause):
    db.sql(statement)
    before = db.everything()
    for refused in (db.diagnose, lambda: create(db)):
        with pytest.raises(Refused, match=cause):
            refused()
    assert db.everything() == before


def test_38_a_new_database_has_every_marker_no_checkpoint_and_takes_no_plan(empty):
    assert create(empty).result == "created"
    cells = empty.cells()
    assert len(cells.keys() - {"migrations", "sqlite_sequence"}) == 28
    assert len(cells["migrations"]) == 26
    assert empty.sql("SELECT slug, name, active FROM tenants") == [("default", "Default", 1)]
    made = empty.make_plan()
    assert (empty.diagnose().issues, empty.diagnose().applied) == ([], False)
    assert "no plan can be applied" in empty.diagnose(made).issues[0]
    with pytest.raises(Refused, match="no plan can be applied"):
        empty.apply(made)
    assert create(empty).result == "unchanged"


def test_39_the_history_check_tells_three_faults_apart_and_writes_nothing(db):
    before = db.everything()
    with pytest.raises(Refused, match=f"pending migrations .{MARKER}"):
        check(db)
    assert db.everything() == before
    db.sql(f"INSERT INTO migrations VALUES ('{MARKER}'), ('SCHEMA_INIT')")
    check(db)
    db.sql("INSERT INTO migrations VALUES ('202610110001')")
    with pytest.raises(Refused, match="unknown migrations"):
        check(db)


def test_39_the_history_check_refuses_an_empty_database(empty):
    empty.sql("SELECT 1")
    with pytest.raises(Refused, match="no history table"):
        check(empty)
    assert empty.cells() == {}


def test_another_profile_drives_another_schema(empty):
    empty.script(
        """CREATE TABLE "Shop" (code text PRIMARY KEY);
           CREATE TABLE sale (n integer PRIMARY KEY, shop text REFERENCES "Shop", extra text);
           INSERT INTO "Shop" VALUES ('s1');
           INSERT INTO sale VALUES (1, 's1', '{"shop": "s1"}')"""
    )
    profile = load_profile(
        """families.shops = {table = "Shop", column = "code", keys = ["shop"]}
           serialized = [{tables = ["sale"], column = "extra", format = "attributes", row_id = "n"}]
        """
    )
    with empty.open() as store:
        with pytest.raises(Refused, match=r"the profile names sale\.shopp"):
            diagnose(store, load_profile('families.shops = {table = "sale", column = "shopp"}'))
        made, report = diagnose(store, profile)
        assert report.issues == []
        assert Conversion(store, profile, made).apply().result == "converted"
        assert Conversion(store, profile, made).apply().result == "unchanged"
    new = made.ids["shops"]["s1"]
    assert empty.sql("SELECT shop, extra FROM sale") == [(new, f'{{"shop": "{new}"}}')]
