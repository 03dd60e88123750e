"""Nothing ordinary is refused or lost, on MariaDB, on MySQL, or between the two."""

import random
import re
import struct
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tenancy.engines.mysql import infile
from tenancy.models import Tenant
from tests.support.cases import cases, read_case
from tests.support.mysql_servers import products

CHARACTER_SETS = ["latin1", "utf8mb4", "utf16", "sjis", "big5", "binary"]


@pytest.fixture(params=["ON", "OFF"])
def local_infile(request, mysql, global_setting):
    """It decides between LOAD DATA and INSERT."""
    global_setting(mysql.target.host, "local_infile", request.param)
    return request.param


@pytest.mark.usefixtures("local_infile")
@pytest.mark.parametrize("file", cases("mysql"))
def test_a_case_arrives_whole(mysql, file):
    source, target, case = mysql.source.host, mysql.target.host, read_case(file, mysql.slug)
    only_mariadb = file.stem.endswith(".mariadb")
    if only_mariadb and not source.is_mariadb:
        pytest.skip("MySQL has none of this")
    source.script(case["setup"] + case["during"], mysql.database)
    if only_mariadb and not target.is_mariadb:
        assert re.search("cannot hold .*sequence .*history of table", mysql.blockers())
        return
    before = source.dump(mysql.database)
    mysql.moved(drop_source=True)
    if source.is_mariadb == target.is_mariadb:
        assert target.dump(mysql.database) == before
    printed = target.script(case["check"], mysql.database)
    assert printed.replace("\t", "|").splitlines() == case["expect"]


def test_random_values_arrive_bit_for_bit(mysql, local_infile):
    dice = random.Random(5)

    def number(form):
        bits = dice.randbytes(struct.calcsize(form))
        [value] = struct.unpack(form, bits)
        return value if value - value == 0 else 0.0

    def text(charset):
        letters = "".join(dice.choices("a'\"\\\0\x1a\n,()%_ Nñ表功😀", k=dice.randrange(12)))
        codec = {"utf8mb4": "utf-8", "utf16": "utf-16-be", "binary": "utf-8"}.get(charset, charset)
        return dice.choice([None, *9 * [letters.encode(codec, "ignore")]])

    names = [f"in_{charset}" for charset in CHARACTER_SETS]
    columns = ", ".join(f"in_{charset} VARCHAR(60) CHARSET {charset}" for charset in CHARACTER_SETS)
    rows = [(n, number("f"), number("d"), *map(text, CHARACTER_SETS)) for n in range(2000)]
    for extreme in (sys.float_info.max, sys.float_info.min, 5e-324, 0.0, 1.0):
        rows.append((len(rows), 3.4028234663852886e38, -extreme, *[None] * 6))
    with closing(mysql.source.connect(mysql.database)) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE TABLE noise (n INT, f FLOAT, d DOUBLE, {columns})")
        marks = f"(%s, %s, %s{', UNHEX(%s)' * 6})"
        cursor.execute(
            f"INSERT INTO noise VALUES {', '.join([marks] * len(rows))}",
            [v.hex() if isinstance(v, bytes) else v for row in rows for v in row],
        )
        # It underflows to a negative zero.
        cursor.execute("CREATE TABLE tiny (f FLOAT); INSERT INTO tiny VALUES (-1e-300)")
        cursor.nextset()
    if products() == ["mysql", "mariadb"]:
        [mend] = re.findall(r"noise.d holds -0.* source: (.*)\.", mysql.blockers())
        mysql.source.sql(mend, mysql.database)
    loads = "SHOW GLOBAL STATUS LIKE 'Com_load'"
    before = mysql.target.sql(loads, "")
    mysql.moved()
    assert (mysql.target.sql(loads, "") != before) == (local_infile == "ON")
    assert mysql.target.sql("SELECT ATAN2(f, -1) < 0 FROM tiny", mysql.database) == [(1,)]
    as_bytes = ", ".join(f"CAST({name} AS BINARY)" for name in names)
    query = f"SELECT n, f * 1e0, d, {as_bytes} FROM noise ORDER BY n"
    assert mysql.target.sql(query, mysql.database) == rows


