"""Creating a schema so that a crash leaves proof of who made it, and dropping one harmlessly."""

from collections.abc import Collection

from tenancy.engines.base import Artifact, Login
from tenancy.engines.postgres import roles
from tenancy.engines.postgres.connection import Server, ident
from tenancy.engines.postgres_schema import connection
from tenancy.engines.postgres_schema.catalog import dependants
from tenancy.engines.verification import some
from tenancy.errors import EngineError


def create(server: Server, schema: str, statements: str) -> None:
    # The OID is journalled before the schema can be seen.
    with server.admin.transaction():
        server.admin.run(statements, "creating the schema")
        oid = connection.require(server, schema).oid
        server.supervisor.record(server.name, "database", schema, oid)


def admit(server: Server, users: Collection[str]) -> None:
    """Where the shared database is closed to PUBLIC."""
    for user in server.admin.column(
        """SELECT rolname FROM pg_roles WHERE rolname = ANY(%s) AND rolcanlogin
           AND NOT has_database_privilege(oid, current_database(), 'CONNECT')""",
        [list(users)],
    ):
        server.admin.run(f"GRANT CONNECT ON DATABASE {ident(server.address.path)} TO {ident(user)}")


def create_empty(server: Server, schema: str, login: Login) -> None:
    roles.ensure_login(server, login)
    admit(server, [login.user])
    create(server, schema, f"CREATE SCHEMA {ident(schema)} AUTHORIZATION {ident(login.user)}")


def drop(server: Server, schema: Artifact) -> None:
    if not (schema.identity and (name := connection.name_of(server, schema.identity))):
        return
    if ties := dependants(server.admin, schema.identity):
        raise EngineError(
            f'schema "{name}" on server "{server.name}" was not dropped, because that would take '
            f"other objects with it: {some(ties, separator='; ')}. Remove those first."
        )
    connection.drop_schema(server, schema.identity, name)


def drop_roles(server: Server, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
    """What `admit` granted would by itself keep a role from being dropped."""
    shared = server.require(server.address.path)
    for user in server.admin.column(
        """SELECT rolname FROM pg_roles r WHERE oid = ANY(%s::oid[]) AND rolname <> ALL(%s)
           AND (SELECT bool_and(classid = 'pg_database'::regclass AND objid = %s) FROM pg_shdepend
                WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid)
           AND NOT EXISTS (SELECT FROM pg_auth_members JOIN pg_roles g ON g.oid = roleid
                           WHERE member = r.oid AND g.oid <> ALL(%s::oid[]))""",
        [oids := [role.identity for role in created], list(in_use), shared.oid, oids],
    ):
        server.admin.run(f"REVOKE CONNECT ON DATABASE {ident(shared.datname)} FROM {ident(user)}")
    return roles.drop_unused(server, created, in_use)


def publish_for(server: Server, login: Login) -> None:
    # A commit that wrote to the log waits for the disk, and so for every earlier one.
    server.admin.run("SELECT lo_unlink(lo_create(0))")
    server.test_login(server.address.path, login)
