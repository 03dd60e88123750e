"""Those who act on the fleet during the drill: a gateway, two operators, and a killer."""

import json
import random
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from benchmarks.drill_fleet import POLL_SECONDS, Fleet, Shop
from tests.beneficios.load import Connection, http_request
from tests.beneficios.stack import children, signal_each

PAYMENTS_PER_SECOND = 10
PAYMENT = {"transaction_id": "t-1", "branch": "centro", "amount": "1000", "currency": "ARS"}
BETWEEN_KILLS_SECONDS = (3, 11)
DOWN_SECONDS = (0.5, 5)
# By a word of their command lines. `serve` starts each of them again.
SERVICES = {
    "web worker": "gunicorn",
    "job worker": "jobs@",
    "task worker": "tasks@",
    "audit worker": "audit@",
    "scheduler": "beat",
}
# Besides the tenants' servers.
VICTIMS = ("control", "redis", *SERVICES, "mover")


class Exchange(NamedTuple):
    """The times are those of `time.monotonic`."""

    connected: float
    sent: float
    ended: float
    # 0 if the connection broke.
    status: int


@dataclass
class Till:
    """One shop's payments, on a connection that is kept alive."""

    port: int
    key: str
    answered: dict[str, Exchange] = field(default_factory=dict)
    unanswered: list[Exchange] = field(default_factory=list)

    def run(self, stopping: threading.Event) -> None:
        request = http_request("/resolver", self.key, json.dumps(PAYMENT).encode())
        connection, connected = None, 0.0
        while not stopping.wait(1 / PAYMENTS_PER_SECOND):
            sent, status, body = time.monotonic(), 0, b""
            with suppress(OSError):
                if not connection:
                    connected, connection = sent, Connection(self.port)
                status, body = connection.exchange(request)
            exchange = Exchange(connected, sent, time.monotonic(), status)
            if status == 200 and body:
                self.answered[json.loads(body)["decision_id"]] = exchange
            else:
                self.unanswered.append(exchange._replace(status=0) if status == 200 else exchange)
                if connection:
                    connection.close()
                connection = None
        if connection:
            connection.close()


class Operator:
    """Moves one tenant after another, in its own process or through the job worker."""

    def __init__(self, fleet: Fleet, seed: int, background: bool) -> None:
        self.fleet, self.background = fleet, background
        self.chance = random.Random(f"{seed} {background}")
        self.mover: Any = None

    def run(self, stopping: threading.Event) -> None:
        while not stopping.wait(POLL_SECONDS):
            with suppress(psycopg.OperationalError):
                self.move(self.chance.choice(self.fleet.shops), stopping)

    def is_held(self, shop: Shop) -> bool:
        query = f"SELECT 1 FROM tenancy_job WHERE tenant_slug = '{shop.slug}' AND NOT settled"
        return bool(self.fleet.control.sql(query))

    def move(self, shop: Shop, stopping: threading.Event) -> None:
        if self.is_held(shop):
            return
        for copy, slug in kept_copies(self.fleet):
            if slug == shop.slug:
                self.command("copies", "drop", copy, "--confirm", slug)
        [target] = set(shop.servers) - {self.fleet.homes[shop.slug]}
        options = self.chance.choice([["--live"], ["--drain-ms", "200"]])
        options += self.chance.choice([[], ["--drop-source"], ["--drop-source"]])
        options += ["--background"] * self.background
        self.command("move_tenant", shop.slug, "--to", target, *options)
        busy = "SELECT 1 FROM tenancy_job WHERE state = 'queued'"
        while self.background and self.fleet.control.sql(busy) and not stopping.wait(1):
            pass

    def command(self, *words: object) -> None:
        self.mover = self.fleet.xolo.start(*words)
        self.mover.popen.wait(300)


def kept_copies(fleet: Fleet) -> list[tuple[int, str]]:
    query = "SELECT id, name FROM tenancy_journalentry WHERE kind = 'fence' AND state = 'kept'"
    return fleet.control.sql(query)


class Kill(NamedTuple):
    victim: str
    began: float
    dead: float
    # For a process of `serve`, which nobody watches come back, the same as `dead`.
    back: float


class Killer:
    """The seed fixes who dies when. What each victim is doing by then is up to the machine."""

    def __init__(self, fleet: Fleet, seed: int, operator: Operator) -> None:
        self.fleet, self.operator, self.chance = fleet, operator, random.Random(seed)
        self.servers = {"control": fleet.control, **fleet.servers}
        self.kills: list[Kill] = []

    def victims(self) -> Iterator[str]:
        """In rounds, so that no seed spares anyone."""
        everyone = [*self.servers, "redis", *SERVICES, "job worker", *3 * ["mover"]]
        while True:
            yield from self.chance.sample(everyone, len(everyone))

    def run(self, stopping: threading.Event) -> None:
        # A thread each, so that one dies while another is still down.
        latest: dict[str, threading.Thread] = {}
        for victim in self.victims():
            if stopping.wait(self.chance.uniform(*BETWEEN_KILLS_SECONDS)):
                break
            if victim in latest:
                latest[victim].join()
            chance = random.Random(self.chance.random())
            latest[victim] = threading.Thread(target=self.kill, args=[victim, chance])
            latest[victim].start()
        for thread in latest.values():
            thread.join()

    def kill(self, victim: str, chance: random.Random) -> None:
        began, server = time.monotonic(), self.servers.get(victim)
        if server:
            server.crash()
        elif victim == "redis":
            self.fleet.redis.__exit__()
        elif pids := self.processes(victim):
            signal_each([chance.choice(pids)], signal.SIGKILL)
        else:
            return
        dead = time.monotonic()
        if server or victim == "redis":
            time.sleep(chance.uniform(*DOWN_SECONDS))
            (server or self.fleet.redis).__enter__()
        self.kills.append(Kill(victim, began, dead, time.monotonic()))

    def processes(self, victim: str) -> list[int]:
        if victim == "mover":
            mover = self.operator.mover
            return [mover.pid] if mover and mover.popen.returncode is None else []
        for pid in children(self.fleet.serve.pid):
            with suppress(OSError):
                if f"\0{SERVICES[victim]}" in Path(f"/proc/{pid}/cmdline").read_text():
                    # Gunicorn's master holds the port: to survive its death takes a second host.
                    return children(pid) + [pid] * (victim != "web worker")
        return []
