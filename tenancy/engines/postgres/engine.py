import secrets
from collections.abc import Callable, Collection
from typing import Any, Self

from tenancy.engines.base import (
    Address,
    Artifact,
    Clone,
    CloneRequest,
    DatabaseInfo,
    Engine,
    Findings,
    Login,
    Observer,
    ServerInfo,
    Supervisor,
)
from tenancy.engines.postgres import fence, preflight, provision, roles
from tenancy.engines.postgres.clone import PostgresClone
from tenancy.engines.postgres.connection import Server, ident, literal
from tenancy.errors import EngineError

OLDEST_MAJOR = 13


class PostgresEngine(Engine):
    has_accounts = True

    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        super().__init__(address, supervisor)
        self.server = Server(address, supervisor)

    def close(self) -> None:
        self.server.close()

    def interrupt(self) -> None:
        self.server.interrupt()

    def end_earlier_sessions(self) -> None:
        self.server.end_earlier_sessions()

    def describe(self) -> ServerInfo:
        admin, name = self.server.admin, self.address.name
        if admin.major < OLDEST_MAJOR:
            raise EngineError(
                f'server "{name}" runs PostgreSQL {admin.major}. '
                f"Xolo needs {OLDEST_MAJOR} or later."
            )
        if admin.value("SELECT pg_is_in_recovery()"):
            raise EngineError(f'server "{name}" is a standby. Give the address of its primary.')
        return ServerInfo(
            version="PostgreSQL " + admin.value("SHOW server_version").split()[0],
            fingerprint=str(admin.value("SELECT system_identifier FROM pg_control_system()")),
        )

    def _holds_my_lock(self, query: Callable[[str], Any], condition: str = "true") -> bool:
        """Names, addresses and identifiers can all mislead. A lock is seen on one server only."""
        key = secrets.randbits(31)
        with self.server.admin.transaction():
            self.server.admin.run(f"SELECT pg_advisory_xact_lock({key}, {key})")
            return bool(
                query(
                    "SELECT count(*) FROM pg_catalog.pg_locks WHERE locktype = 'advisory' "
                    f"AND classid = {key} AND objid = {key} AND {condition}"
                )
            )

    def is_same_server(self, other: Self) -> bool:
        return self._holds_my_lock(other.server.admin.value)

    def is_database(self, database: str, query: Callable[[str], Any]) -> bool:
        return self._holds_my_lock(query, f"current_database() = {literal(database)}")

    def exists(self, database: str) -> bool:
        return self.server.find(database) is not None

    def inspect(self, database: str, login: Login) -> DatabaseInfo:
        found = self.server.require(database)
        where = f'database "{database}" on server "{self.address.name}"'
        if found.datistemplate:
            raise EngineError(f"{where} is a template. Create a database from it and adopt that.")
        if database == self.address.path:
            raise EngineError(
                f"{where} is the one that Xolo administers the server from. "
                "Register the server with another database in its URL."
            )
        if not found.datallowconn:
            raise EngineError(
                f"{where} accepts no connections, like a copy that a move left. "
                "To use it, reopen it with ALTER DATABASE ... ALLOW_CONNECTIONS true."
            )
        if login.password is not None:
            self.server.connect(database, settings={}, login=login).close()
        notes = []
        if self.server.admin.value(
            "SELECT has_database_privilege('public', %s::oid, 'CONNECT')", [found.oid]
        ):
            notes.append(
                "Any role on the server may connect to this database, other tenants' included. "
                f"To stop that: REVOKE CONNECT ON DATABASE {ident(database)} FROM PUBLIC."
            )
        return DatabaseInfo(found.owner, notes)

    def connection_settings(self, database: str, login: Login) -> dict[str, Any]:
        return {
            "ENGINE": "django.db.backends.postgresql",
            "HOST": self.address.host,
            "PORT": self.address.port,
            "NAME": database,
            "USER": login.user,
            "PASSWORD": login.password,
            "OPTIONS": {"connect_timeout": 10, **self.address.tls},
        }

    def database_name(self, slug: str) -> str:
        return slug

    def create_database(self, database: str, login: Login) -> None:
        server, user = self.server, ident(login.user)
        password = roles.hash_password(server, login)
        with server.admin.transaction():
            roles.create_role(server, login.user, f"LOGIN PASSWORD {literal(password)}")
        staging = provision.stage(
            server, database, f"OWNER {user} TEMPLATE template0 ENCODING UTF8"
        )
        server.admin.run(f"REVOKE ALL ON DATABASE {ident(staging)} FROM PUBLIC")
        provision.publish(server, database)

    def keep_database(self, created: Artifact) -> None:
        """It has its real name, and nothing else was made."""

    def discard_database(self, created: Artifact) -> None:
        provision.discard(self.server, created)

    def drop_roles(self, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
        return roles.drop_unused(self.server, created, in_use)

    def fence(self, database: str) -> Artifact:
        found = self.server.require(database)
        if not found.datallowconn:
            # Lifting our fence must never reopen what someone else closed.
            raise EngineError(
                f'database "{database}" on server "{self.address.name}" accepts no connections. '
                "Find out who closed it, and reopen it first."
            )
        self.supervisor.record(self.address.name, "fence", database, found.oid)
        fenced = Artifact(self.supervisor.token, database, found.oid)
        fence.raise_fence(self.server, fenced)
        return fenced

    def lift_fence(self, fenced: Artifact) -> None:
        fence.lift(self.server, fenced)

    def keep_fenced(self, fenced: Artifact) -> None:
        fence.keep(self.server, fenced)

    def drop_fenced(self, fenced: Artifact) -> None:
        fence.drop(self.server, fenced)

    def preflight(self, target: Self, request: CloneRequest, findings: Findings) -> None:
        preflight.check(self.server, target.server, request, findings)

    def clone(
        self, target: Self, fenced: Artifact, request: CloneRequest, observer: Observer
    ) -> Clone:
        return PostgresClone(self.server, target.server, fenced, request, observer)


ENGINE = PostgresEngine
