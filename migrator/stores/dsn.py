"""Opening the store that XOLO_STORAGE_DATABASE_DSN names. No message repeats the DSN."""

import os
import re
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from migrator.errors import MysqlRefused, StoreError
from migrator.stores.base import Store

VARIABLE = "XOLO_STORAGE_DATABASE_DSN"
POSTGRES = re.compile(r"^postgres(ql)?://|(^|\s)(host|dbname|postgres)=")
# A URL, or the form of Go's driver.
MYSQL = re.compile(r"^(jdbc:)?(mysql|mariadb)[\w+]*://|@(tcp|unix)\(", re.IGNORECASE)
# Taken for a path, one of these would become a new file with a password in its name.
NOT_A_PATH = re.compile(r"^(?!file:)[\w+]+://|password=|:memory:", re.IGNORECASE)
# The two ways in which the gateway's SQLite drivers take it.
BUSY_TIMEOUT = re.compile(r"busy_timeout[=(](\d{1,9})")

# What to do about a SQLite file that does not exist.
IfMissing = Literal["refuse", "create", "pretend"]


def open_store(dsn: str, if_missing: IfMissing = "refuse") -> Store:
    """The drivers are imported on demand, so that a command loads only the one that it uses."""
    if not (dsn := dsn.strip()):
        raise StoreError(
            f"{VARIABLE} is not set. Export it with the SQLite file or the PostgreSQL DSN (.env "
            "is not read), or name a tenant with --tenant."
        )
    if POSTGRES.search(dsn):
        from migrator.stores.postgres.store import PostgresStore

        return PostgresStore.connect(dsn)
    if MYSQL.search(dsn):
        raise MysqlRefused
    if NOT_A_PATH.search(dsn):
        raise StoreError(
            f"{VARIABLE} is neither a SQLite path or file: URI, nor a PostgreSQL DSN, which starts "
            "with postgres:// or has host= or dbname=."
        )
    from migrator.stores.sqlite.store import BUSY_TIMEOUT_MS, SqliteStore

    if dsn.startswith("file:"):
        uri = urlsplit(dsn)
        name, options = unquote(uri.path), unquote(uri.query)
    else:
        name, _, options = dsn.partition("?_")
    given = BUSY_TIMEOUT.search(options)
    timeout = int(given[1]) if given else BUSY_TIMEOUT_MS
    path = Path(name).absolute()
    if os.path.isdir(path):  # noqa: PTH112
        raise StoreError(f"{path} is a folder. Set {VARIABLE} to the SQLite file in it.")
    if if_missing == "create" or os.path.exists(path):  # noqa: PTH110  Path's raises on a bad name.
        return SqliteStore(path, timeout, create=if_missing == "create")
    if if_missing == "pretend":
        return SqliteStore(None, timeout)
    raise StoreError(f"the SQLite file {path} does not exist. Check {VARIABLE}.")
