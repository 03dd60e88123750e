"""A PostgreSQL database: its transactions and its migration lock."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg.rows import tuple_row

from migrator.errors import Busy, StoreError
from migrator.stores.base import PAGE_ROWS, Row, Store, Targets, triples
from migrator.stores.catalog import Catalog, ForeignKey, Table, ident, literal
from migrator.stores.change import Change
from migrator.stores.postgres import catalog, rehearsal, reshape, rewrite, survival
from migrator.stores.postgres.dependents import dependents
from migrator.stores.postgres.lookups import Lookups
from migrator.stores.shapes import Reshaped
from tenancy.engines.postgres.connection import NEWER_TIMEOUTS

# Serialization failure, deadlock, lock not available, object in use.
RETRIED = {"40001", "40P01", "55P03", "55006"}
SETTINGS = {
    "statement_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "standard_conforming_strings": "on",
    # A row that a policy hides must be an error, and not a row left with its old ID.
    "row_security": "off",
    "default_tablespace": "",
    "synchronous_commit": "on",
    "synchronize_seqscans": "off",
    "cursor_tuple_fraction": "1",
    "work_mem": "128MB",
    "temp_buffers": "128MB",
    "maintenance_work_mem": "256MB",
    "jit": "off",
}
# A session whose client has just closed it stays listed for a moment.
LEAVING_SECONDS = 1
# The driver's own text may quote the DSN, so only which of these it holds is told.
CONNECTION_FAILURES = {
    "password": "the password was refused or is missing",
    "does not exist": "the database or the role does not exist",
    "refused": "nothing listens at that address",
    "timeout": "the server did not answer",
    "pg_hba": "the server does not admit this client",
}


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # The full text quotes the row, which may hold a secret.
        cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        kind = Busy if error.sqlstate in RETRIED else StoreError
        raise kind(f"PostgreSQL: {cause}.") from error


class PostgresStore(Store):
    engine = "postgres"
    dialect = {
        "int": "bigint",
        "bool": "boolean",
        "float": "numeric",
        "time": "timestamptz",
        "serial": "bigserial PRIMARY KEY",
        "marker": "varchar(255)",
        "now": "now()",
    }
    bytewise = 'CAST({} AS text) COLLATE "C"'
    is_typed = True
    one_in = "random() * {} < 1"
    migration_lock = str(catalog.LOCK_KEY)

    def __init__(self, session: catalog.Session) -> None:
        """The connection must be in autocommit mode."""
        self.session = session
        # Parameters are $1, $2 and so on, because a profile's conditions hold percent signs.
        session.cursor_factory, session.row_factory = psycopg.RawCursor, tuple_row

    @classmethod
    def connect(cls, dsn: str) -> Self:
        try:
            given = psycopg.conninfo.conninfo_to_dict(dsn)
            session = psycopg.connect(
                dsn,
                autocommit=True,
                prepare_threshold=None,
                application_name=catalog.APPLICATION,
                client_encoding="UTF8",
                connect_timeout=given.get("connect_timeout", 10),
                keepalives_idle=given.get("keepalives_idle", 20),
            )
        except (psycopg.ProgrammingError, UnicodeError):
            cause = "the DSN is not one that libpq reads; server settings go in its `options`"
        except psycopg.Error as error:
            known = (cause for sign, cause in CONNECTION_FAILURES.items() if sign in str(error))
            cause = next(known, "the connection failed")
        else:
            return cls(session)
        raise StoreError(f"cannot connect to PostgreSQL: {cause}. Check XOLO_STORAGE_DATABASE_DSN.")

    def close(self) -> None:
        self.session.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with translated():
            try:
                # The session's own time limits apply to the wait for the lock, and to no more.
                self.run(begin)
                major = self.session.info.server_version // 10000
                newer = {name: "0" for name, since in NEWER_TIMEOUTS.items() if major >= since}
                for name, value in (SETTINGS | newer).items():
                    self.run(f"SET LOCAL {name} = {literal(value)}")
                # Last, so that no temporary table hides a permanent one from a definition.
                self.run(
                    """SELECT set_config('search_path', concat_ws(', ',
                           (SELECT string_agg(quote_ident(name), ', ')
                            FROM unnest(current_schemas(false)) AS name
                            WHERE NOT starts_with(name, 'pg_temp')), 'pg_temp'), true)"""
                )
                yield
            finally:
                # A connection that is lost has been rolled back by the server.
                with suppress(psycopg.Error):
                    self.session.rollback()

    def reading(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def writing(self) -> AbstractContextManager[None]:
        # Read committed, so that we see what the process that held the lock has done.
        return self._transaction(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; "
            f"SELECT pg_advisory_xact_lock({self.migration_lock})"
        )

    def commit(self) -> None:
        with translated():
            self.run("DISCARD TEMP")
            self.run("COMMIT")

    def run(self, statement: str) -> None:
        self.session.execute(statement)

    def rows(self, query: str) -> list[Any]:
        return self.session.execute(query).fetchall()

    def pages(self, query: str, size: int = PAGE_ROWS) -> Iterator[list[Any]]:
        self.run(f"DECLARE pages NO SCROLL CURSOR FOR {query}")
        while page := self.rows(f"FETCH {size} FROM pages"):
            yield page
        self.run("CLOSE pages")

    def insert(self, table: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        statement = f"COPY {table} ({', '.join(map(ident, columns))}) FROM STDIN"
        with self.session.cursor().copy(statement) as copy:
            for row in rows:
                copy.write_row(row)

    def problem_with(self, query: str) -> str:
        error = catalog.problem_with(self.session, query)
        return str(error.diag.message_primary) if error else ""

    def catalog(self) -> Catalog:
        return catalog.read_catalog(self.session)

    def is_empty(self) -> bool:
        return catalog.is_empty(self.session)

    def other_clients(self) -> list[str]:
        deadline = time.monotonic() + LEAVING_SECONDS
        while (clients := catalog.other_clients(self.session)) and time.monotonic() < deadline:
            time.sleep(0.05)
        return clients

    def dangling(self, known: Catalog) -> Iterator[tuple[ForeignKey, str]]:
        return iter(())

    def obstacles(self, tables: Collection[Table]) -> list[str]:
        return catalog.obstacles(self.session, tables)

    def stale_copies(self, tables: Collection[Table], reshaped: Collection[Change]) -> list[str]:
        changing = {
            each.table: reshape.touched(each) for each in reshape.to_alter(self.session, reshaped)
        }
        remade = [each.oid for each in dependents(self.session, changing)] if changing else []
        return catalog.stale_copies(self.session, tables, remade)

    def rehearse(self, changes: Collection[Change], targets: Targets) -> list[str]:
        # What a change of type breaks, `casualties` finds without reading a row.
        changes = [each for each in changes if reshape.keeps_its_types(each)]
        if not changes:
            return []
        targets = {link.mapping: targets[link.mapping] for each in changes for link in each.links}
        arrays = [list(column) for column in zip(*triples(targets), strict=True)] or [[]] * 3
        return [line for each in changes for line in rehearsal.rehearse(self.session, each, arrays)]

    def casualties(self, changes: Collection[Change]) -> tuple[list[str], list[str]]:
        issues, notices = survival.casualties(self.session, reshape.to_alter(self.session, changes))
        return issues, [*notices, *survival.suspect_casts(self.session, changes)]

    def lock(self, tables: Collection[Table]) -> None:
        self.run(f"LOCK {', '.join(*catalog.names(tables))} IN ACCESS EXCLUSIVE MODE")

    def create_table(self, name: str, columns: str, owned_like: Table) -> str:
        # The default method takes seconds over the plan of a million keys.
        self.run(
            """SELECT set_config(name, 'lz4', true) FROM pg_settings
               WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"""
        )
        [(table, exists, owner)] = self.session.execute(
            """SELECT name, to_regclass(name) IS NOT NULL, relowner::regrole::text
               FROM pg_class, format('%I.%I', current_schema(), $1::text) AS name
               WHERE oid = $2::text::regclass""",
            [name, owned_like.sql],
        )
        if not exists:
            self.run(f"CREATE TABLE {table} ({columns}); ALTER TABLE {table} OWNER TO {owner}")
        return str(table)

    def without_triggers(self, tables: Collection[Table]) -> AbstractContextManager[None]:
        return rewrite.without_triggers(self.session, tables)

    def without_foreign_keys(self, keys: Collection[ForeignKey]) -> AbstractContextManager[None]:
        return rewrite.without_foreign_keys(self.session, keys)

    def load_targets(self, targets: Targets) -> None:
        rewrite.load_targets(self.session, targets)

    def create_staging(self, name: str, table: Table) -> str:
        self.run(
            f"""CREATE TABLE pg_temp.{name} (xolo_row, xolo_new)
                AS SELECT {table.locator}, '' FROM {table.sql} WITH NO DATA"""
        )
        return f"pg_temp.{name}"

    def rewrite(self, change: Change, rows: int) -> None:
        rewrite.rewrite(self.session, change, rows)

    def reshape(
        self, changes: Collection[Change], targets: Targets, originals: Mapping[str, str]
    ) -> Reshaped:
        altered = reshape.to_alter(self.session, changes)
        updated = [each for each in changes if each not in altered]
        lookups = Lookups(
            self.session, targets, pinned := reshape.overlapping(self.session, altered)
        )
        # Every value is worked out first, because a link's condition may read another table.
        alterations = [reshape.Alteration(self.session, each, lookups) for each in altered]
        for change in updated:
            lookups.load(change.links)
            self.rewrite(change, self.count(change.table))
        with reshape.pinning(self.session, pinned):
            return reshape.alter(self.session, alterations, originals)
