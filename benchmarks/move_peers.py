"""What an operator would use instead of Xolo to copy a PostgreSQL database, each at its best."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from psycopg.types.json import Jsonb

from tests.support.servers import Postgres

DATABASE = "bench"
# The settings that Xolo gives its own sessions.
TUNING = "-c synchronous_commit=off -c maintenance_work_mem=256MB"
TABLES = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND oid >= 16384"


def shell(source: Postgres, target: Postgres, script: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        passwords = Path(scratch, "pgpass")
        passwords.touch(0o600)
        passwords.write_text("".join(f"*:{s.port}:*:*:{s.password}\n" for s in (source, target)))
        environment = os.environ | {
            "PATH": f"{source.programs}{os.pathsep}{os.environ['PATH']}",
            "PGPASSFILE": str(passwords),
            "PGOPTIONS": TUNING,
            "SOURCE": source.url(database=DATABASE),
            "TARGET": target.url(database=DATABASE),
        }
        environment.pop("PGPASSWORD", None)
        target.sql(f"CREATE DATABASE {DATABASE}")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            env=environment,
            cwd=scratch,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-2000:])


def pgcopydb(source: Postgres, target: Postgres) -> None:
    shell(
        source,
        target,
        'pgcopydb clone --source "$SOURCE" --target "$TARGET" --dir "$PWD/work" '
        "--table-jobs 2 --index-jobs 2",
    )


def dump_and_restore(source: Postgres, target: Postgres) -> None:
    shell(
        source,
        target,
        'pg_dump -Fd -j2 -Z0 --no-sync -f dump "$SOURCE"; pg_restore -j2 -d "$TARGET" dump',
    )


def dump_to_psql(source: Postgres, target: Postgres) -> None:
    shell(source, target, 'pg_dump "$SOURCE" | psql -Xq -v ON_ERROR_STOP=1 "$TARGET"')


def batched_insert(source: Postgres, target: Postgres) -> None:
    """The portable way: the whole schema first, then 1,000-row INSERTs in key order."""
    shell(source, target, 'pg_dump -s "$SOURCE" | psql -Xq -v ON_ERROR_STOP=1 "$TARGET"')
    with source.connect(DATABASE) as reader, target.connect(DATABASE, options=TUNING) as writer:
        # In the workloads, a table is created after those that it refers to.
        for (table,) in reader.execute(f"{TABLES} ORDER BY pg_class.oid").fetchall():
            last = 0
            page = f"SELECT * FROM {table} WHERE id > %s ORDER BY id LIMIT 1000"
            while rows := reader.execute(page, [last]).fetchall():
                marks = ", ".join([f"({', '.join(['%s'] * len(rows[0]))})"] * len(rows))
                values = [Jsonb(v) if isinstance(v, dict) else v for row in rows for v in row]
                writer.execute(f"INSERT INTO {table} VALUES {marks}", values)
                last = rows[-1][0]


def analyse_and_verify(source: Postgres, target: Postgres, analysed: bool) -> None:
    """What makes a copy the same job as a move. The three parts run at once."""

    def hashes(server: Postgres) -> dict[str, object]:
        with server.connect(DATABASE) as connection:
            return {
                table: connection.execute(
                    f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM ONLY {table} t"
                ).fetchone()
                for (table,) in connection.execute(TABLES).fetchall()
            }

    with ThreadPoolExecutor() as threads:
        analysis = None if analysed else threads.submit(target.sql, "ANALYZE", DATABASE)
        before, after = threads.map(hashes, (source, target))
        if analysis:
            analysis.result()
    if before != after:
        raise RuntimeError("the peer's copy differs from its source")


PEERS: dict[str, Callable[[Postgres, Postgres], None]] = {
    "pgcopydb clone": pgcopydb,
    "pg_dump -j2 + pg_restore -j2": dump_and_restore,
    "pg_dump | psql": dump_to_psql,
}
