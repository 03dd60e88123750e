"""Accounts, grants, limited admins, and targets that cannot hold the tenant."""

import re
from contextlib import closing
from functools import partial

import pytest
from django.db import DatabaseError

from tenancy.engines.base import Login
from tenancy.engines.mysql import catalog, infile
from tenancy.errors import EngineError
from tenancy.jobs import queue
from tenancy.models import Tenant
from tenancy.provisioning import request_create
from tenancy.routing import tenant
from tenancy.servers import add_server, from_url
from tests.support.mysql_servers import products
from tests.support.mysql_site import MysqlSite
from tests.support.scene import Scene

ONE_PRODUCT = len(set(products())) == 1


def limited_site(name, host, unique):
    admin = Login(f"{unique}_admin", f"limited {name}")
    host.sql(f"CREATE USER {admin.user} IDENTIFIED BY '{admin.password}'")
    host.sql(f"GRANT SELECT ON {unique}.* TO {admin.user}")
    return MysqlSite(name, host, admin)


def test_an_admin_who_runs_the_grants_that_the_preflight_prints_can_move_everything(
    control, mysql_one, mysql_two, unique, global_setting
):
    hosts = {"one": mysql_one, "two": mysql_two}
    scene = Scene(*(limited_site(name, host, unique) for name, host in hosts.items()), unique)
    for host in hosts.values():
        global_setting(host, "log_bin_trust_function_creators", 1)
    scene.source.sql(
        """CREATE TRIGGER loud BEFORE INSERT ON customers FOR EACH ROW
               SET NEW.name = UPPER(NEW.name);
           CREATE FUNCTION unit() RETURNS INT DETERMINISTIC RETURN 1;
           CREATE VIEW names AS SELECT name FROM customers;
           CREATE EVENT tidy ON SCHEDULE EVERY 1 DAY DO DO 1""",
        scene.database,
        scene.login,
    )
    assert "TRIGGER, EVENT" in scene.blockers()
    assert scene.move().error_code == "TENANCY_PREFLIGHT_FAILED"
    for _ in range(4):
        for name, grant in re.findall(r'server "(\w+)".*Run there: (.*)\.', scene.blockers()):
            hosts[name].sql(grant)
    assert scene.blockers() == ""
    scene.moved(drop_source=True)
    run = partial(scene.target.sql, database=scene.database, login=scene.login)
    run("INSERT INTO customers (name) VALUES ('new')")
    assert run("SELECT name, unit() FROM names WHERE name = 'new'") == [("NEW", 1)]
    assert len(run("SHOW EVENTS")) == 1


def test_accounts_arrive_with_their_grants_and_no_more(mysql):
    name, password = mysql.slug, "reader's"
    mysql.source.sql(
        f"""CREATE USER {name}_reader IDENTIFIED BY 'reader''s' WITH MAX_USER_CONNECTIONS 7;
            CREATE PROCEDURE hello() SELECT 'hello';
            GRANT SELECT (id) ON orders TO {name}_reader;
            GRANT SELECT ON customers TO {name}_reader;
            GRANT EXECUTE ON PROCEDURE hello TO {name}_reader;
            CREATE USER {name}_stranger""",
        mysql.database,
    )
    if not ONE_PRODUCT:
        assert f"arrive locked: {name}_reader" in str(mysql.preflight().notes)
    mysql.moved()
    if not ONE_PRODUCT:
        mysql.target.sql(f"ALTER USER {name}_reader IDENTIFIED BY 'reader''s' ACCOUNT UNLOCK", "")
    run = partial(mysql.target.sql, database=name, login=Login(f"{name}_reader", password))
    assert run("SELECT COUNT(id), @@max_user_connections FROM orders") == [(3, 7)]
    assert run("CALL hello()") == [("hello",)]
    for statement in ("SELECT note FROM orders", "DELETE FROM customers"):
        with pytest.raises(mysql.target.Error, match="denied"):
            run(statement)
    assert f"{name}_stranger@%" not in mysql.target.host.accounts()


def test_a_role_arrives_with_its_members(mysql):
    name, word = mysql.slug, "FOR" if mysql.source.host.is_mariadb else "TO"
    mysql.source.sql(
        f"""CREATE ROLE {name}_staff; GRANT SELECT ON {name}.* TO {name}_staff;
            CREATE USER {name}_eva IDENTIFIED BY 'eva'; GRANT {name}_staff TO {name}_eva;
            SET DEFAULT ROLE {name}_staff {word} {name}_eva""",
        "",
    )
    if not ONE_PRODUCT:
        assert "reached through roles" in mysql.blockers()
        return
    damage = partial(mysql.target.sql, "DELETE FROM orders", name)
    assert mysql.move(at={"verify": damage}).state == "failed"
    assert mysql.target.contents() == mysql.target_before
    mysql.moved()
    assert mysql.target.sql("SELECT COUNT(*) FROM orders", name, Login(f"{name}_eva", "eva")) == [
        (3,)
    ]


def test_an_account_of_the_same_name_on_the_target_is_never_altered(mysql):
    mysql.target.sql(f"CREATE USER {mysql.login.user} IDENTIFIED BY 'another'", "")
    assert "refuses the tenant's password" in mysql.blockers()


