"""A tenant that is one schema among others, and one on MySQL."""

import threading
from contextlib import closing

import psycopg
import pytest

from migrator import plans
from migrator.core.diagnosis import diagnose
from migrator.errors import Refused
from migrator.models import Plan
from tenancy.engines.base import Login
from tenancy.models import Job, Server
from tenancy.servers import add_server
from tenancy.tenants import adopt_tenant
from tests.migrator.stores import PROFILE, PostgresDatabase, U, plan
from tests.migrator.tenants import Adopted

COMMANDS = [
    ["discover", "--table", "users", "-out", "profile.toml"],
    ["diagnose"],
    ["apply", "-writers-stopped"],
    ["revert", "-writers-stopped"],
]


class Schema(PostgresDatabase):
    def __init__(self, shared, schema):
        self.server, self.name, self.schema_name = shared.server, shared.name, schema
        self.login = Login(f"{shared.name}_{schema}", "pw")
        user = self.login.user
        shared.sql(
            f"CREATE ROLE {user} LOGIN PASSWORD 'pw'; CREATE SCHEMA {schema} AUTHORIZATION {user}"
        )
        self.dsn = self.server.url(f"{user}:pw", self.name) + f"?options=-csearch_path%3D{schema}"


class AdoptedSchema(Adopted):
    def __init__(self, db):
        url = db.server.url(database=db.name) + "?mode=schema"
        self.db, self.server = db, add_server("here", url, db.server.password)
        adopt_tenant("acme", self.server, db.schema_name, db.login)


@pytest.fixture
def shared(control, pg_one, unique):
    database = PostgresDatabase(pg_one, unique)
    yield database
    database.drop()


@pytest.mark.slow
def test_a_schema_is_converted_while_its_neighbour_holds_every_lock(shared):
    ours, theirs = Schema(shared, "acme").create(), Schema(shared, "other").create()
    shared.script("CREATE TABLE t (a int); CREATE INDEX idx_plugin_node_secret_node_key ON t (a)")
    ours.sql("DELETE FROM migrations WHERE id = '202609300003'")
    acme, refusals = AdoptedSchema(ours), []

    def write_late():
        with pytest.raises(psycopg.Error, match="fenced") as refusal:
            ours.add("events", user_id="u-mira")
        refusals.append(refusal)

    late = threading.Thread(target=write_late)
    with closing(theirs.connect()) as neighbour, closing(ours.connect()) as reader:
        neighbour.execute("BEGIN; SELECT pg_advisory_xact_lock(867530902); LOCK users, events")
        reader.execute("BEGIN; SELECT * FROM users")
        with plans.tenant_store(acme.tenant) as store:
            report = diagnose(store, PROFILE, plan())[1]
        assert (report.issues, [name for name in report.counts if "." in name]) == ([], [])
        assert acme.apply(rewrite=lambda: late.ident or late.start()).error == ""
        assert neighbour.execute("SELECT id FROM users").fetchall() == [("u-mira",)]
    late.join()
    assert len(refusals) == 1
    assert shared.value("SELECT to_regclass('public.idx_plugin_node_secret_node_key')")
    assert shared.value("SELECT to_regclass('other.common_recoveries')") is None
    acme.assert_fenced_until_activated(U)


def test_a_neighbours_foreign_key_refuses_the_conversion(shared):
    acme = AdoptedSchema(Schema(shared, "acme").create())
    shared.script("CREATE TABLE fans (of text REFERENCES acme.users)")
    shared.sql("INSERT INTO fans VALUES ('u-mira')")
    with pytest.raises(Refused, match=r"neighbour: public\.fans"):  # noqa: SIM117
        with plans.tenant_store(acme.tenant) as store:
            diagnose(store, PROFILE)
    assert "neighbour: public.fans" in acme.apply().error
    assert shared.column("SELECT of FROM fans") == ["u-mira"]
    acme.assert_open_with("u-mira")


def test_a_mysql_tenant_is_refused_before_anything_starts(control, sqlite, xolo, console):
    acme = Adopted(sqlite)
    Server.objects.update(engine="mysql")
    for command in COMMANDS:
        refused = xolo("migrate_uuid", *command, "--tenant", "acme", status=1)
        assert "cannot roll it back" in refused.stderr
    page = console.post("/admin/migrator/plan/start/", {"tenant": acme.tenant.pk})
    assert "cannot roll it back" in page.text
    assert (Job.objects.count(), Plan.objects.count(), acme.tenant.held_by) == (0, 0, None)


@pytest.mark.parametrize("dsn", ["mysql://app:hunter2@db/shop", "app:hunter2@tcp(db:3306)/shop"])
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_mysql_dsn_is_refused_without_repeating_it(migrate, dsn, command):
    refused = migrate(dsn, *command, status=1)
    assert "cannot roll it back" in refused.stderr
    assert "hunter2" not in refused.stderr
