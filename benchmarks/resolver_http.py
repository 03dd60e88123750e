"""Times POST /resolver under `serve`, with one web worker, 500 benefits, and audit and metrics on.

python -m benchmarks.resolver_http throughput      # needs wrk
python -m benchmarks.resolver_http latency --seconds 300
python -m benchmarks.resolver_http outages
python -m benchmarks.resolver_http console
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from statistics import median

from benchmarks import resolver_workload as workload
from tests.beneficios.load import Connection, Load, Reply, http_request, percentile
from tests.beneficios.stack import Stack
from tests.support.servers import free_port, wait_for

ROUNDS = 5
AUDIT_PAGE = "/admin/beneficios/tenantbenefits/1/audit/"
# The peers get every way to run that there is, Xolo's own worker among them.
WORKERS = {
    "sync": [],
    "gthread": ["--threads", "2"],
    "Xolo's worker": ["--worker-class", "xolo.worker.LaneWorker", "--keep-alive", "75"],
}
WRK_SCRIPT = """
local requests, turn = {%s}, 0
function request() turn = turn %% #requests + 1 return requests[turn] end
"""


def start_peer(stack: Stack, application: str, worker: str, request: bytes) -> int:
    port = free_port()
    options = ["--bind", f"127.0.0.1:{port}", "--no-control-socket", *WORKERS[worker]]
    stack.xolo.spawn(
        sys.executable, "-m", "gunicorn", *options, f"benchmarks.resolver_peers:{application}"
    )

    def answers() -> bool:
        with suppress(OSError), closing(Connection(port)) as connection:
            return connection.exchange(request)[0] == 200
        return False

    wait_for(answers)
    return port


def wrk(stack: Stack, port: int, seconds: int) -> tuple[float, int]:
    """Requests a second, and in all."""
    script = stack.home / "requests.lua"
    command = ["wrk", "-t1", "-c8", f"-d{seconds}", "-s", str(script), f"http://127.0.0.1:{port}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec: +([\d.]+)", printed)
    count = re.search(r"(\d+) requests in", printed)
    if not rate or not count or "Non-2xx" in printed:
        raise SystemExit(printed)
    return float(rate[1]), int(count[1])


def throughput(stack: Stack, requests: list[bytes], seconds: int) -> None:
    quoted = ",".join(json.dumps(request.decode()) for request in requests)
    (stack.home / "requests.lua").write_text(WRK_SCRIPT % quoted)
    ports = {"Xolo": stack.port}
    for worker in WORKERS:
        ports[f"stock DRF, {worker}"] = start_peer(stack, "stock_drf()", worker, requests[0])
    rates, answered = defaultdict(list), 0
    for _ in range(ROUNDS):
        for name, port in ports.items():
            rate, count = wrk(stack, port, seconds)
            rates[name].append(rate)
            if name == "Xolo":
                # The peers must not compete with Xolo's consumer.
                answered += count
                stack.settled(answered)
    for name, each in rates.items():
        ratio = median(rates["Xolo"]) / median(each)
        print(f"{name:26} {median(each):7,.0f} req/s  Xolo is {ratio:.2f}x  {[*map(round, each)]}")
    print("Audit:", stack.settled(answered))


def report(name: str, replies: list[Reply]) -> None:
    times = (f"p{100 * share:g} {percentile(replies, share):.2f}" for share in (0.5, 0.99, 0.999))
    failed = sum(reply.status != 200 for reply in replies)
    print(
        f"{name:34} {len(replies):,} requests, {failed} failed; ms: {', '.join(times)}, "
        f"longest {percentile(replies, 1):.1f}",
        flush=True,
    )


@contextmanager
def beside_bare(name: str, stack: Stack, bare_port: int, requests: list[bytes]) -> Iterator[Load]:
    """Both at once, each at 200 req/s, so that a stall of the whole machine shows in both."""
    with Load(stack.port, requests) as xolo:
        # One's requests fall halfway between the other's.
        time.sleep(0.0025)
        with Load(bare_port, requests) as bare:
            yield xolo
    report(name, xolo.replies)
    report("  bare WSGI", bare.replies)
    print(f"  p99 ratio {percentile(xolo.replies, 0.99) / percentile(bare.replies, 0.99):.2f}")


def latency(stack: Stack, requests: list[bytes], seconds: int) -> None:
    port = start_peer(stack, "bare", "Xolo's worker", requests[0])
    token = stack.token("metrics:read")
    with beside_bare("Xolo", stack, port, requests) as xolo:
        for _ in range(seconds // 15):
            time.sleep(15)
            stack.metrics(token)
    print("Audit:", stack.settled(len(xolo.replies)))


def outages(stack: Stack, requests: list[bytes], seconds: int) -> None:
    answered, page = 0, stack.console_request(AUDIT_PAGE)
    for name in ("control", "tenants", "redis"):
        for how in ("stopped", "hung"):
            with (
                stack.outage(name, how),
                ExitStack() as waiting,
                Load(stack.port, requests) as load,
            ):
                for _ in range(seconds * 4):
                    caller = waiting.enter_context(closing(Connection(stack.port)))
                    caller.socket.sendall(page)
                    time.sleep(0.25)
            report(f"{name} {how}", load.replies)
            answered += len(load.replies)
    print("Audit:", stack.settled(answered))


def console(stack: Stack, requests: list[bytes], seconds: int) -> None:
    """Beside clients that ask the same process for one page after another."""
    page = stack.console_request(AUDIT_PAGE)
    for clients in (1, 4):
        with ExitStack() as running:
            browsers = [
                running.enter_context(Load(stack.port, [page], rate=1000, connections=1))
                for _ in range(clients)
            ]
            with Load(stack.port, requests) as load:
                time.sleep(seconds)
        pages = sum(reply.status == 200 for each in browsers for reply in each.replies)
        report(f"{clients} busy, {pages / seconds:.0f} pages/s", load.replies)


def main() -> None:
    modes = {
        "throughput": (throughput, 2),
        "latency": (latency, 300),
        "outages": (outages, 5),
        "console": (console, 8),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("--seconds", type=int)
    parser.add_argument("--benefits", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    measure, seconds = modes[options.mode]
    with Stack() as stack:
        key = stack.open_shop("acme", workload.configuration(options.benefits, options.seed))
        bodies = (json.dumps(each).encode() for each in workload.payments(500, options.seed))
        requests = [http_request("/resolver", key, body) for body in bodies]
        stack.serve(workers=1)
        # The first audit row shows that every process of `serve` has finished starting.
        stack.call("/resolver", key, workload.payments(1)[0])
        stack.settled(1)
        measure(stack, requests, options.seconds or seconds)


if __name__ == "__main__":
    main()
