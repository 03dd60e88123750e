"""`serve`, with two web workers, on real PostgreSQL and Redis, and each of them failing.

Budgets here only tell an answer from a wait for something that is down. benchmarks/ has the times.
"""

import json
import signal
import socket
import sys
import threading
import time
import urllib.request
from contextlib import ExitStack, closing, suppress
from itertools import count
from statistics import median

import pytest

from tests.beneficios.examples import benefit, document, request
from tests.beneficios.load import Connection, Load, http_request
from tests.beneficios.stack import Stack, frozen, signal_each
from tests.support.servers import free_port, wait_for

QUEUE_SIZE = 300
SETTINGS = {
    "XOLO_LEASE_SECONDS": "3",
    "XOLO_AUDIT_QUEUE_SIZE": str(QUEUE_SIZE),
    "XOLO_SNAPSHOT_REFRESH_SECONDS": "2",
}


class Production(Stack):
    def start(self):
        self.key = self.open_shop("acme", document(benefit()))
        self.secret = self.token("metrics:read", "benefits:read", "benefits:write")
        self.serve(workers=2)
        self.answered = []
        self.payment = http_request("/resolver", self.key, json.dumps(request()).encode())

    def load(self, rate=200):
        return Load(self.port, [self.payment], rate, connections=8)

    def record(self, load):
        assert {reply.status for reply in load.replies} == {200}
        answers = [json.loads(reply.body) for reply in load.replies]
        self.answered += [answer["decision_id"] for answer in answers]
        return answers

    def pay(self):
        status, body = self.call("/resolver", self.key, request())
        assert status == 200, body
        self.answered.append(json.loads(body)["decision_id"])
        return json.loads(body)

    def metric(self, name):
        return self.metrics(self.secret)[name]

    def assert_accounts(self):
        """The client, the tenant's table, the ledger and the metrics agree. Returns the lost."""
        balance = self.settled(len(self.answered))
        rows = self.tenants.sql("SELECT decision_id FROM xolo_benefit_decision", "acme")
        assert {pk for (pk,) in rows} <= set(self.answered)
        lost = len(self.answered) - len(rows)
        assert balance == {
            "answered": len(self.answered),
            "stored": len(rows),
            "pending": 0,
            "lost": lost,
        }
        wait_for(lambda: self.metric("auditoria_perdidas_total") == lost)
        assert self.metric("resolver_latencia_seconds_count") == len(self.answered)
        assert len(rows) <= self.metric("auditoria_encoladas_total") <= len(self.answered)
        return lost


@pytest.fixture(scope="module")
def shared_stack():
    with Production(**SETTINGS) as started:
        started.start()
        yield started


@pytest.fixture
def stack(shared_stack):
    """A test that needs other settings stops `serve` as it ends."""
    if shared_stack.server.popen.poll() is not None:
        shared_stack.serve(workers=2)
    return shared_stack


@pytest.fixture
def lost_before(stack):
    return stack.assert_accounts()


def until(load, more):
    target = len(load.replies) + more
    wait_for(lambda: len(load.replies) >= target, 60)


@pytest.mark.parametrize("how", ["stopped", "hung"])
@pytest.mark.parametrize("name", ["control", "tenants", "redis"])
@pytest.mark.slow
def test_every_payment_is_answered_through_an_outage(stack, lost_before, name, how):
    audit_page = stack.console_request("/admin/beneficios/tenantbenefits/1/audit/")
    with stack.load() as load:
        until(load, 50)
        with stack.outage(name, how), ExitStack() as piled_up:
            for _ in range(300 if (name, how) == ("control", "hung") else 12):
                caller = piled_up.enter_context(closing(Connection(stack.port)))
                caller.socket.sendall(audit_page)
            until(load, 300)
            # On a new connection, and with the body apart from the head.
            with closing(Connection(stack.port)) as caller:
                caller.socket.sendall(stack.payment[:-9])
                time.sleep(0.05)
                stack.answered.append(
                    json.loads(caller.exchange(stack.payment[-9:])[1])["decision_id"]
                )
            assert stack.call("/readyz")[0] == 200
            assert stack.metric('configuracion_version{tenant="acme"}')
        until(load, 50)
    stack.record(load)
    waits = [reply.waited for reply in load.replies]
    assert (median(waits) < 0.2, max(waits) < 4) == (True, True)
    lost = stack.assert_accounts()
    assert name == "redis" or lost == lost_before


