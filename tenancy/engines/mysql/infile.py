"""Sending rows with LOAD DATA LOCAL, which costs the target about 40% less than parsing INSERTs.

The rows come from memory. No file is opened, whichever one the server asks for.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self

import MySQLdb
import pymysql
from pymysql.constants import CLIENT, COMMAND

from tenancy.engines.mysql import packets, values
from tenancy.engines.mysql.catalog import Column, Table
from tenancy.engines.mysql.connection import Server, Session, translated
from tenancy.engines.mysql.transfer import STATEMENT_BYTES, Counter, Inserts

# It reads a row as `values.as_literal` prints it.
FORMAT = r"""CHARACTER SET binary FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY ''''
    ESCAPED BY '\\' LINES TERMINATED BY '\n'"""
# Read as text, a number would be taken for a label, for bits, or for a two-digit year.
BY_NUMBER = values.NUMBERED | {"year"}
LOAD_BYTES = 4 << 20
# Shared by a job's loaders. Each holds three loads: one being sent, the next, and its parts.
ALL_LOADS_BYTES = 16 << 20


@contextmanager
def as_mysqlclient_errors() -> Iterator[None]:
    try:
        yield
    except pymysql.Error as error:
        raise MySQLdb.OperationalError(*error.args) from error


class Loader(Session):
    """A session that can answer a request for a file."""

    _offer: bytes | None = None

    @classmethod
    def open(cls, server: Server, database: str) -> Self:
        with translated(server.name), as_mysqlclient_errors():
            # Unlike `local_infile`, the bare flag does not let the driver itself hand over a file.
            connection = packets.connect(server, database=database, client_flag=CLIENT.LOCAL_FILES)
        return server.enlist(cls(server.name, connection))

    def _descriptor(self) -> int:
        return int(self.connection._sock.fileno())

    def _query(self, statement: bytes) -> Any:
        connection = self.connection
        with as_mysqlclient_errors():
            if self._offer is None:
                connection.query(statement)
                return connection._result.rows
            connection._execute_command(COMMAND.COM_QUERY, statement)
            if connection._read_packet().is_load_local_packet():
                for start in range(0, len(self._offer), STATEMENT_BYTES):
                    connection.write_packet(self._offer[start : start + STATEMENT_BYTES])
                connection.write_packet(b"\n")
                connection.write_packet(b"")
                connection._read_packet()
            return None

    def rows(self, query: str, doing: str = "") -> list[tuple[Any, ...]]:
        return list(self._execute(query, doing))

    def load(self, statement: str, rows: bytes, doing: str) -> None:
        self._offer = rows
        try:
            self.run(statement, doing)
        finally:
            self._offer = None


def can_load(table: Table) -> bool:
    """MySQL's JSON is printed as an expression, and only an INSERT is sure to write history."""
    types = {column.type for column in table.written}
    return bool(types) and "json" not in types and not table.period


def takes_turns(target: Server, table: Table) -> bool:
    """Whether a statement locks the others out until it ends, as it does by default on MariaDB."""
    counts = any(column.counts for column in table.columns)
    return can_load(table) and counts and target.settings["innodb_autoinc_lock_mode"] != "2"


def statement(table: Table, columns: Sequence[Column]) -> str:
    assigned = {each: "CAST({} AS UNSIGNED)" for each in columns if each.type in BY_NUMBER}
    if assigned:
        # A SET clause that leaves the AUTO_INCREMENT column out has its 0 replaced by a new number.
        assigned |= {each: "{}" for each in columns if each.counts}
    variables = {each: f"@xolo_{n}" for n, each in enumerate(assigned)}
    fields = ", ".join(variables.get(column, column.sql) for column in columns)
    terms = [f"{each.sql} = {form.format(variables[each])}" for each, form in assigned.items()]
    assignments = f" SET {', '.join(terms)}" if terms else ""
    return f"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table.sql} {FORMAT} ({fields}){assignments}"


class Loads(Inserts):
    """LOCAL skips a row that it cannot store, which the verification then finds."""

    writer: Loader
    separator = b"\n"

    def __init__(self, writer: Loader, table: Table, count: Counter, loaders: int) -> None:
        super().__init__(writer, table, table.written, count)
        self.most_bytes = min(LOAD_BYTES, ALL_LOADS_BYTES // loaders)
        self._statement = statement(table, table.written)
        # The next rows are read while the target stores the last ones.
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="xolo-load")
        self._sent: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._sender:
            if not failure:
                self.flush()
                self._await_sent()

    def _await_sent(self) -> None:
        if self._sent:
            self._sent.result()

    def send(self, rows: bytes) -> None:
        self._await_sent()
        self._sent = self._sender.submit(self.writer.load, self._statement, rows, self.doing)
