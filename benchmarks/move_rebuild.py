"""Times `move_tenant --rebuild` beside plain 1,000-row INSERT batches, on the shop workload.

python -m benchmarks.move_rebuild
"""

import argparse
import shlex
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.move_peers import DATABASE, batched_insert, shell
from benchmarks.move_postgres import WORKLOADS, Xolo, reset, timed
from tests.support.servers import Postgres

# Stands for the tenant's migration tool: it creates the tables with all their indexes and keys.
MIGRATE = """
import os, sys, psycopg
with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
    connection.execute("".join(line for line in open(sys.argv[1]) if line[0] != "\\\\"))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    options = parser.parse_args()
    with Postgres() as source, Postgres() as target, tempfile.TemporaryDirectory() as home:
        xolo, schema = Xolo(home, source, target), Path(home, "schema.sql")
        source.sql(f"CREATE ROLE app LOGIN PASSWORD '{source.password}'")
        source.sql(f"CREATE DATABASE {DATABASE} OWNER app")
        workload = (WORKLOADS / "shop.sql").read_text()
        source.psql(f"SET ROLE app;\n\\set scale {options.scale:g}\n{workload}", DATABASE)
        shell(source, target, f'pg_dump -sO -f {schema} "$SOURCE"')
        target.sql("CREATE ROLE app")

        if not options.alone:
            reset(source, target)
            peer = timed(partial(batched_insert, source, target))
        reset(source, target)
        target.sql("DROP ROLE app")
        command = shlex.join([sys.executable, "-c", MIGRATE, str(schema)])
        xolo.environment["XOLO_TENANT_MIGRATE_COMMAND"] = command
        login = ("--user", "app", "--password-env", "source")
        xolo.run("tenants", "adopt", "bench", "--server", "source", "--database", DATABASE, *login)
        move = ("move_tenant", "bench", "--to", "target", "--rebuild", "--drain-ms", "0")
        memory: list[float] = []
        ours = timed(lambda: memory.append(xolo.run(*move)[1]))
        print(f"xolo --rebuild, verified: {ours:.1f} s; peak memory {memory[0]:.0f} MB")
        if not options.alone:
            print(f"batched INSERT, unverified: {peer:.1f} s ({peer / ours:.1f}x)")


if __name__ == "__main__":
    main()
