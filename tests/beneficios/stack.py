"""The production set-up on throwaway servers: `serve`, Redis, and two PostgreSQL servers."""

import json
import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from cryptography.fernet import Fernet

from tests.beneficios.load import Connection, http_request
from tests.support.processes import Xolo
from tests.support.servers import Postgres, Redis, wait_for

LOG_IN = """
from django.test import Client
client = Client()
client.force_login(User.objects.create_superuser("operator"))
print(client.cookies["sessionid"].value)
"""


def children(pid: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = status.read_text().rpartition(")")[2].split()[:2]
            if int(parent) == pid and state != "Z":
                found.append(int(status.parent.name))
    return found


@contextmanager
def frozen(pid: int) -> Iterator[None]:
    """A server that has hung: its sockets stay open, and nothing answers."""
    os.kill(pid, signal.SIGSTOP)
    family = [pid, *children(pid)]
    try:
        signal_each(family, signal.SIGSTOP)
        yield
    finally:
        signal_each(family, signal.SIGCONT)


def signal_each(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Stack:
    def __init__(self, **settings: str) -> None:
        self.settings = settings
        self.server: Any = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="xolo-stack-")))
            self.control = stack.enter_context(Postgres(fsync="off"))
            self.tenants = stack.enter_context(Postgres(fsync="off"))
            self.redis = stack.enter_context(Redis())
            self.xolo: Any = stack.enter_context(closing(Xolo()))
            inherited = self.xolo.environment.items()
            self.xolo.environment = {k: v for k, v in inherited if not k.startswith("XOLO_")} | {
                "XOLO_HOME": str(self.home),
                "XOLO_DATABASE_URL": self.control.url(f"postgres:{self.control.password}"),
                "XOLO_REDIS_URL": self.redis.url,
                "XOLO_SECRET_KEY": Fernet.generate_key().decode(),
                "XOLO_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
                **self.settings,
            }
            self.xolo("migrate")
            self.add_server("one", self.tenants)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def add_server(self, name: str, server: Postgres) -> None:
        options = ["--url", server.url(), "--password-env", "PASSWORD"]
        self.xolo("servers", "add", name, *options, PASSWORD=server.password)

    def open_shop(self, slug: str, document: object) -> str:
        """Returns its key."""
        (file := self.home / f"{slug}.json").write_text(json.dumps(document))
        self.xolo("tenants", "create", slug, "--server", "one")
        self.xolo("benefits", "import", slug, file)
        return str(self.xolo("benefits", "key", slug).stdout.strip())

    def token(self, *scopes: str) -> str:
        options = [f"--scope={scope}" for scope in scopes]
        return str(self.xolo("tokens", "create", "tool", *options).stdout.strip())

    def serve(self, workers: int, **settings: str) -> None:
        self.server = self.xolo.serve("--workers", workers, "--job-workers", 1, **settings)
        self.port = int(self.server.url.rpartition(":")[2])

    def stop(self) -> None:
        self.server.signal(signal.SIGTERM)
        self.server.wait()

    def process(self, word: str) -> int:
        """The child of `serve` that has this in its command line."""
        started = children(self.server.pid)
        return next(pid for pid in started if word in Path(f"/proc/{pid}/cmdline").read_text())

    def web_workers(self) -> list[int]:
        return children(self.process("gunicorn"))

    def call(self, path: str, key: str = "", body: object = None) -> tuple[int, bytes]:
        content = None if body is None else json.dumps(body).encode()
        with closing(Connection(self.port)) as connection:
            return connection.exchange(http_request(path, key, content))

    @cached_property
    def session(self) -> str:
        return str(self.xolo("shell", "--verbosity=0", "-c", LOG_IN).stdout.strip())

    def console_request(self, path: str) -> bytes:
        headers = f"Host: localhost\r\nCookie: sessionid={self.session}"
        return f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode()

    def metrics(self, token: str) -> dict[str, float]:
        status, text = self.call("/metrics", token)
        assert status == 200, text
        samples = (line.split() for line in text.decode().splitlines() if line[0] != "#")
        return {name: float(value) for name, value in samples}

    def balance(self) -> dict[str, int]:
        return dict(self.xolo("benefits", "balance", "--json").json())

    def settled(self, answered: int, seconds: float = 90) -> dict[str, int]:
        """The balance, once it covers that many answers and nothing is pending."""
        query = """SELECT coalesce(sum(numbered + dropped), 0) >= %s
                      AND coalesce(sum(numbered - departed + awaited), 0) = 0
                      AND NOT EXISTS (SELECT FROM beneficios_pendingbatch)
                   FROM beneficios_auditsource"""
        with self.control.connect() as connection:
            wait_for(lambda: connection.execute(query, [answered]).fetchall()[0][0], seconds)
        return self.balance()

    @contextmanager
    def outage(self, name: str, how: str) -> Iterator[None]:
        """Of "control", "tenants" or "redis", which is "stopped" or "hung"."""
        server = getattr(self, name)
        if how == "hung" and name == "redis":
            with frozen(server.process.pid):
                yield
        elif how == "hung":
            with frozen(int((server.data / "postmaster.pid").read_text().split()[0])):
                yield
        else:
            server.__exit__() if name == "redis" else server.crash()
            try:
                yield
            finally:
                server.__enter__()
