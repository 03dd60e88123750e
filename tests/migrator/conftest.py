import os
import shutil
import sys
from contextlib import closing

import pytest

from tests.migrator.stores import PostgresDatabase, SqliteDatabase
from tests.migrator.tenants import Adopted
from tests.support.processes import ROOT, Xolo


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return SqliteDatabase(tmp_path_factory.mktemp("template") / "legacy.sqlite").create().path


@pytest.fixture(scope="session")
def postgres_template(pg_one):
    return PostgresDatabase(pg_one, "legacy_template").create().name


@pytest.fixture
def sqlite(sqlite_template, tmp_path):
    """A store with tenant t-north, organization o-lab and user u-mira, not yet converted."""
    (tmp_path / "stores").mkdir()
    return SqliteDatabase(shutil.copy(sqlite_template, tmp_path / "stores" / "legacy.sqlite"))


@pytest.fixture
def postgres(pg_one, postgres_template, unique):
    database = PostgresDatabase(pg_one, unique, postgres_template)
    yield database
    database.drop()


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["sqlite", "postgres"])
def empty(request, tmp_path, unique):
    if request.param == "sqlite":
        return SqliteDatabase(tmp_path / "new.sqlite")
    return PostgresDatabase(request.getfixturevalue("pg_one"), unique)


class Migrate(Xolo):
    """`migrate(db, "diagnose")` runs the command on a DSN, in the test's folder."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.environment = os.environ | {"XOLO_HOME": str(folder / "home")}

    def start(self, database, *arguments, **environment):
        dsn = getattr(database, "dsn", database)
        command = sys.executable, ROOT / "manage.py", "migrate_uuid", *arguments
        return self.spawn(*command, cwd=self.folder, XOLO_STORAGE_DATABASE_DSN=dsn, **environment)


@pytest.fixture
def migrate(tmp_path):
    with closing(Migrate(tmp_path)) as commands:
        yield commands


@pytest.fixture
def acme(control, db):
    return Adopted(db)
