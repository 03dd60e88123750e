"""A database's clone, with every session confined to one schema."""

from tenancy.engines.postgres import dump, restore, roles
from tenancy.engines.postgres.catalog import confine
from tenancy.engines.postgres.clone import PostgresClone
from tenancy.engines.postgres.connection import EXACT, LOADING, Server, Session, ident
from tenancy.engines.postgres_schema import fence, preflight, provision
from tenancy.engines.postgres_schema.catalog import read_borders

ROLE_SETTINGS = """
    SELECT pg_get_userbyid(setrole), unnest(setconfig) FROM pg_db_role_setting
    WHERE setdatabase = %s AND pg_get_userbyid(setrole) = ANY(%s)
"""


class SchemaClone(PostgresClone):
    def connect(self, server: Server, database: str, settings: dict[str, str]) -> list[Session]:
        sessions = super().connect(server, database, settings)
        return [confine(session, self.fence.name) for session in sessions]

    def open_source(self) -> None:
        self.database = self.source.require(self.source.address.path)
        self.staging = self.target.address.path
        self.readers = self.connect(self.source, self.database.datname, EXACT)
        self.guard = fence.Guard(self.source, self.fence, self.readers[0])
        self.dump = dump.Dump()
        for entry in dump.split(self.run_pg_dump(f"--schema={ident(self.fence.name)}")):
            if fence.fence_name(self.fence) not in entry.sql:
                self.dump.add(entry)

    def read_source(self) -> None:
        super().read_source()
        self.search_path = f"{ident(self.fence.name)}, {self.search_path}"

    def create_target(self) -> None:
        reader, schema = self.readers[0], self.guard.oid
        with roles.taking_turns(self.target.admin):
            plan = preflight.plan_roles(self.source, self.target, reader, schema, self.request)
            roles.create_missing(self.target, plan, self.request.login)
            provision.admit(self.target, [*plan.missing, self.request.login.user])
        settings = self.source.admin.rows(ROLE_SETTINGS, [self.database.oid, list(plan.missing)])
        for name, setting in settings:
            self.target.admin.run(
                f"ALTER ROLE {ident(name)} IN DATABASE {ident(self.staging)} "
                + roles.set_clause(setting)
            )
        [creation] = [entry for entry in self.dump.before_data if entry.kind == "SCHEMA"]
        provision.create(self.target, self.fence.name, creation.sql)
        self.writers = self.connect(self.target, self.staging, LOADING)

    def copy_schema(self) -> None:
        writer = self.writers[0]
        # A rollback leaves these: a neighbour may have begun to use them.
        for name, schema in read_borders(self.readers[0], self.guard.oid).extensions:
            with roles.taking_turns(writer):
                if not writer.value("SELECT true FROM pg_namespace WHERE nspname = %s", [schema]):
                    home = f"SCHEMA {ident(schema)}"
                    writer.run(f"CREATE {home}; GRANT USAGE ON {home} TO PUBLIC")
                writer.run(f"CREATE EXTENSION IF NOT EXISTS {ident(name)} SCHEMA {ident(schema)}")
        borrowers = [] if self.target.account.rolsuper else self.owners
        self.loans = restore.lend_create(writer, "SCHEMA", borrowers)
        self.restore([entry for entry in self.dump.before_data if entry.kind != "SCHEMA"])

    def publish(self) -> None:
        provision.publish_for(self.target, self.request.login)
        self.guard.confirm()
