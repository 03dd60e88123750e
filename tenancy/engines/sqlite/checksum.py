"""A table's row count and a checksum of its stored values."""

import hashlib
import marshal
import sqlite3

from tenancy.engines.sqlite.connection import ident
from tenancy.engines.verification import Checksum

# The last format that writes equal values alike, whether or not they are the same object.
MARSHAL_VERSION = 2
VIRTUAL_COLUMN = 2


def checksum(connection: sqlite3.Connection, table: str) -> Checksum:
    """In storage order, which a page-by-page copy keeps. 1, 1.0, '1' and x'31' all differ."""
    # A virtual column stores nothing, and may call a function that only the application defines.
    columns = connection.execute(
        "SELECT name FROM pragma_table_xinfo(?) WHERE hidden <> ?", [table, VIRTUAL_COLUMN]
    )
    query = (
        f"SELECT {', '.join(ident(name) for (name,) in columns)} FROM {ident(table)} NOT INDEXED"
    )
    digest, rows = hashlib.sha256(), 0
    # SQLite does not insist on valid UTF-8, and Latin-1 reads any bytes.
    connection.text_factory = lambda text: text.decode("latin-1")
    try:
        for row in connection.execute(query):
            digest.update(marshal.dumps(row, MARSHAL_VERSION))
            rows += 1
    finally:
        connection.text_factory = str
    return Checksum(rows, int.from_bytes(digest.digest()))
