"""Times a drain of many small tenants beside a shell loop of createdb and pg_dump | psql.

python -m benchmarks.fleet_drain
"""

import argparse
import os
import secrets
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from tenancy.engines.base import Login
from tests.support.production import Production
from tests.support.servers import Postgres, Redis

WORKLOAD = Path(__file__).parent / "workloads" / "helpdesk.sql"
# The programs themselves and not Debian's wrappers, one transaction, and no waiting for commits.
COPY = """
    PGPASSWORD=$TARGET_PASSWORD createdb -p $TARGET_PORT -O "$1" "$1" &&
    PGPASSWORD=$SOURCE_PASSWORD pg_dump -p $SOURCE_PORT "$1" |
    PGPASSWORD=$TARGET_PASSWORD psql -p $TARGET_PORT -Xq1 -v ON_ERROR_STOP=1 -o /dev/null "$1"
"""
LOOPS = {
    "loop": f'copy() {{ {COPY} }}; for name in "$@"; do copy "$name" || exit; done',
    "loop, 4 at once": f"printf '%s\\n' \"$@\" | xargs -P4 -n1 bash -o pipefail -c '{COPY}' -",
}

Logins = dict[str, Login]


def create_tenants(source: Postgres, count: int, alike: bool) -> Logins:
    """Each is built by its own user, as migrations would build it, and has rows of its own."""
    logins = {f"t{n:03}": Login(f"t{n:03}", secrets.token_hex(16)) for n in range(count)}

    def create(name: str) -> None:
        source.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{logins[name].password}'")
        source.sql(f"CREATE DATABASE {name} OWNER {name}")
        own_column = "" if alike else f"ALTER TABLE tags ADD {name} text;"
        source.sql(f"SET ROLE {name}; {WORKLOAD.read_text()} {own_column} ANALYZE", name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, logins))
    return logins


@contextmanager
def new_target(source: Postgres, logins: Logins) -> Iterator[Postgres]:
    with Postgres() as target:
        yield target
        for name in logins:
            if target.sql("SELECT count(*) FROM messages", name) != [(1500,)]:
                raise RuntimeError(f"{name} did not arrive")
            source.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def settle(*servers: Postgres) -> None:
    for server in servers:
        server.sql("CHECKPOINT")
    os.sync()


def loop(script: str, source: Postgres, logins: Logins) -> float:
    with new_target(source, logins) as target:
        # Not timed, though a drain does it as it goes.
        target.sql("".join(f"CREATE ROLE {name} LOGIN;" for name in logins))
        environment = os.environ | {
            "PATH": f"{source.programs}:{os.environ['PATH']}",
            "PGHOST": "127.0.0.1",
            "PGUSER": "postgres",
            "PGOPTIONS": "-c synchronous_commit=off -c jit=off",
            "SOURCE_PORT": str(source.port),
            "SOURCE_PASSWORD": source.password,
            "TARGET_PORT": str(target.port),
            "TARGET_PASSWORD": target.password,
        }
        settle(source, target)
        started = time.perf_counter()
        command = ["bash", "-o", "pipefail", "-c", script, "-", *logins]
        subprocess.run(command, env=environment, check=True)
        return time.perf_counter() - started


def drain(source: Postgres, logins: Logins, *options: str) -> float:
    with (
        new_target(source, logins) as target,
        Postgres() as control,
        Redis() as redis,
        Production(control, redis) as production,
    ):
        production.add_server("source", source)
        production.add_server("target", target)
        production.adopt("source", logins)
        for _ in range(2):
            production.start_worker()
        settle(source, target, control)
        with control.connect(production.database) as watching:
            started = time.perf_counter()
            production.run("servers", "drain", "source", "--background", *options)
            while (state := watching.execute("SELECT state FROM tenancy_batch").fetchall()) == [
                ("running",)
            ]:
                time.sleep(0.05)
            seconds = time.perf_counter() - started
        if state != [("succeeded",)]:
            raise RuntimeError(production.run("batches", "show", "1").stdout)
        return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--unlike", action="store_true", help="no two have the same schema")
    parser.add_argument("--parallel-loop", action="store_true", help="add this peer")
    options = parser.parse_args()
    with Postgres() as source:
        logins = create_tenants(source, options.tenants, alike=not options.unlike)
        contenders: dict[str, Callable[[Postgres, Logins], float]] = {"xolo": drain}
        for name in LOOPS if options.parallel_loop else ["loop"]:
            contenders[name] = partial(loop, LOOPS[name])
        samples = defaultdict(list)
        for _ in range(options.rounds):
            for name, contender in contenders.items():
                samples[name].append(contender(source, logins))
                print(f"  {name}: {samples[name][-1]:.1f} s", file=sys.stderr)
    for name, seconds in samples.items():
        each = ", ".join(f"{value:.1f}" for value in seconds)
        ratio = median(seconds) / median(samples["xolo"])
        print(f"{name}: {median(seconds):.1f} s ({each}), {ratio:.2f}x xolo's time")


if __name__ == "__main__":
    main()
