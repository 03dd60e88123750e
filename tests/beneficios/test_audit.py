"""The audit's path in one process, with the real embedded broker and real tenant databases."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest
from django.db import transaction
from django.utils import timezone

from beneficios import programs
from beneficios.audit import broker, ledger, reading, table, tally
from beneficios.audit.ledger import Account, Balance
from beneficios.errors import AuditUnavailable
from beneficios.models import AuditLoss, AuditSource, Decision, PendingBatch, Program
from beneficios.resolver import service
from tenancy.engines.base import Login
from tenancy.jobs import queue
from tenancy.moves.move import request_move
from tenancy.moves.options import MoveOptions
from tenancy.servers import add_server
from tenancy.tenants import adopt_tenant, remove_tenant, set_status
from tests.beneficios.conftest import Shop, consume, stop_resolver, take_messages
from tests.beneficios.examples import benefit, document, request
from tests.support.servers import wait_for


@pytest.fixture(autouse=True)
def short_waits(settings):
    settings.XOLO_LEASE_SECONDS = 30
    settings.XOLO_AUDIT_OUTAGE_SECONDS = 3600


def sql(tmp_path, statement, name="acme"):
    with (
        closing(sqlite3.connect(tmp_path / "tenants" / f"{name}.sqlite3")) as connection,
        connection,
    ):
        return connection.execute(statement).fetchall()


def lost_by_metric():
    return tally.host_totals(service.running().outbox.folder).cells[tally.LOST]


def errors(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "ERROR"]


def test_a_row_holds_the_request_the_answer_the_version_and_the_latency(shop, new_shop):
    other = new_shop("globex").open()
    sent = json.dumps(request(amount="X"), indent=1).replace('"X"', "1000.10")
    answer = shop.post(sent).json()
    other.pay()
    consume()
    [row] = shop.audit()
    assert (row.request, json.loads(row.answer), row.config_version) == (sent, answer, 1)
    assert (row.pk, row.amount, row.discount, row.number) == (
        answer["decision_id"],
        100010,
        10001,
        1,
    )
    assert row.latency_us > 0
    assert '"amount":1000.10' in reading.as_json(row)
    assert len(other.audit()) == 1


def test_a_repeated_message_and_a_repeated_insert_store_each_row_once(shop):
    answered = [shop.pay()["decision_id"] for _ in range(3)]
    messages = take_messages()
    set_status("acme", "maintenance")
    consume(messages * 2)
    parked = list(PendingBatch.objects.all())
    set_status("acme", "active")
    consume(messages)
    assert ledger.balance() == Balance(3, 3, 0, 0)
    # As if the consumer had died between the insert and its own accounts.
    AuditSource.objects.update(stored=0)
    PendingBatch.objects.bulk_create(parked)
    consume()
    assert [row.pk for row in shop.audit()] == answered
    assert ledger.balance() == Balance(3, 3, 0, 0)


def test_a_batch_waits_for_a_job_beyond_the_bound_of_an_outage(shop, settings, tmp_path):
    settings.XOLO_AUDIT_OUTAGE_SECONDS = 0
    annex = add_server("annex", f"sqlite:///{tmp_path / 'annex'}")
    with transaction.atomic():
        job = request_move("acme", annex, MoveOptions(drain_ms=0))
    shop.pay()
    consume()
    consume()
    assert ledger.balance() == Balance(1, 0, 1, 0)
    queue.run_if_queued(job.pk)
    consume()
    assert (shop.tenant.server, len(shop.audit())) == (annex, 1)


def test_a_batch_waits_through_an_outage_up_to_its_bound(shop, tmp_path, settings, caplog):
    settings.XOLO_LEASE_SECONDS = 1
    sql(
        tmp_path,
        f"CREATE TRIGGER no BEFORE INSERT ON {table.TABLE} BEGIN SELECT RAISE(ABORT, 'shut'); END",
    )
    shop.pay()
    shop.pay()
    consume()
    assert ledger.balance() == Balance(2, 0, 2, 0)
    long_ago = timezone.now() - timedelta(hours=2)
    PendingBatch.objects.update(created_at=long_ago)
    consume()
    assert ledger.balance() == Balance(2, 0, 2, 0)
    Program.objects.update(outage_since=long_ago)
    shop.pay()
    consume()
    assert ledger.balance() == Balance(3, 0, 1, 2)
    assert "Lost 2 audit rows: the tenant's database was out" in errors(caplog)[0]
    sql(tmp_path, "DROP TRIGGER no")
    consume()
    assert (ledger.balance(), Program.objects.get().outage_since) == (Balance(3, 1, 0, 2), None)
    wait_for(lambda: lost_by_metric() == 2)


def test_one_bad_row_does_not_take_its_batch_with_it(resolver, pg_one, unique, settings, caplog):
    settings.XOLO_LEASE_SECONDS = 1
    pg_one.sql(f"CREATE DATABASE {unique} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0")
    server = add_server("pg", pg_one.url(), pg_one.password)
    adopt_tenant("acme", server, unique, Login("postgres", pg_one.password))
    shop = Shop("acme").open()
    for name in ("a", "b", "☃", "ñ", "c"):
        shop.pay(transaction_id=name)
    consume()
    assert [row.transaction_id for row in shop.audit()] == ["a", "b", "ñ", "c"]
    assert ledger.balance() == Balance(5, 4, 0, 1)
    assert "refused them" in errors(caplog)[0]
    wait_for(lambda: lost_by_metric() == 1)


def test_a_row_that_a_trigger_refuses_is_dropped_alone(new_shop, pg_one, unique):
    shop = new_shop(unique, add_server("pg", pg_one.url(), pg_one.password)).open()
    pg_one.sql(
        f"""CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
            CREATE TRIGGER no BEFORE INSERT ON {table.TABLE}
            FOR EACH ROW WHEN (NEW.transaction_id = 'b') EXECUTE FUNCTION no()""",
        shop.tenant.database,
    )
    for name in "abc":
        shop.pay(transaction_id=name)
    consume()
    assert ledger.balance() == Balance(3, 2, 0, 1)


@pytest.mark.slow
def test_mysql_takes_a_backlog_of_the_largest_requests_and_refuses_a_row_alone(
    new_shop, mysql_one, unique
):
    shop = new_shop(unique, add_server("my", mysql_one.url(), mysql_one.password)).open()
    mysql_one.sql(
        f"""CREATE TRIGGER no BEFORE INSERT ON {table.TABLE} FOR EACH ROW
            IF NEW.transaction_id = 'bad' THEN SIGNAL SQLSTATE '45000'; END IF""",
        shop.tenant.database,
    )
    # Together they are over the 16 MB that MariaDB takes in one statement.
    body = json.dumps(request(transaction_id="🧾"), ensure_ascii=False).ljust(65_000, "\n")
    set_status(unique, "maintenance")
    for _ in range(150):
        shop.pay(body=body)
    shop.pay(transaction_id="bad")
    consume()
    set_status(unique, "active")
    consume()
    assert ledger.balance() == Balance(151, 150, 0, 1)
    assert {(row.transaction_id, row.request) for row in shop.audit()} == {("🧾", body)}


def test_a_full_queue_drops_counts_and_logs_a_sample(shop, settings, monkeypatch, caplog):
    settings.XOLO_AUDIT_QUEUE_SIZE = 5
    with monkeypatch.context() as stuck:
        stuck.setattr(broker, "backlog", lambda _: settings.XOLO_AUDIT_BROKER_BATCHES)
        for _ in range(50):
            shop.pay()
        assert lost_by_metric() == 45
        wait_for(lambda: errors(caplog))
    consume()
    assert len(errors(caplog)) == 1
    assert "queue was full" in errors(caplog)[0]
    stop_resolver()
    assert (ledger.balance(), lost_by_metric()) == (Balance(50, 5, 0, 45), 45)


def test_a_batch_that_the_broker_lost_is_counted_and_stored_if_it_comes_after_all(
    shop, settings, caplog
):
    settings.XOLO_LEASE_SECONDS = 0.3
    shop.pay()
    shop.pay()
    taken = take_messages()
    wait_for(lambda: consume() or lost_by_metric() == 2)
    assert ledger.balance() == Balance(2, 0, 0, 2)
    assert "died holding them" in errors(caplog)[0]
    consume(taken)
    assert (ledger.balance(), len(shop.audit())) == (Balance(2, 2, 0, 0), 2)


def test_a_batch_behind_a_backlog_is_not_written_off(shop, settings):
    shop.pay()
    stop_resolver()
    settings.XOLO_LEASE_SECONDS = 0
    consume([])
    assert ledger.balance() == Balance(1, 0, 1, 0)


def test_rows_that_a_vanished_host_had_reported_are_counted(resolver, settings):
    ledger.report(tally.Run(7, numbered=10, shipped=0, dropped=0))
    settings.XOLO_LEASE_SECONDS = 0
    ledger.write_off_missing()
    assert ledger.balance() == Balance(10, 0, 10, 0)
    AuditSource.objects.update(heard_at=timezone.now() - timedelta(hours=2))
    ledger.write_off_missing()
    assert ledger.balance() == Balance(10, 0, 0, 10)


def test_a_stop_without_a_broker_parks_its_rows_in_the_control_database(shop, monkeypatch):
    with monkeypatch.context() as stuck:
        stuck.setattr(broker, "backlog", lambda _: 10**9)
        shop.pay()
        stop_resolver()
    consume()
    assert (ledger.balance(), len(shop.audit())) == (Balance(1, 1, 0, 0), 1)


def test_a_removed_tenants_rows_are_counted_as_lost(shop):
    shop.pay()
    remove_tenant("acme", typed="acme")
    consume()
    assert (ledger.balance(), AuditLoss.objects.get().reason) == ((1, 0, 0, 1), "tenant_removed")


@pytest.mark.parametrize("seed", range(20))
def test_each_number_is_accepted_once_in_any_order(seed):
    rng, account, accepted = random.Random(seed), Account(AuditSource()), []
    for _ in range(30):
        first = rng.randint(1, 200)
        filled = account.arrive(first, first + rng.randrange(12))
        accepted += [number for gap in filled for number in range(gap.first, gap.last + 1)]
        rng.choice([account.expect, account.write_off])(rng.choice([100, 210]))
    missing = [number for gap in account.gaps for number in range(gap.first, gap.last + 1)]
    assert sorted(accepted + missing) == list(range(1, account.source.departed + 1))


def test_an_adopted_tenant_gets_the_table_only_when_benefits_are_enabled(shop, tmp_path):
    in_old = partial(sql, tmp_path, name="old")
    in_old("CREATE TABLE orders (customer REFERENCES gone (id))")
    in_old("INSERT INTO orders VALUES (1)")
    adopt_tenant("old", shop.tenant.server, "old.sqlite3")
    old = Shop("old")
    old.load(document(benefit()))
    programs.set_retention(old.tenant, 1)
    consume()
    assert (old.audit(), in_old("SELECT name FROM sqlite_master")) == ([], [("orders",)])
    in_old(f"CREATE TABLE {table.TABLE} (theirs)")
    with pytest.raises(AuditUnavailable, match="of its own"):
        programs.issue_key(old.tenant)
    in_old(f"DROP TABLE {table.TABLE}")
    programs.enable(old.tenant)
    assert in_old(f"SELECT count(*) FROM {table.TABLE} INDEXED BY xolo_decision_by_time") == [(0,)]


def test_a_missing_table_is_made_again(shop, tmp_path):
    sql(tmp_path, f"DROP TABLE {table.TABLE}")
    shop.pay()
    consume()
    assert len(shop.audit()) == 1


def test_old_rows_are_pruned_only_with_a_retention(shop, monkeypatch):
    monkeypatch.setattr(table, "ROWS_PER_PRUNE", 1)
    monkeypatch.setattr(reading, "PAGE", 2)
    for age in (4000, 3000, 31, 31, 29):
        shop.pay(transaction_id=str(age))
    consume()
    now = timezone.now()
    with reading.visiting(shop.tenant) as alias:
        for row in Decision.objects.using(alias):
            row.decided_at = now - timedelta(days=int(row.transaction_id))
            row.save(using=alias)
    consume()
    assert len(shop.audit()) == 5
    programs.set_retention(shop.tenant, 30)
    wait_for(lambda: consume() or Program.objects.get().pruned_at)
    assert [row.transaction_id for row in shop.audit()] == ["29"]
