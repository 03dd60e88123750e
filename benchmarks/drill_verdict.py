"""The drill's checks. Each yields what is wrong, read from the servers and not from Xolo's word."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import MySQLdb
import psycopg

from benchmarks.drill_actors import Exchange, Kill, Till
from benchmarks.drill_fleet import Fleet, Shop
from tests.support.bank import Bank
from tests.support.servers import Postgres

# The loss window of docs/benefits-operations.md. For each victim, whose outages make it longer.
WINDOW_SECONDS = 2
ROWS_WAIT_FOR = {
    "web worker": {"redis"},
    "redis": {"redis", "control", "audit worker"},
    "audit worker": {"redis", "control", "audit worker"},
}
# For a process to start or reconnect, and to work off what has piled up.
CATCH_UP_SECONDS = 15

ON_POSTGRES = """
    SELECT 'database ' || datname FROM pg_database WHERE datname !~ '^(postgres|template[01])$'
    UNION SELECT 'user ' || rolname FROM pg_roles WHERE rolname !~ '^(pg_|postgres$)'
    UNION SELECT 'slot ' || slot_name FROM pg_replication_slots
    UNION SELECT 'subscription ' || subname FROM pg_subscription
    UNION SELECT 'origin ' || roname FROM pg_replication_origin
    UNION SELECT 'prepared transaction ' || gid FROM pg_prepared_xacts"""
IN_POSTGRES_DATABASE = """
    SELECT 'publication ' || pubname FROM pg_publication
    UNION SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname ~ '^xolo'"""
ON_MARIADB = """
    SELECT concat('database ', schema_name) FROM information_schema.schemata WHERE schema_name
        NOT IN ('_xolo', 'information_schema', 'mysql', 'performance_schema', 'sys');
    SELECT concat('user ', user) FROM mysql.user
        WHERE user NOT IN ('', 'PUBLIC', 'mariadb.sys', 'mysql', 'root');
    SELECT concat('user ', user) FROM mysql.db;
    SELECT concat('trigger ', trigger_name) FROM information_schema.triggers
        WHERE trigger_schema <> 'sys';
    SELECT concat('routine ', routine_name) FROM information_schema.routines
        WHERE routine_schema NOT IN ('mysql', 'sys');
    SELECT concat('table _xolo.', table_name) FROM information_schema.tables
        WHERE table_schema = '_xolo' AND table_name <> 'notes'"""
UNFINISHED = """
    SELECT format('job %s is not settled: %s', id, settling) FROM tenancy_job
        WHERE NOT settled OR slot_id IS NOT NULL
    UNION SELECT format('%s %s is %s in the journal', kind, name, state) FROM tenancy_journalentry
        WHERE state IN ('open', 'held')
    UNION SELECT format('%s is not open', slug) FROM tenancy_tenant
        WHERE status <> 'active' OR held_by_id IS NOT NULL OR cutover <> ''
    UNION SELECT 'audit rows wait in the control database' FROM beneficios_pendingbatch
    UNION SELECT 'audit rows are on their way' FROM beneficios_auditsource
        WHERE numbered - departed + awaited <> 0"""


def loss_windows(kills: list[Kill]) -> Iterator[tuple[float, float]]:
    for kill in kills:
        if waited_for := ROWS_WAIT_FOR.get(kill.victim):
            start = kill.began
            for outage in sorted(kills, key=lambda each: -each.began):
                is_felt = outage.began < start < outage.back + CATCH_UP_SECONDS
                if outage.victim in waited_for and is_felt:
                    start = outage.began
            yield start - WINDOW_SECONDS, kill.dead


def unfinished(fleet: Fleet) -> list[str]:
    return [line for (line,) in fleet.control.sql(UNFINISHED)]


@dataclass
class Verdict:
    fleet: Fleet
    banks: dict[Shop, Bank]
    tills: dict[Shop, Till]
    kills: list[Kill]

    def lost_writes(self) -> Iterator[str]:
        for shop, bank in self.banks.items():
            try:
                assert bank.acknowledged, "no write was ever acknowledged"
                bank.audit()
            except (AssertionError, psycopg.Error, MySQLdb.Error) as error:
                yield f"{shop.slug}: {error}"

    def died_with_its_worker(self, exchange: Exchange) -> bool:
        """No server can answer on a connection whose process was killed. A gateway sends again."""
        return not exchange.status and any(
            kill.victim == "web worker"
            and exchange.connected <= kill.dead
            and kill.began <= exchange.ended <= kill.dead + WINDOW_SECONDS
            for kill in self.kills
        )

    def failed_requests(self) -> Iterator[str]:
        for shop, till in self.tills.items():
            if not till.answered:
                yield f"{shop.slug}: no payment was ever answered"
            if failed := [each for each in till.unanswered if not self.died_with_its_worker(each)]:
                yield f"{shop.slug}: {len(failed)} requests failed, first {failed[0]}"

    @cached_property
    def stored(self) -> dict[Shop, set[str]]:
        query = "SELECT decision_id FROM xolo_benefit_decision"
        return {
            shop: {pk for (pk,) in self.fleet.home(shop).sql(query, shop.slug)}
            for shop in self.tills
        }

    def missing(self, shop: Shop) -> list[Exchange]:
        answered = self.tills[shop].answered
        return [answered[pk] for pk in answered.keys() - self.stored[shop]]

    def unexplained_audit_losses(self) -> Iterator[str]:
        windows = list(loss_windows(self.kills))
        for shop in self.tills:
            if outside := [
                each
                for each in self.missing(shop)
                if not any(start <= each.ended and each.sent <= end for start, end in windows)
            ]:
                yield f"{shop.slug}: {len(outside)} rows outside any window, first {min(outside)}"
        # A move could lose only a row that had been stored, even inside some kill's window.
        balance = self.fleet.xolo("benefits", "balance", "--json").json()
        if (found := sum(map(len, self.stored.values()))) != balance["stored"]:
            yield f"{balance['stored']} rows were stored, and the tenants hold {found}"
        if (missing := sum(len(self.missing(shop)) for shop in self.tills)) > balance["lost"]:
            yield f"{missing} rows are missing, and only {balance['lost']} were counted as lost"
        for reason, rows in self.fleet.control.sql(
            """SELECT reason, sum(count) FROM beneficios_auditloss
               WHERE reason NOT IN ('vanished', 'found') GROUP BY reason"""
        ):
            yield f"{rows} rows were dropped: {reason}"

    def misplaced_tenants(self) -> Iterator[str]:
        for shop in self.fleet.shops:
            writable = []
            for name in shop.servers:
                # As the admin, whom only a real fence stops.
                with suppress(psycopg.Error, MySQLdb.Error):
                    statement = "UPDATE bank_accounts SET balance = balance WHERE id = 0"
                    self.fleet.servers[name].sql(statement, shop.slug)
                    writable.append(name)
            if writable != [home := self.fleet.homes[shop.slug]]:
                yield f"{shop.slug} lives on {home}, and is writable on {writable}"
        differing = "SELECT id FROM tenancy_job WHERE result #>> '{proof,outcome}' = 'mismatch'"
        for (job,) in self.fleet.control.sql(differing):
            yield f"move {job} switched to a copy that differed"

    def leftovers(self) -> Iterator[str]:
        """Call once the kept copies have been dropped."""
        yield from unfinished(self.fleet)
        for name, server in self.fleet.servers.items():
            here = [shop for shop in self.fleet.shops if self.fleet.homes[shop.slug] == name]
            # Xolo drops no user that it did not create.
            born_here = [shop for shop in self.fleet.shops if shop.servers[0] == name]
            expected = {f"database {shop.slug}" for shop in here}
            expected |= {f"user {shop.user}" for shop in here + born_here}
            if isinstance(server, Postgres):
                found = server.sql(ON_POSTGRES)
                for shop in here:
                    found += server.sql(IN_POSTGRES_DATABASE, shop.slug)
            else:
                found = server.sql(ON_MARIADB)
                with suppress(MySQLdb.ProgrammingError):
                    found += server.sql(
                        "SELECT concat('note of job ', hex(token)) FROM _xolo.notes"
                    )
            yield from (f"{name}: {thing}" for (thing,) in found if thing not in expected)
