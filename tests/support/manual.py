"""The manual's code blocks, and a place to run them. docs/architecture.md explains the marks."""

import os
import re
import shlex
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property

from markdown_it import MarkdownIt

from tests.conftest import SETTINGS
from tests.support.mysql_servers import chosen_server
from tests.support.processes import ROOT, Process
from tests.support.servers import Postgres, Redis, free_port, system_postgres

MARK = re.compile(r"\s*<!--\s*(run|skip|file):\s*(.+?)\s*-->\s*", re.DOTALL)
PASSWORD = "the-manuals-password"
DATABASE_URL = re.compile(
    r"(?P<scheme>postgres|mysql|redis)(?:ql)?://(?:(?P<user>\w+)(?P<password>:[^@\s]+)?@)?"
    r"(?P<host>[\w.-]+\.example\.com)(?::\d+)?(?=(?:/(?P<database>\w+))?)"
)
CONSOLE = re.compile(r"https://xolo\.example\.com|(?:http://)?(?:localhost|127\.0\.0\.1):8000")
ADDRESS = re.compile(r"://(?:[^@/\s]+@)?([\w\[][^/\s'\"?]*)|((?:localhost|127\.0\.0\.1):\d+)")
CHANGES_THE_MACHINE = re.compile(r"\b(?:pip|apt|apt-get|docker|sudo|systemctl) |\bscripts/")

# `serve` returns once it answers, and nothing waits for a keyboard.
XOLO = """
case $1 in
serve)
    python {root}/manage.py "$@" --bind {address} --workers 1 --job-workers 1 &
    exec curl --retry 100 --retry-delay 1 --retry-connrefused {address}/readyz >/dev/null ;;
createsuperuser) set -- "$@" --noinput --username operator --email operator@example.com ;;
esac
exec python {root}/manage.py "$@"
"""


@dataclass
class Block:
    language: str
    text: str
    line: int
    skip: str = ""
    file: str = ""

    @property
    def benchmarks(self):
        """The arguments of `python -m`, if that is all that it runs and they are benchmarks."""
        lines = self.text.replace("\\\n", "").splitlines()
        if not all(line.startswith("python -m benchmarks.") for line in lines):
            return []
        return [shlex.split(line, comments=True)[2:] for line in lines]


def blocks_of(markdown):
    blocks, marks = [], {}
    for token in MarkdownIt().parse(markdown):
        if token.type == "fence":
            language = {"bash": "sh", "shell": "sh"}.get(token.info, token.info)
            blocks.append(Block(language, token.content, token.map[0] + 1, **marks))
            marks = {}
        elif token.type == "html_block" and (mark := MARK.fullmatch(token.content)):
            if mark[1] == "run":
                blocks.append(Block("hidden", mark[2], token.map[0] + 1))
            else:
                marks[mark[1]] = mark[2]
    return blocks


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page: blocks_of(page.read_text()) for page in PAGES}


def commands_in(blocks):
    shown = [b for b in blocks if b.language == "sh" and not (b.skip or b.file or b.benchmarks)]
    return [block for block in blocks if block in shown or block.language == "hidden"]


class Stage:
    """An empty folder, in which each host under example.com is a throwaway server."""

    def __init__(self, folder):
        self.folder, self.servers, self._exit = folder, {}, ExitStack()
        self.address = f"127.0.0.1:{free_port()}"

    def close(self):
        self._exit.close()

    @cached_property
    def programs(self):
        (programs := self.folder / ".bin").mkdir()
        root = shlex.quote(str(ROOT))
        xolo = XOLO.format(root=root, address=self.address)
        for file, script in {
            self.folder / "manage.py": xolo,
            programs / "xolo": xolo,
            programs / "xolo-migrate": 'exec xolo migrate_uuid "$@"',
            programs / "python": f'exec {shlex.quote(sys.executable)} "$@"',
            programs / "curl": 'PATH=${PATH#*:} exec curl --no-progress-meter --fail "$@"',
        }.items():
            file.write_text(f"#!/bin/sh\n{script}\n")
            file.chmod(0o755)
        return os.pathsep.join(map(str, [programs, system_postgres(), os.environ["PATH"]]))

    def server_for(self, url):
        scheme, user, database = url["scheme"], url["user"], url["database"]
        if (key := (scheme, url["host"])) not in self.servers:
            start = {
                "postgres": lambda: Postgres(**SETTINGS),
                "mysql": lambda: chosen_server(0),
                "redis": Redis,
            }
            self.servers[key] = self._exit.enter_context(start[scheme]())
        server = self.servers[key]
        if scheme == "postgres":
            verb = "ALTER" if user in server.roles() else "CREATE"
            server.sql(f"{verb} ROLE {user} SUPERUSER LOGIN PASSWORD '{PASSWORD}'")
            if database and database not in server.databases():
                server.sql(f"CREATE DATABASE {database} OWNER {user}")
        elif scheme == "mysql":
            server.sql(f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{PASSWORD}'")
            server.sql(f"GRANT ALL ON *.* TO {user} WITH GRANT OPTION")
            if database:
                server.sql(f"CREATE DATABASE IF NOT EXISTS {database}")
        return server

    def localized(self, text):
        def local_url(url):
            login = f"{url['user'] or ''}{f':{PASSWORD}' if url['password'] else ''}"
            return f"{url['scheme']}://{login and f'{login}@'}127.0.0.1:{self.server_for(url).port}"

        text = CONSOLE.sub(f"http://{self.address}", DATABASE_URL.sub(local_url, text))
        ours = {self.address, *(f"127.0.0.1:{server.port}" for server in self.servers.values())}
        foreign = {"".join(groups) for groups in ADDRESS.findall(text)} - ours
        assert not foreign, f"name a host under example.com instead of {foreign}"
        return text

    def script_for(self, block):
        assert not CHANGES_THE_MACHINE.search(block.text), f"line {block.line} needs a skip mark"
        # Under `set -e`, a failure before && or in the background would go unnoticed.
        text = re.sub(r"(serve\b.*) &$", r"\1", block.text.replace(" && ", "; "), flags=re.M)
        return f": block at line {block.line}\n{self.localized(text)}"

    def run(self, blocks):
        """In one shell, which stops at the first command that fails. Returns what it printed."""
        for block in blocks:
            if block.file:
                (self.folder / block.file).write_text(self.localized(block.text))
        script = "\n".join(map(self.script_for, commands_in(blocks)))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("XOLO", "DJANGO"))}
        passwords = ["PGPASSWORD", *re.findall(r"--password-env (\w+)", script)]
        environment = inherited | dict.fromkeys(passwords, PASSWORD)
        environment |= {
            "PATH": self.programs,
            "PYTHONPATH": str(ROOT),
            "XOLO_HOME": str(self.folder / "home"),
        }
        shell = Process(["bash", "-euxo", "pipefail", "-c", script], environment, self.folder)
        self._exit.callback(shell.kill)
        return shell.wait().stdout


def run_page(markdown, folder):
    with closing(Stage(folder)) as stage:
        return stage.run(blocks_of(markdown))
