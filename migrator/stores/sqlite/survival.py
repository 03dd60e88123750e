"""What takes a key for a number. SQLite checks no types, so the definitions' text has to tell."""

import re
from collections.abc import Collection
from sqlite3 import Connection

from migrator.stores.change import Change
from migrator.stores.suspects import calculates_with, casts_from_json, mentions, takes_for_a_number

EXTERNAL_CONTENT = re.compile(r"\bcontent\s*=\s*[\"'`\[]?([^\"'`\],)]+)", re.IGNORECASE)


def casualties(connection: Connection, changes: Collection[Change]) -> tuple[list[str], list[str]]:
    issues: set[str] = set()
    notices: set[str] = set()
    objects = connection.execute(
        "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL"
    ).fetchall()
    for kind, name, sql in objects:
        notices.update(casts_from_json(kind, name, sql, changes))
    for change in changes:
        table = change.table.name
        for column, retype in change.retypes.items():
            if not retype.form or column.kind == "text":
                continue
            place, is_rowid = f"{table}.{column.name}", not column.holds_text
            for kind, name, sql in objects:
                if sql.startswith("CREATE VIRTUAL"):
                    content = EXTERNAL_CONTENT.search(sql)
                    if is_rowid and content and content[1].strip().lower() == table.lower():
                        issues.add(
                            f"full-text index: {name}: it needs {place} to be the rowid; drop it "
                            "and its triggers, and make it again afterwards"
                        )
                elif mentions(sql, table) and (
                    calculates_with(sql, column.name)
                    or (is_rowid and any(mentions(sql, w) for w in ("rowid", "last_insert_rowid")))
                ) and (kind != "table" or name == table):  # fmt: skip
                    notices.add(takes_for_a_number(kind, name, place))
    return sorted(issues), sorted(notices)
