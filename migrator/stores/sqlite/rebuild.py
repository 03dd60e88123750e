"""Changing a column's type, which SQLite does only by making the table again.

The rows wait in a temporary table. Renaming a new table into place would save that copy, but it
rewrites the table's definition and fails on any view that is broken meanwhile.
"""

from collections.abc import Mapping
from sqlite3 import Connection
from typing import Any

from migrator.stores.catalog import Column, ident
from migrator.stores.change import Change, by_subquery
from migrator.stores.shapes import Former, Reshaped
from migrator.stores.sqlite import definition
from migrator.stores.sqlite.catalog import read_table
from migrator.stores.sqlite.rewrite import TARGETS, new_value, restore_statistics


def as_integer(value: str) -> str:
    """For a column whose affinity would not do it. Any other text stays."""
    whole = f"CAST({value} AS integer)"
    return f"CASE WHEN CAST({whole} AS text) = {value} THEN {whole} ELSE {value} END"


def index_name(table: str, column: str) -> str:
    return f"{table}_{column}_idx"


class Rebuild:
    def __init__(self, connection: Connection, change: Change, number: int) -> None:
        """Copies the rows, with their new values."""
        self.connection, self.change, self.table = connection, change, change.table
        self.copy = f"temp.uuid_recovery_rows_{number}"
        candidates = change.candidates(TARGETS, by_subquery)
        dropped = {former.keep_old for former in change.restores.values()}
        values = {
            each.name: new_value(each, candidates[each]) if each in candidates else each.sql
            for each in self.table.columns.values()
            if not each.generated and each.name not in dropped
        }
        values |= {of.keep_old: each.sql for each, of in change.retypes.items() if of.keep_old}
        self.slots = {name: f"c{at}" for at, name in enumerate(values)}
        # Its columns have no type, so that no value is converted on the way.
        connection.execute(f"CREATE TABLE {self.copy} (locator, {', '.join(self.slots.values())})")
        connection.execute(
            f"INSERT INTO {self.copy} SELECT {self.table.locator}, {', '.join(values.values())} "
            f"FROM {self.table.sql}"
        )

    def _schema(self, kind: str) -> list[Any]:
        return self.connection.execute(
            """SELECT name, sql FROM sqlite_master WHERE type = ? AND tbl_name = ? COLLATE NOCASE
               AND sql IS NOT NULL ORDER BY rowid""",
            [kind, self.table.name],
        ).fetchall()

    def _own_rows(self, table: str, column: str) -> list[Any]:
        """What one of SQLite's own tables says of ours, which dropping it erases."""
        execute = self.connection.execute
        if not execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall():
            return []
        query = f"SELECT rowid, * FROM {table} WHERE {column} = ?"
        return execute(query, [self.table.name]).fetchall()

    def finish(self, originals: Mapping[str, str], reshaped: Reshaped) -> None:
        execute, change, table = self.connection.execute, self.change, self.table
        [(_, before)], indexes = self._schema("table"), dict(self._schema("index"))
        counters = self._own_rows("sqlite_sequence", "name")
        statistics = self._own_rows("sqlite_stat1", "tbl")
        after = originals.get(before) or definition.redefined(before, change)
        for column, retype in change.retypes.items():
            reshaped.formers[f"{table.name}.{column.name}"] = Former(
                column.type,
                column.kind,
                definition=(before, after),
                counter=max((0, *(seq for _, _, seq in counters if not column.holds_text))),
                keep_old=retype.keep_old,
            )
            if kept := retype.keep_old:
                name = index_name(table.name, kept)
                indexes[name] = f"CREATE INDEX {ident(name)} ON {ident(table.name)} ({ident(kept)})"
        for former in change.restores.values():
            if former.keep_old:
                indexes.pop(index_name(table.name, former.keep_old), None)

        execute(f"DROP TABLE {table.sql}")
        execute(after)
        reshaped.originals[self._schema("table")[0][1]] = before
        # The counter stays with a table that no longer counts, for the day of a revert.
        handed_out = [former.counter for former in change.restores.values()]
        for rowid, name, seq in counters:
            statement = "REPLACE INTO sqlite_sequence (rowid, name, seq) VALUES (?, ?, ?)"
            execute(statement, [rowid, name, max((seq, *handed_out))])
        self._fill()
        if not counters and self._own_rows("sqlite_sequence", "name"):
            # VACUUM, or a dump, loses the counter where no table counts any more.
            statement = "UPDATE sqlite_sequence SET seq = max(seq, ?) WHERE name = ?"
            execute(statement, [max((0, *handed_out)), table.name])
            execute("DELETE FROM sqlite_sequence WHERE name = ? AND seq = 0", [table.name])
        for index in indexes.values():
            execute(index)
        if statistics:
            restore_statistics(self.connection, statistics)

    def _value(self, column: Column) -> str:
        slot = self.slots[column.name]
        restored = column.name in {each.name for each in self.change.restores}
        return as_integer(slot) if restored and column.kind == "other" else slot

    def _fill(self) -> None:
        table = read_table(self.connection, self.table.name)
        columns = [each for each in table.columns.values() if each.name in self.slots]
        values = {each.sql: self._value(each) for each in columns}
        if table.locator.startswith(table.sql) and all(each.holds_text for each in columns):
            values[table.locator.rpartition(".")[2]] = "locator"
        self.connection.execute(
            f"INSERT OR ABORT INTO {table.sql} ({', '.join(values)}) "
            f"SELECT {', '.join(values.values())} FROM {self.copy}"
        )
        self.connection.execute(f"DROP TABLE {self.copy}")
