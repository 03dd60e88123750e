"""The source's DDL, as pg_dump writes it, split into entries that can be run apart."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

from psycopg.conninfo import make_conninfo

from tenancy.engines.postgres.connection import EXACT, Server, startup_options
from tenancy.errors import EngineError

# Quoted text is matched only to be skipped, so that nothing inside a function's body, a comment or
# a name is taken for one of pg_dump's own lines.
TOKEN = re.compile(
    r"""
    '[^']*' | "[^"]*" | (?P<dollar>\$\w*\$) .*? (?P=dollar)
    | ^--\ Name:\ (?P<name>[^\n]*);\ Type:\ (?P<kind>[A-Z\ ]+);\ Schema:\ [^\n]*
    | ^(?P<placement>SET\ default_(?:tablespace|table_access_method))\ =\ (?:''|(?:"[^"]*")+);
    | ^(?P<verb>(?:RE)?SET)\ SESSION\ AUTHORIZATION
    | ^(?P<noise>--|\\|SET\ \w+\ =\ |SELECT\ pg_catalog\.set_config\('search_path',)[^\n]*
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
NAME = r'(?:"[^"]*")+'
DATABASE = re.compile(rf"""(?P<quoted>'[^']*'|{NAME})|DATABASE {NAME}""")
TABLE = re.compile(
    rf"(?:CREATE (?:UNIQUE )?INDEX {NAME} ON|ALTER TABLE) (?:ONLY )?(?P<table>{NAME}\.{NAME})"
    rf"(?:\s+ADD CONSTRAINT (?P<constraint>{NAME}))?"
)
# pg_dump sorts these after the data. Whatever follows the first of them may depend on it.
AFTER_DATA = {
    "ACL", "CHECK CONSTRAINT", "CONSTRAINT", "DEFAULT ACL", "EVENT TRIGGER", "FK CONSTRAINT",
    "INDEX", "INDEX ATTACH", "MATERIALIZED VIEW DATA", "POLICY", "PUBLICATION", "ROW SECURITY",
    "RULE", "STATISTICS", "TRIGGER",
}  # fmt: skip


@dataclass
class Entry:
    kind: str
    name: str
    sql: str = ""
    # The SET statements for the tablespace and the access method that it is created under.
    placement: str = ""

    @cached_property
    def table(self) -> str | None:
        """The quoted name of the table that an index or a constraint is on."""
        found = TABLE.match(self.sql)
        return found["table"] if found else None

    @property
    def constraint(self) -> str | None:
        found = TABLE.match(self.sql)
        return found["constraint"] if found else None


@dataclass
class Dump:
    create_options: str = ""
    # Run from the admin's database, because they name the database itself.
    ownership: str = ""
    properties: list[Entry] = field(default_factory=list)
    before_data: list[Entry] = field(default_factory=list)
    after_data: list[Entry] = field(default_factory=list)

    def add(self, entry: Entry) -> None:
        if entry.sql:
            late = self.after_data or entry.kind in AFTER_DATA
            (self.after_data if late else self.before_data).append(entry)


def split(script: str) -> Iterator[Entry]:
    entry, pieces, position = None, [], 0
    placement: dict[str, str] = {}
    for token in TOKEN.finditer(script):
        if not (token["kind"] or token["placement"] or token["verb"] or token["noise"]):
            continue
        pieces.append(script[position : token.start()])
        position = token.end()
        if token["verb"]:
            # Gives a grant the same grantor, and needs no superuser.
            pieces.append(f"{token['verb']} ROLE")
        elif token["placement"]:
            placement[token["placement"]] = token[0]
        elif token["kind"]:
            if entry:
                entry.sql = "".join(pieces).strip()
                yield entry
            entry, pieces = Entry(token["kind"], token["name"], "", "".join(placement.values())), []
    if entry:
        entry.sql = "".join([*pieces, script[position:]]).strip()
        yield entry


def parse(script: str, new_name: str, without: str = "") -> Dump:
    """`without` holds a job's random token, so it cannot occur in the tenant's own text."""
    dump = Dump()
    for entry in split(script):
        if without and without in entry.sql:
            continue
        names_database = entry.kind.startswith("DATABASE") or (
            entry.kind in ("ACL", "COMMENT", "SECURITY LABEL")
            and entry.name.startswith("DATABASE ")
        )
        if names_database:
            entry.sql = DATABASE.sub(
                lambda found: found["quoted"] or f'DATABASE "{new_name}"', entry.sql
            )
        if entry.kind == "DATABASE":
            create, _, dump.ownership = entry.sql.partition(";\n")
            # libc is the default, and before version 15 it cannot be said.
            options = create.partition(f'"{new_name}"')[2]
            dump.create_options = options.replace(" LOCALE_PROVIDER = libc", "")
        elif names_database:
            dump.properties.append(entry)
        elif not entry.sql.endswith("\"public\" IS 'standard public schema';"):
            dump.add(entry)
    return dump


@cache
def major_version(program: Path) -> int:
    printed = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    found = re.search(r"\) (\d+)", printed)
    return int(found[1]) if found else 0


def installed() -> Iterator[Path]:
    """Every pg_dump in `XOLO_PG_BIN` if that is set, else in the usual places."""
    if chosen := os.environ.get("XOLO_PG_BIN"):
        folders = [Path(folder) for folder in chosen.split(os.pathsep)]
    else:
        folders = [
            *Path("/usr/lib/postgresql").glob("*/bin"),
            *Path("/usr").glob("pgsql-*/bin"),
            *map(Path, os.get_exec_path()),
        ]
    return (folder / "pg_dump" for folder in folders if os.access(folder / "pg_dump", os.X_OK))


def choose_program(source_major: int, target_major: int) -> Path:
    """It must know the source. One that also is no newer than the target writes the safest DDL."""
    versions: dict[int, Path] = {}
    for program in installed():
        versions.setdefault(major_version(program), program)
        if target_major in versions and target_major >= source_major:
            break
    if usable := [major for major in versions if major >= source_major]:
        return versions[
            min(usable, key=lambda major: (major > target_major, abs(major - target_major)))
        ]
    found = (
        f"the newest pg_dump here is version {max(versions)}"
        if versions
        else "no pg_dump was found"
    )
    raise EngineError(
        f"{found}, and the source runs PostgreSQL {source_major}. Install the client of version "
        f"{source_major} or later where Xolo runs, or name its folder in XOLO_PG_BIN."
    )


def run_pg_dump(
    program: Path, server: Server, database: str, tablespaces: bool, *scope: str
) -> bytes:
    parameters = server.parameters(database)
    password = parameters.pop("password")
    done = subprocess.run(
        [
            program, *scope, "--section=pre-data", "--section=post-data", "--no-blobs",
            "--quote-all-identifiers", "--no-password", "--lock-wait-timeout=30s",
            *([] if tablespaces else ["--no-tablespaces"]),
            "--dbname", make_conninfo(options=startup_options(EXACT), **parameters),
        ],
        env={name: value for name, value in os.environ.items() if name != "PGCLIENTENCODING"}
        | ({"PGPASSWORD": password} if password else {}),
        capture_output=True,
        # Ctrl-C is the job's to handle.
        start_new_session=True,
    )  # fmt: skip
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise EngineError(f'pg_dump failed on server "{server.name}": {cause}')
    return done.stdout
