"""The fence: triggers that abort every write, stored in the file itself.

File permissions and renaming both leak, because an open connection keeps writing. Triggers cannot
stop DDL, so `Guard` checks before the switch that nothing was committed since the file was read.
"""

import sqlite3

from tenancy.engines.base import RESERVED_PREFIX, Artifact
from tenancy.engines.sqlite.catalog import user_tables
from tenancy.engines.sqlite.connection import Server, ident, remove
from tenancy.errors import EngineError, VerificationFailed

REFUSAL = (
    "SELECT RAISE(ABORT, 'this database is fenced: its tenant is in maintenance or has moved')"
)


def parts(connection: sqlite3.Connection, kind: str, token: str) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = ? AND name GLOB ?"
    return [name for (name,) in connection.execute(query, [kind, f"{RESERVED_PREFIX}{token}*"])]


def triggers(connection: sqlite3.Connection, token: str = "") -> list[str]:
    """One job's fence or, without a token, any job's."""
    return parts(connection, "trigger", token)


def is_whole(connection: sqlite3.Connection, token: str) -> bool:
    return len(triggers(connection, token)) == 3 * len(user_tables(connection))


def add_triggers(connection: sqlite3.Connection, token: str) -> None:
    for number, table in enumerate(user_tables(connection)):
        for event in ("INSERT", "UPDATE", "DELETE"):
            name = ident(f"{RESERVED_PREFIX}{token}-{number}-{event}")
            connection.execute(
                f"CREATE TRIGGER {name} BEFORE {event} ON {ident(table)} BEGIN {REFUSAL}; END"
            )


def remove_triggers(connection: sqlite3.Connection, token: str) -> None:
    for name in triggers(connection, token):
        connection.execute(f"DROP TRIGGER {ident(name)}")


def raise_fence(server: Server, database: str) -> None:
    with server.write(database) as connection:
        # Journalled under the lock: a writer that never lets go leaves nothing to lift.
        server.supervisor.record(server.name, "fence", database)
        add_triggers(connection, server.supervisor.token)


class Guard:
    """Notices the DDL that the triggers let through. Make it before reading anything else."""

    def __init__(self, server: Server, fence: Artifact, reader: sqlite3.Connection) -> None:
        self.server, self.database, self.reader = server, fence.name, reader
        with server.translated(fence.name):
            self.version = self._data_version()
            if not is_whole(reader, fence.token):
                raise self._changed()

    def confirm(self) -> None:
        # Taking the write lock waits for a change of schema that has begun but not committed.
        with self.server.write(self.database):
            if self._data_version() != self.version:
                raise self._changed()

    def _data_version(self) -> int:
        """Changes whenever another connection commits."""
        return int(self.reader.execute("PRAGMA data_version").fetchone()[0])

    def _changed(self) -> VerificationFailed:
        return VerificationFailed(
            f'another program changed the schema of "{self.database}" during the move. '
            "Move it again once that has finished."
        )


def keep(server: Server, fence: Artifact) -> None:
    """Blob I/O fires no trigger, but SQLite refuses it where an expression is indexed."""
    if server.path(fence.name).exists():
        with server.write(fence.name) as connection:
            for number, table in enumerate(user_tables(connection)):
                name = ident(f"{RESERVED_PREFIX}{fence.token}-{number}")
                connection.execute(
                    f"CREATE INDEX IF NOT EXISTS {name} ON {ident(table)} (0 + 0) WHERE 0"
                )


def lift(server: Server, fence: Artifact) -> None:
    if server.path(fence.name).exists():
        with server.write(fence.name) as connection:
            remove_triggers(connection, fence.token)
            for name in parts(connection, "index", fence.token):
                connection.execute(f"DROP INDEX {ident(name)}")


def drop(server: Server, fence: Artifact) -> None:
    if not server.path(fence.name).exists():
        return
    with server.write(fence.name) as connection:
        if not is_whole(connection, fence.token):
            raise EngineError(
                f'database "{fence.name}" on server "{server.name}" has changed since it was '
                "fenced and may be in use, so it was not dropped. If you are sure, delete it."
            )
        remove(server.path(fence.name))