def test_values_that_look_like_the_marks_of_load_data_arrive(mysql):
    mysql.source.sql(
        r"""CREATE TABLE t (n INT PRIMARY KEY, s VARCHAR(9), y YEAR, e ENUM('2', '1'), b BIT(64));
            INSERT INTO t VALUES (1, 'NULL', '0000', '1', 49), (2, '\\N', 2000, '2', ~0),
                (3, NULL, NULL, NULL, NULL), (4, "',\n'", 1901, '1', 0), (5, "''", 2155, '2', 10);
            CREATE TABLE alone (s TEXT); INSERT INTO alone VALUES (''), ('\n'), (NULL), ('')""",
        mysql.database,
    )
    queries = ["SELECT * FROM t ORDER BY n", "SELECT * FROM alone ORDER BY s"]
    before = [mysql.source.sql(query, mysql.database) for query in queries]
    mysql.moved()
    assert [mysql.target.sql(query, mysql.database) for query in queries] == before


def test_a_row_that_load_data_skips_in_a_large_table_fails_the_move(mysql, monkeypatch):
    file = Path(__file__).parent / "cases/mysql/large-tables.sql"
    mysql.source.host.script(read_case(file, mysql.slug)["setup"], mysql.database)
    send = infile.Loads.send

    def without_the_first_row(self, rows):
        send(self, rows.partition(b"\n")[2] if self.table.name == "many" else rows)

    monkeypatch.setattr(infile.Loads, "send", without_the_first_row)
    assert "many has 30000 rows on the source and 2999" in mysql.move().error


@pytest.mark.parametrize(
    "damage",
    [
        "SET a = 'a', b = 'bc' WHERE id = 1",
        "SET a = 'AB' WHERE id = 1",
        "SET a = 'ab ' WHERE id = 1",
        "SET a = b, b = NULL WHERE id = 2",
        "SET f = 16777214 WHERE id = 1",
        "SET d = -1.2345678901234567e-300 * (1 + 2e-16) WHERE id = 1",
        "SET d = d * 2",
        "SET hidden = 3 - hidden",
        "SET body = CONCAT(LEFT(body, 4999), 'y') WHERE id = 1",
    ],
)
def test_the_checksum_has_none_of_the_usual_blind_spots(mysql, damage):
    mysql.source.sql(
        """CREATE TABLE t (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9), f FLOAT, body LONGTEXT,
                           d DOUBLE DEFAULT 0, hidden INT INVISIBLE);
           INSERT INTO t (id, a, b, f, body, hidden)
           VALUES (1, 'ab', 'c', 16777215, REPEAT('x', 5000), 1), (2, NULL, '1', 0, NULL, 2);
           UPDATE t SET d = -1.2345678901234567e-300 WHERE id = 1""",
        mysql.database,
    )
    job = mysql.move(at={"verify": lambda: mysql.target.sql(f"UPDATE t {damage}", mysql.database)})
    assert "t has the same number of rows but a different checksum" in job.error


def test_a_row_that_is_larger_than_a_packet_arrives(mysql):
    mysql.source.sql(
        """CREATE TABLE t (a LONGBLOB, b LONGTEXT);
           INSERT INTO t
           VALUES (REPEAT(X'00', @@max_allowed_packet - 100), REPEAT('\\\\', 9000000))""",
        mysql.database,
    )
    mysql.moved(drop_source=True)
    assert mysql.target.sql("SELECT LENGTH(a), LENGTH(b) FROM t", mysql.database) == [
        (2**24 - 100, 9_000_000)
    ]


