"""Creating a database so that a crash at any moment leaves proof of who made it.

It is born under a name that holds the job's token. Its OID goes into the journal, and only then
does it take its real name. Until then no application can find it.
"""

from tenancy.engines.base import RESERVED_PREFIX, Artifact, Login
from tenancy.engines.postgres import roles
from tenancy.engines.postgres.connection import Server, ident


def staging_name(token: str) -> str:
    return f"{RESERVED_PREFIX}{token}-target"


def stage(server: Server, database: str, options: str) -> str:
    staging = staging_name(server.supervisor.token)
    server.supervisor.record(server.name, "database", database)
    server.admin.run(f"CREATE DATABASE {ident(staging)} {options}", "creating the database")
    return staging


def stage_empty(server: Server, database: str, login: Login) -> str:
    """A database that only this login can enter."""
    roles.ensure_login(server, login)
    staging = stage(server, database, f"OWNER {ident(login.user)} TEMPLATE template0 ENCODING UTF8")
    server.admin.run(f"REVOKE ALL ON DATABASE {ident(staging)} FROM PUBLIC")
    return staging


def publish(server: Server, database: str) -> None:
    staged = server.require(staging_name(server.supervisor.token))
    server.supervisor.record(server.name, "database", database, staged.oid)
    server.evict(staged.oid)
    # This commit waits for the disk, and so do all the asynchronous ones before it.
    server.rename(staged.datname, database)


def publish_for(server: Server, database: str, login: Login) -> None:
    publish(server, database)
    server.test_login(database, login)
    # Until the switch a rollback may still drop it, with whatever an early client had written.
    server.allow_connections(database, False)
    server.evict(server.require(database).oid)


def keep(server: Server, created: Artifact) -> None:
    database = server.find(created.name)
    if database and database.oid == created.identity and not database.datallowconn:
        server.allow_connections(created.name, True)


def discard(server: Server, created: Artifact) -> None:
    database = server.find(staging_name(created.token))
    if not database:
        database = server.find(created.name)
        if not database or database.oid != created.identity:
            return
    # An interrupted DROP leaves a database marked -2, which can only be dropped.
    if database.datconnlimit != -2:
        server.allow_connections(database.datname, False)
    server.evict(database.oid)
    server.admin.run(f"DROP DATABASE {ident(database.datname)}")
