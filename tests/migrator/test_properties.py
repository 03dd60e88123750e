"""Random stores. The expected cells come from the format's rules, and not from the profile."""

import json
import random

import pytest

from migrator.stores import change
from tests.migrator.stores import uuid_of

ALPHABET = "abc'\"\\%_~:é😀 \n,"
ORG_TABLES = (
    "applications", "roles", "providers", "llm_models", "virtual_models", "middlewares",
    "auth_tokens", "invite_tokens", "alerts", "alert_incidents", "usage_records", "events",
    "quota_usages",
)  # fmt: skip
KEYS = {"actor_id": "users", "org": "organizations", "tenant_id": "tenants"}


class RandomStore:
    """Each cell is built by one function of the mapping, so it can be built before and after."""

    def __init__(self, seed):
        self.seed = seed
        pick = random.Random(seed)

        def new_id():
            number = pick.getrandbits(32)
            kept = uuid_of(number).replace("0", "a")
            odd = f"<{''.join(pick.choices(ALPHABET, k=4))}{number}>"
            return pick.choice([kept, kept.upper(), odd, odd, odd])

        shared = f"twin-{seed}"
        self.ids = {
            family: [shared, *(new_id() for _ in range(pick.randint(1, 6)))]
            for family in ("tenants", "organizations", "users")
        }

    def rows(self, mapping):
        pick = random.Random(self.seed)

        def new(family, old):
            return mapping.get(family, {}).get(old, old)

        def live(family):
            return new(family, pick.choice(self.ids[family]))

        def past(family):
            return pick.choice([live(family), live(family), "gone", "", None])

        def untouched():
            return pick.choice(self.ids["users"])

        def literal(text):
            return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

        def document(extra):
            key = pick.choice(list(KEYS))
            fields = {"z": 1.5, key: live(KEYS[key]), "a": [{"user": [past("users")]}], **extra}
            style = {"indent": pick.choice([None, 1]), "ensure_ascii": pick.random() < 0.5}
            return json.dumps(fields, **style).replace("1.5", "15.0E-1")

        def graph():
            user = new("users", pick.choice(self.ids["users"][1:]))
            return document({"nodes": [{"id": untouched(), "data": {"value": user}}]})

        yield from (("tenants", {"id": new("tenants", id)}) for id in self.ids["tenants"])
        for family in ("organizations", "users"):
            for id in self.ids[family]:
                yield family, {"id": new(family, id), "tenant_id": live("tenants")}
        for id in self.ids["organizations"]:
            org = new("organizations", id)
            yield "event_settings", {"org_id": org}
            yield "memberships", {"org_id": org, "user_id": live("users")}
            yield "quota", {"scope": "org", "scope_id": org}
        for id in self.ids["users"]:
            user = new("users", id)
            yield "user_roles", {"user_id": user, "role": id}
            yield "user_preferences", {"user_id": user}
            yield "personal_virtual_models", {"user_id": user, "graph_json": graph()}
            yield "quota", {"scope": "user", "scope_id": user}
            yield "quota", {"scope": "application", "scope_id": id}
            bridge = {"plugin_name": "mcp-bridge", "key": f"oauth:{user}"}
            yield "plugin_node_secrets", {"org_id": f"~:{user}", **bridge}
            yield "plugin_node_secrets", {"org_id": live("organizations"), "key": f"oauth:{id}"}
        for table in ORG_TABLES * 3:
            scope = pick.choice([("user", "users"), ("org", "organizations"), ("application", "")])
            query = f"{{ org={literal(live('organizations'))} }} |= {literal(untouched())}"
            more = {
                "virtual_models": {"graph_json": graph()},
                "middlewares": {"graph_json": graph(), "description": untouched()},
                "auth_tokens": {"owner_id": live("users")},
                "invite_tokens": {"created_by_user_id": past("users") or ""},
                "alerts": {"query": query}
                | pick.choice(
                    [{"owner_id": past("users")}, {"scope": "personal", "owner_id": live("users")}]
                ),
                "usage_records": {"user_id": past("users"), "application_id": untouched()},
                "events": {"user_id": past("users"), "message": untouched()}
                | {"attributes": document({"note": untouched()})},
                "quota_usages": {"scope": scope[0], "scope_id": new(scope[1], f"twin-{self.seed}")},
            }
            yield table, {"org_id": live("organizations")} | more.get(table, {})


def undone(cells, ids):
    """With each UUID turned back into its old ID, spelled as that column would spell it."""
    pairs = [(new, old) for family in ids.values() for old, new in family.items() if old != new]

    def undo(column, value):
        for new, old in pairs if isinstance(value, str) else ():
            spelled = column in ("query", "graph_json", "attributes")
            value = value.replace(
                new, json.dumps(old, ensure_ascii=False)[1:-1] if spelled else old
            )
        # Whether an ID's own accents were escaped is the one thing that its UUID does not keep.
        for raw in "é😀" if column in ("graph_json", "attributes") and value else ():
            value = value.replace(json.dumps(raw)[1:-1], raw)
        return value

    return {
        table: sorted(
            repr({name: undo(name, value) for name, value in row.items()}) for row in rows
        )
        for table, rows in cells.items()
        if table not in ("migrations", "migration_lock", "common_recoveries")
    }


@pytest.mark.parametrize("seed", range(6))
def test_every_id_is_converted_and_with_the_mapping_undone_every_cell_is_the_original(
    db, seed, monkeypatch
):
    monkeypatch.setattr(change, "BULK_ROWS", [1, 10_000][seed % 2])
    db.script("DELETE FROM users; DELETE FROM organizations; DELETE FROM tenants")
    store = RandomStore(seed)
    for table, row in store.rows({}):
        db.add(table, **row)
    before = db.cells()

    made = db.make_plan()
    assert db.diagnose(made).issues == []
    db.apply(made)

    after = db.cells()
    assert undone(after, made.ids) == undone(before, {})
    for table, expected in store.rows(made.ids):
        assert any(expected.items() <= row.items() for row in after[table]), (table, expected)