def test_a_full_queue_is_counted_at_once_and_a_broker_that_forgets_is_counted_later(
    stack, lost_before
):
    with frozen(stack.process("audit@")):
        with stack.load() as load:
            until(load, 400)
        stack.record(load)
        wait_for(lambda: not stack.metric("auditoria_en_cola"))
        with stack.outage("redis", "stopped"):
            with stack.load(rate=1000) as load:
                until(load, 3 * QUEUE_SIZE)
            dropped = stack.metric("auditoria_perdidas_total") - lost_before
            assert dropped == len(stack.record(load)) - stack.metric("auditoria_en_cola") > 0
    assert stack.assert_accounts() > lost_before + dropped
    for cause in ("queue was full", "died holding them"):
        wait_for(lambda cause=cause: cause in stack.server.stderr)


def test_what_killed_workers_held_is_counted_and_the_metrics_survive_them(stack, lost_before):
    with stack.outage("redis", "stopped"):
        for _ in range(25):
            stack.pay()
        killed = stack.web_workers()
        signal_each(killed, signal.SIGKILL)
        wait_for(lambda: len({*stack.web_workers()} - {*killed}) == 2)
    assert stack.assert_accounts() == lost_before + 25


def test_a_batch_that_a_killed_consumer_held_is_delivered_and_never_counted_as_lost(
    stack, lost_before
):
    with stack.control.connect() as control, control.transaction():
        control.execute("LOCK beneficios_pendingbatch IN SHARE ROW EXCLUSIVE MODE")
        stack.pay()
        wait_for(lambda: b"receive_audit" in b"".join(stack.redis.client().hvals("unacked")))
        signal_each([stack.process("audit@")], signal.SIGKILL)
    assert stack.assert_accounts() == lost_before


def test_ac19_a_change_through_the_api_shows_in_the_next_answer(stack):
    for percent in (11, 12, 13):
        body = json.dumps({"percent": percent}).encode()
        patch = http_request("/api/v1/tenants/acme/benefits/diez/", stack.secret, body)
        # One connection, and so the process that saved.
        with closing(Connection(stack.port)) as caller:
            assert caller.exchange(patch.replace(b"POST", b"PATCH", 1))[0] == 200
            answer = json.loads(caller.exchange(stack.payment)[1])
        stack.answered.append(answer["decision_id"])
        assert answer["discount"] == f"{percent}0.00"
    version = answer["config_version"]
    wait_for(lambda: stack.metric('configuracion_version{tenant="acme"}') == version)
    stack.control.sql("UPDATE beneficios_benefit SET percent = 10")
    wait_for(lambda: stack.pay()["discount"] == "100.00")


def test_answers_during_swaps_never_show_half_of_an_edit(stack):
    """Every edit moves an amount between two benefits, and changes two tables."""
    halves = [benefit(code, fixed_amount="250", stackable=True) for code in "ab"]
    (file := stack.home / "halves.json").write_text(json.dumps(document(*halves)))
    stack.xolo("benefits", "import", "acme", file)
    stop = threading.Event()

    def edit_with_sql():
        with stack.control.connect() as connection:
            for step in count():
                with connection.transaction():
                    for code, amount in (("a", 1 + step % 400), ("b", 499 - step % 400)):
                        connection.execute(
                            "UPDATE beneficios_benefit SET fixed_amount = %s, name = %s "
                            "WHERE code = %s",
                            [amount, str(step), code],
                        )
                    connection.execute("UPDATE beneficios_branch SET name = %s", [str(step)])
                if stop.wait(0.002):
                    return

    wait_for(lambda: min(stack.pay()["discount"] for _ in range(10)) == "500.00")
    editor = threading.Thread(target=edit_with_sql)
    with stack.load() as load:
        editor.start()
        try:
            publisher = stack.xolo("shell", "--verbosity=0", "-c", PUBLISH_AND_CHECK)
        finally:
            stop.set()
            editor.join()
    seen = {}
    for answer in stack.record(load):
        assert answer["discount"] == "500.00" or not seen
        assert seen.setdefault(answer["config_version"], answer["benefits"]) == answer["benefits"]
    assert min(len(seen), int(publisher.stdout)) > 5
    stack.xolo("benefits", "restore", "acme", 1)


