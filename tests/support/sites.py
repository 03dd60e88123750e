"""A registered server as an outsider sees it, with the same few methods for every engine."""

import sqlite3
from contextlib import closing

import psycopg

from tenancy.engines.base import Login
from tenancy.servers import add_server

SHOP = [
    "CREATE TABLE customers (id {key}, name varchar(50) NOT NULL UNIQUE)",
    """CREATE TABLE orders (id {key}, customer integer NOT NULL, note text,
                            FOREIGN KEY (customer) REFERENCES customers (id))""",
    "CREATE INDEX orders_by_customer ON orders (customer)",
    "INSERT INTO customers (name) VALUES ('Ana'), ('Ñandú'), ('O''Hara')",
    "INSERT INTO orders (customer, note) VALUES (1, 'first'), (2, NULL), (3, ''), (1, 'deleted')",
    "DELETE FROM orders WHERE id = 4",
]


class Site:
    def sql(self, statement, database, login=None):
        with closing(self.connect(database, login)) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def create_shop(self, name):
        """Returns the database and the application's login."""
        database, login = self.create(name)
        with closing(self.connect(database, login)) as connection:
            for statement in SHOP:
                connection.cursor().execute(statement.format(key=self.key))
        return database, login


class PostgresSite(Site):
    Error = psycopg.Error
    key = "serial PRIMARY KEY"

    def __init__(self, name, host, admin=None):
        self.host = host
        admin = admin or Login("postgres", host.password)
        self.secrets = [admin.password]
        self.server = add_server(name, host.url(admin.user), admin.password)

    def connect(self, database, login=None):
        given = {"user": login.user, "password": login.password} if login and login.user else {}
        return self.host.connect(database, **given)

    def create(self, name):
        login = Login(f"{name}_app", f"pass'word {name}")
        self.host.sql(f"CREATE ROLE {login.user} LOGIN PASSWORD 'pass''word {name}'")
        self.host.sql(f"CREATE DATABASE {name} OWNER {login.user}")
        return name, login

    def databases(self):
        return self.host.databases()

    def contents(self):
        return self.databases() | self.host.roles()


class SqliteSite(Site):
    Error = sqlite3.Error
    key = "integer PRIMARY KEY AUTOINCREMENT"
    secrets = ()

    def __init__(self, name, folder):
        self.folder = folder
        self.server = add_server(name, f"sqlite:///{folder}")

    def connect(self, database, login=None):
        uri = f"{(self.folder / database).as_uri()}?mode=rw"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def create(self, name):
        database = f"{name}.sqlite3"
        (self.folder / database).touch()
        self.sql("PRAGMA journal_mode = WAL", database)
        return database, Login()

    def databases(self):
        return {
            file.name.removesuffix("-wal").removesuffix("-shm") for file in self.folder.iterdir()
        }

    contents = databases
