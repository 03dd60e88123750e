"""Throwaway MariaDB and MySQL servers on free loopback ports, for tests and benchmarks."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

import MySQLdb

from tests.support.servers import free_port, wait_for

# Small and careless about the disk: a test kills the process, never the machine.
QUICK = {
    "innodb_flush_log_at_trx_commit": "2",
    "innodb_doublewrite": "0",
    "innodb_flush_method": "nosync",
    # MariaDB's, for its table and trigger files. "loose" lets MySQL pass over it.
    "loose_debug_no_sync": "1",
    "performance_schema": "0",
    "max_allowed_packet": "16M",
    "local_infile": "0",
    "log_bin": "binlog",
    "binlog_format": "ROW",
    "sync_binlog": "0",
}


def program(name: str) -> str:
    if found := shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin"):
        return found
    raise RuntimeError(f"MariaDB's {name} was not found. Run scripts/test.")


class MariaDB:
    """A server whose only administrator is root, with a password, over TCP."""

    is_mariadb = True

    def __init__(self, **settings: str) -> None:
        self.port = free_port()
        self.password = f"admin-{secrets.token_hex(8)}"
        self.folder = Path(tempfile.mkdtemp(prefix="xolo-mysql-"))
        self.process: subprocess.Popen[bytes] | None = None
        # Servers that share a temporary folder delete each other's files when they start.
        self.storage = ["--no-defaults", f"--datadir={self.folder}/data", f"--tmpdir={self.folder}"]
        if os.geteuid() == 0:
            self.storage.append("--user=root")
        self.settings = settings
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS root@'%' IDENTIFIED BY '{self.password}';\n"
            "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n"
            "DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n"
        )
        subprocess.run(self.installer(), check=True, capture_output=True)

    def installer(self) -> list[str]:
        return [program("mariadb-install-db"), *self.storage, "--skip-test-db"]

    def daemon(self) -> list[str]:
        return [program("mariadbd"), *self.storage, "--character-set-server=utf8mb4"]

    def start(self) -> None:
        if self.process:
            return
        options = {
            "port": str(self.port),
            "bind_address": "127.0.0.1",
            "socket": f"{self.folder}/socket",
            "init_file": f"{self.folder}/init.sql",
            "skip_name_resolve": "1",
        } | self.settings
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self.daemon(), *(f"--{name}={value}" for name, value in options.items())],
                stdout=log,
                stderr=log,
            )
        wait_for(self._answers, 60)

    def _answers(self) -> bool:
        if not self.process or self.process.poll() is not None:
            raise RuntimeError((self.folder / "log").read_text())
        with suppress(MySQLdb.OperationalError), closing(self.connect()):
            return True
        return False

    def crash(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, user: str = "root") -> str:
        return f"mysql://{user}@127.0.0.1:{self.port}"

    def connect(self, database: str = "", **overrides: Any) -> Any:
        login: dict[str, Any] = {"user": "root", "password": self.password} | overrides
        return MySQLdb.connect(
            host="127.0.0.1",
            port=self.port,
            database=database,
            charset="utf8mb4",
            autocommit=True,
            **login,
        )

    def sql(self, statements: str | bytes, database: str = "", **overrides: Any) -> list[Any]:
        """The rows of all the statements."""
        with closing(self.connect(database, **overrides)) as connection:
            cursor = connection.cursor()
            cursor.execute(statements)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                rows += cursor.fetchall()
            return rows

    def databases(self) -> set[str]:
        return {name for (name,) in self.sql("SHOW DATABASES")}

    def accounts(self) -> set[str]:
        return {name for (name,) in self.sql("SELECT CONCAT(user, '@', host) FROM mysql.user")}

    def script(self, script: str, database: str = "") -> str:
        """Run a script in the command-line client, which knows DELIMITER, and return its output."""
        return self._run_client("mariadb", ["-NBrc", database], script)

    def dump(self, database: str) -> list[str]:
        """An independent witness of the schema and the rows."""
        options = ["--compact", "--hex-blob", "--routines", "--events", "--no-tablespaces"]
        script = self._run_client("mariadb-dump", [*options, "--max-allowed-packet=1G", database])
        # Sorted, because MySQL lists triggers by age.
        return sorted(script.splitlines())

    def _run_client(self, name: str, arguments: list[str], script: str = "") -> str:
        login = ["-h127.0.0.1", f"-P{self.port}", "-uroot", "--default-character-set=utf8mb4"]
        done = subprocess.run(
            [program(name), "--no-defaults", *login, *arguments],
            input=script,
            env=os.environ | {"MYSQL_PWD": self.password},
            capture_output=True,
            errors="surrogateescape",
        )
        if done.returncode:
            raise RuntimeError(done.stderr)
        return done.stdout


class MySQL(MariaDB):
    """As it ships: the binary log is on, `local_infile` is off, and passwords are SHA-2."""

    is_mariadb = False

    def __init__(self, programs: Path, **settings: str) -> None:
        self.programs = programs
        super().__init__(mysqlx="0", **settings)

    def installer(self) -> list[str]:
        return [*self.daemon(), "--initialize-insecure"]

    def daemon(self) -> list[str]:
        return [str(self.programs / "mysqld"), *self.storage]


def products() -> list[str]:
    """What the servers "one" and "two" run."""
    default = "mysql,mysql" if os.environ.get("XOLO_TEST_MYSQL") else "mariadb,mariadb"
    return os.environ.get("XOLO_TEST_MYSQL_PAIR", default).split(",")


def chosen_server(number: int, **settings: str) -> MariaDB:
    if products()[number] == "mysql":
        return MySQL(Path(os.environ["XOLO_TEST_MYSQL"]), **QUICK | settings)
    return MariaDB(**QUICK | settings)