def test_emoji_in_labels_and_defaults_arrive(mysql):
    mysql.source.sql(
        r"""CREATE TABLE t (n INT, mood ENUM('why?', 'it''s \\ 😀', '😢') NOT NULL DEFAULT '😢',
                            tags SET('a', 'x🌵', '🌮') DEFAULT 'a,🌮', sign CHAR(3) DEFAULT '?👍',
                            shown VARCHAR(9) AS (CONCAT('ñ🎉', n)) VIRTUAL) CHARSET utf8mb4;
            INSERT INTO t (n) VALUES (1)""",
        mysql.database,
    )
    mysql.moved()
    assert mysql.target.sql(
        "INSERT INTO t (n, mood, tags) VALUES (2, 2, 2), (3, 1, DEFAULT); SELECT * FROM t",
        mysql.database,
    ) == [
        (1, "😢", "a,🌮", "?👍", "ñ🎉1"),
        (2, "it's \\ 😀", "x🌵", "?👍", "ñ🎉2"),
        (3, "why?", "a,🌮", "?👍", "ñ🎉3"),
    ]


def test_defaults_that_are_expressions_arrive(mysql):
    mysql.source.sql(
        """CREATE TABLE t (a TEXT DEFAULT ('x'),
                           b CHAR(9) DEFAULT (CONCAT(')', LOWER('B'))) COMMENT ')',
                           c DATE DEFAULT (CURRENT_DATE), d DATETIME DEFAULT CURRENT_TIMESTAMP,
                           e CHAR(20) DEFAULT ' DEFAULT f()')""",
        mysql.database,
    )
    mysql.moved()
    query = "INSERT INTO t VALUES (); SELECT a, b, c = DATE(d), e FROM t"
    assert mysql.target.sql(query, mysql.database) == [("x", ")b", 1, " DEFAULT f()")]


def test_checks_that_the_server_named_go_there_and_back(mysql):
    for table in "tu":
        mysql.source.sql(f"CREATE TABLE {table} (j JSON, n INT, CHECK (n > 0))", mysql.database)
    mysql.moved(drop_source=True)
    mysql.moved(to=mysql.source)
    for row in ("'[]', 0", "'[', 1"):
        with pytest.raises(mysql.source.Error, match=r"(?i)constraint|json"):
            mysql.source.sql(f"INSERT INTO u VALUES ({row})", mysql.database)


def test_the_numbers_in_json_keep_every_digit(mysql):
    doubles = ", ".join(f"RAND({n}) * 1e{n % 40 - 20}" for n in range(200))
    mysql.source.sql(
        f"""CREATE TABLE t (id INT PRIMARY KEY, j JSON);
            INSERT INTO t VALUES (1, JSON_ARRAY({doubles})), (2, NULL), (3, '[1.5]');
            INSERT INTO t VALUES (4, JSON_OBJECT(
                'price', 1.10, 'it''s 😀', JSON_ARRAY(TRUE, NULL, '\\\\', JSON_OBJECT(), -0.5, 7),
                'long', 1234567890123456.5, 'whole', 123456789012345678901234567890))""",
        mysql.database,
    )
    query = "SELECT j FROM t ORDER BY id"
    before = mysql.source.sql(query, mysql.database)
    mysql.moved()
    assert mysql.target.sql(query, mysql.database) == before


def test_sakila_moves_from_the_command_line(mysql_sites, xolo, samples, unique):
    one, two = (site.host for site in mysql_sites)
    for part in ("schema", "data"):
        script = (samples / "sakila" / f"sakila-mv-{part}.sql").read_text()
        one.script(re.sub(r"\bsakila\b(?!staff|customer)", unique, script))
    before = one.dump(unique)
    xolo("tenants", "adopt", "sakila", "--server", "one", "--database", unique)
    result = xolo("move_tenant", "sakila", "--to", "two", "--drain-ms", "0", "--json").json()
    assert (len(result["rows"]), result["rows"]["rental"]) == (16, 16044)
    assert Tenant.objects.get().server.name == "two"
    if one.is_mariadb == two.is_mariadb:
        assert two.dump(unique) == before
    for query in ("SELECT * FROM sales_by_store", "CALL film_in_stock(1, 1, @count)"):
        assert two.sql(query, unique) == one.sql(query, unique) != []
