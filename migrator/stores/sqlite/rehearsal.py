"""Finding the constraints that a change would break, by making it in a scratch database."""

import sqlite3
from contextlib import closing

from migrator.stores.catalog import ident
from migrator.stores.change import Change, by_subquery
from migrator.stores.sqlite.definition import redefined
from migrator.stores.sqlite.rewrite import CACHE_KIB, TARGETS, new_value


def is_constrained(connection: sqlite3.Connection, change: Change, definition: str) -> bool:
    unique = connection.execute(
        """SELECT part.name FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS part
           WHERE list."unique" """,
        [change.table.name],
    )
    # An expression has no name.
    exposed = {None, *(column.name for column in change.values)}
    return "CHECK" in definition.upper() or any(name in exposed for (name,) in unique)


def rehearse(connection: sqlite3.Connection, change: Change) -> list[str]:
    table = change.table
    definition, *indexes = [
        sql
        for (sql,) in connection.execute(
            """SELECT sql FROM sqlite_master WHERE tbl_name = ? AND type IN ('table', 'index')
               AND sql IS NOT NULL ORDER BY type = 'index'""",
            [table.name],
        )
    ]
    definition = redefined(definition, change)
    candidates = change.candidates(TARGETS, by_subquery)
    stored = [column for column in table.columns.values() if not column.generated]
    values = (
        new_value(each, candidates[each]) if each in candidates else each.sql for each in stored
    )
    # Bytes that are not UTF-8 cannot be handed back as text, and are no reason to stop.
    factory, connection.text_factory = connection.text_factory, lambda b: b.decode(errors="replace")
    try:
        with closing(sqlite3.connect("")) as scratch:
            # Fails, as the real change would, on a collation or function that only the
            # application has.
            scratch.execute(definition)
            scratch.execute(f"PRAGMA cache_size = -{CACHE_KIB}")
            if is_constrained(connection, change, definition):
                scratch.executemany(
                    f"INSERT OR ABORT INTO {ident(table.name)} "
                    f"({', '.join(column.sql for column in stored)}) "
                    f"VALUES ({', '.join('?' * len(stored))})",
                    connection.execute(f"SELECT {', '.join(values)} FROM {table.sql}"),
                )
            for index in indexes:
                scratch.execute(index if index.startswith("CREATE UNIQUE") else f"EXPLAIN {index}")
    except sqlite3.Error as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_ERROR):
            raise
        return [f"constraint: {table.name}: the new IDs would be refused ({error})"]
    finally:
        connection.text_factory = factory
    return []
