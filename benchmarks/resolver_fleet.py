"""Many tenants in one `serve`: start-up, memory, and what edits and refreshes cost a payment.

python -m benchmarks.resolver_fleet --tenants 1000 --benefits 200
python -m benchmarks.resolver_fleet --tenants 1 --benefits 500 --without-redis
"""

import argparse
import json
import re
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

from benchmarks import resolver_workload as workload
from benchmarks.resolver_http import beside_bare, start_peer
from tests.beneficios.load import Connection, Load, http_request
from tests.beneficios.stack import Stack, children
from tests.support.servers import free_port, wait_for

# Payments come from this many tenants, which have real databases. The rest have only benefits.
TRADING = 20
EDITS = 20
REFRESH_SECONDS = 10


def seed(tenants: int, benefits: int) -> None:
    """Runs inside Django. Prints the trading tenants' keys."""
    from functools import partial

    from beneficios import programs
    from beneficios.configuration import editing
    from beneficios.models import Program, ResolverKey
    from tenancy.jobs import queue
    from tenancy.models import Tenant
    from tenancy.provisioning import request_create

    for number in range(tenants):
        slug = f"shop{number}"
        if number < TRADING:
            queue.inline(partial(request_create, slug))
        tenant, _ = Tenant.objects.get_or_create(slug=slug, defaults={"status": "active"})
        entries = [
            editing.Entry(section, values)
            for section, records in workload.configuration(benefits, seed=number).items()
            for values in records
        ]
        editing.apply(tenant, entries, "keep", "", "Seeded")
        if number < TRADING:
            print(programs.issue_key(tenant)[1])
        else:
            key = ResolverKey(tenant=tenant)
            key.generate()
            key.save()
    Program.objects.update(enabled=True)


def megabytes(pid: int) -> float:
    resident = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert resident
    return int(resident[1]) / 1024


def start_web(stack: Stack, name: str) -> int:
    """One more web worker, on a port of its own. Prints how long it took to be ready."""
    port, started = free_port(), time.perf_counter()
    options = ["--config", "python:xolo.gunicorn", "--bind", f"127.0.0.1:{port}"]
    master = stack.xolo.spawn(sys.executable, "-m", "gunicorn", *options)

    def ready() -> bool:
        with suppress(OSError), closing(Connection(port)) as connection:
            return connection.exchange(http_request("/readyz", ""))[0] == 200
        return False

    wait_for(ready, 120)
    seconds, size = time.perf_counter() - started, megabytes(children(master.pid)[0])
    print(f"{name}: ready in {seconds:.1f} s, {size:.0f} MB", flush=True)
    return port


def edit(stack: Stack, token: str, percent: int) -> float:
    body = json.dumps({"percent": percent}).encode()
    patch = http_request("/api/v1/tenants/shop0/benefits/promo-0/", token, body)
    with closing(Connection(stack.port)) as connection:
        started = time.perf_counter()
        status, answer = connection.exchange(patch.replace(b"POST", b"PATCH", 1))
    assert status == 200, answer
    return time.perf_counter() - started


def propagation(stack: Stack, token: str, other_port: int, request: bytes) -> None:
    """From the start of the edit's request, and from its answer, to another process serving it."""
    since_request, since_answer = [], []
    for step in range(EDITS):
        with Load(other_port, [request], connections=1) as watching:
            time.sleep(0.05 + step % 7 * 0.06)
            before = json.loads(watching.replies[-1].body)["config_version"]
            started = time.perf_counter()
            took = edit(stack, token, 60 + step)
            while json.loads(watching.replies[-1].body)["config_version"] == before:
                time.sleep(0.02)
        first = next(r for r in watching.replies if json.loads(r.body)["config_version"] > before)
        since_request.append(1000 * (first.due + first.seconds - started))
        since_answer.append(since_request[-1] - 1000 * took)
    for name, times in (("request", since_request), ("answer", since_answer)):
        print(
            f"In another process, ms from the edit's {name}: "
            f"median {median(times):.0f}, longest {max(times):.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1000)
    parser.add_argument("--benefits", type=int, default=200)
    parser.add_argument("--without-redis", action="store_true")
    parser.add_argument("--pause", action="store_true", help="wait for Enter once it has seeded")
    options = parser.parse_args()
    settings = {"XOLO_REDIS_URL": ""} if options.without_redis else {}
    with Stack(XOLO_SNAPSHOT_REFRESH_SECONDS=str(REFRESH_SECONDS), **settings) as stack:
        code = f"from {__spec__.name} import seed; seed({options.tenants}, {options.benefits})"
        seeding = stack.xolo.start("shell", "--verbosity=0", "-c", code)
        seeding.popen.wait()
        keys, token = seeding.wait().stdout.split(), stack.token("benefits:write")
        # Or autovacuum would work through the seeded rows during the measurement.
        stack.control.sql("VACUUM ANALYZE")
        if options.pause:
            print("Seeded.", flush=True)
            input()
        other_port = start_web(stack, "From the control database")
        with stack.outage("control", "stopped"):
            start_web(stack, "From the copy on disk")
        stack.xolo.started[-1].kill()
        requests = [
            http_request("/resolver", keys[number % len(keys)], json.dumps(payment).encode())
            for number, payment in enumerate(workload.payments(500))
        ]
        stack.serve(workers=1)
        bare_port = start_peer(stack, "bare", "Xolo's worker", requests[0])
        stack.call("/resolver", keys[0], workload.payments(1)[0])
        stack.settled(1)
        with beside_bare(f"With a refresh every {REFRESH_SECONDS} s", stack, bare_port, requests):
            time.sleep(2 * REFRESH_SECONDS)
        with beside_bare("And an edit a second, same process", stack, bare_port, requests):
            for step in range(EDITS):
                time.sleep(max(0, 1 - edit(stack, token, 41 + step % 15)))
        propagation(stack, token, other_port, requests[0])
        print(f"Memory at the end: {megabytes(stack.web_workers()[0]):.0f} MB")


if __name__ == "__main__":
    main()
