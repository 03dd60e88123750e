"""Creating objects from their definitions."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tenancy.engines.mysql.accounts import Account
from tenancy.engines.mysql.catalog import Table
from tenancy.engines.mysql.connection import Session, code_of, ident, literal
from tenancy.engines.mysql.dump import Definition
from tenancy.errors import EngineError

NO_SUCH_TABLE = 1146
NAME = r"`(?:[^`]|``)+`"
# The server prints one column, index or constraint a line.
INDEX = re.compile(r"  (UNIQUE )?KEY `")
FOREIGN_KEY = re.compile(rf"  CONSTRAINT {NAME} FOREIGN KEY ")


def run_as(session: Session, definition: Definition, statement: str, doing: str) -> None:
    """Run a statement under the object's own settings, which the server stores with it."""
    settings = {name: literal(value) for name, value in definition.settings.items()}
    if definition.created:
        # An event whose time has passed would be dropped as soon as it was created.
        settings["timestamp"] = str(definition.created)
    if not settings:
        session.run(statement, doing)
        return
    session.run("SET " + ", ".join(f"{name} = {value}" for name, value in settings.items()), doing)
    try:
        session.run(statement, doing)
    finally:
        session.pin()


def create(session: Session, definition: Definition) -> None:
    run_as(session, definition, definition.sql, f"creating {definition.label}")


def create_code(
    session: Session, database: str, collation: str, definitions: Iterable[Definition]
) -> None:
    """Routines, triggers and events remember the collation that the database had at the time."""
    current = collation
    for definition in definitions:
        if (wanted := definition.database_collation or collation) != current:
            set_collation(session, database, current := wanted)
        create(session, definition)
    if current != collation:
        set_collation(session, database, collation)


def set_collation(session: Session, database: str, collation: str) -> None:
    session.run(f"ALTER DATABASE {ident(database)} COLLATE {ident(collation)}")


def create_views(session: Session, views: Sequence[Definition]) -> None:
    """The catalog does not say which view reads which, so one that comes too early waits."""
    while views:
        failures = {}
        for view in views:
            try:
                create(session, view)
            except EngineError as error:
                if code_of(error) != NO_SUCH_TABLE:
                    raise
                failures[view] = error
        if len(failures) == len(views):
            raise failures[views[0]]
        views = list(failures)


def switch_event(session: Session, database: str, event: Definition, state: str) -> None:
    # Without DEFINER, the event would from now on run as the admin.
    definer = Account.parse(event.definer).sql
    statement = f"ALTER DEFINER = {definer} EVENT {ident(database, event.name)} {state}"
    # The names in this statement are UTF-8, whatever the event was written in.
    settings = event.settings | ({} if statement.isascii() else {"character_set_client": "utf8mb4"})
    run_as(session, replace(event, settings=settings), statement, f"switching {event.label}")


def can_index_later(table: Table, definition: Definition, references: Iterable[Any]) -> bool:
    """Whether the table is valid with its primary key alone."""
    key = [column.name for column in table.key]
    return (
        table.engine == "InnoDB"
        and bool(key)
        and not table.period
        and all(column.name == key[0] for column in table.columns if column.counts)
        and all(
            key[each.ordinal_position - 1 : each.ordinal_position] == [each.referenced_column_name]
            for each in references
            if each.referenced_table_name == table.name
        )
        # A name with a line break in it would be taken for two lines.
        and not any(line.count("`") % 2 for line in definition.sql.split("\n"))
    )


def without_indexes(definition: Definition) -> tuple[Definition, list[str], list[str]]:
    """The table alone, then its indexes and its foreign keys as clauses of ALTER TABLE."""
    head, *lines = definition.sql.split("\n")
    end = next(number for number, line in enumerate(lines) if line.startswith(")"))
    kept: list[str] = []
    indexes: list[str] = []
    foreign_keys: list[str] = []
    for line in lines[:end]:
        group = indexes if INDEX.match(line) else foreign_keys if FOREIGN_KEY.match(line) else kept
        group.append(line.removesuffix(","))
    sql = "\n".join([head, ",\n".join(kept), *lines[end:]])
    return replace(definition, sql=sql), indexes, foreign_keys


def add(session: Session, table: str, clauses: Sequence[str]) -> None:
    if clauses:
        additions = ", ".join(f"ADD {clause}" for clause in clauses)
        session.run(f"ALTER TABLE {ident(table)} {additions}", f"indexing {table}")
