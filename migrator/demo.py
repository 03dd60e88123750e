"""A small store that is not converted yet, with one issue and one notice to look at."""

from pathlib import Path

from migrator.core.history import create_schema
from migrator.profiles import load_profile
from migrator.stores.base import Store
from migrator.stores.sqlite.store import SqliteStore

ROWS = [
    "INSERT INTO tenants (id, slug, name) VALUES ('t-north', 'default', 'North')",
    """INSERT INTO organizations (id, tenant_id, slug, name)
       VALUES ('org-lab', 't-north', 'lab', 'Lab')""",
    """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 9)
       INSERT INTO users (id, tenant_id) SELECT 'user-' || i, 't-north' FROM n""",
    """INSERT INTO events (id, org_id, user_id, attributes)
       SELECT 'login-' || id, 'org-lab', id, json_object('actor_id', id, 'invited_by', 'user-1')
       FROM users""",
    """INSERT INTO alerts (id, org_id, name, query)
       VALUES ('admins', 'org-lab', 'Admin login', '{org="org-lab", user=~"user-1|user-2"}')""",
]


def create_legacy_schema(store: Store) -> None:
    profile = load_profile()
    assert profile.history
    create_schema(store, profile)
    later = f"'{profile.history.marker}', '{profile.history.creation_marker}'"
    store.run("DELETE FROM tenants")
    store.run(f"DELETE FROM migrations WHERE id IN ({later})")


def create_demo_store(path: Path) -> None:
    store = SqliteStore(path, create=True)
    with store.writing():
        if store.is_empty():
            create_legacy_schema(store)
            for statement in ROWS:
                store.run(statement)
            store.commit()
