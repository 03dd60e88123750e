"""The LOAD DATA path: odd tables, demanding targets, and moves that end in mid-load."""

import signal
import socket
import sys
from contextlib import closing

import pytest
from django.db.models.functions import Now

from tenancy.engines.mysql import infile, packets
from tenancy.errors import EngineError
from tenancy.models import Job, Server
from tests.support.mysql_servers import products
from tests.support.processes import stopped_at
from tests.support.servers import wait_for

# Through a small parent, because a child's peak starts at its parent's size.
PEAK_KILOBYTES = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
MEMBERS = ", ".join(f"'{n}'" for n in range(64, 0, -1))
ODD = {
    "names": r"""CREATE TABLE t (`@xolo_1` INT, `a``b, c` ENUM('x', 'y'), `ñ %s\` BIT(3),
                                 `SET` TEXT, `it's` YEAR);
        INSERT INTO t VALUES (1, 'y', 5, 'z', 1999); CREATE TABLE `表 '``\` AS SELECT * FROM t""",
    "numbers": f"""CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, z INT(5) ZEROFILL,
            u BIGINT UNSIGNED, d DECIMAL(65, 30), f FLOAT(7, 3), e ENUM('', '0'), s SET({MEMBERS}));
        INSERT INTO t VALUES (0, 7, ~0, -1e-30, 1.005, 'no such', '1,64'), (-1, 0, 0, 0, 0, 1, ~0),
            (5, NULL, NULL, NULL, NULL, NULL, NULL)""",
    "times": """CREATE TABLE t (d DATE, t TIME(6), e ENUM('a') NOT NULL, y YEAR NOT NULL,
            s TIMESTAMP(6) NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6));
        INSERT INTO t VALUES ('2021-02-31', '-838:59:59', 0, 0, NULL), (0, '-0:0:0.5', 1, 1, 0)""",
    "bytes": r"""CREATE TABLE t (a BINARY(3), b CHAR(2) CHARSET utf32, c VARCHAR(3) CHARSET gbk,
            d TINYTEXT CHARSET ucs2, g GEOMETRY, p POINT NOT NULL, h INT INVISIBLE);
        INSERT INTO t (a, b, c, d, g, p, h) VALUES
            (X'5C0D0A', '😀', X'815C', X'275C', NULL, POINT(1, 2), 1),
            (X'EFBBBF', '', '', '\\', ST_GeomFromText('LINESTRING(0 0, 1 1)'), POINT(0, 0), 2)""",
    "generated": """CREATE TABLE t (e ENUM('a', 'b') NOT NULL, v CHAR(1) AS (e) VIRTUAL, b BIT(8),
            s INT AS (b + 1) STORED, UNIQUE (v), CHECK (b > 0)) ;
        INSERT INTO t (e, b) VALUES ('b', 3), ('a', 4);
        CREATE TABLE p (y YEAR) PARTITION BY LIST (y) (PARTITION a VALUES IN (2001, 2002));
        INSERT INTO p VALUES (2001), (2002)""",
    "engines": "; ".join(
        f"""CREATE TABLE in_{engine} (n INT NOT NULL, s VARCHAR(9) NOT NULL) ENGINE = {engine};
            INSERT INTO in_{engine} VALUES (1, 'a\\n"b'), (1, '')"""
        for engine in ("MyISAM", "MEMORY", "CSV")
    ),
    "mariadb": """CREATE TABLE t (u UUID, a INET4, b INET6, j JSON, c TEXT COMPRESSED, y YEAR(2),
            long_key TEXT, UNIQUE (long_key));
        INSERT INTO t VALUES ('5c270a2c-0000-11ee-8c5c-5c5c27272c0a', '92.39.10.0', '::5c27',
            '[1.10]', REPEAT('x', 999), 70, 'a'), (NULL, NULL, NULL, NULL, '', 0, 'b'),
            ('3a3a313a-323a-333a-b43a-353a363a3737', '49.46.49.46',
             '3130:302e:3130:302e:3130:302e:3130:3030', NULL, NULL, NULL, NULL)""",
}


def fill(scene, kind):
    mode = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'"
    scene.source.sql(f"{mode}; {ODD[kind]}", scene.database)