def test_a_created_tenant_reaches_no_other_whose_name_its_own_would_match(mysql_sites, unique):
    for slug in (f"{unique}_a", f"{unique}-a"):
        assert queue.inline(partial(request_create, slug, mysql_sites[0].server)).error == ""
    with pytest.raises(mysql_sites[0].Error, match="denied"):
        mysql_sites[0].connect(f"{unique}-a", Tenant.objects.get(slug=f"{unique}_a").login)


def test_no_connection_lets_a_server_ask_for_a_file(mysql, global_setting, tmp_path):
    global_setting(mysql.source.host, "local_infile", 1)
    (file := tmp_path / "private").write_text("private\n")
    load = f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE customers (name)"
    refused = "disabled|not allowed|rejected"
    with mysql.source.server.open() as engine, pytest.raises(EngineError, match=refused):
        engine.server.connect(mysql.database).run(load)
    with mysql.source.server.open() as engine:
        loader = infile.Loader.open(engine.server, mysql.database)
        loader.load(load, b"offered", "loading")
        with pytest.raises(RuntimeError, match="local_infile option is false"):
            loader.run(load)
    loaded = "SELECT name FROM customers WHERE name IN ('offered', 'private')"
    assert mysql.source.sql(loaded, mysql.database) == [("offered",)]
    with tenant(mysql.slug) as context, pytest.raises(DatabaseError, match=refused):
        context.connection.cursor().execute(load)
    with closing(mysql.source.host.connect(mysql.database, local_infile=True)) as willing:
        assert willing.cursor().execute(load) == 1


def test_a_value_beyond_the_targets_packet_limit_is_refused_beforehand(mysql, global_setting):
    mysql.source.sql("CREATE TABLE t AS SELECT REPEAT('x', 3000000) AS body", mysql.database)
    global_setting(mysql.target.host, "max_allowed_packet", 2**21)
    assert "t.body holds a value of 3,000,000 bytes" in mysql.blockers()


def test_the_servers_own_settings_change_nothing(mysql, global_setting):
    for site in (mysql.source, mysql.target):
        global_setting(site.host, "sql_mode", "ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH")
        global_setting(site.host, "sql_select_limit", 1)
        global_setting(site.host, "sql_safe_updates", 1)
        global_setting(site.host, "autocommit", 0)
    assert mysql.moved().result["rows"] == {"customers": 3, "orders": 3}


@pytest.mark.parametrize(
    ("setup", "complaint"),
    [
        ("CREATE TABLE t (n INT); CREATE VIEW v AS SELECT n FROM t; DROP TABLE t", "view v refers"),
        (
            """CREATE DATABASE {0}_b; CREATE TABLE {0}_b.p (id INT PRIMARY KEY);
               CREATE TABLE c (p INT, FOREIGN KEY (p) REFERENCES {0}_b.p (id) ON DELETE CASCADE)""",
            "leads out of the database",
        ),
        (
            """CREATE DATABASE {0}_b; CREATE TABLE {0}_b.p (n INT);
               CREATE VIEW v AS SELECT n FROM {0}_b.p""",
            "view v reads database",
        ),
        (
            """CREATE DATABASE {0}_b;
               CREATE TABLE {0}_b.c (p INT, FOREIGN KEY (p) REFERENCES {0}.customers (id))""",
            "_b.c leads into the database",
        ),
    ],
)
def test_what_could_not_arrive_is_a_blocker(mysql, setup, complaint):
    mysql.source.sql(setup.format(mysql.slug), mysql.database)
    assert complaint in mysql.blockers()


def test_a_storage_engine_that_the_target_lacks_is_a_blocker(mysql):
    if not mysql.source.host.is_mariadb:
        pytest.skip("MySQL has every engine built in")
    mysql.source.sql(
        "INSTALL SONAME 'ha_archive'; CREATE TABLE t (n INT) ENGINE = ARCHIVE", mysql.database
    )
    mysql.source.sql("CREATE TABLE u (n INT) ENGINE = Aria", mysql.database)
    assert re.search("table [tu], whose engine is", mysql.blockers())


def test_an_unknown_storage_engine_is_not_taken_for_one_without_rows(mysql, monkeypatch):
    monkeypatch.setattr(catalog, "STORING_ENGINES", {"InnoDB"})
    mysql.source.sql("CREATE TABLE t (n INT) ENGINE = MyISAM", mysql.database)
    assert "storage engine of table t (MyISAM)" in mysql.blockers()


def test_expressions_that_mariadb_cannot_hold_are_blockers_and_a_prefix_is_not(mysql):
    if products() != ["mysql", "mariadb"]:
        pytest.skip("Only MariaDB lacks these")
    run = partial(mysql.source.sql, database=mysql.database)
    run("CREATE TABLE t (a TEXT, b TEXT, KEY (a(3), b(4)))")
    assert mysql.blockers() == ""
    run("CREATE INDEX sized ON t (a(3), (LENGTH(b)))")
    assert "table t, which has an index on an expression" in mysql.blockers()
    run("CREATE TABLE u (a TEXT, CHECK (a <> _latin1'ñ'))")
    assert "table u, which has an expression with text" in mysql.blockers()


def test_a_url_names_either_product_and_tls_is_enforced(control, mysql_one):
    assert from_url("a", "mariadb://root@db").engine == from_url("a", "mysql://root@db").engine
    url = mysql_one.url() + "?sslmode=verify-full"
    with pytest.raises(EngineError, match=r"TLS|SSL"):
        add_server("a", url, mysql_one.password)
