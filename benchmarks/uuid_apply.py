"""Times `migrate_uuid apply` beside the plain method, interleaved, each on a fresh copy.

python -m benchmarks.uuid_apply sqlite postgres
python -m benchmarks.uuid_apply sqlite postgres --alone --events 3000000
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from benchmarks.uuid_workload import Size, add_size, size_from
from migrator.stores.dsn import VARIABLE
from tests.support.servers import Postgres

ROOT = Path(__file__).parent.parent
COMMANDS = {
    "diagnose": ["manage.py", "migrate_uuid", "diagnose"],
    "apply": ["manage.py", "migrate_uuid", "apply", "-writers-stopped"],
    "baseline": ["-m", "benchmarks.uuid_baseline"],
}


def measure(arguments: list[str], dsn: str) -> tuple[float, float]:
    """The seconds that the whole process took, and its peak memory in MB."""
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=ROOT,
            env=os.environ | {VARIABLE: dsn},
            stdout=output,
            stderr=output,
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(output.read())
        return time.perf_counter() - started, usage.ru_maxrss / 1024


def generate(dsn: str, size: Size) -> None:
    # In another process: Linux counts a parent's memory in its child's peak.
    flags = [f"--{name}={value}" for name, value in vars(size).items()]
    measure(["-m", "benchmarks.uuid_workload", *flags], dsn)


@contextmanager
def sqlite(size: Size) -> Iterator[Callable[[], str]]:
    with tempfile.TemporaryDirectory() as folder:
        original, copy = f"{folder}/original.sqlite", f"{folder}/copy.sqlite"
        generate(original, size)
        with closing(sqlite3.connect(original)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")

        def fresh_copy() -> str:
            shutil.copy(original, copy)
            os.sync()
            return copy

        yield fresh_copy


@contextmanager
def postgres(size: Size) -> Iterator[Callable[[], str]]:
    with Postgres(shared_buffers="1GB", max_wal_size="8GB") as server:
        address = f"host=127.0.0.1 port={server.port} user=postgres password={server.password}"
        server.sql("CREATE DATABASE original")
        generate(f"{address} dbname=original", size)
        server.sql("VACUUM ANALYZE", "original")

        def fresh_copy() -> str:
            server.sql("DROP DATABASE IF EXISTS copy WITH (FORCE)")
            server.sql("CREATE DATABASE copy TEMPLATE original")
            server.sql("CHECKPOINT")
            return f"{address} dbname=copy"

        yield fresh_copy


def main() -> None:
    engines = {"sqlite": sqlite, "postgres": postgres}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engines", nargs="+", choices=engines)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the baseline out")
    add_size(parser)
    options = parser.parse_args()
    size = size_from(options)
    for engine in options.engines:
        samples = defaultdict(list)
        with engines[engine](size) as fresh_copy:
            for _ in range(options.rounds):
                dsn = fresh_copy()
                for name in ("diagnose", "apply"):
                    samples[name].append(measure(COMMANDS[name], dsn))
                if not options.alone:
                    samples["baseline"].append(measure(COMMANDS["baseline"], fresh_copy()))
        print(f"{engine}, {size}, median of {options.rounds}:")
        ours = median(seconds for seconds, _ in samples["apply"])
        for name, measured in samples.items():
            seconds, memory = zip(*measured, strict=True)
            print(
                f"  {name}: {median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f}), "
                f"{median(seconds) / ours:.2f}x apply's time; peak memory {max(memory):.0f} MB",
                flush=True,
            )


if __name__ == "__main__":
    main()
