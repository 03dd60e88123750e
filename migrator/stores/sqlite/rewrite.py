"""Writing a table's new values, with what would slow or disturb that set aside meanwhile."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from sqlite3 import Connection
from typing import Any

from migrator.stores.catalog import Column, ident
from migrator.stores.change import IDS, Change, any_changes, by_subquery

TARGETS = f"temp.{IDS}"
CACHE_KIB = 24_000
# The cache's size is also that of a sort's runs. Those that fit the processor's own cache, and
# keep every thread busy, build an index twice as fast.
SORT_KIB = 2000


@contextmanager
def set_aside(connection: Connection, kind: str, objects: list[tuple[str, str]]) -> Iterator[None]:
    """A failure restores nothing here: the transaction's rollback does."""
    for name, _ in objects:
        connection.execute(f"DROP {kind} main.{ident(name)}")
    yield
    for _, definition in objects:
        connection.execute(definition)


@contextmanager
def in_the_same_order(connection: Connection) -> Iterator[None]:
    """What is made again goes to the end of the schema, and so of every dump. This puts it back."""
    query = "SELECT rowid, type, name, tbl_name, sql IS NULL FROM sqlite_master ORDER BY rowid"
    places = {(kind, name): rowid for rowid, kind, name, _, _ in connection.execute(query)}
    yield
    entries = connection.execute(query).fetchall()
    # A constraint's own index stays right behind its table.
    wanted = sorted(
        entries,
        key=lambda row: places.get(("table", row[3]) if row[4] else row[1:3], math.inf),
    )
    if wanted != entries:
        connection.execute("PRAGMA writable_schema = ON")
        connection.execute("UPDATE sqlite_master SET rowid = -rowid")
        connection.executemany(
            "UPDATE sqlite_master SET rowid = ? WHERE rowid = -?",
            [(place[0], entry[0]) for place, entry in zip(entries, wanted, strict=True)],
        )
        # Reading the schema again proves, before the commit, that it still loads.
        connection.execute("PRAGMA writable_schema = RESET")
        connection.execute(query).fetchall()


@contextmanager
def without_triggers(connection: Connection) -> Iterator[None]:
    # In the order of their creation, which decides the order in which they fire.
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY rowid"
    triggers = connection.execute(query).fetchall()
    with in_the_same_order(connection), set_aside(connection, "TRIGGER", triggers):
        yield


@contextmanager
def without_indexes(connection: Connection, change: Change) -> Iterator[None]:
    """Those on a column that changes. SQLite does not touch the others."""
    changing = {column.name for column in change.values}
    indexes = [
        (name, sql)
        for name, sql in connection.execute(
            """SELECT name, sql FROM sqlite_master
               WHERE type = 'index' AND tbl_name = ? AND sql IS NOT NULL ORDER BY rowid""",
            [change.table.name],
        ).fetchall()
        if any(
            column in changing
            for (column,) in connection.execute("SELECT name FROM pragma_index_info(?)", [name])
        )
    ]
    # Dropping an index drops the planner's statistics of it, which a re-keying leaves true.
    analysed = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_stat1'")
    statistics = [
        row
        for name, _ in (indexes if analysed.fetchall() else ())
        for row in connection.execute("SELECT rowid, * FROM sqlite_stat1 WHERE idx = ?", [name])
    ]
    with set_aside(connection, "INDEX", indexes):
        yield
        connection.execute(f"PRAGMA cache_size = -{SORT_KIB}")
    connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
    if statistics:
        restore_statistics(connection, statistics)


def restore_statistics(connection: Connection, rows: list[Any]) -> None:
    statement = "INSERT INTO sqlite_stat1 (rowid, tbl, idx, stat) VALUES (?, ?, ?, ?)"
    connection.executemany(statement, rows)


def new_value(column: Column, candidates: list[str]) -> str:
    value = f"coalesce({', '.join(candidates)}, {column.sql})"
    # A driver that is handed bytes stores a blob, and expects to find one.
    return f"CASE typeof({column.sql}) WHEN 'blob' THEN CAST({value} AS blob) ELSE {value} END"


def rewrite(connection: Connection, change: Change, rows: int) -> None:
    candidates = change.candidates(TARGETS, by_subquery)
    values = ", ".join(f"{each.sql} = {new_value(each, new)}" for each, new in candidates.items())
    where = "" if rows in change.values.values() else f"WHERE {any_changes(candidates)}"
    with without_indexes(connection, change) if change.is_bulk(rows) else nullcontext():
        # OR ABORT, because a table declared ON CONFLICT REPLACE would delete a row in silence.
        connection.execute(f"UPDATE OR ABORT {change.table.sql} SET {values} {where}")
