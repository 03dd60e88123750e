"""The mapping, and the columns that refer to it."""

import pytest

from migrator.core.findings import Blocked
from migrator.core.plan import Plan
from migrator.errors import Refused
from tests.migrator.stores import KEPT, O, T, U, plan, uuid_of


def line(heading, *examples, total=None):
    omitted = f"; {total - 5} omitted" if total else ""
    count = total or len(examples)
    return f"{heading}: {count} distinct values; examples: {', '.join(examples)}{omitted}"


def with_users(users):
    return Plan(ids=plan().ids | {"users": users})


def test_08_a_uuid_maps_to_itself_and_an_upper_case_one_to_its_value(db):
    other = uuid_of(7).replace("0", "a")
    db.add_all("users", [{"id": KEPT}, {"id": other.upper()}])
    db.add("memberships", user_id=other.upper())
    made = db.make_plan()
    assert (made.ids["users"][KEPT], made.ids["users"][other.upper()]) == (KEPT, other)
    assert made.ids["users"]["u-mira"][14] == "4"
    db.apply(made)
    assert db.column("SELECT user_id FROM memberships") == [other]


def test_10_a_swapped_key_is_both_missing_and_unexpected(db):
    swapped = with_users({"u-nobody": U})
    assert db.diagnose(swapped).issues == [
        line("missing mapping key: users.id", '"u-mira"'),
        line("unexpected mapping key: users.id", f'"u-nobody" -> "{U}"'),
    ]
    with pytest.raises(Blocked):
        db.apply(swapped)


def test_11_a_bad_target_shows_source_and_target(db):
    db.add_all("users", [{"id": KEPT}, {"id": "u-blank"}])
    assert db.diagnose(with_users({"u-mira": "nope", "u-blank": "", KEPT: U})).issues == [
        line("existing UUID must be preserved: users.id", f'"{KEPT}" -> "{U}"'),
        line("invalid UUID: users.id", '"u-blank" -> ""', '"u-mira" -> "nope"'),
    ]


def test_12_a_shared_target_is_listed_under_each_family(db):
    assert db.diagnose(with_users({"u-mira": O})).issues == [
        line("duplicate target UUID: organizations.id", f'"o-lab" -> "{O}"'),
        line("duplicate target UUID: users.id", f'"u-mira" -> "{O}"'),
    ]


def test_13_families_are_missing_or_unexpected(db):
    ids = plan().ids | {"people": {}}
    del ids["users"]
    assert db.diagnose(Plan(ids=ids)).issues == [
        line("missing mapping family: ids", '"users"'),
        line("unexpected mapping family: ids", '"people"'),
    ]


