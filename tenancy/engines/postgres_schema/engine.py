from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any, Self

from tenancy.engines.base import (
    RESERVED_PREFIX,
    Artifact,
    Clone,
    CloneRequest,
    DatabaseInfo,
    Findings,
    Login,
    Observer,
    ServerInfo,
)
from tenancy.engines.live import LiveLimits
from tenancy.engines.portable import Source, Target
from tenancy.engines.postgres.catalog import confine
from tenancy.engines.postgres.connection import LOADING, ident, literal, startup_options
from tenancy.engines.postgres.engine import PostgresEngine
from tenancy.engines.postgres.load import PostgresTarget
from tenancy.engines.postgres.portable import PostgresSource
from tenancy.engines.postgres.preflight import check_account
from tenancy.engines.postgres.roles import check_given_login
from tenancy.engines.postgres_schema import connection, fence, preflight, provision
from tenancy.engines.postgres_schema.clone import SchemaClone
from tenancy.errors import EngineError


class SchemaEngine(PostgresEngine):
    """Wherever the contract says database, this engine means a schema."""

    def describe(self) -> ServerInfo:
        info, shared = super().describe(), self.server.require(self.address.path)
        return replace(info, fingerprint=f"{info.fingerprint}/{shared.oid}")

    def is_same_server(self, other: Self) -> bool:
        return self.address.path == other.address.path and super().is_same_server(other)

    def is_database(self, database: str, query: Callable[[str], Any]) -> bool:
        here = f"current_database() = {literal(self.address.path)}"
        return self.holds_my_lock(query, f"{here} AND current_schema() = {literal(database)}")

    def exists(self, database: str) -> bool:
        return connection.find(self.server, database) is not None

    def databases(self) -> list[str]:
        return connection.schemas(self.server)

    def size(self, database: str) -> int | None:
        return connection.size(self.server, database)

    def fenced_databases(self) -> set[str]:
        return set(self.server.admin.column(fence.FENCED_SCHEMAS, [RESERVED_PREFIX]))

    def may_have_clients(self, database: str) -> bool:
        """A session does not say which schema it uses."""
        return super().may_have_clients(self.address.path)

    def inspect(self, database: str, login: Login) -> DatabaseInfo:
        found = connection.require(self.server, database)
        where = f'schema "{database}" on server "{self.address.name}"'
        if database in ("public", "information_schema") or database.startswith("pg_"):
            raise EngineError(f"{where} is shared by the whole database, and cannot be a tenant.")
        if fence.is_fenced(self.server, found.oid):
            raise EngineError(
                f"{where} is fenced, like a copy that a move left. "
                "To use it, drop its triggers whose names start with xolo-job-."
            )
        check_given_login(self.server, self.address.path, login)
        return DatabaseInfo(found.owner, [])

    def connection_settings(self, database: str, login: Login) -> dict[str, Any]:
        # Extensions usually live in public.
        return self._settings(login, f"{ident(database)}, public")

    def migration_settings(self, database: str, login: Login) -> dict[str, Any]:
        # A tool that could see another history table would take it for the tenant's.
        public = connection.find(self.server, "public")
        if public and connection.tables(self.server, public.oid):
            return self._settings(login, ident(database))
        return self.connection_settings(database, login)

    def _settings(self, login: Login, search_path: str) -> dict[str, Any]:
        settings = super().connection_settings(self.address.path, login)
        settings["OPTIONS"]["options"] = startup_options({"search_path": search_path})
        return settings

    def create_database(self, database: str, login: Login) -> None:
        provision.create_empty(self.server, database, login)

    def keep_database(self, created: Artifact) -> None:
        """It has had its real name all along."""

    def discard_database(self, created: Artifact) -> None:
        provision.drop(self.server, created)

    def drop_roles(self, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
        return provision.drop_roles(self.server, created, in_use)

    def fence(self, database: str) -> Artifact:
        found = connection.require(self.server, database)
        self.supervisor.record(self.address.name, "fence", database, found.oid)
        fenced = Artifact(self.supervisor.token, database, found.oid)
        fence.raise_fence(self.server, fenced)
        return fenced

    def lift_fence(self, fenced: Artifact) -> None:
        fence.lift(self.server, fenced)

    def keep_fenced(self, fenced: Artifact) -> None:
        """The triggers stay on its tables."""

    def drop_fenced(self, fenced: Artifact) -> None:
        fence.drop(self.server, fenced)

    def preflight(self, target: Self, request: CloneRequest, findings: Findings) -> None:
        preflight.check(self.server, target.server, request, findings)

    def clone(
        self, target: Self, fenced: Artifact, request: CloneRequest, observer: Observer
    ) -> Clone:
        return SchemaClone(self.server, target.server, fenced, request, observer)

    def check_live(
        self, target: Self, database: str, limits: LiveLimits, findings: Findings
    ) -> None:
        findings.block("a live move takes a whole database, not a schema. Move without --live.")

    def check_rebuild_from(self, database: str, findings: Findings) -> set[str]:
        return preflight.check_rebuild_from(self.server, database, findings)

    def check_rebuild_to(self, login: Login, findings: Findings) -> None:
        check_account(self.server, login, findings)
        preflight.check_may_create(self.server, findings)

    def open_rows(self, fenced: Artifact) -> Source:
        session = confine(self.server.connect(self.address.path), fenced.name)
        return PostgresSource(session, fence.Guard(self.server, fenced, session).confirm)

    def new_rows(self, database: str, login: Login) -> Target:
        provision.create_empty(self.server, database, login)
        session = confine(self.server.connect(self.address.path, settings=LOADING), database)
        return PostgresTarget(database, session, partial(provision.publish_for, self.server, login))


ENGINE = SchemaEngine