def loads(host):
    return int(host.sql("SHOW GLOBAL STATUS LIKE 'Com_load'")[0][1])


@pytest.mark.parametrize("kind", ODD)
def test_odd_tables_arrive(mysql, kind):
    if kind == "mariadb" and "mysql" in products():
        pytest.skip("MySQL has none of this")
    fill(mysql, kind)
    source, target = mysql.source.host, mysql.target.host
    before, loaded = source.dump(mysql.database), loads(target)
    mysql.moved()
    assert loads(target) > loaded + 2
    if source.is_mariadb == target.is_mariadb:
        assert target.dump(mysql.database) == before


def test_an_admin_whom_only_the_main_driver_can_log_in_still_moves(mysql):
    host = mysql.target.host
    if not host.is_mariadb:
        pytest.skip("MySQL has no ed25519")
    host.sql(
        f"""INSTALL SONAME 'auth_ed25519';
            CREATE USER {mysql.slug} IDENTIFIED VIA ed25519 USING PASSWORD('{host.password}');
            GRANT ALL ON *.* TO {mysql.slug} WITH GRANT OPTION"""
    )
    Server.objects.filter(name="two").update(admin_user=mysql.slug)
    mysql.moved()


@pytest.mark.parametrize("limit", [4, 5])
def test_a_connection_limit_leaves_the_rest_to_inserts(mysql, limit):
    host = mysql.target.host
    host.sql(
        f"""CREATE USER {mysql.slug} IDENTIFIED BY '{host.password}'
                WITH MAX_USER_CONNECTIONS {limit};
            GRANT ALL ON *.* TO {mysql.slug} WITH GRANT OPTION"""
    )
    Server.objects.filter(name="two").update(admin_user=mysql.slug)
    mysql.moved()


@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_a_loader_that_waits_on_the_target_is_ended(mysql, xolo, ending):
    host = mysql.target.host
    loading = "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'LOAD DATA%`orders`%'"
    mover = stopped_at(xolo, "copy", *mysql.command)
    with closing(host.connect(mysql.database)) as holder:
        # A session that waits for a row does not notice that its client has gone.
        holder.query("SET autocommit = 0, foreign_key_checks = 0")
        holder.query("INSERT INTO orders (id, customer) VALUES (2, 2)")
        mover.signal(signal.SIGCONT)
        wait_for(lambda: host.sql(loading))
        mover.signal(signal.Signals[ending])
        if ending == "SIGKILL":
            Job.objects.filter(state=Job.State.RUNNING).update(lease_expires_at=Now())
            mover = xolo.start("recover")
        wait_for(lambda: not host.sql(loading))
    mover.wait(int(ending == "SIGINT"))
    mysql.assert_no_secret_in(mover.stdout, mover.stderr)
    mysql.assert_lives_on(mysql.source)


@pytest.mark.slow
def test_eight_loaders_of_long_rows_stay_under_200_mb(mysql, xolo):
    # Escaping doubles these bytes, and each row is just short enough to be loaded.
    rows = "SELECT REPEAT(X'00', 65000) b FROM orders a, orders b, orders c, orders d, orders e"
    for n in range(8):
        mysql.source.sql(f"CREATE TABLE t{n} AS {rows}; ANALYZE TABLE t{n}", mysql.database)
    mover = [sys.executable, "manage.py", *mysql.command, "--jobs", "8", "--drop-source"]
    printed = xolo.spawn(sys.executable, "-c", PEAK_KILOBYTES, *mover).wait().stdout
    assert int(printed.split()[-1]) < 200 * 1024


def test_a_loader_gives_up_on_a_greeting_but_never_on_a_statement(mysql_sites, monkeypatch):
    monkeypatch.setattr(packets, "CONNECT_SECONDS", 0.5)
    with mysql_sites[1].server.open() as engine, socket.create_server(("127.0.0.1", 0)) as silent:
        assert infile.Loader.open(engine.server, "").value("SELECT SLEEP(1)") == 0
        endpoint = {"host": "127.0.0.1", "port": silent.getsockname()[1]}
        monkeypatch.setattr(type(engine.server), "endpoint", endpoint)
        with pytest.raises(EngineError, match="timed out"):
            infile.Loader.open(engine.server, "")
