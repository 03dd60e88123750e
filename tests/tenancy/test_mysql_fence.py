"""The fence on MySQL and MariaDB, and what is checked because it cannot be fenced."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from tenancy import tenants
from tenancy.dropping import request_copy_drop
from tenancy.engines.base import Login
from tenancy.engines.mysql import locks
from tenancy.engines.mysql.clone import MysqlClone
from tenancy.errors import EngineError
from tenancy.jobs import queue
from tenancy.models import KeptCopy
from tests.support.scene import recover_now

NAMES = "SELECT name FROM customers WHERE id > 3 ORDER BY id"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(locks, "GRACE_SECONDS", 1)


def insert(connection, name):
    connection.cursor().execute(f"INSERT INTO customers (name) VALUES ('{name}')")


def test_no_account_can_change_a_row_of_a_kept_copy_even_after_a_restart(mysql):
    run = partial(mysql.source.sql, database=mysql.database)
    run("CREATE TABLE old (n INT) ENGINE = MyISAM; INSERT INTO old VALUES (1)")
    run("CREATE VIEW through AS SELECT * FROM orders")
    mysql.moved()
    mysql.source.host.crash()
    mysql.source.host.start()
    for login in (None, mysql.login):
        for statement in (
            "INSERT IGNORE INTO old VALUES (2)",
            "UPDATE IGNORE old SET n = 2",
            "DELETE FROM old",
            "REPLACE INTO customers VALUES (1, 'x')",
            "INSERT INTO customers VALUES (1, 'x') ON DUPLICATE KEY UPDATE name = 'y'",
            "UPDATE through SET note = 'x'",
            "DELETE orders FROM orders JOIN customers ON customer = customers.id",
        ):
            with pytest.raises(mysql.source.Error, match="fenced"):
                run(statement, login=login)
    mysql.assert_lives_on(mysql.target)


def test_a_transaction_that_commits_in_time_arrives(mysql):
    with closing(mysql.source.connect(mysql.database)) as writer, ThreadPoolExecutor() as threads:
        writer.cursor().execute("BEGIN")
        insert(writer, "in time")
        mysql.moved(
            at={"fence": lambda: threads.submit(lambda: (time.sleep(0.2), writer.commit()))}
        )
    assert mysql.target.sql(NAMES, mysql.database) == [("in time",)]


@pytest.mark.parametrize(
    "lock", ["BEGIN; SELECT * FROM customers FOR UPDATE", "LOCK TABLES customers WRITE"]
)
def test_a_writer_that_waited_on_a_lock_commits_to_both_copies_or_to_neither(mysql, lock):
    connect = partial(mysql.source.connect, mysql.database)
    with closing(connect()) as holder, closing(connect()) as waiter, ThreadPoolExecutor() as pool:
        for statement in lock.split("; "):
            holder.cursor().execute(statement)
        waiting = pool.submit(insert, waiter, "waiter")
        mysql.moved()
        acknowledged = [] if waiting.exception() else [("waiter",)]
        with pytest.raises(mysql.source.Error):
            insert(holder, "holder")
    arrived = mysql.target.sql(NAMES, mysql.database)
    assert mysql.source.sql(NAMES, mysql.database) == arrived
    assert set(acknowledged) <= set(arrived)


def test_a_snapshot_from_before_the_fence_does_not_see_an_open_gate(mysql):
    with closing(mysql.source.connect(mysql.database)) as writer:
        writer.cursor().execute("START TRANSACTION WITH CONSISTENT SNAPSHOT")
        mysql.moved()
        with pytest.raises(mysql.source.Error):
            insert(writer, "late")


def test_a_neighbour_on_the_same_global_account_is_never_paused(mysql):
    host, shared = mysql.source.host, Login(f"{mysql.slug}_all", "shared password")
    host.sql(
        f"""CREATE USER {shared.user} IDENTIFIED BY '{shared.password}';
            GRANT SELECT, INSERT, UPDATE, DELETE ON *.* TO {shared.user}"""
    )
    other, _ = mysql.source.create_shop(f"{mysql.slug}_b")
    tenants.adopt_tenant("neighbour", mysql.source.server, other, shared)
    tenants.set_credentials(mysql.slug, shared)
    with (
        closing(mysql.source.connect(other, shared)) as neighbour,
        closing(mysql.source.connect(mysql.database, shared)) as stubborn,
    ):
        for connection in (neighbour, stubborn):
            connection.cursor().execute("BEGIN")
            insert(connection, "open")
        steps = ["create", "verify", "release_slot"]
        mysql.moved(drop_source=True, at={s: partial(insert, neighbour, s) for s in steps})
        neighbour.commit()
    assert mysql.source.sql(NAMES, other, shared) == [(name,) for name in ["open", *steps]]
    assert mysql.target.sql(NAMES, mysql.database, shared) == []
    with pytest.raises(mysql.target.Error, match="denied"):
        mysql.target.sql("SELECT 1 FROM mysql.db", "", shared)


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE one",
        "ALTER TABLE parts TRUNCATE PARTITION p0",
        "ALTER TABLE orders ADD extra INT",
        "CREATE TABLE late AS SELECT 1 AS n",
        "RENAME TABLE one TO swap, two TO one, swap TO two",
        "ALTER TABLE parts EXCHANGE PARTITION p0 WITH TABLE two",
        "CREATE VIEW late AS SELECT 1",
    ],
)
def test_ddl_and_truncate_on_the_source_stop_the_switch(mysql, monkeypatch, change):
    run = partial(mysql.source.sql, database=mysql.database)
    run(
        """CREATE TABLE one (n INT); CREATE TABLE two (n INT);
           CREATE TABLE parts (n INT) PARTITION BY HASH (n) PARTITIONS 2;
           INSERT INTO one VALUES (1); INSERT INTO two VALUES (2);
           INSERT INTO parts VALUES (3), (4)"""
    )
    # After the checksums, so that only the last look at the source can notice.
    publish = MysqlClone.publish
    monkeypatch.setattr(MysqlClone, "publish", lambda clone: (run(change), publish(clone)))
    assert "which the fence cannot stop" in mysql.move().error
    mysql.assert_lives_on(mysql.source)


def test_a_value_drawn_from_a_sequence_behind_the_fence_is_not_given_out_again(mysql):
    if not (mysql.source.host.is_mariadb and mysql.target.host.is_mariadb):
        pytest.skip("MySQL has no sequences")
    draw = partial(mysql.source.sql, "SELECT NEXTVAL(folio)", mysql.database)
    mysql.source.sql("CREATE SEQUENCE folio NOCACHE", mysql.database)
    mysql.moved(at={"verify": draw})
    assert mysql.target.sql("SELECT NEXTVAL(folio)", mysql.database) == [(2,)]


def prepare_xa(site, database, name):
    site.sql(
        f"""XA START '{name}'; INSERT INTO customers (name) VALUES ('xa');
            XA END '{name}'; XA PREPARE '{name}'""",
        database,
    )


def test_a_prepared_transaction_stops_its_own_tenants_move_and_no_other(mysql):
    other, _ = mysql.source.create_shop(f"{mysql.slug}_b")
    prepare_xa(mysql.source, other, "theirs")
    try:
        job = mysql.move(at={"drain": partial(prepare_xa, mysql.source, mysql.database, "ours")})
        assert "prepared XA" in job.error
        mysql.source.sql("XA COMMIT 'ours'", "")
        mysql.moved()
    finally:
        mysql.source.sql("XA ROLLBACK 'theirs'", "")
    assert mysql.target.sql(NAMES, mysql.database) == [("xa",)]


def test_an_event_runs_on_one_side_only_and_again_after_a_rollback(mysql):
    def statuses():
        query = f"SELECT status FROM information_schema.events WHERE event_schema = '{mysql.slug}'"
        return [
            status for site in (mysql.source, mysql.target) for (status,) in site.sql(query, "")
        ]

    mysql.source.sql(
        "CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY DO DO 1", mysql.database, mysql.login
    )
    damage = partial(mysql.target.sql, "DELETE FROM orders", mysql.database)
    assert mysql.move(at={"verify": damage}).state == "failed"
    assert statuses() == ["ENABLED"]
    seen = []
    mysql.moved(at={"switch": lambda: seen.extend(statuses())})
    assert (seen, statuses()) == (["DISABLED", "DISABLED"], ["DISABLED", "ENABLED"])
    [(definer,)] = mysql.target.sql(
        f"SELECT definer FROM information_schema.events WHERE event_schema = '{mysql.slug}'", ""
    )
    assert definer == f"{mysql.login.user}@%"


def test_a_reopened_copy_is_never_dropped_and_its_triggers_never_travel(mysql):
    mysql.moved()
    with pytest.raises(EngineError, match="reopen it with UPDATE") as refusal:
        tenants.adopt_tenant("twin", mysql.source.server, mysql.database)
    mysql.source.sql(str(refusal.value).partition("reopen it with ")[2].rstrip("."), "")
    job = queue.inline(partial(request_copy_drop, KeptCopy.objects.get(), mysql.database))
    assert "reopened by hand" in job.error

    tenants.remove_tenant(mysql.slug)
    mysql.target.sql(f"DROP DATABASE {mysql.database}", "")
    tenants.adopt_tenant(mysql.slug, mysql.source.server, mysql.database, mysql.login)
    mysql.moved()
    assert mysql.target.sql("SHOW TRIGGERS", mysql.database) == []
    mysql.assert_lives_on(mysql.target)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_server_that_stops_during_the_move_loses_nothing(mysql, side):
    host = getattr(mysql, side).host
    job = mysql.move(at={"copy": host.crash})
    assert (job.state, job.settled) == ("failed", False)
    host.start()
    if side == "source":
        with pytest.raises(mysql.source.Error, match="fenced"):
            mysql.source.sql("DELETE FROM orders", mysql.database)
    recover_now()
    mysql.assert_lives_on(mysql.source)


def test_a_mover_killed_while_it_creates_an_account(mysql, xolo):
    faulty = (sys.executable, "-m", "tests.support.faulty", "SIGKILL", "journal-role")
    xolo.spawn(*faulty, *mysql.command).wait(-signal.SIGKILL)
    recover_now()
    mysql.assert_lives_on(mysql.source)
