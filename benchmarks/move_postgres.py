"""Times `move_tenant` beside its peers, interleaved, on two throwaway servers.

python -m benchmarks.move_postgres shop small-tables huge-table large-values
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.move_peers import DATABASE, PEERS, analyse_and_verify, batched_insert, pgcopydb
from tests.support.mysql_servers import MariaDB
from tests.support.servers import Postgres

ROOT = Path(__file__).parent.parent
WORKLOADS = ROOT / "benchmarks" / "workloads"


class Xolo:
    def __init__(self, home: str, source: Postgres | MariaDB, target: Postgres | MariaDB) -> None:
        self.source = source
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith("XOLO_")}
        self.environment |= {
            "XOLO_HOME": home,
            "source": source.password,
            "target": target.password,
        }
        self.run("migrate")
        for name, server in (("source", source), ("target", target)):
            self.run("servers", "add", name, "--url", server.url(), "--password-env", name)

    def run(self, *arguments: str) -> tuple[str, float]:
        """Its output, and the peak memory in MB of its largest process."""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            command = [sys.executable, str(ROOT / "manage.py"), *arguments]
            process = subprocess.Popen(command, env=self.environment, stdout=output, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = status
            output.seek(0)
            errors.seek(0)
            if status:
                raise RuntimeError(errors.read())
            return output.read(), usage.ru_maxrss / 1024

    def measure(self) -> dict[str, float]:
        self.run("tenants", "adopt", "bench", "--server", "source", "--database", DATABASE)
        start_up = timed(partial(self.run, "tenants", "show", "bench"))
        started = time.perf_counter()
        printed, megabytes = self.run(
            "move_tenant", "bench", "--to", "target", "--drain-ms", "0", "--json"
        )
        seconds = time.perf_counter() - started
        self.run("tenants", "remove", "bench")
        self.reopen_source()
        pause = json.loads(printed)["pause_ms"] / 1000
        return {"xolo": seconds, "pause": pause, "start-up": start_up, "memory": megabytes}

    def reopen_source(self) -> None:
        self.source.sql(f"ALTER DATABASE {DATABASE} ALLOW_CONNECTIONS true")


def timed(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def reset(source: Postgres, target: Postgres) -> None:
    target.sql(f"DROP DATABASE IF EXISTS {DATABASE} WITH (FORCE)")
    for server in (source, target):
        server.sql("CHECKPOINT")


def compare(xolo: Xolo, source: Postgres, target: Postgres, options: argparse.Namespace) -> None:
    samples: dict[str, list[float]] = defaultdict(list)
    peers = {} if options.alone else PEERS
    for _ in range(options.rounds):
        reset(source, target)
        for name, value in xolo.measure().items():
            samples[name].append(value)
        for name, peer in peers.items():
            reset(source, target)
            copying = timed(partial(peer, source, target))
            checking = timed(partial(analyse_and_verify, source, target, analysed=peer is pgcopydb))
            samples[name].append(copying)
            samples[f"{name}, verified"].append(copying + checking)
    ours = report(samples, peers)
    if options.batched_insert:
        reset(source, target)
        seconds = timed(partial(batched_insert, source, target))
        print(f"  batched INSERT, once, unverified: {seconds:.1f} s ({seconds / ours:.1f}x)")


def report(samples: dict[str, list[float]], peers: Iterable[str]) -> float:
    """Returns Xolo's time."""
    middle = {name: median(values) for name, values in samples.items()}
    ours = middle["xolo"]
    print(
        f"  xolo: {ours:.2f} s ({min(samples['xolo']):.2f} to {max(samples['xolo']):.2f}), "
        f"of which start-up {middle['start-up']:.2f} s; tenant paused {middle['pause']:.2f} s; "
        f"peak memory {max(samples['memory']):.0f} MB"
    )
    for name in peers:
        alone, verified = middle[name], middle[f"{name}, verified"]
        print(
            f"  {name}: {alone:.2f} s ({alone / ours:.2f}x xolo's time); "
            f"analysed and verified {verified:.2f} s ({verified / ours:.2f}x)"
        )
    return ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="+",
        help="names from benchmarks/workloads, or SQL files joined by commas",
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    parser.add_argument("--batched-insert", action="store_true", help="add this slow peer")
    options = parser.parse_args()
    with Postgres() as source, Postgres() as target, tempfile.TemporaryDirectory() as home:
        xolo = Xolo(home, source, target)
        for workload in options.workloads:
            files = workload.split(",") if ".sql" in workload else [WORKLOADS / f"{workload}.sql"]
            source.sql(f"CREATE DATABASE {DATABASE}")
            for file in files:
                source.psql(f"\\set scale {options.scale}\n{Path(file).read_text()}", DATABASE)
            [(size,)] = source.sql(f"SELECT pg_size_pretty(pg_database_size('{DATABASE}'))")
            print(f"{workload} ({size}), median of {options.rounds}:", flush=True)
            compare(xolo, source, target, options)
            source.sql(f"DROP DATABASE {DATABASE} WITH (FORCE)")


if __name__ == "__main__":
    main()
