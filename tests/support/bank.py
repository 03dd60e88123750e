"""Clients that know nothing of Xolo: they transfer money, and after an error they reconnect.

For tests and benchmarks, on any engine.
"""

import random
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import pairwise
from math import inf
from typing import Any, Self

ACCOUNTS = 200
OPENING_BALANCE = 1000
SCHEMA = [
    "CREATE TABLE bank_accounts (id int PRIMARY KEY, balance bigint NOT NULL)",
    """CREATE TABLE bank_transfers (id {key}, ticket bigint NOT NULL, payer int NOT NULL,
                                    payee int NOT NULL, amount int NOT NULL)""",
    "INSERT INTO bank_accounts VALUES "
    + ", ".join(f"({number}, {OPENING_BALANCE})" for number in range(ACCOUNTS)),
]
RECONNECT_SECONDS = 0.005


class Bank:
    """`connect` opens an autocommit connection to wherever the tenant is now."""

    def __init__(self, connect: Callable[[], Any], per_second: int, clients: int = 4) -> None:
        self.connect, self.interval = connect, clients / per_second
        self.acknowledged: dict[int, float] = {}
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._work, args=[n]) for n in range(clients)]
        # Tickets stay unique when several banks in a row use one database.
        self._first_ticket = time.time_ns() // 1000 * 100

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _work(self, client: int) -> None:
        chance, ticket = random.Random(client), self._first_ticket + client
        due = time.monotonic() + self.interval * client / len(self._threads)
        while not self._stop.wait(RECONNECT_SECONDS):
            with suppress(Exception), closing(self.connect()) as connection:
                while not self._stop.wait(max(0, due - time.monotonic())):
                    due = max(due + self.interval, time.monotonic() - self.interval)
                    ticket += len(self._threads)
                    self._transfer(connection.cursor(), ticket, chance)
                    self.acknowledged[ticket] = time.monotonic()

    @staticmethod
    def _transfer(cursor: Any, ticket: int, chance: random.Random) -> None:
        # In key order, so that no two transfers deadlock.
        payer, payee = sorted(chance.sample(range(ACCOUNTS), 2))
        amount = chance.randint(-50, 50)
        for statement in (
            "BEGIN",
            f"UPDATE bank_accounts SET balance = balance - ({amount}) WHERE id = {payer}",
            f"UPDATE bank_accounts SET balance = balance + ({amount}) WHERE id = {payee}",
            "INSERT INTO bank_transfers (ticket, payer, payee, amount) "
            f"VALUES ({ticket}, {payer}, {payee}, {amount})",
            "COMMIT",
        ):
            cursor.execute(statement)

    def await_writes(self, count: int = 10) -> None:
        wanted, deadline = len(self.acknowledged) + count, time.monotonic() + 30
        while len(self.acknowledged) < wanted:
            assert time.monotonic() < deadline, "the clients cannot write"
            time.sleep(0.01)

    def longest_gap(self, since: float = 0, until: float = inf) -> float:
        """Between one acknowledged write and the next, of the gaps that touch those moments."""
        return max(
            after - before
            for before, after in pairwise(sorted(self.acknowledged.values()))
            if after >= since and before <= until
        )

    def audit(self) -> None:
        """Every acknowledged transfer is there once, and every balance is what they add up to."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute("SELECT ticket, payer, payee, amount FROM bank_transfers")
            transfers = list(cursor.fetchall())
            cursor.execute("SELECT id, balance FROM bank_accounts")
            balances = dict(cursor.fetchall())
        tickets = {ticket for ticket, *_ in transfers}
        assert len(tickets) == len(transfers), "a transfer arrived twice"
        assert tickets >= self.acknowledged.keys(), "an acknowledged transfer was lost"
        expected = dict.fromkeys(range(ACCOUNTS), OPENING_BALANCE)
        for _, payer, payee, amount in transfers:
            expected[payer] -= amount
            expected[payee] += amount
        assert balances == expected, "the balances do not add up"
