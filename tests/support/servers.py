"""Throwaway PostgreSQL and Redis servers on free loopback ports, for tests and benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

import psycopg
import redis

T = TypeVar("T")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_for(condition: Callable[[], T], seconds: float = 30) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} stayed false for {seconds} s")
        time.sleep(0.02)
    return result


def system_postgres() -> Path:
    """The folder of the system's PostgreSQL programs; Debian keeps them off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        raise RuntimeError("PostgreSQL's initdb was not found. Run scripts/test.")
    return Path(initdb).resolve().parent


class Postgres:
    """A server that asks every role for its password, as a real one does."""

    def __init__(self, programs: Path | None = None, **settings: str) -> None:
        self.programs = programs or system_postgres()
        self.port = free_port()
        self.password = f"admin-{secrets.token_hex(8)}"
        self.folder = Path(tempfile.mkdtemp(prefix="xolo-pg-"))
        self.data = self.folder / "data"
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        password_file = self.folder / "password"
        password_file.write_text(self.password)
        if self._user:
            shutil.chown(self.folder, self._user)
        self.run(
            "initdb", "-D", self.data, "-U", "postgres", "--pwfile", password_file,
            "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync",
        )  # fmt: skip
        self.configure(
            port=str(self.port),
            listen_addresses="127.0.0.1",
            unix_socket_directories="",
            max_prepared_transactions="5",
        )
        self.configure(**settings)

    def configure(self, **settings: str) -> None:
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def run(self, program: str, *arguments: str | Path) -> None:
        subprocess.run(
            [self.programs / program, *arguments],
            user=self._user,
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    @property
    def running(self) -> bool:
        return (self.data / "postmaster.pid").exists()

    def start(self) -> None:
        if not self.running:
            self.run("pg_ctl", "-D", self.data, "-l", self.folder / "log", "-w", "start")

    def crash(self) -> None:
        if self.running:
            self.run("pg_ctl", "-D", self.data, "-m", "immediate", "-w", "stop")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, user: str = "postgres", database: str = "postgres") -> str:
        return f"postgres://{user}@127.0.0.1:{self.port}/{database}"

    def connect(self, database: str = "postgres", **overrides: Any) -> psycopg.Connection[Any]:
        login: dict[str, Any] = {"user": "postgres", "password": self.password} | overrides
        return psycopg.connect(
            host="127.0.0.1", port=self.port, dbname=database, autocommit=True, **login
        )

    def sql(self, statement: str, database: str = "postgres", **overrides: Any) -> list[Any]:
        with self.connect(database, **overrides) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def databases(self) -> set[str]:
        return {name for (name,) in self.sql("SELECT datname FROM pg_database")}

    def drop_databases(self, prefix: str) -> None:
        """As far as it can: a test may have left the server down, or a slot in a database."""
        with suppress(psycopg.Error), self.connect() as connection:
            listing = "SELECT quote_ident(datname) FROM pg_database WHERE starts_with(datname, %s)"
            for (name,) in connection.execute(listing, [prefix]).fetchall():
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def roles(self) -> set[str]:
        return {name for (name,) in self.sql("SELECT rolname FROM pg_roles")}

    def psql(self, script: str, database: str = "postgres") -> str:
        """Run a script as psql would, for those that hold COPY data or must print as psql does."""
        done = subprocess.run(
            [self.programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", self.url()],
            input=f'\\connect "{database}"\n{script}',
            env=os.environ | {"PGPASSWORD": self.password},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout


class Redis:
    def __init__(self, *options: str) -> None:
        self.options = ["--save", "", *options]
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def _answers(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def client(self) -> redis.Redis:
        return redis.Redis.from_url(self.url)

    def __enter__(self) -> Self:
        self.process = subprocess.Popen(
            ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), *self.options],
            stdout=subprocess.DEVNULL,
            cwd=tempfile.gettempdir(),
        )
        wait_for(self._answers)
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
