"""Sessions on one server: opened under the lease, marked as the job's, interruptible."""

import os
import re
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any, TypeVar

from tenancy.engines.base import RESERVED_PREFIX, Address, Login, Supervisor
from tenancy.errors import EngineError

try:
    import MySQLdb
    from MySQLdb.constants import FIELD_TYPE
except ImportError as error:
    raise EngineError(
        "MySQL and MariaDB servers need Xolo's mysql extra. In its checkout, run "
        f"`pip install '.[mysql]'` ({error})."
    ) from error

DEADLOCK, LOCK_TIMEOUT, NO_SUCH_THREAD, NOT_YOUR_THREAD = 1213, 1205, 1094, 1095
ACCESS_DENIED, INTERRUPTED, NO_TLS = 1045, 1317, 2026
A_YEAR = 31_536_000
END_SESSIONS_SECONDS = 20
# More than a job opens on one server, counting its earlier attempts.
SESSION_SLOTS = 200

SSL_MODES = {
    "disable": "DISABLED",
    "prefer": "PREFERRED",
    "require": "REQUIRED",
    "verify-ca": "VERIFY_CA",
    "verify-full": "VERIFY_IDENTITY",
}
SSL_FILES = {"sslrootcert": "ca", "sslcert": "cert", "sslkey": "key"}
INTEGERS = dict.fromkeys(
    [FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG], int
)

# Not strict, so that whatever the source holds is accepted. The checksums catch any change.
SQL_MODE = "NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION"
# A server's own settings must not stop the mover, hide a row or change how a value is read.
EXACT = {
    "character_set_client": "utf8mb4",
    "collation_connection": "utf8mb4_general_ci",
    "character_set_results": "binary",
    "time_zone": "'+00:00'",
    "timestamp": "DEFAULT",
    "autocommit": "1",
    "completion_type": "0",
    "sql_select_limit": str(2**64 - 1),
    "sql_big_selects": "1",
    "sql_safe_updates": "0",
    "sql_auto_is_null": "0",
    "sql_quote_show_create": "1",
    "wait_timeout": str(A_YEAR),
    "net_read_timeout": "3600",
    "net_write_timeout": "3600",
    "lock_wait_timeout": "60",
}
ON_MARIADB = {
    # Or a GRANT to an account that has just been dropped would create it, with no password.
    "sql_mode": f"'{SQL_MODE},NO_AUTO_CREATE_USER'",
    "max_statement_time": "0",
    "system_versioning_asof": "DEFAULT",
}
ON_MYSQL = {
    "sql_mode": f"'{SQL_MODE}'",
    "max_execution_time": "0",
    "information_schema_stats_expiry": "0",
    "show_gipk_in_create_table_and_information_schema": "1",
}


def ident(*parts: str) -> str:
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def literal(text: str) -> str:
    # Every session pins an SQL mode in which a backslash escapes.
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def named(column: str, name: str) -> str:
    """The plain comparison lets the server skip other databases, but it ignores letter case."""
    return f"{column} = {literal(name)} AND CAST({column} AS BINARY) = {literal(name)}"


def encode(text: str) -> bytes:
    """A definition may hold any bytes: a binary default, or a routine written in Latin-1."""
    return text.encode(errors="surrogateescape")


def decode(value: Any) -> Any:
    return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value


def code_of(error: EngineError) -> int | None:
    """The server's number for the error."""
    return error.__cause__.args[0] if isinstance(error.__cause__, MySQLdb.Error) else None


def tls_options(tls: Mapping[str, str]) -> dict[str, Any]:
    options: dict[str, Any] = {"ssl_mode": SSL_MODES[tls.get("sslmode", "prefer")]}
    if files := {key: tls[option] for option, key in SSL_FILES.items() if option in tls}:
        options["ssl"] = files
    return options


@contextmanager
def translated(server: str, doing: str = "") -> Iterator[None]:
    try:
        yield
    except MySQLdb.Error as error:
        cause = " ".join(str(error.args[-1]).split()).rstrip(".")
        # Some errors quote a row, or a statement that may hold a password.
        cause = re.sub(r"(?<=Duplicate entry )'.*'(?= for key)", "'...'", cause)
        if "IDENTIFIED" in cause or "account" in doing:
            cause = cause.partition(" near '")[0]
        raise EngineError(f'server "{server}"{doing and f", {doing}"}: {cause}.') from error


