"""A server prints a table's definition in three-byte UTF-8, with ? for an emoji in an ENUM's label
or in a default. The true text is read from a temporary table with the same column."""

import re

from tenancy.engines.base import RESERVED_PREFIX
from tenancy.engines.mysql.connection import Session, code_of, ident, literal
from tenancy.errors import EngineError

DATABASE_DENIED = 1044
TEXT = r"'(?:[^'\\]|\\.|'')*'"
COLUMN = re.compile(
    rf"^  (?P<name>`(?:[^`]|``)+`) (?:(?P<kind>enum|set)\((?P<labels>(?:{TEXT},?)+)\)"
    r"|(?:var)?char\(\d+\)|\w*text)"
    rf"(?:[\w ]*? DEFAULT (?P<default>{TEXT}))?",
    re.MULTILINE,
)


def restore_emoji(session: Session, database: str, table: str, definition: str) -> str:
    probe = ident(database, f"{RESERVED_PREFIX}labels")

    def stored(name: str, value: object) -> str:
        session.run(f"DELETE FROM {probe}")
        session.run(f"INSERT INTO {probe} VALUES ({value})")
        text = session.value(f"SELECT CONVERT({name} USING utf8mb4) FROM {probe}")
        return literal(text).replace("\n", r"\n")

    def mend(column: re.Match[str]) -> str:
        name, line, start = column["name"], column[0], column.start()
        labels = re.findall(TEXT, column["labels"] or "")
        unsure_default = "?" in (column["default"] or "")
        if not (unsure_default or "?" in "".join(labels)):
            return line
        create_probe(session, probe, database, table, name)
        if unsure_default:
            line = line[: column.start("default") - start] + stored(name, "DEFAULT")
        for place, label in enumerate(labels):
            if "?" in label:
                labels[place] = stored(name, place + 1 if column["kind"] == "enum" else 1 << place)
        session.run(f"DROP TEMPORARY TABLE {probe}")
        if not labels:
            return line
        first, last = (each - start for each in column.span("labels"))
        return line[:first] + ",".join(labels) + line[last:]

    return COLUMN.sub(mend, definition) if "?" in definition else definition


def create_probe(session: Session, probe: str, database: str, table: str, column: str) -> None:
    try:
        session.run(
            f"CREATE TEMPORARY TABLE {probe} SELECT {column} FROM {ident(database, table)} LIMIT 0",
            f"reading table {table}",
        )
    except EngineError as error:
        if code_of(error) != DATABASE_DENIED:
            raise
        raise EngineError(
            f'the admin of server "{session.server}" cannot tell whether a ? in the definition of '
            f"table {table} stands for an emoji. Grant it CREATE TEMPORARY TABLES ON "
            f"{ident(database)}.*."
        ) from error
