import sqlite3
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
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
from tenancy.engines.portable import Source, Target
from tenancy.engines.sqlite import fence, preflight, provision
from tenancy.engines.sqlite.clone import SqliteClone
from tenancy.engines.sqlite.connection import SIDE_FILES, Server, uri, with_side_files
from tenancy.engines.sqlite.load import SqliteTarget
from tenancy.engines.sqlite.portable import SqliteSource
from tenancy.errors import EngineError


class SqliteEngine(Engine):
    has_accounts = False
    dialect = "sqlite"

    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        super().__init__(address, supervisor)
        self.server = Server(address, supervisor)

    def close(self) -> None:
        """No file is held open between calls."""

    def interrupt(self) -> None:
        self.server.interrupted = True

    def end_earlier_sessions(self) -> None:
        """SQLite cannot. `Server.write` keeps a stalled attempt from acting instead."""

    def describe(self) -> ServerInfo:
        folder = self.server.path("any").parent
        return ServerInfo(f"SQLite {sqlite3.sqlite_version}", str(folder.stat().st_ino))

    def is_same_server(self, other: Self) -> bool:
        with self.server.translated():
            return self.server.folder.samefile(other.server.folder)

    def is_database(self, database: str, query: Callable[[str], Any]) -> bool:
        file = query("SELECT file FROM pragma_database_list WHERE name = 'main'")
        return bool(file) and Path(file).samefile(self.server.path(database))

    def exists(self, database: str) -> bool:
        # A stray WAL or journal would be replayed into the new file.
        return any(
            path.exists() or path.is_symlink()
            for path in with_side_files(self.server.path(database))
        )

    def databases(self) -> list[str]:
        with self.server.translated():
            files = [
                path.name for path in self.server.path("any").parent.iterdir() if path.is_file()
            ]
        return [name for name in files if not name.endswith(SIDE_FILES) and self._is_sqlite(name)]

    def _is_sqlite(self, file: str) -> bool:
        # Asked of SQLite: closing a descriptor of our own would drop this process's locks on it.
        try:
            with self.server.open(file) as connection:
                connection.execute("PRAGMA schema_version")
        except EngineError as error:
            return getattr(error.__cause__, "sqlite_errorcode", None) != sqlite3.SQLITE_NOTADB
        return True

    def size(self, database: str) -> int | None:
        sizes = {}
        for file in with_side_files(path := self.server.path(database)):
            with suppress(OSError):
                sizes[file] = file.stat().st_size
        return sum(sizes.values()) if path in sizes else None

    def fenced_databases(self) -> set[str]:
        fenced = set()
        for database in self.databases():
            with suppress(EngineError), self.server.open(database) as connection:
                if fence.triggers(connection):
                    fenced.add(database)
        return fenced

    def inspect(self, database: str, login: Login) -> DatabaseInfo:
        path = self.server.path(database)
        where = f'database "{database}" on server "{self.address.name}"'
        # By listing, so that a file system that ignores letter case gives a file one name only.
        if path not in path.parent.iterdir():
            raise EngineError(f"{where} does not exist. Name a file inside {path.parent}.")
        if path.is_symlink() or (path.is_file() and path.stat().st_nlink > 1):
            raise EngineError(
                f"{where} is a link, or has another, so one file could become two tenants. "
                "Give the file a single name."
            )
        with self.server.open(database) as connection:
            if fence.triggers(connection):
                raise EngineError(
                    f"{where} is fenced, like a copy that a move left. "
                    "To use it, drop its triggers and indexes whose names start with xolo-job-."
                )
        return DatabaseInfo("", [])

    def connection_settings(self, database: str, login: Login) -> dict[str, Any]:
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": uri(self.server.folder / database),
            "OPTIONS": {"timeout": 20, "transaction_mode": "IMMEDIATE"},
        }

    def migration_url(self, database: str, login: Login) -> str:
        return f"sqlite:///{self.server.path(database)}"

    def connection_url(self, database: str, login: Login) -> str:
        # The folder need not be mounted on the host that is asked.
        return f"sqlite:///{self.server.folder / database}"

    def database_name(self, slug: str) -> str:
        return f"{slug}.sqlite3"

    def create_database(self, database: str, login: Login) -> None:
        provision.stage_empty(self.server, database)
        provision.publish(self.server, database)

    def keep_database(self, created: Artifact) -> None:
        provision.keep(self.server, created)

    def discard_database(self, created: Artifact) -> None:
        provision.discard(self.server, created)

    def drop_roles(self, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
        return set()

    def fence(self, database: str) -> Artifact:
        fence.raise_fence(self.server, database)
        return Artifact(self.supervisor.token, database)

    def lift_fence(self, fenced: Artifact) -> None:
        fence.lift(self.server, fenced)

    def keep_fenced(self, fenced: Artifact) -> None:
        fence.keep(self.server, fenced)

    def drop_fenced(self, fenced: Artifact) -> None:
        fence.drop(self.server, fenced)

    def preflight(self, target: Self, request: CloneRequest, findings: Findings) -> None:
        preflight.check_source(self.server, request.database, findings)
        preflight.check_target(target.server, findings)

    def clone(
        self, target: Self, fenced: Artifact, request: CloneRequest, observer: Observer
    ) -> Clone:
        return SqliteClone(self.server, target.server, fenced, observer)

    def check_rebuild_from(self, database: str, findings: Findings) -> set[str]:
        return preflight.check_source(self.server, database, findings)

    def check_rebuild_to(self, login: Login, findings: Findings) -> None:
        preflight.check_target(self.server, findings)

    def open_rows(self, fenced: Artifact) -> Source:
        return SqliteSource(self.server, fenced)

    def new_rows(self, database: str, login: Login) -> Target:
        return SqliteTarget(self.server, database)


ENGINE = SqliteEngine
