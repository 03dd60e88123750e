"""Streaming one table from the source's COPY into the target's, without decoding it."""

import select
from typing import Any

from psycopg import errors, pq
from psycopg.pq.abc import PGconn

from tenancy.engines.base import TableProgress
from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.connection import Session, translated

BLOCK_BYTES = 128 * 1024
# FREEZE saves rewriting every page on its first read, but needs a TRUNCATE, which a small table
# does not earn back.
FREEZE_FROM_BYTES = 1024 * 1024


def wait(driver: PGconn, events: int) -> None:
    poller = select.poll()
    poller.register(driver.socket, events)
    poller.poll()


def receive(driver: PGconn) -> None:
    wait(driver, select.POLLIN)
    driver.consume_input()


def flush(driver: PGconn) -> None:
    """Until libpq's buffer is empty. This is what bounds memory when the target is slower."""
    while driver.flush():
        wait(driver, select.POLLIN | select.POLLOUT)
        driver.consume_input()


def send(driver: PGconn, data: Any) -> None:
    while not driver.put_copy_data(data):
        flush(driver)
    flush(driver)


def results(session: Session) -> int:
    """Read until the statement starts copying or ends. Returns the rows that it counted."""
    driver, rows, failure = session.connection.pgconn, 0, None
    flush(driver)
    while True:
        while driver.is_busy():
            receive(driver)
        result = driver.get_result()
        if result is None or result.status in (pq.ExecStatus.COPY_IN, pq.ExecStatus.COPY_OUT):
            break
        if result.status == pq.ExecStatus.FATAL_ERROR:
            failure = errors.error_from_result(result, session.encoding)
        rows = result.command_tuples or rows
    if failure:
        raise failure
    return rows


def finish(session: Session) -> int:
    while not session.connection.pgconn.put_copy_end():
        flush(session.connection.pgconn)
    return results(session)


def read_block(driver: PGconn, block: bytearray) -> tuple[int, bool]:
    """Fill `block`. Returns how many rows went in, and whether more follow.

    This loop runs once per row and is nearly all of the mover's own work, which is why it talks
    to libpq directly: psycopg's Copy object costs several times as much per row.
    """
    get = driver.get_copy_data
    rows = 0
    while len(block) < BLOCK_BYTES:
        size, data = get(1)
        if size > 0:
            block += data
            rows += 1
        elif size == 0:
            receive(driver)
        else:
            return rows, False
    return rows, True


def statements(table: Table) -> tuple[str, str]:
    columns = ", ".join(column.name for column in table.columns if not column.generated)
    relation = f"{table.name} ({columns})" if columns else table.name
    plain = not table.through_root and table.condition is None
    options = "FORMAT binary" if table.binary else "FORMAT text"
    source = relation if plain else f"(SELECT {columns} FROM {table.rows})"
    read = f"COPY {source} TO STDOUT ({options})"
    if plain and table.size >= FREEZE_FROM_BYTES:
        return read, f"TRUNCATE ONLY {table.name}; COPY {relation} FROM STDIN ({options}, FREEZE)"
    return read, f"COPY {relation} FROM STDIN ({options})"


def copy_table(source: Session, target: Session, table: Table, progress: TableProgress) -> None:
    progress.state = "copying"
    reader, writer = source.connection.pgconn, target.connection.pgconn
    read, write = statements(table)
    reading, writing = f"reading {table.label}", f"loading {table.label}"
    with translated(source.server, reading):
        reader.send_query(read.encode(source.encoding))
    with translated(target.server, writing):
        writer.send_query(write.encode(target.encoding))
        results(target)
    with translated(source.server, reading):
        results(source)
        more = True
        while more:
            block = bytearray()
            rows, more = read_block(reader, block)
            progress.rows += rows
            with translated(target.server, writing):
                send(writer, block)
        # A source that failed half way also ends its stream, so ask before committing.
        results(source)
    with translated(target.server, writing):
        progress.rows = finish(target)
    progress.state = "copied"
