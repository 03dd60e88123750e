"""Times the pure function beside zen-engine, which only has to find the rules that match.

pip install zen-engine && python -m benchmarks.resolver_rules 500 5000
"""

import argparse
import json
import time
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from functools import partial, reduce
from operator import and_
from statistics import mean, median
from typing import Any

import msgspec

from benchmarks import resolver_workload as workload
from benchmarks.resolver_workload import Json
from beneficios.rules.catalog import Catalog
from beneficios.rules.choice import resolve
from beneficios.rules.payment import parse_payment
from beneficios.rules.records import WEEKDAYS, Configuration

ROUNDS = 21
# The most selective first, because a row is left at its first cell that fails.
COLUMNS = ["weekday", "method", "branch", "customer_type", "day", "amount", "currency"]


def zen_row(benefit: Json) -> Json:
    def any_of(name: str) -> str:
        return ", ".join(map(json.dumps, benefit.get(name, [])))

    first, last = (date.fromisoformat(benefit[end]) for end in ("valid_from", "valid_until"))
    alternatives = (
        " and ".join(f'{part} == "{value}"' for part, value in method.items())
        for method in benefit.get("payment_methods", [])
    )
    return {
        "_id": benefit["code"],
        "weekday": any_of("weekdays"),
        "method": " or ".join(f"({each})" for each in alternatives),
        "branch": any_of("branches"),
        "customer_type": any_of("customer_types"),
        "day": f"[{first.toordinal()}..{last.toordinal()}]",
        "amount": f">= {benefit['min_amount']}" if "min_amount" in benefit else "",
        "currency": '"ARS"',
        "code": json.dumps(benefit["code"]),
    }


def zen_decision(benefits: list[Json]) -> Any:
    import zen

    table = {
        "hitPolicy": "collect",
        "inputs": [
            {"id": name, "name": name} | ({} if name == "method" else {"field": name})
            for name in COLUMNS
        ],
        "outputs": [{"id": "code", "name": "code", "field": "code"}],
        "rules": [zen_row(benefit) for benefit in benefits],
    }
    graph = {
        "nodes": [
            {"id": "in", "name": "in", "type": "inputNode"},
            {"id": "table", "name": "table", "type": "decisionTableNode", "content": table},
            {"id": "out", "name": "out", "type": "outputNode"},
        ],
        "edges": [
            {"id": "a", "sourceId": "in", "targetId": "table"},
            {"id": "b", "sourceId": "table", "targetId": "out"},
        ],
    }
    # As ZenDecisionContent, so that it is parsed and compiled once.
    return zen.ZenEngine().create_decision(zen.ZenDecisionContent(json.dumps(graph)))


def zen_input(payment: Json) -> Json:
    """With the calendar worked out for it."""
    day = date.fromisoformat(payment["at"][:10])
    return {
        **payment["payment"],
        "weekday": WEEKDAYS[day.weekday()],
        "day": day.toordinal(),
        "branch": payment["branch"],
        "customer_type": next(iter(payment["customer_types"]), ""),
        "amount": float(payment["amount"]),
        "currency": payment["currency"],
    }


def microseconds(function: Callable[[Any], object], inputs: Sequence[object]) -> float:
    started = time.perf_counter()
    for each in inputs:
        function(each)
    return (time.perf_counter() - started) / len(inputs) * 1e6


def compare(size: int, seed: int) -> None:
    document, requests = workload.configuration(size, seed), workload.payments(100, seed)
    catalog = Catalog(msgspec.convert(document, Configuration))
    payments = [parse_payment(json.dumps(each).encode(), datetime.now(UTC)) for each in requests]
    decision, inputs = zen_decision(document["benefits"]), [*map(zen_input, requests)]
    matches = []
    for payment, given in zip(payments, inputs, strict=True):
        bits = reduce(and_, catalog.conditions(payment))
        ours = {offer.code for at, offer in enumerate(catalog.offers) if bits >> at & 1}
        if ours != {row["code"] for row in decision.evaluate(given)["result"]}:
            raise SystemExit(f"The two disagree on {given}.")
        matches.append(len(ours))
    xolo = partial(resolve, catalog=catalog)
    rounds = [
        (microseconds(xolo, payments * 10), microseconds(decision.evaluate, inputs))
        for _ in range(ROUNDS)
    ]
    ours_us, zen_us = (median(times) for times in zip(*rounds, strict=True))
    print(
        f"{size:>6,} benefits, {mean(matches):.0f} matching: Xolo {ours_us:.1f} us, "
        f"zen-engine {zen_us:,.0f} us, {median(zen / ours for ours, zen in rounds):.0f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[500, 5000])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for size in options.sizes:
        compare(size, options.seed)


if __name__ == "__main__":
    main()
