"""The production set-up for a fleet: PostgreSQL, Redis, and workers that share no folder."""

import os
import secrets
import sys
import tempfile
from pathlib import Path
from typing import Any, Self

from cryptography.fernet import Fernet

from tenancy.engines.base import Login
from tests.support.processes import Process
from tests.support.servers import Postgres, Redis, wait_for

CELERY = [sys.executable, "-m", "celery", "--quiet", "--app", "xolo.celery"]
WORKER = [*CELERY, "worker", "--without-mingle", "--without-gossip", "--without-heartbeat"]


class Production:
    def __init__(self, control: Postgres, redis: Redis, **variables: str) -> None:
        self.control, self.database = control, f"control_{secrets.token_hex(4)}"
        self.folder = tempfile.TemporaryDirectory()
        self.processes: list[Any] = []
        url = control.url(f"postgres:{control.password}", self.database)
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("XOLO_")} | {
            "DJANGO_SETTINGS_MODULE": "xolo.settings",
            "XOLO_DATABASE_URL": url,
            "XOLO_REDIS_URL": redis.url,
            "XOLO_SECRET_KEY": secrets.token_urlsafe(50),
            "XOLO_ENCRYPTION_KEYS": Fernet.generate_key().decode(),
            "CELERY_SKIP_CHECKS": "1",
            **variables,
        }

    def __enter__(self) -> Self:
        self.control.sql(f"CREATE DATABASE {self.database}")
        self.run("migrate")
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes:
            if process.popen.returncode is None:
                process.kill()
        self.folder.cleanup()

    def spawn(self, *command: str, **variables: str) -> Any:
        home = Path(self.folder.name, str(len(self.processes)))
        environment = self.environment | {"XOLO_HOME": str(home)} | variables
        self.processes.append(Process(command, environment))  # type: ignore[no-untyped-call]
        return self.processes[-1]

    def run(self, *arguments: str, **variables: str) -> Any:
        return self.spawn(sys.executable, "manage.py", *arguments, **variables).wait()

    def sql(self, statement: str) -> list[Any]:
        return self.control.sql(statement, self.database)

    def add_server(self, name: str, host: Postgres) -> None:
        options = ("--url", host.url(), "--password-env", "ADMIN")
        self.run("servers", "add", name, *options, ADMIN=host.password)

    def adopt(self, server: str, logins: dict[str, Login]) -> None:
        """Each with a login of its own, in one process."""
        calls = [
            f"adopt_tenant({name!r}, get_server({server!r}), {name!r}, "
            f"Login({login.user!r}, {login.password!r}))"
            for name, login in logins.items()
        ]
        imports = (
            "from tenancy.tenants import Login, adopt_tenant\n"
            "from tenancy.servers import get_server\n"
        )
        script = Path(self.folder.name, "adopt.py")
        script.write_text(imports + "\n".join(calls))
        self.run("shell", "-c", f"exec(open({str(script)!r}).read())")

    def start_worker(self, queue: str = "xolo-jobs") -> Any:
        """One process that takes jobs, with a folder of its own."""
        name = f"worker{len(self.processes)}@%h"
        worker = self.spawn(*WORKER, "--hostname", name, "--queues", queue, "-c", "1", "-l", "info")
        wait_for(lambda: "ready." in worker.stderr, 60)
        return worker

    def start_scheduler(self) -> None:
        self.spawn(*CELERY, "beat")
        self.start_worker("celery")