PUBLISH_AND_CHECK = """
from beneficios.configuration import revisions
from beneficios.models import Revision
for _ in range(40):
    revisions.publish(1, "", "")
made = [revisions.unpack(each.document) for each in Revision.objects.filter(summary="")]
for each in made:
    assert each.branches[0].name == each.benefits[0].name == each.benefits[1].name, each
print(len(made))
"""


def test_a_tenant_moved_under_load_fails_no_request_and_loses_no_row(stack, lost_before, pg_two):
    stack.add_server("two", pg_two)
    pg_two.sql("DROP DATABASE IF EXISTS acme WITH (FORCE)")
    with stack.load() as load:
        for target in ("two", "one"):
            until(load, 200)
            stack.xolo("move_tenant", "acme", "--to", target, "--drain-ms", 0, "--drop-source")
        until(load, 100)
    stack.record(load)
    assert stack.assert_accounts() == lost_before


def test_clients_of_every_manner_are_answered(stack):
    body, address = json.dumps(request()).encode(), f"{stack.server.url}/resolver"
    headers = {"Authorization": f"Bearer {stack.key}"}
    for content in (body, iter([body[:9], body[9:]]), body.ljust(60_000)):
        with urllib.request.urlopen(urllib.request.Request(address, content, headers)) as reply:
            stack.answered.append(json.load(reply)["decision_id"])
    with closing(Connection(stack.port)) as caller:
        too_large = http_request("/resolver", stack.key, bytes(10**7))
        assert caller.exchange(too_large[:1000])[0] == 413
    # Connections that send nothing, or never close, must hold neither a thread nor the loop.
    with ExitStack() as idle:
        for number in range(100):
            caller = idle.enter_context(socket.create_connection(("127.0.0.1", stack.port)))
            caller.sendall(b"GET /healthz HTTP/1.0\r\n\r\n" * (number % 2))
        stack.pay()


@pytest.mark.slow
def test_a_graceful_stop_flushes_and_a_start_without_the_database_serves_the_copy(
    stack, lost_before
):
    with stack.load() as load:
        until(load, 30)
    stack.record(load)
    stack.stop()
    with stack.outage("control", "stopped"):
        stack.serve(workers=2)
        assert stack.pay()["benefits"]
        port = free_port()
        elsewhere = stack.xolo.spawn(
            sys.executable, "-m", "gunicorn", "--config", "python:xolo.gunicorn",
            "--bind", f"127.0.0.1:{port}", XOLO_HOME=str(stack.home / "another-host"),
        )  # fmt: skip

        def statuses():
            with suppress(OSError), closing(Connection(port)) as caller:
                asked = (http_request("/readyz", ""), http_request("/resolver", stack.key, b"{}"))
                return [caller.exchange(each)[0] for each in asked]

        assert wait_for(statuses) == [503, 503]
    wait_for(lambda: statuses() == [200, 400])
    elsewhere.kill()
    assert stack.assert_accounts() == lost_before


@pytest.mark.slow
def test_ac18_with_the_database_stopped_past_the_bound_answers_go_on_and_losses_count(
    stack, lost_before
):
    stack.stop()
    stack.serve(workers=2, XOLO_AUDIT_OUTAGE_SECONDS="1", XOLO_AUDIT_BROKER_BATCHES="4")
    for name in ("tenants", "control"):
        lost = stack.metric("auditoria_perdidas_total")
        with stack.outage(name, "stopped"), stack.load() as load:
            wait_for(lambda lost=lost: stack.metric("auditoria_perdidas_total") > lost, 90)
        stack.record(load)
        stack.assert_accounts()
    assert "ERROR" in stack.server.stderr
    stack.stop()
