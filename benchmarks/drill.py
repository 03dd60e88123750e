"""The whole product under traffic, moves and random kills. Exits 1 if a promise was broken.

python -m benchmarks.drill [--seconds 600] [--seed N]
"""

import argparse
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from itertools import product
from typing import Any

from benchmarks.drill_actors import VICTIMS, Killer, Operator, Till, kept_copies
from benchmarks.drill_fleet import Fleet
from benchmarks.drill_verdict import Verdict, unfinished
from tests.support.bank import Bank
from tests.support.servers import wait_for

TENANTS = 10
WRITES_PER_SECOND = 10
SETTLE_SECONDS = 60
MOVES = """SELECT result ->> 'method', state, count(*) FROM tenancy_job WHERE kind = 'move'
           GROUP BY 1, 2 ORDER BY 1, 2 DESC"""
MOVED = """SELECT engine, result ->> 'method' FROM tenancy_job
           JOIN tenancy_server target ON target.id = target_id WHERE state = 'succeeded'"""
# A proof that fails has no cause, and must be listed too.
FAILURES = """SELECT job_id, data ->> 'cause', message FROM tenancy_logentry
              WHERE data ? 'cause' OR data #>> '{proof,outcome}' = 'mismatch'"""
CAUSED_BY_A_KILL = {
    # A dead mover, a tenants' server that is down, and one that is too slow.
    "TENANCY_ERROR", "TENANCY_PREFLIGHT_FAILED", "TENANCY_DATABASE_ERROR", "TENANCY_CUTOVER_MISSED",
    # The refusal to overwrite a kept copy, when a kill stopped its drop.
    "TENANCY_TENANT_MOVE_FAILED",
    # The control database.
    "OperationalError", "InterfaceError",
}  # fmt: skip
# In a run this long, every victim has had its turn.
ROUND_SECONDS = 300


def exercise(fleet: Fleet, seconds: float, seed: int) -> Verdict:
    banks = {
        shop: Bank(partial(fleet.connect, shop), WRITES_PER_SECOND, clients=2)
        for shop in fleet.shops
    }
    tills = {shop: Till(fleet.port, key) for shop, key in zip(fleet.shops, fleet.keys, strict=True)}
    operators = [Operator(fleet, seed, background) for background in (False, True)]
    killer = Killer(fleet, seed, operators[0])
    actors: list[Any] = [*tills.values(), *operators, killer]
    stopping = threading.Event()
    with ExitStack() as stack:
        for bank in banks.values():
            stack.enter_context(bank)
        pool = stack.enter_context(ThreadPoolExecutor(len(actors)))
        stack.callback(stopping.set)
        running = [pool.submit(actor.run, stopping) for actor in actors]
        wait(running, seconds, FIRST_EXCEPTION)
    for each in running:
        each.result()
    return Verdict(fleet, banks, tills, killer.kills)


def settle(fleet: Fleet, verdict: Verdict) -> None:
    """By `serve` alone: nobody runs `recover`. What stays unfinished is reported as left behind."""
    answered = sum(len(till.answered) for till in verdict.tills.values())
    reported = "SELECT coalesce(sum(numbered + dropped), 0) FROM beneficios_auditsource"

    def is_settled() -> bool:
        time.sleep(1)
        return fleet.control.sql(reported)[0][0] >= answered and not unfinished(fleet)

    with suppress(TimeoutError):
        wait_for(is_settled, SETTLE_SECONDS)
    fleet.look_up_homes()


def judge(fleet: Fleet, verdict: Verdict, seconds: float) -> dict[str, list[str]]:
    findings = {
        "No acknowledged write was lost": [*verdict.lost_writes()],
        "No resolver request failed": [*verdict.failed_requests()],
        "Only kills lost audit rows, in their windows": [*verdict.unexplained_audit_losses()],
        "Every tenant is writable on exactly one server": [*verdict.misplaced_tenants()],
    }
    drops = [["copies", "drop", str(copy), "--confirm", name] for copy, name in kept_copies(fleet)]
    # A copy that cannot be dropped shows as left behind.
    with suppress(AssertionError):
        fleet.commands(drops)
    findings["Nothing was left behind"] = [*verdict.leftovers()]
    findings["Moves failed only as a kill makes them fail"] = [
        f"job {job}: {message}"
        for job, cause, message in fleet.control.sql(FAILURES)
        if cause not in CAUSED_BY_A_KILL
    ]
    untried = set(product(["postgres", "mysql"], ["clone", "live"])) - {*fleet.control.sql(MOVED)}
    spared = {*fleet.servers, *VICTIMS} - {kill.victim for kill in verdict.kills}
    findings["Tenants did move, and everything was killed"] = [
        *(f"no {method} move succeeded on {engine}" for engine, method in untried),
        *(f"nothing killed the {victim}" for victim in spared if seconds >= ROUND_SECONDS),
    ]
    return findings


def describe(fleet: Fleet, verdict: Verdict) -> str:
    tills = verdict.tills.values()
    answers = [each.ended - each.sent for till in tills for each in till.answered.values()]
    kills = Counter(kill.victim for kill in verdict.kills)
    return "\n".join(
        [
            f"Kills: {kills.total()} ({', '.join(f'{n} {who}' for who, n in kills.most_common())})",
            "Moves: " + ", ".join(f"{n} {way} {end}" for way, end, n in fleet.control.sql(MOVES)),
            f"Writes acknowledged: {sum(len(b.acknowledged) for b in verdict.banks.values()):,}",
            f"Payments answered: {len(answers):,}, the slowest in {max(answers, default=0):.2f} s",
            f"Connections cut or refused: {sum(len(till.unanswered) for till in tills)}",
            f"Audit rows missing: {sum(len(verdict.missing(shop)) for shop in verdict.tills)}",
        ]
    )


def save_logs(fleet: Fleet, verdict: Verdict) -> str:
    lines = "SELECT at::time, tenant_slug, job_id, message FROM tenancy_logentry ORDER BY id"
    with tempfile.NamedTemporaryFile("w", prefix="xolo-drill-", suffix=".log", delete=False) as log:
        print(*verdict.kills, *(each.stderr for each in fleet.xolo.started), sep="\n", file=log)
        for line in fleet.control.sql(lines):
            print(*line, file=log)
    return log.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    print(f"Seed {options.seed}, {options.seconds:g} s, {TENANTS} tenants", flush=True)
    # So that the servers are stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        fleet = Fleet(stack, TENANTS)
        verdict = exercise(fleet, options.seconds, options.seed)
        settle(fleet, verdict)
        print(f"Logs: {save_logs(fleet, verdict)}", describe(fleet, verdict), sep="\n")
        findings = judge(fleet, verdict, options.seconds)
    for promise, faults in findings.items():
        print(f"{'FAIL' if faults else 'pass'}  {promise}", *faults, sep="\n      ")
    sys.exit(1 if any(findings.values()) else 0)


if __name__ == "__main__":
    main()
