"""A SQLite file: its transactions and its migration lock."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from migrator.errors import Busy, NotVerified, StoreError
from migrator.stores.base import PAGE_ROWS, Row, Store, Targets, triples
from migrator.stores.catalog import Catalog, ForeignKey, Table, ident
from migrator.stores.change import Change
from migrator.stores.shapes import Reshaped
from migrator.stores.sqlite import catalog, definition, rebuild, rehearsal, rewrite, survival
from tenancy.errors import Cancelled

BUSY_TIMEOUT_MS = 5000
OURS = "/* added by the UUID conversion */"
SETTINGS = {
    "threads": 2,
    "temp_store": "FILE",
    "cache_size": -rewrite.CACHE_KIB,
    "temp.cache_size": -rewrite.CACHE_KIB,
    "synchronous": "FULL",
    # The pages of a dropped index are about to hold its replacement.
    "secure_delete": "FAST",
    # A key that is being rewritten must not cascade. The whole file is checked instead.
    "foreign_keys": "OFF",
}


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise Busy("another process holds the database's lock. Stop it.") from error
        if code == sqlite3.SQLITE_INTERRUPT:
            raise Cancelled("it was cancelled. Nothing was changed.") from error
        advice = {
            sqlite3.SQLITE_FULL: " Make room beside the file and in TMPDIR.",
            sqlite3.SQLITE_IOERR: " Check the disk and the room on it.",
            sqlite3.SQLITE_CANTOPEN: " Check the path, and the permissions of file and folder.",
        }
        raise StoreError(f"SQLite: {error}.{advice.get(code, '')}") from error


class SqliteStore(Store):
    engine = "sqlite"
    dialect = {
        "int": "integer",
        "bool": "numeric",
        "float": "real",
        "time": "datetime",
        "serial": "integer PRIMARY KEY AUTOINCREMENT",
        "marker": "text",
        "now": "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')",
    }
    bytewise = "{} COLLATE BINARY"
    is_typed = False
    one_in = "random() % {} = 0"
    # Each transaction has its own, so no setting outlives it.
    connection: sqlite3.Connection

    def __init__(
        self,
        path: Path | None,
        busy_timeout_ms: int = BUSY_TIMEOUT_MS,
        create: bool = False,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> None:
        """Without a path, an empty database that is thrown away."""
        self.path, self.busy_timeout_ms, self.create = path, busy_timeout_ms, create
        self.interrupted = interrupted

    def close(self) -> None:
        """No connection is held between transactions."""

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode={mode}" if self.path else ""
        connection = sqlite3.connect(
            uri, self.busy_timeout_ms / 1000, isolation_level=None, uri=True
        )
        # A damaged value is then one row's diagnostic, and not the end of the run.
        connection.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
        # Also what lets a signal's handler run during a long statement.
        connection.set_progress_handler(self.interrupted, 100_000)
        return connection

    @contextmanager
    def _transaction(self, mode: str, begin: str) -> Iterator[None]:
        # Closing rolls back whatever was not committed.
        with translated(), closing(self._connect(mode)) as self.connection:
            for name, value in SETTINGS.items():
                self.run(f"PRAGMA {name} = {value}")
            self.run(begin)
            yield

    @contextmanager
    def reading(self) -> Iterator[None]:
        if self.path and self.path.with_name(f"{self.path.name}-journal").exists():
            # A killed writer left it, and only a connection that may write can roll it back.
            with suppress(sqlite3.Error), closing(self._connect("rw")) as recovery:
                recovery.execute("SELECT count(*) FROM sqlite_master")
        with self._transaction("ro", "BEGIN"):
            yield

    def writing(self) -> AbstractContextManager[None]:
        # Outside WAL mode, IMMEDIATE would let a reader keep every changed page in our memory.
        return self._transaction("rwc" if self.create else "rw", "BEGIN EXCLUSIVE")

    def commit(self) -> None:
        with translated():
            self.run("COMMIT")

    def run(self, statement: str) -> None:
        self.connection.execute(statement)

    def rows(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def pages(self, query: str, size: int = PAGE_ROWS) -> Iterator[list[Any]]:
        return iter(partial(self.connection.execute(query).fetchmany, size), [])

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        names, marks = ", ".join(map(ident, columns)), ", ".join("?" * len(columns))
        self.connection.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", rows)

    def problem_with(self, query: str) -> str:
        try:
            self.rows(f"EXPLAIN {definition.strictly_quoted(query)}")
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR:
                raise
            return str(error)
        return ""

    def catalog(self) -> Catalog:
        return catalog.read_catalog(self.connection)

    def is_empty(self) -> bool:
        return not self.rows("SELECT 1 FROM sqlite_master WHERE name <> 'migration_lock'")

    def other_clients(self) -> list[str]:
        return []

    def dangling(self, known: Catalog) -> Iterator[tuple[ForeignKey, str]]:
        return catalog.dangling(self.connection, known)

    def obstacles(self, tables: Collection[Table]) -> list[str]:
        return []

    def stale_copies(self, tables: Collection[Table], reshaped: Collection[Change]) -> list[str]:
        return [
            f"full-text index: {name}: it is not told of the new IDs; rebuild it if it holds any"
            for (name,) in self.rows(
                "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE%USING fts%'"
            )
        ]

    def rehearse(self, changes: Collection[Change], targets: Targets) -> list[str]:
        self.load_targets(targets)
        return [line for change in changes for line in rehearsal.rehearse(self.connection, change)]

    def casualties(self, changes: Collection[Change]) -> tuple[list[str], list[str]]:
        return survival.casualties(self.connection, changes)

    def lock(self, tables: Collection[Table]) -> None:
        """The transaction has the whole file already."""

    def create_table(self, name: str, columns: str, owned_like: Table) -> str:
        self.run(f"CREATE TABLE IF NOT EXISTS main.{ident(name)} ({columns})")
        return f"main.{ident(name)}"

    def without_triggers(self, tables: Collection[Table]) -> AbstractContextManager[None]:
        return rewrite.without_triggers(self.connection)

    def claim_gateway_lock(self) -> None:
        # The gateway takes the write lock by updating this row, so its stores all have it.
        self.run(f"CREATE TABLE IF NOT EXISTS main.migration_lock (id integer PRIMARY KEY {OURS})")
        self.run("INSERT OR IGNORE INTO main.migration_lock (id) VALUES (1)")

    def remove_gateway_lock(self) -> None:
        for (sql,) in self.rows("SELECT sql FROM sqlite_master WHERE name = 'migration_lock'"):
            if OURS in sql:
                self.run("DROP TABLE main.migration_lock")

    @contextmanager
    def without_foreign_keys(self, keys: Collection[ForeignKey]) -> Iterator[None]:
        yield
        for table, _, parent, _ in self.rows("SELECT * FROM pragma_foreign_key_check LIMIT 1"):
            raise NotVerified(f"a foreign key from {table} to {parent} would be broken.")

    def load_targets(self, targets: Targets) -> None:
        self.run(
            f"""CREATE TABLE {rewrite.TARGETS} (xolo_family text, xolo_old text, xolo_new text,
                PRIMARY KEY (xolo_old, xolo_family)) WITHOUT ROWID"""
        )
        self.insert(rewrite.TARGETS, ["xolo_family", "xolo_old", "xolo_new"], triples(targets))

    def create_staging(self, name: str, table: Table) -> str:
        kind = "text" if table.locator.startswith("quote(") else "integer"
        self.run(f"CREATE TABLE temp.{name} (xolo_row {kind} PRIMARY KEY, xolo_new text)")
        return f"temp.{name}"

    def rewrite(self, change: Change, rows: int) -> None:
        rewrite.rewrite(self.connection, change, rows)

    def reshape(
        self, changes: Collection[Change], targets: Targets, originals: Mapping[str, str]
    ) -> Reshaped:
        self.load_targets(targets)
        rebuilt = [each for each in changes if each.alters_schema]
        # Every copy is made first, because a link's condition may read another table.
        rebuilds = [rebuild.Rebuild(self.connection, each, n) for n, each in enumerate(rebuilt)]
        for change in changes:
            if not change.alters_schema:
                self.rewrite(change, self.count(change.table))
        reshaped = Reshaped()
        for each in rebuilds:
            each.finish(originals, reshaped)
        return reshaped
