"""Times `move_tenant` beside its peers, interleaved, on two throwaway MariaDB servers.

python -m benchmarks.move_mysql shop small-tables
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.move_peers import DATABASE
from benchmarks.move_postgres import WORKLOADS, Xolo, report, timed
from tests.support.mysql_servers import MariaDB
from tests.support.servers import wait_for

# The peers fill indexes row by row, and are far slower when those do not fit in memory.
# As they ship, the servers also write out only 200 pages a second between runs.
ROOMY = {
    "innodb_buffer_pool_size": "2G",
    "innodb_log_file_size": "1G",
    "innodb_io_capacity": "20000",
    "innodb_io_capacity_max": "40000",
}
# With --rows, both threads stay busy on the largest table.
PEERS = {
    "mydumper + myloader": f"""
        mydumper --defaults-file=source.cnf -B {DATABASE} -o dump -t 2 --rows 250000 -G -E -R
        myloader --defaults-file=target.cnf -d dump -t 2""",
    "mariadb-dump | mariadb": f"""
        mariadb --defaults-file=target.cnf -e 'CREATE DATABASE {DATABASE}'
        mariadb-dump --defaults-file=source.cnf --single-transaction --no-autocommit -R -E \\
            --max-allowed-packet=1G {DATABASE} | mariadb --defaults-file=target.cnf {DATABASE}""",
}


class XoloOnMariaDB(Xolo):
    def reopen_source(self) -> None:
        """Or the next round would find its tables with the last one's triggers."""
        drops = self.source.sql(
            f"""SELECT CONCAT('DROP TRIGGER {DATABASE}.`', trigger_name, '`')
                FROM information_schema.triggers WHERE trigger_schema = '{DATABASE}'"""
        )
        self.source.sql(";".join(statement for (statement,) in drops))


def shell(source: MariaDB, target: MariaDB, script: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name, server in (("source", source), ("target", target)):
            Path(scratch, f"{name}.cnf").write_text(
                f"[client]\nhost=127.0.0.1\nport={server.port}\nuser=root\n"
                f"password={server.password}\n"
            )
        subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=scratch, check=True)


def analyse_and_verify(source: MariaDB, target: MariaDB) -> None:
    """With the server's own quick checksum, which proves less than Xolo's."""
    tables = ", ".join(name for (name,) in source.sql("SHOW TABLES", DATABASE))
    with ThreadPoolExecutor() as threads:
        analysis = threads.submit(target.sql, f"ANALYZE TABLE {tables}", DATABASE)
        before, after = threads.map(
            lambda server: server.sql(f"CHECKSUM TABLE {tables}", DATABASE), (source, target)
        )
        analysis.result()
    if before != after:
        raise RuntimeError("the peer's copy differs from its source")


def reset(source: MariaDB, target: MariaDB) -> None:
    """No run pays for writing out the pages that the last one left."""
    target.sql(f"DROP DATABASE IF EXISTS {DATABASE}")
    for server in (source, target):
        server.sql("SET GLOBAL innodb_max_dirty_pages_pct = 0")
        wait_for(partial(is_flushed, server), 120)
        server.sql("SET GLOBAL innodb_max_dirty_pages_pct = DEFAULT")


def is_flushed(server: MariaDB) -> bool:
    return int(server.sql("SHOW STATUS LIKE 'Innodb_buffer_pool_pages_dirty'")[0][1]) < 100


def compare(xolo: Xolo, source: MariaDB, target: MariaDB, options: argparse.Namespace) -> None:
    samples: dict[str, list[float]] = defaultdict(list)
    peers = {} if options.alone else PEERS
    for _ in range(options.rounds):
        reset(source, target)
        for name, value in xolo.measure().items():
            samples[name].append(value)
        for name, script in peers.items():
            reset(source, target)
            samples[name].append(copying := timed(partial(shell, source, target, script)))
            checking = timed(partial(analyse_and_verify, source, target))
            samples[f"{name}, verified"].append(copying + checking)
    report(samples, peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", help="names from benchmarks/workloads")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    start = partial(MariaDB, **ROOMY)
    with start() as source, start() as target, tempfile.TemporaryDirectory() as home:
        xolo = XoloOnMariaDB(home, source, target)
        for workload in options.workloads:
            source.sql(f"CREATE DATABASE {DATABASE}")
            source.script((WORKLOADS / f"{workload}.mariadb.sql").read_text(), DATABASE)
            print(f"{workload}, median of {options.rounds}:", flush=True)
            compare(xolo, source, target, options)
            source.sql(f"DROP DATABASE {DATABASE}")


if __name__ == "__main__":
    main()
