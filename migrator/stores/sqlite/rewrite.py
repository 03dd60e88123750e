"""Writing a table's new values, with what would slow or disturb that set aside meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from sqlite3 import Connection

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
def without_triggers(connection: Connection) -> Iterator[None]:
    # In the order of their creation, which decides the order in which they fire.
    query = "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' ORDER BY rowid"
    with set_aside(connection, "TRIGGER", connection.execute(query).fetchall()):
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
        for row in connection.execute("SELECT * FROM sqlite_stat1 WHERE idx = ?", [name])
    ]
    with set_aside(connection, "INDEX", indexes):
        yield
        connection.execute(f"PRAGMA cache_size = -{SORT_KIB}")
    connection.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
    if statistics:
        connection.executemany("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", statistics)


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
