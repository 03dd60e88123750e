"""Any schema on either engine: discovered, converted and reverted, and dumped by its own tools."""

import re
import subprocess
from contextlib import closing

from migrator.core.conversion import Conversion
from migrator.core.diagnosis import diagnose
from migrator.core.discovery import discover
from migrator.core.observer import Observer
from migrator.core.reversal import Reversal
from migrator.profiles import decide, load_profile
from tests.migrator.stores import PROFILE

UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-[47][0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}")
SERIAL = {"sqlite": "INTEGER PRIMARY KEY AUTOINCREMENT", "postgres": "serial PRIMARY KEY"}


class Notices(Observer, list):
    notice = list.append


def dump(db):
    if db.engine == "sqlite":
        with closing(db.connect()) as connection:
            order = connection.execute("SELECT type, name FROM sqlite_master").fetchall()
            return [*connection.iterdump(), *order]
    text = subprocess.run(
        [db.server.programs / "pg_dump", db.server.url(database=db.name)],
        env={"PGPASSWORD": db.server.password},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    # These two hold a key that is new each time.
    return [line for line in text.split("\n") if not re.match(r"\\(un)?restrict ", line)]


def build(db, script):
    db.script(script.replace("$serial", SERIAL[db.engine]))
    return dump(db)


def discovered(db, *tables, decision=None, **choices):
    with db.open() as store:
        profile = discover(store, tables, choices=choices)
    if decision:
        return load_profile(decide(profile, dict.fromkeys(profile.candidates, decision)))
    return profile


def examine(db, profile, plan=None):
    with db.open() as store:
        return diagnose(store, profile, plan)


def convert(db, profile, plan=None):
    """Returns the mapping. A clean diagnosis must mean that it applies."""
    plan, report = examine(db, profile, plan)
    assert report.issues == [], report.issues
    with db.open() as store:
        assert Conversion(store, profile, plan).apply().result == "converted"
    assert examine(db, profile)[1].applied
    return plan.ids


def revert(db, profile=PROFILE, **options):
    """Returns the notices."""
    notices = Notices()
    with db.open() as store:
        assert Reversal(store, profile, observer=notices, **options).apply().result == "reverted"
    return notices


def texts(db, query):
    return [tuple(None if each is None else str(each) for each in row) for row in db.sql(query)]
