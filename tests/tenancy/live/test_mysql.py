"""What the binary log does not carry by itself, and what following it needs."""

import re
import threading
import time
from contextlib import closing

import MySQLdb
import pytest

from tenancy.engines.base import Login
from tenancy.engines.mysql import locks
from tenancy.engines.mysql.live import changes, stream
from tenancy.engines.mysql.live.clone import MysqlLiveClone
from tenancy.servers import update_server
from tests.support.cases import cases, read_case

BUSY_SCHEMA = """
    CREATE TABLE papers (id int PRIMARY KEY, body longblob, seen int DEFAULT 0, meta json,
        twice int AS (seen * 2) STORED, f float, at timestamp(6) NULL ON UPDATE now(6));
    INSERT INTO papers (id, body) VALUES (1, 'a'), (2, REPEAT('x', 300000)), (3, NULL);
    CREATE TABLE pages (id int AUTO_INCREMENT PRIMARY KEY, paper int,
        FOREIGN KEY (paper) REFERENCES papers (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE margins (paper int, note text,
        FOREIGN KEY (paper) REFERENCES papers (id) ON DELETE CASCADE);
    INSERT INTO pages (paper) VALUES (1), (3); INSERT INTO margins VALUES (1, ''), (2, ''), (2, '');
    CREATE TABLE history (id int AUTO_INCREMENT PRIMARY KEY, what text);
    CREATE TABLE old (id int AUTO_INCREMENT PRIMARY KEY, n int) ENGINE = MyISAM;
    CREATE TRIGGER usual AFTER UPDATE ON papers FOR EACH ROW INSERT INTO history VALUES (0, UUID());
    CREATE TRIGGER late BEFORE INSERT ON old FOR EACH ROW SET NEW.n = NEW.n + 1;
    INSERT INTO old (n) VALUES (1);
    CREATE TABLE days (id int, day int, PRIMARY KEY (id, day)) PARTITION BY HASH (day) PARTITIONS 2;
    CREATE TABLE spare SELECT 1 AS n;
    CREATE TABLE `a cart` (id int AUTO_INCREMENT PRIMARY KEY);
    INSERT INTO days VALUES (1, 1); INSERT INTO `a cart` VALUES (7), (8);
"""
BUSY_WORK = """
    UPDATE papers SET seen = 1, f = 16777215, meta = '{"a": 1}'; DELETE FROM papers WHERE id = 1;
    UPDATE papers SET id = 9 WHERE id = 3; UPDATE margins SET note = 'one' LIMIT 1;
    UPDATE days SET day = 2; DELETE FROM `a cart` WHERE id = 7;
    /* tidy */ truncate table `a cart`; INSERT INTO `a cart` VALUES (0); FLUSH BINARY LOGS;
    BEGIN; INSERT INTO history (what) VALUES ('kept'); SAVEPOINT Here;
      INSERT INTO history (what) VALUES ('undone'); INSERT INTO old (n) VALUES (10);
      ROLLBACK TO here; COMMIT;
    XA START 'yes'; INSERT INTO history (what) VALUES ('yes'); XA END 'yes'; XA PREPARE 'yes';
      XA COMMIT 'yes';
    XA START 'one'; INSERT INTO history (what) VALUES ('one'); XA END 'one';
      XA COMMIT 'one' ONE PHASE;
    XA START 'no'; INSERT INTO history (what) VALUES ('no'); XA END 'no'; XA PREPARE 'no';
      XA ROLLBACK 'no';
    CREATE TEMPORARY TABLE scratch (id int); TRUNCATE scratch; TRUNCATE spare;
      DROP TABLE scratch;
    ANALYZE TABLE pages;
    SET binlog_row_image = MINIMAL; UPDATE papers SET seen = 2 WHERE id = 2;
    SET binlog_format = MIXED; UPDATE customers SET name = 'mixed' WHERE id = 3;
"""


def without_fence(dump):
    """The dump tool prints each trigger with its settings, so triggers are compared apart."""
    return [line for line in dump if re.match(r"CREATE|INSERT|\(|\) ENGINE|  `|  KEY|  CONS", line)]


def move_while(scene, step, script):
    """The copy must equal the source as the script left it."""
    source, dumps = scene.source.host, []

    def run():
        source.script(script, scene.database)
        dumps.append(without_fence(source.dump(scene.database)))

    job = scene.moved(at={step: run})
    assert without_fence(scene.target.host.dump(scene.database)) == dumps[0]
    return job


