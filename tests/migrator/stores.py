"""A legacy store on either engine, seen through a plain driver and not through the migrator."""

import itertools
import sqlite3
import subprocess
from contextlib import closing

import psycopg

from migrator.core.conversion import Conversion
from migrator.core.diagnosis import diagnose
from migrator.core.plan import Plan
from migrator.demo import create_legacy_schema
from migrator.profiles import load_profile
from migrator.stores.dsn import open_store

PROFILE = load_profile()
MARKER = "202610020001"
T = "11111111-1111-4111-8111-111111111111"
O = "22222222-2222-4222-8222-222222222222"  # noqa: E741
U = "33333333-3333-4333-8333-333333333333"
KEPT = "5c0f7d52-8a41-4e6b-9d13-7b2e90c4a6f8"
NUMBERS = itertools.count()
ORG, USER = {"org_id": "o-lab"}, {"user_id": "u-mira"}
# Each table's NOT NULL columns. One that is None gets a value of its own in every row.
REQUIRED = {
    "tenants": {"slug": None, "name": "n"},
    "organizations": {"tenant_id": "t-north", "slug": None, "name": "n"},
    "users": {"tenant_id": "t-north"},
    "memberships": ORG | USER,
    "roles": ORG | {"name": None},
    "providers": ORG | {"name": "n", "type": "t", "api_key": "cipher"},
    "llm_models": ORG | {"proxy_name": None, "real_model": "m"},
    "virtual_models": ORG | {"name": None},
    "personal_virtual_models": USER | {"name": None},
    "middlewares": ORG | {"name": None},
    "quota_usages": ORG | {"currency": "USD", "day": None},
    "usage_records": ORG | {"provider_id": "p", "model_id": "m", "proxy_model_name": "m"},
    "invite_tokens": ORG | {"role": "member", "created_by_user_id": "u-mira"},
    "plugin_node_secrets": ORG
    | {"plugin_name": "p", "node_id": None, "key": "k", "value_encrypted": "cipher"},
}
WITHOUT_TEXT_ID = {
    "user_roles", "user_preferences", "quota_usages", "event_settings", "membership_roles",
}  # fmt: skip


def plan(*overrides, **more):
    ids = {"tenants": {"t-north": T}, "organizations": {"o-lab": O}, "users": {"u-mira": U}}
    return Plan(2, list(overrides), {name: ids[name] | more.get(name, {}) for name in ids})


def uuid_of(number):
    return f"00000000-0000-4000-8000-{number:012}"


class Database:
    def open(self, if_missing="refuse"):
        return closing(open_store(self.dsn, if_missing))

    def create(self):
        with self.open("create") as store, store.writing():
            create_legacy_schema(store)
            store.commit()
        self.add("tenants", id="t-north")
        self.add("organizations", id="o-lab")
        self.add("users", id="u-mira")
        return self

    def sql(self, statement, *parameters):
        with closing(self.connect()) as connection:
            statement = statement.replace("?", self.mark) if parameters else statement
            cursor = connection.execute(statement, *filter(None, [parameters]))
            return cursor.fetchall() if cursor.description else []

    def column(self, query):
        return [value for (value,) in self.sql(query)]

    def value(self, query):
        [value] = self.column(query)
        return value

    def add_all(self, table, rows):
        with closing(self.connect()) as connection:
            connection.execute("BEGIN")
            for given in rows:
                unique = f"r{next(NUMBERS):07}"
                row = {} if table in WITHOUT_TEXT_ID else {"id": unique}
                row |= {name: value or unique for name, value in REQUIRED.get(table, {}).items()}
                row |= given
                marks = ", ".join([self.mark] * len(row))
                statement = f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})"
                connection.execute(statement, list(row.values()))
            connection.execute("COMMIT")

    def add(self, table, **row):
        self.add_all(table, [row])

    def cells(self):
        """Every row of every table, as dictionaries, in an order that no ID decides."""
        found = {}
        with closing(self.connect()) as connection:
            for (table,) in connection.execute(self.TABLES).fetchall():
                cursor = connection.execute(f"SELECT * FROM {table}")
                names = [each[0] for each in cursor.description]
                rows = [dict(zip(names, row, strict=True)) for row in cursor]
                found[table] = sorted(rows, key=repr)
        return found

    def everything(self):
        return self.schema(), self.cells()

    def diagnose(self, given=None):
        with self.open() as store:
            return diagnose(store, PROFILE, given)[1]

    def make_plan(self):
        with self.open() as store:
            return diagnose(store, PROFILE)[0]

    def apply(self, given=None, **options):
        with self.open() as store:
            return Conversion(store, PROFILE, given, **options).apply()


class SqliteDatabase(Database):
    engine, mark = "sqlite", "?"
    TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"

    def __init__(self, path):
        self.path, self.dsn = path, str(path)

    def connect(self):
        connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    def script(self, text):
        with closing(self.connect()) as connection:
            connection.executescript(text)

    def schema(self):
        return set(self.column("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"))


class PostgresDatabase(Database):
    engine, mark = "postgres", "%s"
    TABLES = """SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p')
                AND relnamespace::regnamespace::text !~ '^(pg_|information_schema)'"""

    def __init__(self, server, name, template="template0"):
        self.server, self.name = server, name
        self.dsn = server.url(f"postgres:{server.password}", name)
        server.sql(f"CREATE DATABASE {name} TEMPLATE {template}")

    def connect(self):
        return psycopg.connect(self.dsn, autocommit=True)

    def script(self, text):
        self.sql(text)

    def schema(self):
        """As pg_dump writes it: every index, constraint, trigger, view, grant and comment."""
        dump = subprocess.run(
            [
                self.server.programs / "pg_dump",
                "--schema-only",
                self.server.url(database=self.name),
            ],
            env={"PGPASSWORD": self.server.password},
            capture_output=True,
            text=True,
            check=True,
        ).stdout
        kept = [line for line in dump.splitlines() if not line.startswith(("--", "\\"))]
        return {part.strip() for part in "\n".join(kept).split(";\n")}

    def drop(self):
        self.server.sql(f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")


def without_bookkeeping(schema):
    return {each for each in schema if "common_recoveries" not in each and "_lock" not in each}
