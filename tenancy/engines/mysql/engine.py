import hashlib
import secrets
from collections.abc import Callable, Collection
from typing import Any, Self

from tenancy.engines.base import (
    RESERVED_PREFIX,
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
from tenancy.engines.mysql import fence, grants, ledger, preflight, privileges, provision, roles
from tenancy.engines.mysql.clone import MysqlClone
from tenancy.engines.mysql.connection import Server, encode, literal, named, tls_options
from tenancy.engines.mysql.load import MysqlTarget
from tenancy.engines.mysql.portable import MysqlSource
from tenancy.engines.portable import Source, Target
from tenancy.errors import EngineError

OLDEST = {"MariaDB": (10, 6, 0), "MySQL": (8, 0, 30)}
SYSTEM_DATABASES = {"mysql", "information_schema", "performance_schema", "sys", ledger.DATABASE}


class MysqlEngine(LiveEngine):
    has_accounts = True
    dialect = "mysql"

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
        server = self.server
        version = f"{server.product} {'.'.join(map(str, server.release))}"
        if server.release < (oldest := OLDEST[server.product]):
            raise EngineError(
                f'server "{server.name}" runs {version}. '
                f"Xolo needs {'.'.join(map(str, oldest))} or later."
            )
        if server.settings["read_only"] != "OFF":
            raise EngineError(
                f'server "{server.name}" is read-only, like a replica. '
                "Give the address of its primary."
            )
        # MariaDB keeps no identifier with its data.
        place = " ".join(server.settings[name] for name in ("hostname", "port", "datadir"))
        identifier = server.settings.get("server_uuid") or hashlib.sha256(encode(place)).hexdigest()
        return ServerInfo(version, identifier)

    def _holds_my_lock(self, query: Callable[[str], Any], condition: str = "TRUE") -> bool:
        """Names, addresses and identifiers can all mislead. A lock is seen on one server only."""
        lock = f"'xolo-{secrets.token_hex(16)}'"
        self.server.admin.run(f"DO GET_LOCK({lock}, 0)")
        return bool(query(f"SELECT IS_USED_LOCK({lock}) IS NOT NULL AND {condition}"))

    def is_same_server(self, other: Self) -> bool:
        return self._holds_my_lock(other.server.admin.value)

    def is_database(self, database: str, query: Callable[[str], Any]) -> bool:
        return self._holds_my_lock(query, f"DATABASE() = {literal(database)}")

    def exists(self, database: str) -> bool:
        return self.server.find(database) is not None

    def databases(self) -> list[str]:
        return [name for name in self.server.databases() if name not in SYSTEM_DATABASES]

    def size(self, database: str) -> int | None:
        size = self.server.admin.value(
            "SELECT sum(data_length + index_length) FROM information_schema.tables "
            f"WHERE {named('table_schema', database)}"
        )
        return int(size or 0) if size or self.exists(database) else None

    def fenced_databases(self) -> set[str]:
        """Behind an open gate too: its triggers still slow every write."""
        return set(
            self.server.admin.column(
                "SELECT DISTINCT event_object_schema FROM information_schema.triggers "
                f"WHERE trigger_name LIKE '{RESERVED_PREFIX}%'"
            )
        )

    def inspect(self, database: str, login: Login) -> DatabaseInfo:
        server = self.server
        server.require(database)
        where = f'database "{database}" on server "{server.name}"'
        if database in SYSTEM_DATABASES:
            raise EngineError(f"{where} belongs to the server or to Xolo, and cannot be a tenant.")
        if gate := fence.closed_gate(server, database):
            raise EngineError(
                f"{where} is fenced, like a copy that a move left. "
                f"To use it, reopen it with UPDATE {gate} SET is_open = true."
            )
        if login.password is not None:
            server.try_login(login, database)
        return DatabaseInfo(login.user or self._likely_owner(database), [])

    def _likely_owner(self, database: str) -> str:
        """A database has no owner. The nearest thing is the account with most privileges on it."""
        if not privileges.Held(self.server).may_read_accounts():
            return ""
        holders = [
            (len(grants.flags(row)), account.user)
            for account, row in grants.matching_rows(self.server, database).items()
            if account.host and grants.is_exactly(row.db, database)
        ]
        return max(holders, default=(0, ""))[1]

    def connection_settings(self, database: str, login: Login) -> dict[str, Any]:
        endpoint = self.server.endpoint
        return {
            "ENGINE": "django.db.backends.mysql",
            "HOST": endpoint.get("host", self.address.host),
            "PORT": endpoint.get("port", ""),
            "NAME": database,
            "USER": login.user,
            "PASSWORD": login.password or "",
            "OPTIONS": {
                "connect_timeout": 10,
                "charset": "utf8mb4",
                "local_infile": False,
                **tls_options(self.address.tls),
            },
        }

    def migration_url(self, database: str, login: Login) -> str:
        """Each tool has TLS options of its own, so the URL has none."""
        return self.address.url("mysql", database, login, {})

    def database_name(self, slug: str) -> str:
        return slug

    def create_database(self, database: str, login: Login) -> None:
        provision.create_empty(self.server, database, login)

    def keep_database(self, created: Artifact) -> None:
        provision.keep(self.server, created)

    def discard_database(self, created: Artifact) -> None:
        provision.discard(self.server, created)

    def drop_roles(self, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
        return roles.drop_unused(self.server, created, in_use)

    def fence(self, database: str) -> Artifact:
        return fence.raise_fence(self.server, database)

    def lift_fence(self, fenced: Artifact) -> None:
        fence.lift(self.server, fenced)

    def keep_fenced(self, fenced: Artifact) -> None:
        """It stays as it is: the gate closed, and its events disabled."""

    def drop_fenced(self, fenced: Artifact) -> None:
        fence.drop(self.server, fenced)

    def preflight(self, target: Self, request: CloneRequest, findings: Findings) -> None:
        preflight.check(self.server, target.server, request, findings)

    def clone(
        self, target: Self, fenced: Artifact, request: CloneRequest, observer: Observer
    ) -> Clone:
        return MysqlClone(self.server, target.server, fenced, request, observer)

    def check_live(
        self, target: Self, database: str, limits: LiveLimits, findings: Findings
    ) -> None:
        # Imported here and below, so that other commands start without a second driver.
        from tenancy.engines.mysql.live.preflight import check

        check(self.server, target.server, database, limits, findings)

    def live_clone(
        self, target: Self, request: CloneRequest, limits: LiveLimits, observer: Observer
    ) -> LiveClone:
        from tenancy.engines.mysql.live.clone import MysqlLiveClone

        return MysqlLiveClone(self.server, target.server, request, observer)

    def check_rebuild_from(self, database: str, findings: Findings) -> set[str]:
        return preflight.check_rebuild_from(self.server, database, findings)

    def check_rebuild_to(self, login: Login, findings: Findings) -> None:
        preflight.check_rebuild_to(self.server, login, findings)

    def open_rows(self, fenced: Artifact) -> Source:
        return MysqlSource(self.server, fenced)

    def new_rows(self, database: str, login: Login) -> Target:
        return MysqlTarget(self.server, database, login)


ENGINE = MysqlEngine
