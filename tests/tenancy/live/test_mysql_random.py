"""The log's filter and the replay, under a seeded workload that a neighbour shares."""

import os
import random
from contextlib import closing, suppress

import MySQLdb
import pytest

from tests.support.marks import slow_for

SCHEMA = """
    CREATE TABLE parent (id int PRIMARY KEY, n int, label varchar(20) UNIQUE);
    CREATE TABLE child (id int AUTO_INCREMENT PRIMARY KEY, parent int,
        FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE keyless (n int, body text);
    CREATE TABLE late (n int) ENGINE = MyISAM;
    CREATE TRIGGER noted AFTER UPDATE ON parent FOR EACH ROW INSERT INTO keyless VALUES (NEW.n, '');
"""
TABLES = ["parent", "child", "keyless", "late"]
# {a} and {b} are each the tenant's database or the neighbour's.
WRITES = [
    "INSERT INTO {a}.parent VALUES ({i}, {j}, 'p{i}'), ({j}, 0, NULL)",
    "REPLACE INTO {a}.parent VALUES ({i}, {j}, 'p{j}')",
    "INSERT INTO {a}.parent VALUES ({i}, 0, NULL) ON DUPLICATE KEY UPDATE n = n + 1",
    "INSERT INTO {a}.child (parent) SELECT id FROM {a}.parent WHERE id % 3 = {i} % 3",
    "INSERT INTO {a}.keyless SELECT n, REPEAT('x', 900 * {i}) FROM {b}.parent LIMIT 3",
    "UPDATE {a}.parent SET id = {i} WHERE id = {j}",
    "UPDATE {a}.parent p, {b}.keyless k SET p.n = {j}, k.n = {i} WHERE p.id = k.n",
    "UPDATE {a}.keyless SET n = n + 1 WHERE n = {i} LIMIT 1",
    "DELETE FROM {a}.parent WHERE id = {i}",
    "DELETE c, k FROM {a}.child c, {b}.keyless k WHERE c.parent = {i} AND k.n = {j}",
    "INSERT INTO {a}.late VALUES ({i})",
]
CONTROL = [
    "BEGIN", "BEGIN", "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT {s}", "SAVEPOINT {s}",
    "ROLLBACK TO {s}", "ROLLBACK TO {s}", "RELEASE SAVEPOINT {s}", "USE {a}",
]  # fmt: skip
RARE = [
    "TRUNCATE {a}.child", "TRUNCATE {a}.keyless", "FLUSH BINARY LOGS",
    "SET binlog_row_image = MINIMAL", "SET binlog_row_image = FULL",
]  # fmt: skip
SEEDS = range(int(os.environ.get("XOLO_TEST_SEEDS", "3")))


def work(host, databases, chance, statements):
    with closing(host.connect()) as connection:
        for _ in range(statements):
            [kind] = chance.choices([WRITES, CONTROL, RARE], [60, 38, 2])
            statement = chance.choice(kind).format(
                a=chance.choice(databases),
                b=chance.choice(databases),
                i=chance.randrange(12),
                j=chance.randrange(12),
                s=chance.choice(["one", "ONE", "`t w``o`", "thrée", "three"]),
            )
            # A duplicate key or an unknown savepoint is part of the workload.
            with suppress(MySQLdb.IntegrityError, MySQLdb.OperationalError):
                connection.query(statement)


def rows(host, database):
    return [sorted(host.sql(f"SELECT * FROM {name}", database), key=repr) for name in TABLES]


@pytest.mark.parametrize("seed", slow_for(SEEDS[1:], SEEDS))
def test_the_copy_holds_the_tenants_committed_rows_and_no_others(mysql, seed):
    source, target = mysql.source.host, mysql.target.host
    neighbour, chance = f"{mysql.database}_next", random.Random(seed)
    for host in (source, target):
        host.sql(f"CREATE DATABASE {neighbour}")
        host.script(SCHEMA, neighbour)
    source.script(SCHEMA, mysql.database)

    def busy():
        work(source, [mysql.database, neighbour], chance, 1000)

    mysql.moved(at={"snapshot": busy, "verify": busy, "cutover": busy})
    assert rows(target, mysql.database) == rows(source, mysql.database)
    assert any(rows(target, mysql.database)[:3])
    assert not any(rows(target, neighbour))
