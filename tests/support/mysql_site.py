"""A registered MySQL or MariaDB server, as an outsider sees it."""

import MySQLdb

from tenancy.engines.base import Login
from tenancy.servers import add_server
from tests.support.sites import Site


class MysqlSite(Site):
    Error = MySQLdb.Error
    key = "integer PRIMARY KEY AUTO_INCREMENT"

    def __init__(self, name, host, admin=None):
        self.host = host
        admin = admin or Login("root", host.password)
        self.secrets = [admin.password]
        self.server = add_server(name, host.url(admin.user), admin.password)

    def connect(self, database, login=None):
        given = {"user": login.user, "password": login.password} if login and login.user else {}
        return self.host.connect(database, **given)

    def sql(self, statement, database, login=None):
        """Waits for every statement of several, and raises the error of any."""
        given = {"user": login.user, "password": login.password} if login and login.user else {}
        return self.host.sql(statement, database, **given)

    def create(self, name):
        login = Login(f"{name}_app", f"pass'word {name}")
        self.create_database(name)
        self.host.sql(
            f"""CREATE USER {login.user} IDENTIFIED BY 'pass''word {name}';
                GRANT ALL ON {name}.* TO {login.user}"""
        )
        return name, login

    def create_database(self, name):
        self.host.sql(f"CREATE DATABASE {name}")

    def staged(self, database):
        return database

    def databases(self):
        return self.host.databases() - {"_xolo"}

    def contents(self):
        """With the grants, which outlive their database, and any job's mark on a database."""
        listed = self.host.sql(
            """SELECT CONCAT('grant on ', db, ' to ', user) FROM mysql.db;
               SELECT routine_name FROM information_schema.routines
               WHERE routine_name LIKE 'xolo-job-%'"""
        )
        return self.databases() | self.host.accounts() | {name for (name,) in listed}

    def enter_closed(self, database):
        return self.connect(database)

    def replication_leftovers(self, database):
        """The triggers of a fence that is not closed. Replication itself lives in the mover."""
        triggers = self.host.sql(
            f"""SELECT trigger_name FROM information_schema.triggers
                WHERE trigger_schema = '{database}' AND trigger_name LIKE 'xolo-job-%'"""
        )
        gates = {f"_xolo.gate_{name.split('-')[2]}" for (name,) in triggers}
        return [gate for gate in gates if self.host.sql(f"SELECT 1 FROM {gate} WHERE is_open")]
