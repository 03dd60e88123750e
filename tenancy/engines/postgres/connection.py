"""Sessions on one PostgreSQL server: opened under the lease, named after the job, interruptible."""

import os
import re
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar, cast

import psycopg
from psycopg.abc import Params
from psycopg.pq import TransactionStatus
from psycopg.rows import namedtuple_row

from tenancy.engines.base import RESERVED_PREFIX, Address, Login, Supervisor
from tenancy.errors import EngineError

# A database's or a role's own settings must not stop or redirect the mover.
UNHINDERED = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "default_transaction_read_only": "off",
    "default_transaction_isolation": "read committed",
    "standard_conforming_strings": "on",
    "client_min_messages": "error",
    "role": "none",
}
# Both servers must print and parse a value alike, and a hidden row must be an error.
EXACT = UNHINDERED | {
    "search_path": "pg_catalog",
    "row_security": "off",
    "extra_float_digits": "3",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "xmloption": "content",
    "array_nulls": "on",
    "quote_all_identifiers": "off",
    "transform_null_equals": "off",
    "check_function_bodies": "off",
    "default_tablespace": "",
    "synchronous_commit": "on",
    "jit": "off",
    # Read by catalog.py. Empty means the whole database.
    "xolo.schema": "",
}
# For sessions that can meet an application's locks.
IMPATIENT = EXACT | {"lock_timeout": "20s"}
# Nothing here has to be durable until the copy is published, which waits for all of it.
LOADING = EXACT | {
    "synchronous_commit": "off",
    "maintenance_work_mem": "256MB",
    # Or the copy reaches the disk all at once, at a checkpoint, and stalls everyone's commits.
    "backend_flush_after": "256kB",
}
# The rows of pg_stat_activity, without the joins that make it slow to plan.
ACTIVITY = "pg_stat_get_activity(NULL)"
NEWER_TIMEOUTS = {"idle_session_timeout": 14, "transaction_timeout": 17}
END_SESSIONS_SECONDS = 10

Fact = TypeVar("Fact")