@pytest.mark.parametrize(
    ("category", "target"),
    [("invalid UUID", "bad-{}".format), ("duplicate target UUID", lambda n: uuid_of(n // 2))],
)
def test_14_eight_faults_make_one_line(db, category, target):
    db.add_all("users", [{"id": f"u-{n}"} for n in reversed(range(8))])
    faulty = plan(users={f"u-{n}": target(n) for n in reversed(range(8))})
    examples = (f'"u-{n}" -> "{target(n)}"' for n in range(5))
    expected = [line(f"{category}: users.id", *examples, total=8)]
    assert db.diagnose(faulty).issues == db.diagnose(faulty).issues == expected


def test_15_orphans_are_grouped_by_column_and_scope(db):
    gone = [f"gone-{letter}" for letter in "hgfedcba"]
    db.add_all("alerts", [{"scope": "personal", "owner_id": id} for id in [*gone, "gone-a"]])
    db.add("alerts", scope="org", owner_id="gone-z")
    db.add_all("quota", [{"scope": s, "scope_id": id} for s in ("user", "org") for id in gone])
    examples = [f'"{id}"' for id in sorted(gone)[:5]]
    assert db.diagnose(plan()).issues == [
        line(f"orphan: {location}", *examples, total=8)
        for location in (
            "alerts.owner_id [references users; scope IS NOT NULL AND scope NOT IN ('org', '')]",
            "quota.scope_id [references organizations; scope = 'org']",
            "quota.scope_id [references users; scope = 'user']",
        )
    ]
    before = db.everything()
    with pytest.raises(Blocked):
        db.apply(plan())
    assert db.everything() == before


def test_16_an_orphan_is_escaped(db):
    db.add("plugin_node_secrets", org_id='o"x\né\x01')
    location = "plugin_node_secrets.org_id [references organizations; org_id NOT LIKE '~:%']"
    assert db.diagnose(plan()).issues == [line(f"orphan: {location}", r'"o\"x\né\x01"')]


def test_17_a_deleted_users_history_stays(db):
    for user in ("u-left", "u-mira"):
        db.add_all(
            "alerts", [{"org_id": "o-lab", "owner_id": user, "scope": s} for s in ("org", "", None)]
        )
        db.add("invite_tokens", created_by_user_id=user)
        db.add("plugin_node_secrets", org_id=f"~:{user}")
        db.add("plugin_node_secrets", plugin_name="mcp-bridge", key=f"oauth:{user}")
        db.add("usage_records", user_id=user, cost=7)
        db.add("quota_usages", scope="user", scope_id=user, cost=9)
    assert db.diagnose(plan()).issues == []
    db.apply(plan())
    both = ["u-left", U]
    assert db.sql("SELECT org_id, owner_id FROM alerts ORDER BY id") == [
        (O, user) for user in both for _ in range(3)
    ]
    assert db.sql("SELECT org_id, created_by_user_id FROM invite_tokens ORDER BY id") == [
        (O, user) for user in both
    ]
    assert db.sql("SELECT org_id, key, value_encrypted FROM plugin_node_secrets ORDER BY id") == [
        row
        for user in both
        for row in [(f"~:{user}", "k", "cipher"), (O, f"oauth:{user}", "cipher")]
    ]
    assert db.sql("SELECT org_id, user_id, cost FROM usage_records ORDER BY id") == [
        (O, user, 7) for user in both
    ]
    assert db.sql("SELECT org_id, scope_id, cost FROM quota_usages ORDER BY day") == [
        (O, user, 9) for user in both
    ]


def test_18_one_id_in_every_family_gets_each_familys_uuid(db):
    odd = "x'%_~:9"
    for table in ("tenants", "organizations", "users"):
        db.add(table, id=odd)
    db.add_all("quota", [{"scope": s, "scope_id": odd} for s in ("org", "user", "application")])
    db.apply(
        plan(tenants={odd: uuid_of(1)}, organizations={odd: uuid_of(2)}, users={odd: uuid_of(3)})
    )
    assert db.column("SELECT scope_id FROM quota ORDER BY id") == [uuid_of(2), uuid_of(3), odd]


def test_19_an_oauth_key_changes_only_under_its_plugin_and_its_exact_prefix(db):
    db.add("plugin_node_secrets", org_id="~:u-mira", plugin_name="mcp-bridge", key="oauth:u-mira")
    db.add("plugin_node_secrets", plugin_name="weather", key="oauth:u-mira")
    db.add("plugin_node_secrets", plugin_name="mcp-bridge", key="OAUTH:u-mira")
    db.apply(plan())
    assert db.sql("SELECT org_id, key FROM plugin_node_secrets ORDER BY id") == [
        (f"~:{U}", f"oauth:{U}"),
        (O, "oauth:u-mira"),
        (O, "OAUTH:u-mira"),
    ]


def test_20_an_event_outlives_its_user_and_organization(db):
    db.add("events", org_id="o-gone", user_id="u-gone", message="u-mira left")
    assert db.diagnose(plan()).issues == []
    db.apply(plan())
    assert db.sql("SELECT org_id, user_id, message FROM events") == [
        ("o-gone", "u-gone", "u-mira left")
    ]


def test_21_emails_identities_roles_and_keys_survive(db):
    people = [("Mira@Lab.test", "OIDC", "Sub"), ("mira@lab.test", "oidc", "sub"), (" m ", "a", "b")]
    db.add_all(
        "users", [dict(zip(("email", "provider", "subject"), p, strict=True)) for p in people]
    )
    db.add_all("user_roles", [{"user_id": "u-mira", "role": role} for role in ("admin", "user")])
    db.add("memberships", id="m")
    db.add_all("roles", [{"id": role, "builtin": True} for role in ("owner", "member")])
    db.add_all(
        "membership_roles", [{"membership_id": "m", "role_id": r} for r in ("owner", "member")]
    )
    db.add("auth_tokens", owner_id="u-mira", org_id="o-lab", value="hash")
    mira = db.apply().plan.ids["users"]["u-mira"]
    assert set(db.sql("SELECT email, provider, subject FROM users WHERE email <> ''")) == set(
        people
    )
    assert set(db.sql("SELECT user_id, role FROM user_roles")) == {(mira, "admin"), (mira, "user")}
    assert set(
        db.sql(
            "SELECT user_id, role_id FROM membership_roles JOIN memberships ON id = membership_id"
        )
    ) == {(mira, "owner"), (mira, "member")}
    assert db.column("SELECT u.id FROM users u JOIN auth_tokens ON owner_id = u.id") == [mira]


def test_an_empty_primary_id_is_an_error(db):
    db.add("users", id="")
    with pytest.raises(Refused, match=r"users\.id is empty"):
        db.diagnose()


def test_a_table_that_the_store_lacks_is_skipped(db):
    db.sql("DROP TABLE alert_incidents")
    assert db.apply(plan()).changed == {
        "organizations.id": 1,
        "organizations.tenant_id": 1,
        "tenants.id": 1,
        "users.id": 1,
        "users.tenant_id": 1,
    }
    assert db.sql("SELECT id, tenant_id FROM users") == [(U, T)]