@pytest.mark.parametrize("file", cases("mysql"))
def test_a_case_arrives_whole(mysql, file):
    case = read_case(file, mysql.slug)
    if file.stem.endswith(".mariadb") and not mysql.source.host.is_mariadb:
        pytest.skip("MySQL has none of this")
    mysql.source.host.script(case["setup"], mysql.database)
    move_while(mysql, "cutover", case["during"])
    printed = mysql.target.host.script(case["check"], mysql.database)
    assert printed.replace("\t", "|").splitlines() == case["expect"]


@pytest.mark.parametrize("step", ["create", "cutover"])
def test_busy_work_comes_out_right(mysql, step):
    mysql.source.host.script(BUSY_SCHEMA, mysql.database)
    assert "old (MyISAM) under the fence adds" in "".join(mysql.preflight().notes)
    job = move_while(mysql, step, BUSY_WORK)
    assert (job.result["rows"]["old"], job.result["rows"]["a cart"]) == (2, 1)
    assert {each["name"] for each in job.progress if each["state"] == "copied"} == {
        *job.result["rows"]
    }
    mysql.run("INSERT INTO old (n) VALUES (20)", on=mysql.target)
    assert mysql.run("SELECT n FROM old ORDER BY id", on=mysql.target) == [(2,), (11,), (21,)]


def test_row_history_and_sequences_follow(mysql):
    if not mysql.source.host.is_mariadb:
        pytest.skip("MySQL has none of this")
    mysql.run(
        "CREATE TABLE price (id int PRIMARY KEY, v int) WITH SYSTEM VERSIONING",
        "CREATE SEQUENCE folio NOCACHE",
        "INSERT INTO price VALUES (1, 1), (2, 2)",
    )
    work = """UPDATE price SET v = NEXTVAL(folio) + 10; DELETE FROM price WHERE id = 1;
              INSERT INTO price VALUES (3, 3); UPDATE price SET v = v;
              REPLACE price VALUES (3, 4)"""
    move_while(mysql, "cutover", work)
    history = "SELECT *, row_start + 0 FROM price FOR SYSTEM_TIME ALL ORDER BY id, row_start"
    assert len(mysql.run(history, on=mysql.target)) == len(mysql.run(history)) > 5
    assert mysql.run("SELECT NEXTVAL(folio)", on=mysql.target) == [(3,)]


def test_servers_that_number_their_transactions(mysql, global_setting):
    if mysql.source.host.is_mariadb:
        pytest.skip("MariaDB always does")
    for site in (mysql.source, mysql.target):
        global_setting(site.host, "enforce_gtid_consistency", "ON")
        for mode in ("OFF_PERMISSIVE", "ON_PERMISSIVE", "ON"):
            global_setting(site.host, "gtid_mode", mode)
    move_while(mysql, "cutover", "TRUNCATE orders; FLUSH LOGS; DELETE FROM customers WHERE id = 1")


def test_a_transaction_too_large_to_hold_is_streamed(mysql, monkeypatch):
    monkeypatch.setattr(changes, "HELD_BYTES", 10_000)
    mysql.run("CREATE TABLE big (id int PRIMARY KEY, body longblob)")
    size = 9_000_000 if mysql.source.host.is_mariadb else 4_000_000
    work = f"INSERT INTO big VALUES (1, REPEAT('a', {size})), (2, 'b'); UPDATE big SET id = id + 5"
    mysql.moved(at={"cutover": lambda: mysql.source.host.script(work, mysql.database)})
    query = "SELECT id, LENGTH(body) FROM big ORDER BY id"
    assert mysql.run(query, on=mysql.target) == [(6, size), (7, 1)]


@pytest.mark.parametrize(("may_stop_quoting", "most_per_row"), [(True, 500), (False, 5000)])
def test_replaying_does_not_flood_the_targets_log(
    mysql, monkeypatch, global_setting, may_stop_quoting, most_per_row
):
    target = mysql.target.host
    if not target.is_mariadb:
        global_setting(target, "binlog_rows_query_log_events", "ON")
    if not may_stop_quoting:
        monkeypatch.setattr(stream, "stop_quoting", lambda *_: False)
    mysql.run("CREATE TABLE many (id int PRIMARY KEY)")

    def logged():
        return sum(size for _, size, *_ in target.sql("SHOW BINARY LOGS"))

    before = logged()
    move_while(mysql, "create", "".join(f"INSERT INTO many VALUES ({n});" for n in range(1000)))
    assert logged() - before < 1000 * most_per_row


