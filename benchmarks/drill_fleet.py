"""What the drill runs on: the production set-up, two servers of each engine, and their tenants."""

import json
import secrets
import tempfile
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from cryptography.fernet import Fernet

from tests.beneficios import examples
from tests.support import bank, processes
from tests.support.mysql_servers import MariaDB
from tests.support.servers import Postgres, Redis

LEASE_SECONDS = 10
POLL_SECONDS = 0.2
# So that a copy lasts long enough to be killed in.
BALLAST = {
    "postgres": "SELECT n, repeat(md5(n::text), 4) FROM generate_series(1, 20000) n",
    "mariadb": "SELECT seq, repeat(md5(seq), 4) FROM seq_1_to_20000",
}
KEY = {"postgres": "bigserial PRIMARY KEY", "mariadb": "bigint AUTO_INCREMENT PRIMARY KEY"}
# In one process, because fifty would spend half a minute starting.
RUN_COMMANDS = """
import json, os
from django.core.management import call_command
for words in json.loads(os.environ["COMMANDS"]):
    call_command(*words)
"""
HOMES = "SELECT slug, name FROM tenancy_tenant JOIN tenancy_server s ON s.id = server_id"


@dataclass(frozen=True)
class Shop:
    """A tenant. Its database has the name of its slug."""

    slug: str
    engine: str

    @property
    def user(self) -> str:
        return f"{self.slug}_app"

    @property
    def servers(self) -> list[str]:
        """It starts on the first."""
        return [f"{self.engine}-1", f"{self.engine}-2"]


class Fleet:
    def __init__(self, stack: ExitStack, tenants: int) -> None:
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="xolo-drill-")))
        self.password = secrets.token_hex(8)
        self.shops = [Shop(f"shop{n}", list(KEY)[n % 2]) for n in range(tenants)]
        self.control = stack.enter_context(Postgres())
        # As in compose.yaml.
        self.redis = stack.enter_context(Redis("--appendonly", "yes", "--dir", str(self.folder)))
        self.servers: dict[str, Postgres | MariaDB] = {}
        for number in (1, 2):
            self.servers[f"postgres-{number}"] = stack.enter_context(
                Postgres(wal_level="logical", max_slot_wal_keep_size="1GB")
            )
            self.servers[f"mariadb-{number}"] = stack.enter_context(
                MariaDB(log_bin="binlog", binlog_format="ROW")
            )
        xolo: Any = processes.Xolo()  # type: ignore[no-untyped-call]
        self.xolo: Any = stack.enter_context(closing(xolo))
        inherited = self.xolo.environment.items()
        self.xolo.environment = {k: v for k, v in inherited if not k.startswith("XOLO_")} | {
            "XOLO_HOME": str(self.folder / "home"),
            "XOLO_DATABASE_URL": self.control.url(f"postgres:{self.control.password}"),
            "XOLO_REDIS_URL": self.redis.url,
            "XOLO_SECRET_KEY": secrets.token_urlsafe(50),
            "XOLO_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
            "XOLO_LEASE_SECONDS": str(LEASE_SECONDS),
        }
        self.keys = self._register()
        self.serve = xolo.serve("--workers", 2, "--job-workers", 1)
        self.port = int(self.serve.url.rpartition(":")[2])
        self.look_up_homes()
        stopping = threading.Event()
        stack.callback(stopping.set)
        threading.Thread(target=self._follow_homes, args=[stopping], daemon=True).start()

    def commands(self, commands: list[list[str]], **environment: str) -> str:
        done = self.xolo(
            "shell", "-v0", "-c", RUN_COMMANDS, COMMANDS=json.dumps(commands), **environment
        )
        return str(done.stdout)

    def _register(self) -> list[str]:
        """Returns the shops' resolver keys."""
        benefits = self.folder / "benefits.json"
        benefits.write_text(json.dumps(examples.document(examples.benefit())))  # type: ignore[no-untyped-call]
        commands, passwords = [["migrate"]], {"SHOP": self.password}
        for number, (name, server) in enumerate(self.servers.items()):
            passwords[variable := f"ADMIN_{number}"] = server.password
            commands += [
                ["servers", "add", name, "--url", server.url(), "--password-env", variable]
            ]
        for shop in self.shops:
            self._create_database(shop)
            where = ["--server", shop.servers[0], "--database", shop.slug]
            login = ["--user", shop.user, "--password-env", "SHOP"]
            commands += [["tenants", "adopt", shop.slug, *where, *login]]
            commands += [["benefits", "import", shop.slug, str(benefits)]]
        commands += [["benefits", "key", shop.slug] for shop in self.shops]
        return self.commands(commands, **passwords).splitlines()[-len(self.shops) :]

    def _create_database(self, shop: Shop) -> None:
        server = self.servers[shop.servers[0]]
        if isinstance(server, Postgres):
            server.sql(f"CREATE ROLE {shop.user} LOGIN PASSWORD '{self.password}'")
            server.sql(f"CREATE DATABASE {shop.slug} OWNER {shop.user}")
        else:
            server.sql(f"CREATE USER {shop.user} IDENTIFIED BY '{self.password}'")
            server.sql(f"CREATE DATABASE {shop.slug}; GRANT ALL ON {shop.slug}.* TO {shop.user}")
        for statement in (
            *(each.format(key=KEY[shop.engine]) for each in bank.SCHEMA),
            "CREATE TABLE ballast (id int PRIMARY KEY, filler text)",
            f"INSERT INTO ballast {BALLAST[shop.engine]}",
        ):
            server.sql(statement, shop.slug, user=shop.user, password=self.password)

    def look_up_homes(self) -> None:
        self.homes: dict[str, str] = dict(self.control.sql(HOMES))

    def _follow_homes(self, stopping: threading.Event) -> None:
        """As an application would: a little late, and not at all while the control is down."""
        while not stopping.wait(POLL_SECONDS):
            with suppress(psycopg.Error), self.control.connect() as connection:
                while not stopping.wait(POLL_SECONDS):
                    self.homes = dict(connection.execute(HOMES).fetchall())

    def home(self, shop: Shop) -> Postgres | MariaDB:
        return self.servers[self.homes[shop.slug]]

    def connect(self, shop: Shop) -> Any:
        try:
            return self.home(shop).connect(shop.slug, user=shop.user, password=self.password)
        except Exception:
            # Twenty clients that tried again at once would leave no CPU for the rest.
            time.sleep(POLL_SECONDS)
            raise
