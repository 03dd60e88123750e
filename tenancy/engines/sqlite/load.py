"""Loading a rebuild's rows into the tables that the migrations made."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tenancy.engines.portable import Batch, Column, Counters, Kind, Shape, Target, Values
from tenancy.engines.sqlite import provision
from tenancy.engines.sqlite.connection import Server, ident
from tenancy.engines.sqlite.portable import SqliteTables, kind_of
from tenancy.engines.values import each
from tenancy.engines.verification import cannot_hold
from tenancy.errors import VerificationFailed


def integer(text: str) -> int:
    if not -(2**63) <= (number := int(text)) < 2**63:
        raise ValueError
    return number


# SQLite would store any text in a number's column, and does not parse every float exactly.
NUMBERS: dict[Kind, Callable[[str], Any]] = {
    "integer": integer, "boolean": integer, "duration": integer, "float": float, "single": float,
}  # fmt: skip


def parse(table: Shape, column: Column, values: Values) -> Values:
    try:
        return each(None if kind_of(column.type) == "text" else NUMBERS.get(column.kind), values)
    except ValueError:
        raise cannot_hold(f"{table.name}.{column.name}", "it is not a 64-bit number") from None


class SqliteTarget(SqliteTables, Target):
    def __init__(self, server: Server, database: str) -> None:
        self.name = provision.stage_empty(server, database)
        super().__init__(server, self.name)
        self.database = database

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        with self.server.translated(self.database):
            return self.connection.execute(statement, parameters).fetchall()

    def empty(self, children_first: Sequence[Shape]) -> None:
        self.set_aside = self._run(
            """SELECT type, name, sql FROM sqlite_master
               WHERE type IN ('index', 'trigger') AND sql NOT NULL"""
        )
        for kind, name, _ in self.set_aside:
            self._run(f"DROP {kind} {ident(name)}")
        for table in children_first:
            self._run(f"DELETE FROM {ident(table.name)}")

    def write(self, table: Shape, columns: Sequence[Column], batches: Iterable[Batch]) -> None:
        names = ", ".join(ident(column.name) for column in columns)
        insert = (
            f"INSERT INTO {ident(table.name)} ({names}) VALUES ({', '.join('?' * len(columns))})"
        )
        self._run("BEGIN")
        for batch in batches:
            parsed = (parse(table, *pair) for pair in zip(columns, batch, strict=True))
            with self.server.translated(self.database):
                self.connection.executemany(insert, zip(*parsed, strict=True))
        self._run("COMMIT")

    def restore(self) -> None:
        for _, _, statement in self.set_aside:
            self._run(statement)
        for child, parent in self._run(
            'SELECT "table", parent FROM pragma_foreign_key_check LIMIT 1'
        ):
            raise VerificationFailed(
                f"a row of {child} refers to no row of {parent}. Correct it on the source."
            )
        self._run("ANALYZE")

    def advance(self, counters: Counters) -> int:
        tables = self._run(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%AUTOINCREMENT%'"
        )
        own, shapes = self.counters(), self.shapes()
        for (table,) in tables:
            # The load has already moved the counter past every row.
            place = (table, "".join(shapes[table].key[:1]))
            if (last := counters.get(place, 0)) > own.get(place, 0):
                self._run("DELETE FROM sqlite_sequence WHERE name = ?", table)
                self._run("INSERT INTO sqlite_sequence VALUES (?, ?)", table, last)
        return len(tables)

    def publish(self) -> None:
        # The WAL belongs to the temporary name, so everything must be in the file itself.
        [(busy, *_)] = self._run("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise VerificationFailed(
                "a program that the migrations started still has the copy open."
            )
        self.close()
        provision.publish(self.server, self.database)