def test_a_write_that_would_not_be_logged_is_refused(mysql):
    def write():
        with pytest.raises(MySQLdb.Error, match="sql_log_bin"):
            mysql.source.host.sql("SET sql_log_bin = 0; DELETE FROM orders", mysql.database)

    mysql.moved(at={"cutover": write})
    mysql.assert_lives_on(mysql.target)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("SET binlog_format = STATEMENT; UPDATE {}.customers SET name = id", "as statements"),
        ("SET sql_log_bin = 0; CREATE INDEX extra ON {}.orders (customer, id)", "changed during"),
        ("ALTER TABLE `{}` . orders COMMENT 'from elsewhere'", "changed during"),
        ("GRANT SELECT ON {0}.orders TO {0}_app", "changed during"),
        ("ALTER USER {}_app ACCOUNT LOCK", "changed during"),
    ],
)
def test_what_cannot_be_replayed_aborts_the_move(mysql, script, message):
    job = mysql.move(at={"cutover": lambda: mysql.source.host.sql(script.format(mysql.database))})
    assert message in job.error
    assert mysql.tenant.server == mysql.source.server
    assert mysql.source.replication_leftovers(mysql.database) == []


def test_a_neighbours_ddl_and_truncate_are_ignored(mysql):
    database, _ = mysql.source.create_shop(f"{mysql.slug}_next")
    mysql.source_before = mysql.source.contents()
    alike = f"`new-{mysql.database}`"
    theirs = f"""TRUNCATE orders; ALTER TABLE orders ADD extra int;
                 CREATE DATABASE {alike}; CREATE TABLE {alike}.t (n int); DROP DATABASE {alike}"""
    mysql.moved(at={"cutover": lambda: mysql.source.host.sql(theirs, database)})
    mysql.assert_lives_on(mysql.target)


def test_a_stale_clients_truncate_never_follows_the_switch(mysql):
    job = mysql.move(at={"prove": mysql.later("TRUNCATE orders", "DO SLEEP(0.2)")})
    assert job.result["proof"]["inconclusive"] == ["orders"]
    mysql.assert_lives_on(mysql.target)


def test_a_prepared_transaction_holds_the_cutover_off_until_it_is_decided(mysql, monkeypatch):
    prepare = """XA START 'x'; INSERT INTO orders (customer, note) VALUES (1, 'xa'); XA END 'x';
                 XA PREPARE 'x'"""
    original = MysqlLiveClone.cut_over

    def cut_over(clone, deadline):
        monkeypatch.setattr(MysqlLiveClone, "cut_over", original)
        mysql.source.host.sql(prepare, mysql.database)
        try:
            original(clone, time.monotonic() + 0.5)
        finally:
            mysql.source.host.sql("XA COMMIT 'x'")

    monkeypatch.setattr(MysqlLiveClone, "cut_over", cut_over)
    assert mysql.moved().result["attempts"] == 2
    assert mysql.run("SELECT count(*) FROM orders WHERE note = 'xa'", on=mysql.target) == [(1,)]


def test_events_run_on_the_source_until_the_cutover_and_then_on_the_target(mysql):
    mysql.run("CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY STARTS now() + INTERVAL 1 DAY DO DO 1")
    query = "SELECT status FROM information_schema.events WHERE event_schema = DATABASE()"
    seen = []

    def look():
        seen.append([mysql.run(query, on=site)[0][0] for site in (mysql.source, mysql.target)])

    mysql.moved(at={"cutover": look, "prove": look})
    assert seen == [["ENABLED", "DISABLED"], ["DISABLED", "ENABLED"]]


def test_a_long_transaction_is_not_ended_to_start_a_move(mysql, monkeypatch):
    monkeypatch.setattr(locks, "GENTLE_SECONDS", 0.5)
    with closing(mysql.source.connect(mysql.database, mysql.login)) as patient:
        patient.query("BEGIN")
        patient.query("UPDATE customers SET name = 'kept' WHERE id = 1")
        committing = threading.Timer(2.5, patient.commit)
        job = mysql.move(at={"snapshot": committing.start})
        committing.join()
    assert "stayed open" in job.error
    assert mysql.run("SELECT name FROM customers WHERE id = 1") == [("kept",)]
    mysql.assert_lives_on(mysql.source)