def ident(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(text: str) -> str:
    # Every session pins standard_conforming_strings, so a backslash is an ordinary character.
    return "'" + text.replace("'", "''") + "'"


def startup_options(settings: Mapping[str, str]) -> str:
    return " ".join(
        "-c " + re.sub(r"[\s\\]", r"\\\g<0>", f"{name}={value}") for name, value in settings.items()
    )


@contextmanager
def translated(server: str, doing: str = "") -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        # The full text quotes the statement and the row, which may hold a secret.
        cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        raise EngineError(f'server "{server}"{doing and f", {doing}"}: {cause}.') from error


class Session:
    def __init__(self, server: str, connection: psycopg.Connection[Any]) -> None:
        self.server = server
        self.connection = connection
        self.pid = connection.info.backend_pid
        self.major = connection.info.server_version // 10000
        self.encoding = connection.info.encoding
        # Our own descriptor: libpq may close its one, and the number may be reused, at any time.
        self._socket = socket.socket(fileno=os.dup(connection.fileno()))
        self._plans: dict[str, str] = {}
        self._interrupted = False

    def run(self, statements: str | bytes, doing: str = "") -> None:
        """Several statements in one call are one transaction."""
        with translated(self.server, doing):
            self.connection.execute(statements)

    def rows(self, query: str, parameters: Params | None = None, doing: str = "") -> list[Any]:
        with translated(self.server, doing):
            return self.connection.execute(query, parameters).fetchall()

    def planned(self, query: str) -> str:
        """A statement that runs this query, which is planned only once in the session."""
        if query not in self._plans:
            name = f"xolo_{len(self._plans)}"
            self.run(f"PREPARE {name} AS {query}")
            self._plans[query] = name
        return f"EXECUTE {self._plans[query]}"

    def row(self, query: str, parameters: Params | None = None) -> Any:
        return next(iter(self.rows(query, parameters)), None)

    def column(self, query: str, parameters: Params | None = None) -> list[Any]:
        return [row[0] for row in self.rows(query, parameters)]

    def value(self, query: str, parameters: Params | None = None) -> Any:
        return next(iter(self.column(query, parameters)), None)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with translated(self.server), self.connection.transaction():
            yield

    def rename(self, application: str) -> bool:
        """False if the session is of no further use."""
        if self._interrupted or self.connection.info.transaction_status != TransactionStatus.IDLE:
            return False
        try:
            self.run(f"SET application_name = {literal(application)}")
        except EngineError:
            return False
        return True

    def interrupt(self) -> None:
        self._interrupted = True
        # Unlike a cancel request, this also works when the server has hung.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.connection.close()
        self._socket.close()


class Server:
    def __init__(self, address: Address, supervisor: Supervisor) -> None:
        self.address = address
        self.name = address.name
        self.supervisor = supervisor
        self._job_prefix = f"{RESERVED_PREFIX}{supervisor.token}-"
        self.application = self._job_prefix + supervisor.attempt if supervisor.token else "xolo"
        self._sessions: list[Session] = []

    def parameters(self, database: str, login: Login | None = None) -> dict[str, Any]:
        login = login or self.address.admin
        return {
            "host": self.address.host,
            "port": self.address.port,
            "dbname": database,
            "user": login.user,
            "password": login.password,
            "application_name": self.application,
            "connect_timeout": 10,
            # A host that vanishes is noticed within a minute.
            "keepalives_idle": 20,
            "keepalives_interval": 10,
            "keepalives_count": 4,
            **self.address.tls,
        }

    def connect(
        self,
        database: str,
        encoding: str = "UTF8",
        settings: Mapping[str, str] = EXACT,
        login: Login | None = None,
        replication: bool = False,
    ) -> Session:
        with translated(self.name):
            connection = psycopg.connect(
                **self.parameters(database, login),
                options=startup_options(settings),
                # A SQL_ASCII database holds any bytes, and Latin-1 carries any bytes unchanged.
                client_encoding="LATIN1" if encoding == "SQL_ASCII" else encoding,
                replication="database" if replication else None,
                autocommit=True,
                prepare_threshold=None,
                row_factory=namedtuple_row,
            )
        session = Session(self.name, connection)
        self._sessions.append(session)
        # After connecting, not before: recovery takes the lease and then ends our sessions, so
        # either this check fails or recovery sees this session.
        self.supervisor.check()
        if newer := [name for name, since in NEWER_TIMEOUTS.items() if session.major >= since]:
            session.run("".join(f"SET {timeout} = 0;" for timeout in newer))
        return session

    def test_login(self, database: str, login: Login) -> None:
        if login.password is not None:
            self.connect(database, settings={}, login=login).close()

    @cached_property
    def admin(self) -> Session:
        """Never reopened: a restart of the server must fail the job, as it may lose commits."""
        spares = self.supervisor.spares
        spare: Session | None = spares.take(self.address) if spares else None
        if spare:
            self._sessions.append(spare)
            if spare.rename(self.application):
                # As in `connect`: from here on, recovery can find this session by its name.
                self.supervisor.check()
                return spare
        return self.connect(self.address.path, settings=IMPATIENT)

    def remembered(self, name: str, find_out: Callable[[], Fact]) -> Fact:
        """For what can change only with the server's version."""
        if not (spares := self.supervisor.spares):
            return find_out()
        key = (self.address, self.admin.connection.info.server_version, name)
        if (fact := spares.recall(key)) is None:
            spares.remember(key, fact := find_out())
        return cast(Fact, fact)

    @cached_property
    def account(self) -> Any:
        return self.admin.row("SELECT * FROM pg_roles WHERE rolname = current_user")

    def find(self, database: str) -> Any:
        # As text too, because a `name` is cut at 63 bytes and could match another database.
        return self.admin.row(
            """SELECT *, pg_encoding_to_char(encoding) AS charset, pg_get_userbyid(datdba) AS owner
               FROM pg_database WHERE datname = %s::text::name AND datname::text = %s::text""",
            [database, database],
        )

    def require(self, database: str) -> Any:
        if found := self.find(database):
            return found
        raise EngineError(
            f'database "{database}" does not exist on server "{self.name}". '
            "Check its name, whose letter case matters."
        )

    def rename(self, database: str, new_name: str) -> None:
        self.admin.run(f"ALTER DATABASE {ident(database)} RENAME TO {ident(new_name)}")

    def allow_connections(self, database: str, allow: bool) -> None:
        self.admin.run(f"ALTER DATABASE {ident(database)} ALLOW_CONNECTIONS {allow}")

    def end_sessions(self, condition: str, parameters: Sequence[Any]) -> None:
        """End the matching sessions of pg_stat_activity, and wait until they are gone."""
        # Autovacuum has no user. PostgreSQL ends it by itself when it is in the way.
        matching = f"FROM {ACTIVITY} WHERE usesysid IS NOT NULL AND {condition}"
        deadline = time.monotonic() + END_SESSIONS_SECONDS
        while alive := self.admin.rows(
            f"SELECT pid, pg_terminate_backend(pid) {matching}", parameters, "ending a connection"
        ):
            if time.monotonic() > deadline:
                raise EngineError(
                    f'process {alive[0].pid} on server "{self.name}" did not end within '
                    f"{END_SESSIONS_SECONDS} s. See what it is doing, end it, and try again."
                )
            time.sleep(0.005)

    def evict(self, database_oid: int, sparing: Sequence[int] = ()) -> None:
        self.end_sessions("datid = %s AND pid <> ALL(%s)", [database_oid, list(sparing)])

    def end_earlier_sessions(self) -> None:
        self.end_sessions(
            "starts_with(application_name, %s) AND application_name <> %s",
            [self._job_prefix, self.application],
        )

    def interrupt(self) -> None:
        for session in list(self._sessions):
            session.interrupt()

    def close(self) -> None:
        spares, admin = self.supervisor.spares, self.__dict__.get("admin")
        # Under a name that no job's recovery looks for.
        if spares and admin in self._sessions and admin.rename("xolo"):
            self._sessions.remove(admin)
            spares.give(self.address, self.__dict__.pop("admin"))
        while self._sessions:
            self._sessions.pop().close()
