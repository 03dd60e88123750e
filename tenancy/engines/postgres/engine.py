import secrets
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, Self

from tenancy.engines.base import (
    Address,
    Artifact,
    Clone,
    CloneRequest,
    DatabaseInfo,
    Findings,
    Login,
    Observer,
    ServerInfo,
    Supervisor,
)
from tenancy.engines.live import LiveClone, LiveEngine, LiveLimits
from tenancy.engines.portable import Source, Target
from tenancy.engines.postgres import fence, preflight, privileges, provision, roles
from tenancy.engines.postgres.clone import PostgresClone
from tenancy.engines.postgres.connection import LOADING, Server, ident, literal
from tenancy.engines.postgres.live import objects
from tenancy.engines.postgres.live import preflight as live_preflight
from tenancy.engines.postgres.live.clone import PostgresLiveClone
from tenancy.engines.postgres.load import PostgresTarget
from tenancy.engines.postgres.portable import PostgresSource
from tenancy.errors import EngineError

OLDEST_MAJOR = 13
# PostgreSQL's own, and those of hosted services.
SYSTEM_DATABASES = ["postgres", "rdsadmin", "cloudsqladmin", "azure_maintenance", "azure_sys"]


class PostgresEngine(LiveEngine):
    has_accounts = True
    dialect = "postgresql"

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

    def holds_my_lock(self, query: Callable[[str], Any], condition: str = "true") -> bool:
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
        return self.holds_my_lock(other.server.admin.value)

    def is_database(self, database: str, query: Callable[[str], Any]) -> bool:
        return self.holds_my_lock(query, f"current_database() = {literal(database)}")

    def exists(self, database: str) -> bool:
        return self.server.find(database) is not None

    def databases(self) -> list[str]:
        return self.server.admin.column(
            "SELECT datname FROM pg_database WHERE NOT datistemplate AND datname <> ALL(%s)",
            [[self.address.path, *SYSTEM_DATABASES]],
        )

    def size(self, database: str) -> int | None:
        size: int | None = self.server.admin.value(
            """SELECT pg_database_size(oid) FROM pg_database WHERE datname = %s AND
               (has_database_privilege(oid, 'CONNECT') OR pg_has_role('pg_read_all_stats', 'USAGE'))
            """,
            [database],
        )
        return size

    def fenced_databases(self) -> set[str]:
        return set(
            self.server.admin.column("SELECT datname FROM pg_database WHERE NOT datallowconn")
        )

    def idle_slots(self) -> list[str]:
        return self.server.admin.column(
            "SELECT slot_name FROM pg_replication_slots WHERE NOT active"
        )

    def may_have_clients(self, database: str) -> bool:
        return bool(
            self.server.admin.value(
                """SELECT true FROM pg_stat_activity
                   WHERE datname = %s AND usesysid IS NOT NULL AND application_name <> %s""",
                [database, self.server.application],
            )
        )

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
        roles.check_given_login(self.server, database, login)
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

    def migration_url(self, database: str, login: Login) -> str:
        return self._url(self.migration_settings(database, login), login)

    def connection_url(self, database: str, login: Login) -> str:
        return self._url(self.connection_settings(database, login), login)

    def _url(self, settings: dict[str, Any], login: Login) -> str:
        return self.address.url("postgresql", settings["NAME"], login, settings["OPTIONS"])

    def database_name(self, slug: str) -> str:
        return slug

    def create_database(self, database: str, login: Login) -> None:
        provision.stage_empty(self.server, database, login)
        provision.publish(self.server, database)

    def keep_database(self, created: Artifact) -> None:
        provision.keep(self.server, created)

    def discard_database(self, created: Artifact) -> None:
        provision.discard(self.server, created)

    def drop_roles(self, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
        return roles.drop_unused(self.server, created, in_use)

    def fence(self, database: str) -> Artifact:
        fenced = fence.journal(self.server, database)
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

    def check_live(
        self, target: Self, database: str, limits: LiveLimits, findings: Findings
    ) -> None:
        live_preflight.check(self.server, target.server, database, limits, findings)

    def live_clone(
        self, target: Self, request: CloneRequest, limits: LiveLimits, observer: Observer
    ) -> LiveClone:
        return PostgresLiveClone(self.server, target.server, request, limits, observer)

    def stop_replication(self, replicated: Artifact) -> None:
        objects.remove(self.server, replicated)

    def check_rebuild_from(self, database: str, findings: Findings) -> set[str]:
        return preflight.check_rebuild_from(self.server, database, findings)

    def check_rebuild_to(self, login: Login, findings: Findings) -> None:
        preflight.check_account(self.server, login, findings)
        if not self.server.account.rolsuper:
            privileges.needs_attribute(self.server, findings, "CREATEDB", "create a database")

    def open_rows(self, fenced: Artifact) -> Source:
        with fence.ajar(self.server, fenced) as (database, staying):
            staying.append(self.server.connect(database.datname))
        return PostgresSource(staying[0], partial(fence.confirm, self.server, fenced))

    def new_rows(self, database: str, login: Login) -> Target:
        staging = provision.stage_empty(self.server, database, login)
        publish = partial(provision.publish_for, self.server, database, login)
        return PostgresTarget(staging, self.server.connect(staging, settings=LOADING), publish)


ENGINE = PostgresEngine