def test_the_preflight_names_what_is_missing_and_its_advice_is_enough(mysql, global_setting):
    admin = Login(f"{mysql.slug}_admin", "secret")
    for site in (mysql.source, mysql.target):
        site.host.sql(f"CREATE USER {admin.user} IDENTIFIED BY 'secret'")
        site.host.sql(f"GRANT ALL ON {mysql.database}.* TO {admin.user} WITH GRANT OPTION")
        global_setting(site.host, "log_bin_trust_function_creators", 1)
        update_server(site.server.name, site.host.url(admin.user), admin.password, None)
        site.server.refresh_from_db()
    global_setting(mysql.source.host, "binlog_format", "MIXED")
    blockers = mysql.blockers()
    assert "SET GLOBAL binlog_format = ROW" in blockers
    assert "REPLICATION SLAVE" in blockers
    while advice := re.findall(r'server "(\w+)".*Run there: (.*)\.$', mysql.blockers(), re.M):
        for name, statement in advice:
            (mysql.source if name == "one" else mysql.target).host.sql(statement)
    mysql.moved(at={"cutover": mysql.later("DELETE FROM orders WHERE id = 3")})
    assert mysql.run("SELECT count(*) FROM orders", on=mysql.target) == [(2,)]


def test_an_id_that_was_rolled_back_is_not_given_out_again(mysql):
    mysql.run("CREATE TABLE price (id int AUTO_INCREMENT PRIMARY KEY)")
    move_while(mysql, "cutover", "BEGIN; INSERT INTO price VALUES (0), (0); ROLLBACK")
    mysql.run("INSERT INTO price VALUES (0)", on=mysql.target)
    assert mysql.run("SELECT id FROM price", on=mysql.target) == [(3,)]


def test_truncating_a_temporary_table_never_empties_the_real_one_of_that_name(mysql):
    work = """SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE orders (id int);
              TRUNCATE orders"""
    job = mysql.move(at={"cutover": lambda: mysql.source.host.sql(work, mysql.database)})
    assert "while using temporary tables" in job.error
    mysql.assert_lives_on(mysql.source)


def test_a_cascade_into_row_history_is_refused(mysql):
    if not mysql.source.host.is_mariadb:
        pytest.skip("MySQL has none of this")
    create = "CREATE TABLE {} (o int REFERENCES orders (id) {}) WITH SYSTEM VERSIONING"
    mysql.run(create.format("plain", ""), create.format("nulled", "ON DELETE SET NULL"))
    assert "system-versioned table (nulled)" in mysql.blockers()


def test_a_snapshot_outlasts_the_servers_limit_on_idle_transactions(mysql, global_setting):
    if not mysql.source.host.is_mariadb:
        pytest.skip("MySQL has no such limit")
    for site in (mysql.source, mysql.target):
        global_setting(site.host, "idle_transaction_timeout", 1)
        global_setting(site.host, "idle_readonly_transaction_timeout", 1)
    mysql.moved(at=dict.fromkeys(["schema", "prove"], lambda: time.sleep(1.5)))


def test_a_change_that_the_target_cannot_replay_aborts_the_move(mysql):
    def clash():
        mysql.run("DELETE FROM orders WHERE id = 1", on=mysql.target)
        mysql.run("UPDATE orders SET customer = 2 WHERE id = 1", "UPDATE orders SET customer = id")

    assert "replaying the source's changes" in mysql.move(at={"cutover": clash}).error
    mysql.assert_lives_on(mysql.source)


def test_tables_that_swap_names_after_the_switch_are_inconclusive(mysql):
    mysql.run("CREATE TABLE a (n INT PRIMARY KEY); CREATE TABLE b LIKE a; INSERT b VALUES (1)")
    swap = mysql.later("RENAME TABLE a TO x, b TO a, x TO b", on=mysql.target)
    job = mysql.move(at={"prove": swap})
    assert (job.state, job.result["proof"]["inconclusive"]) == ("succeeded", ["a", "b"])
