"""The longest gap that clients see between acknowledged writes, over many live moves.

python -m benchmarks.move_live postgres shop shop:0.01 small-tables
"""

import argparse
import json
import sqlite3
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice
from statistics import median
from typing import Any
from unittest.mock import patch

from benchmarks import move_mysql, move_postgres
from benchmarks.move_peers import DATABASE, dump_and_restore
from benchmarks.move_postgres import WORKLOADS, Xolo, timed
from tests.support.bank import SCHEMA, Bank
from tests.support.mysql_servers import MariaDB
from tests.support.servers import Postgres

PER_SECOND = 200
HOME = "SELECT name FROM tenancy_server s JOIN tenancy_tenant t ON t.server_id = s.id"


class Rig(ABC):
    """Two servers of one engine, set up for replication and otherwise as they ship."""

    key: str
    dump_tool: str
    source: Any
    target: Any

    def __init__(self, stack: ExitStack, second_disk: str) -> None:
        self.source = stack.enter_context(self.new_server())
        with patch.object(tempfile, "tempdir", second_disk):
            self.target = stack.enter_context(self.new_server())

    @abstractmethod
    def new_server(self) -> Any: ...

    @abstractmethod
    def load(self, workload: str, scale: str) -> None: ...

    @abstractmethod
    def copy_with_dump_tool(self) -> float:
        """Returns the seconds, and leaves the target empty."""


class PostgresRig(Rig):
    key, dump_tool = "bigserial PRIMARY KEY", "pg_dump -j2 + pg_restore -j2"

    def new_server(self) -> Postgres:
        return Postgres(wal_level="logical", max_slot_wal_keep_size="10GB")

    def load(self, workload: str, scale: str) -> None:
        script = (WORKLOADS / f"{workload}.sql").read_text()
        self.source.psql(f"\\set scale {scale}\n{script}", DATABASE)

    def copy_with_dump_tool(self) -> float:
        move_postgres.reset(self.source, self.target)
        seconds = timed(partial(dump_and_restore, self.source, self.target))
        move_postgres.reset(self.source, self.target)
        return seconds


class MariaDBRig(Rig):
    key, dump_tool = "bigint AUTO_INCREMENT PRIMARY KEY", "mydumper + myloader"

    def new_server(self) -> MariaDB:
        # Twenty copies of the shop would leave ten gigabytes in each log.
        logging = {"log_bin": "binlog", "binlog_format": "ROW", "binlog_expire_logs_seconds": "120"}
        return MariaDB(**move_mysql.ROOMY, **logging)

    def load(self, workload: str, scale: str) -> None:
        script = (WORKLOADS / f"{workload}.mariadb.sql").read_text()
        self.source.script(f"SET @scale = {scale};\n{script}", DATABASE)

    def copy_with_dump_tool(self) -> float:
        move_mysql.reset(self.source, self.target)
        script = move_mysql.PEERS[self.dump_tool]
        seconds = timed(partial(move_mysql.shell, self.source, self.target, script))
        move_mysql.reset(self.source, self.target)
        return seconds


RIGS = {"postgres": PostgresRig, "mariadb": MariaDBRig}


def move_under_load(rig: Rig, xolo: Xolo, to: str, *options: str) -> tuple[float, dict[str, Any]]:
    """Returns the longest gap in milliseconds, and the move's result."""

    def connect() -> Any:
        with closing(
            sqlite3.connect(f"{xolo.environment['XOLO_HOME']}/control.sqlite3")
        ) as control:
            [(home,)] = control.execute(HOME)
        return getattr(rig, home).connect(DATABASE)

    with Bank(connect, PER_SECOND) as bank:
        bank.await_writes(50)
        started = time.monotonic()
        printed, megabytes = xolo.run(
            "move_tenant", "bench", "--to", to, "--drop-source", "--json", *options
        )
        seconds = time.monotonic() - started
        bank.await_writes(50)
    bank.audit()
    result = json.loads(printed) | {"seconds": seconds, "megabytes": megabytes}
    assert result["source_dropped"], xolo.run("tenants", "log", "bench")[0]
    moments = bank.acknowledged.values()
    result["rate"] = len(moments) / (max(moments) - min(moments))
    gap = bank.longest_gap() * 1000
    paused = result["paused_at"] - time.time() + time.monotonic()
    result["cutover_gap"] = bank.longest_gap(paused, paused + result["pause_ms"] / 1000) * 1000
    print(
        f"    {' '.join(options)}: {gap:,.0f} ms, {result['cutover_gap']:,.0f} ms at the switch",
        file=sys.stderr,
        flush=True,
    )
    return gap, result


def measure(rig: Rig, xolo: Xolo, moves: int) -> None:
    for statement in SCHEMA:
        rig.source.sql(statement.format(key=rig.key), DATABASE)
    dump_seconds = rig.copy_with_dump_tool()
    xolo.run("tenants", "adopt", "bench", "--server", "source", "--database", DATABASE)
    ends = cycle(["target", "source"])
    cold, _ = move_under_load(rig, xolo, next(ends), "--drain-ms", "0")
    gaps, results = zip(
        *(move_under_load(rig, xolo, to, "--live") for to in islice(ends, moves)), strict=True
    )
    xolo.run("tenants", "drop", "bench", "--confirm", DATABASE)

    def middle(name: str) -> float:
        return float(median(result[name] for result in results))

    print(
        f"  longest gap: median {median(gaps):.0f} ms, worst {max(gaps):.0f} ms; "
        f"at the cutover {middle('cutover_gap'):.0f} ms; "
        f"pause as Xolo reports it {middle('pause_ms'):.0f} ms; "
        f"{sum(result['attempts'] - 1 for result in results)} cutovers missed\n"
        f"  whole move {middle('seconds'):.1f} s, {middle('megabytes'):.0f} MB, "
        f"under {middle('rate'):.0f} transfers a second\n"
        f"  cold move's gap {cold:,.0f} ms; {rig.dump_tool}, with no load, "
        f"{dump_seconds * 1000:,.0f} ms",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=RIGS)
    parser.add_argument("workloads", nargs="+", help="from benchmarks/workloads, as NAME[:SCALE]")
    parser.add_argument("--moves", type=int, default=20)
    # On one disk, the copy's writes would hold up the clients' commits on the other server.
    parser.add_argument("--second-disk", default="/dev/shm", help="a folder for one of the servers")
    options = parser.parse_args()
    with ExitStack() as stack:
        rig = RIGS[options.engine](stack, options.second_disk)
        xolo = Xolo(stack.enter_context(tempfile.TemporaryDirectory()), rig.source, rig.target)
        for workload in options.workloads:
            name, _, scale = workload.partition(":")
            rig.source.sql(f"CREATE DATABASE {DATABASE}")
            rig.load(name, scale or "1")
            print(f"{workload}, {options.moves} live moves:", flush=True)
            measure(rig, xolo, options.moves)


if __name__ == "__main__":
    main()
