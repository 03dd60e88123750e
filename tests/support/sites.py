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

    def staged(self, database):
        """The name of the copy while a move is building it."""
        [name] = [name for name in self.databases() if name.endswith("-target")]
        return name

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
        self.create_database(name, login.user)
        return name, login

    def create_database(self, name, owner="postgres"):
        self.host.sql(f"CREATE DATABASE {name} OWNER {owner}")

    def databases(self):
        return self.host.databases()

    def contents(self):
        return self.databases() | self.host.roles()

    def enter_closed(self, database):
        """As the admin, into a copy that a live move keeps closed."""
        self.host.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
        connection = self.connect(database)
        self.host.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS false")
        return connection

    def replication_leftovers(self, database):
        found = self.host.sql(
            """SELECT slot_name FROM pg_replication_slots UNION SELECT subname FROM pg_subscription
               UNION SELECT roname FROM pg_replication_origin
               UNION SELECT rolname FROM pg_roles WHERE rolname ~ '^xolo_job'"""
        )
        for (is_open,) in self.host.sql(
            f"SELECT datallowconn FROM pg_database WHERE datname = '{database}'"
        ):
            self.host.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS true")
            found += self.host.sql(
                """SELECT pubname FROM pg_publication WHERE pubname ~ '^xolo_job'
                   UNION SELECT nspname FROM pg_namespace WHERE nspname ~ '^xolo_job'""",
                database,
            )
            self.host.sql(f"ALTER DATABASE {database} ALLOW_CONNECTIONS {is_open}")
        return found


class SchemaSite(PostgresSite):
    """A shared database of its own, in which "database" means schema."""

    def __init__(self, name, host, shared, admin=None):
        self.host, self.shared = host, shared
        host.sql(f"CREATE DATABASE {shared}")
        admin = admin or Login("postgres", host.password)
        self.secrets = [admin.password]
        self.server = add_server(
            name, host.url(admin.user, shared) + "?mode=schema", admin.password
        )

    def connect(self, database, login=None):
        connection = super().connect(self.shared, login)
        connection.execute("SELECT set_config('search_path', quote_ident(%s), false)", [database])
        return connection

    def create_database(self, name, owner="postgres"):
        self.host.sql(f"CREATE SCHEMA {name} AUTHORIZATION {owner}", self.shared)

    def databases(self):
        query = "SELECT nspname FROM pg_namespace WHERE nspname !~ '^pg_'"
        return {name for (name,) in self.host.sql(query, self.shared)}

    def contents(self):
        # A kept copy needs the schema that holds its fence's function.
        used = """SELECT nspname FROM pg_namespace n, pg_proc p, pg_trigger
                  WHERE n.oid = pronamespace AND p.oid = tgfoid"""
        return super().contents() - {name for (name,) in self.host.sql(used, self.shared)}

    def staged(self, database):
        return database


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
        self.create_database(database)
        return database, Login()

    def create_database(self, name):
        (self.folder / name).touch()
        self.sql("PRAGMA journal_mode = WAL", name)

    def databases(self):
        return {
            file.name.removesuffix("-wal").removesuffix("-shm") for file in self.folder.iterdir()
        }

    contents = databases
