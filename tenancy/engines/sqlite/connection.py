"""Opening the files of one folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tenancy.engines.base import Address, Supervisor
from tenancy.errors import EngineError

WRITER_WAIT_SECONDS = 5
SIDE_FILES = ("-wal", "-shm", "-journal")


def ident(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def uri(path: Path) -> str:
    # Without a mode, opening a file that is gone would create an empty database in its place.
    return f"{path.as_uri()}?mode=rw"


def with_side_files(path: Path) -> list[Path]:
    return [path, *(path.with_name(path.name + suffix) for suffix in SIDE_FILES)]


def remove(path: Path) -> None:
    for file in with_side_files(path):
        file.unlink(missing_ok=True)


class Server:
    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        self.name = address.name
        self.folder = Path(address.path)
        self.supervisor = supervisor
        self.interrupted = False

    @contextmanager
    def translated(self, database: str = "") -> Iterator[None]:
        where = f'{database and f"database {ident(database)} on "}server "{self.name}"'
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise EngineError(
                    f"{where} has had a write transaction open for {WRITER_WAIT_SECONDS} s, and "
                    "SQLite cannot end it. Let that program finish, or stop it."
                ) from error
            raise EngineError(f"{where}: {error}.") from error

    def path(self, database: str) -> Path:
        if Path(database).name != database or database in ("", ".."):
            raise EngineError(
                f'"{database}" is not a file name. Name a file directly inside {self.folder}.'
            )
        # A folder that is not mounted must not pass for one whose files were already removed.
        if not self.folder.is_dir():
            raise EngineError(
                f'server "{self.name}" is the folder {self.folder}, which does not exist. '
                "Create or mount it."
            )
        return self.folder / database

    @contextmanager
    def open(self, database: str) -> Iterator[sqlite3.Connection]:
        with (
            self.translated(database),
            closing(
                sqlite3.connect(
                    uri(self.path(database)), WRITER_WAIT_SECONDS, isolation_level=None, uri=True
                )
            ) as connection,
        ):
            connection.set_progress_handler(lambda: self.interrupted, 100_000)
            connection.execute("PRAGMA synchronous = FULL")
            yield connection

    @contextmanager
    def write(self, database: str) -> Iterator[sqlite3.Connection]:
        with self.open(database) as connection:
            connection.execute("BEGIN IMMEDIATE")
            # After taking the lock, not before: recovery takes the lease and then this lock, so
            # either this check fails or recovery waits for us.
            self.supervisor.check()
            yield connection
            connection.execute("COMMIT")

    def sync(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