class Session:
    def __init__(self, server: str, connection: Any) -> None:
        self.server = server
        self.connection = connection
        self.id: int = connection.thread_id()
        # Our own descriptor: the driver may close its one, and the number may be reused.
        self._socket = socket.socket(fileno=os.dup(self._descriptor()))
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        # A host that vanishes is noticed within a minute.
        for option, value in {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 4}.items():
            if self._socket.family != socket.AF_UNIX and hasattr(socket, option):
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
        self.version: str = self.value("SELECT VERSION() LIMIT 1")
        self.is_mariadb = "MariaDB" in self.version

    def _descriptor(self) -> int:
        return int(self.connection.fileno())

    def _query(self, statement: bytes) -> Any:
        self.connection.query(statement)
        return self.connection.store_result()

    def pin(self) -> None:
        """Also the way back, after a statement that ran under an object's own settings."""
        self.set(EXACT | (ON_MARIADB if self.is_mariadb else ON_MYSQL))

    def set(self, settings: Mapping[str, object]) -> None:
        self.run("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()))

    def _execute(self, statement: str | bytes, doing: str) -> Any:
        sent, retries = encode(statement) if isinstance(statement, str) else statement, 20
        with translated(self.server, doing):
            while True:
                try:
                    return self._query(sent)
                except MySQLdb.OperationalError as error:
                    # Each statement is a transaction of its own, so the loser can simply retry.
                    if error.args[0] != DEADLOCK or not retries:
                        raise
                    retries -= 1

    def run(self, statement: str | bytes, doing: str = "") -> None:
        self._execute(statement, doing)

    def rows(self, query: str, doing: str = "") -> list[tuple[Any, ...]]:
        return [tuple(map(decode, row)) for row in self._execute(query, doing).fetch_row(0)]

    def records(self, query: str, doing: str = "") -> list[Any]:
        """Rows whose columns are attributes, in lower case and with _ for a space."""
        result = self._execute(query, doing)
        names = [column[0].lower().replace(" ", "_") for column in result.describe()]
        return [
            SimpleNamespace(**dict(zip(names, map(decode, row), strict=True)))
            for row in result.fetch_row(0)
        ]

    def column(self, query: str, doing: str = "") -> list[Any]:
        return [row[0] for row in self.rows(query, doing)]

    def value(self, query: str, doing: str = "") -> Any:
        return next(iter(self.column(query, doing)), None)

    def stream(self, query: str, at_once: int, doing: str) -> Iterator[tuple[Any, ...]]:
        """Undecoded rows, a few at a time. The session is of no use until they are all read."""
        with translated(self.server, doing):
            self.connection.query(encode(query))
            result = self.connection.use_result()
            while rows := result.fetch_row(at_once):
                yield rows

    def interrupt(self) -> None:
        # Unlike KILL, this also works when the server has hung.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        if self.connection.open:
            self.connection.close()
        self._socket.close()


S = TypeVar("S", bound=Session)


class Server:
    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        self.address = address
        self.name = address.name
        self.supervisor = supervisor
        self.sessions: list[Session] = []
        self.borrowing_admin = threading.Lock()

    def _open(self, login: Login, database: str) -> Session:
        tls = self.address.tls
        if tls.get("sslmode", "prefer") != "prefer":
            return self._open_with(tls, login, database)
        try:
            # MariaDB's client library would never try TLS with PREFERRED.
            return self._open_with({**tls, "sslmode": "require"}, login, database)
        except EngineError as error:
            if code_of(error) != NO_TLS:
                raise
            return self._open_with({"sslmode": "disable"}, login, database)

    def _open_with(self, tls: Mapping[str, str], login: Login, database: str) -> Session:
        with translated(self.name):
            connection = MySQLdb.connect(
                **self.endpoint,
                user=login.user,
                password=login.password or "",
                database=database,
                charset="utf8mb4",
                use_unicode=False,
                conv=INTEGERS,
                autocommit=True,
                multi_statements=False,
                # With this on, a server may ask the client for any file that it can read.
                local_infile=False,
                connect_timeout=10,
                **tls_options(tls),
            )
        return Session(self.name, connection)

    @property
    def endpoint(self) -> dict[str, Any]:
        host = self.address.host
        if host.startswith("/"):
            return {"unix_socket": host}
        # To the driver, "localhost" means the default socket, whatever the port.
        return {"host": "127.0.0.1" if host == "localhost" else host, "port": self.address.port}

    def try_login(self, login: Login, database: str = "") -> None:
        self._open(login, database).close()

    def connect(self, database: str = "") -> Session:
        return self.enlist(self._open(self.address.admin, database))

    def enlist(self, session: S) -> S:
        """Make a new session one of the job's."""
        self.sessions.append(session)
        session.pin()
        # Apart, because MySQL refuses it inside a transaction, where `pin` is called too.
        session.set({"explicit_defaults_for_timestamp": 1})
        session.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ WRITE")
        # MariaDB's client library goes on without TLS if the server has none, even when required.
        needs_tls = self.address.tls.get("sslmode") not in (None, "disable", "prefer")
        if needs_tls and not session.rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1]:
            raise EngineError(
                f'server "{self.name}" does not offer TLS. Turn it on there, or register the '
                "server with sslmode=disable."
            )
        if self.supervisor.token:
            # A session has no name. A named lock, which dies with it, marks it as this job's.
            slots = (f"WHEN GET_LOCK({lock}, 0) THEN 1" for lock in self._job_locks())
            session.run(f"DO CASE {' '.join(slots)} END")
        # After connecting, not before: recovery takes the lease and then ends our sessions, so
        # either this check fails or recovery sees this session.
        self.supervisor.check()
        return session

    def _job_locks(self) -> list[str]:
        return [f"'{RESERVED_PREFIX}{self.supervisor.token}-{n}'" for n in range(SESSION_SLOTS)]

    @cached_property
    def admin(self) -> Session:
        """Never reopened: a restart of the server must fail the job, as it may lose commits."""
        return self.connect()

    @property
    def is_mariadb(self) -> bool:
        return self.admin.is_mariadb

    @property
    def product(self) -> str:
        return "MariaDB" if self.is_mariadb else "MySQL"

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.admin.version)[:3]))

    @cached_property
    def settings(self) -> dict[str, str]:
        return dict(self.admin.rows("SHOW GLOBAL VARIABLES"))

    def databases(self) -> list[str]:
        return self.admin.column("SHOW DATABASES")

    def find(self, database: str) -> Any:
        query = f"SELECT * FROM information_schema.schemata WHERE {named('schema_name', database)}"
        return next(iter(self.admin.records(query)), None)

    def require(self, database: str) -> Any:
        if found := self.find(database):
            return found
        raise EngineError(
            f'database "{database}" does not exist on server "{self.name}", or the admin may not '
            "see it. Check its name, whose letter case matters."
        )

    def end_session(self, using: Session, session_id: int) -> None:
        """Does nothing if it has ended by itself, or is not the admin's to end."""
        try:
            using.run(f"KILL CONNECTION {session_id}")
        except EngineError as error:
            if code_of(error) not in (NO_SUCH_THREAD, NOT_YOUR_THREAD):
                raise

    def end_earlier_sessions(self) -> None:
        holders = "SELECT " + ", ".join(f"IS_USED_LOCK({lock})" for lock in self._job_locks())
        deadline = time.monotonic() + END_SESSIONS_SECONDS
        while alive := set(self.admin.rows(holders)[0]) - {None, *(s.id for s in self.sessions)}:
            if time.monotonic() > deadline:
                raise EngineError(
                    f'connection {min(alive)} on server "{self.name}" did not end within '
                    f"{END_SESSIONS_SECONDS} s. See what it is doing, end it, and try again."
                )
            for session_id in alive:
                self.end_session(self.admin, session_id)
            time.sleep(0.005)

    def interrupt(self) -> None:
        for session in list(self.sessions):
            session.interrupt()

    def close(self) -> None:
        while self.sessions:
            self.sessions.pop().close()
