"""The mover's locks and the application's must not hold each other up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import MySQLdb
import pytest

from tenancy.engines.mysql.live import cutover, gate, proof
from tenancy.engines.mysql.live.clone import MysqlLiveClone
from tests.support.servers import wait_for

PATIENTLY = "SET lock_wait_timeout = 10; "


def after(monkeypatch, owner, name, action):
    """Once, on the mover's own thread."""
    original, pending = getattr(owner, name), [action]

    def hooked(*arguments):
        result = original(*arguments)
        if pending:
            pending.pop()()
        return result

    monkeypatch.setattr(owner, name, hooked)


def test_a_table_that_has_been_copied_can_be_truncated(mysql, monkeypatch):
    """Its copied rows must not stop the replay from deleting their parent, either."""
    work = "DELETE FROM orders; DELETE FROM customers WHERE id = 1; TRUNCATE orders"
    run = mysql.source.host.sql
    original, pending = MysqlLiveClone.measure, [PATIENTLY + work]

    def measure(clone, session, piece):
        if piece.table.name == "orders" and pending:
            run(pending.pop(), mysql.database)
        return original(clone, session, piece)

    monkeypatch.setattr(MysqlLiveClone, "measure", measure)
    assert mysql.moved().result["rows"] == {"customers": 2, "orders": 0}


@pytest.fixture
def locks_are_kept(monkeypatch):
    """As on MariaDB, for an admin who may not turn the log off."""
    monkeypatch.setattr(gate, "can_release_tables", lambda _: False)
    for module in (gate, proof):
        monkeypatch.setattr(module, "release_tables", lambda _: None)


def lock_everything(threads, scene, site):
    statement = PATIENTLY + "LOCK TABLES orders WRITE, customers WRITE"
    return threads.submit(site.host.sql, statement, scene.database)


def test_a_copy_that_cannot_release_a_table_gives_way(mysql, monkeypatch, locks_are_kept):
    locking = []

    def finish_schema(clone, writer, _):
        locking.append(lock_everything(threads, mysql, mysql.source))
        writer.run("DO SLEEP(5)")

    monkeypatch.setattr(MysqlLiveClone, "_finish_schema", finish_schema)
    with ThreadPoolExecutor() as threads:
        assert "gave way" in mysql.move().error
    locking[0].result()
    mysql.assert_lives_on(mysql.source)


def test_a_proof_that_cannot_release_a_table_gives_way(mysql, monkeypatch, locks_are_kept):
    original, locking = proof.Side.measure, []

    def measure(side, session, piece):
        original(side, session, piece)
        if session.server == "two" and not locking:
            locking.append(lock_everything(threads, mysql, mysql.target))
            session.run("SELECT 1 FROM orders WHERE SLEEP(3)")

    monkeypatch.setattr(proof.Side, "measure", measure)
    with ThreadPoolExecutor() as threads:
        job = mysql.move(drop_source=True)
    locking[0].result()
    assert (job.result["proof"]["outcome"], job.result["source_dropped"]) == ("inconclusive", False)
    assert (
        "gave way" in mysql.log("database.move.note").filter(message__contains="proof")[0].message
    )


def test_a_writer_of_a_late_table_does_not_stop_the_cutover(mysql, monkeypatch):
    """It meets the gate with the table already locked."""
    mysql.run("CREATE TABLE hits ENGINE = MyISAM SELECT 1 AS n")
    waiting = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT is_open%'"
    writes = []

    def write():
        writes.append(threads.submit(mysql.run, "UPDATE hits SET n = 2"))
        wait_for(lambda: writes[0].done() or mysql.source.host.sql(waiting))

    after(monkeypatch, cutover, "is_running_ddl", write)
    with ThreadPoolExecutor() as threads:
        assert mysql.moved().result["attempts"] == 1
    assert "is fenced" in str(writes[0].exception())


def test_a_missed_cutover_opens_a_gate_that_it_had_shut(mysql, monkeypatch):
    """Even while a writer that was refused leaves its transaction open."""
    mysql.run("CREATE TABLE hits (n int) ENGINE = MyISAM")

    def miss(*_):
        monkeypatch.setattr(cutover, "is_running_ddl", lambda *_: False)
        refused.query("BEGIN")
        with pytest.raises(MySQLdb.Error, match="is fenced"):
            refused.query("DELETE FROM orders")
        return True

    monkeypatch.setattr(cutover, "is_running_ddl", miss)
    original = MysqlLiveClone.prepare_cutover

    def prepare(clone):
        mysql.run("INSERT INTO hits VALUES (1)")
        original(clone)

    monkeypatch.setattr(MysqlLiveClone, "prepare_cutover", prepare)
    with closing(mysql.source.connect(mysql.database, mysql.login)) as refused:
        result = mysql.moved().result
    assert (result["attempts"], result["rows"]["hits"]) == (2, 2)


def test_lock_tables_inside_the_pause_cannot_prolong_it(mysql, monkeypatch):
    """Through the triggers it locks the gate's table too, where the last marker has to go."""
    waiting = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'LOCK TABLES%'"
    write = """SET autocommit = 0, innodb_lock_wait_timeout = 10; LOCK TABLES customers WRITE;
               UPDATE customers SET name = 'locked' WHERE id = 1; COMMIT; UNLOCK TABLES"""
    writes = []

    def lock():
        writes.append(threads.submit(mysql.run, write))
        with suppress(TimeoutError):
            wait_for(lambda: mysql.source.host.sql(waiting), 0.3)

    after(monkeypatch, cutover, "is_running_ddl", lock)
    with ThreadPoolExecutor() as threads:
        mysql.moved(max_pause_ms=1000)
    assert "Lock wait timeout" not in str(writes[0].exception())
    name = "Ana" if writes[0].exception() else "locked"
    assert mysql.run("SELECT name FROM customers WHERE id = 1", on=mysql.target) == [(name,)]
