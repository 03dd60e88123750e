"""What a SQLite file holds."""

import sqlite3

from tenancy.engines.base import RESERVED_PREFIX


def stored_tables(connection: sqlite3.Connection) -> list[str]:
    """A virtual table has no pages of its own. Its rows are in ordinary tables, listed here."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 ORDER BY name"
    return [name for (name,) in connection.execute(query)]


def user_tables(connection: sqlite3.Connection) -> list[str]:
    return [name for name in stored_tables(connection) if not name.startswith("sqlite_")]


def read_schema(connection: sqlite3.Connection) -> dict[str, object]:
    objects = {
        f"{kind} {name}": sql
        for kind, name, sql in connection.execute("SELECT type, name, sql FROM sqlite_master")
        if not name.startswith(RESERVED_PREFIX)
    }
    return objects | {
        pragma: connection.execute(f"PRAGMA {pragma}").fetchone()
        for pragma in ("user_version", "application_id", "encoding", "journal_mode")
    }
