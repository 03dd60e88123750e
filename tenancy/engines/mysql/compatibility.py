"""Whether the target can hold what the source has: another release, set-up or product may not."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress

from tenancy.engines.base import Findings
from tenancy.engines.mysql import catalog, transfer, values
from tenancy.engines.mysql.catalog import Table
from tenancy.engines.mysql.connection import Server, Session, ident
from tenancy.engines.mysql.dialect import QUOTED, Dialect
from tenancy.engines.mysql.dump import Definition
from tenancy.engines.verification import some

LOADS_HISTORY = (10, 11)
GEOMETRY = re.compile("geom|point|linestring|polygon")
# What a table's definition may say in one product's words and the other has no words for.
ONLY_MARIADB = {
    r"\bPERIOD FOR\b": "a period",
    r"\bPAGE_COMPRESSED\b|\bCOMPRESSED\*/": "MariaDB's compression",
}
ONLY_MYSQL = {
    r"\bKEY _ \((.*,)?\(": "an index on an expression",
    r"\bSRID \d": "a column restricted to one SRID",
    r"\bKEY .*\bINVISIBLE\b": "an invisible index",
    r"\bNOT ENFORCED\b": "a check that is not enforced",
    r"\bWITH PARSER\b": "a full-text parser",
}


def check(
    source: Server,
    target: Server,
    inside: Session,
    database: str,
    tables: Sequence[Table],
    definitions: Sequence[Definition],
    findings: Findings,
) -> None:
    dialect = Dialect(source, target)
    lacking = {
        *unsupported_tables(target, tables),
        *unsupported_words(target, dialect, definitions),
        *unknown_collations(inside, database, dialect),
    }
    if lacking:
        findings.block(
            f'server "{target.name}" ({target.product} {target.admin.version.partition("-")[0]}) '
            f"cannot hold {some(lacking, 10, '; ')}. Change that on the source, choose another "
            "server, or move with --rebuild."
        )
    check_letter_case(source, target, [database, *(each.name for each in tables)], findings)
    check_packets(target, inside, tables, findings)
    check_other_databases(source, target, database, definitions, findings)
    if dialect.to_mariadb:
        check_negative_zeros(inside, tables, findings)
    if not dialect.crosses and target.release[:2] < source.release[:2]:
        findings.notes.append("The target runs an older release, and may refuse a definition.")
    if dialect.crosses:
        findings.notes.append(
            f"{source.product} to {target.product}: views and stored programs go as they are "
            "written. One that the target refuses rolls the move back, and it does not look for "
            "a missing function until a program runs."
        )
        if spatial := {t.name for t in tables for c in t.columns if GEOMETRY.search(c.type)}:
            findings.notes.append(
                f"The geometry in {some(spatial)} keeps its bytes. With a geographic SRID, MySQL "
                "reads and prints the latitude first, and MariaDB the longitude."
            )
    used = collations_in_use(inside, database) & dialect.renamed.keys()
    if renamed := [f"{name} becomes {dialect.collation(name)}" for name in used]:
        findings.notes.append(f"The target lacks some collations, so {some(renamed)}.")
    if pointing := [table.name for table in tables if not table.holds_rows]:
        findings.notes.append(
            f"These tables hold no rows of their own, and only their definition is copied: "
            f"{some(pointing)}."
        )
    if volatile := [table.name for table in tables if table.engine == "MEMORY"]:
        findings.notes.append(f"A restart of the target empties {some(volatile)} (MEMORY).")


def unsupported_tables(target: Server, tables: Sequence[Table]) -> Iterator[str]:
    engines = target.admin.column(
        "SELECT LOWER(engine) FROM information_schema.engines WHERE support IN ('YES', 'DEFAULT')"
    )
    for table in tables:
        if table.engine.lower() not in engines:
            yield f"table {table.name}, whose engine is {table.engine or 'not loaded'}"
        if table.period and not (target.is_mariadb and target.release >= LOADS_HISTORY):
            yield f"the history of table {table.name}"
        elif any(column.type != "timestamp" for column in table.period):
            yield f"the history of table {table.name}, which is dated by transaction"
        for column in table.columns:
            if column.type in values.SHORT and not target.is_mariadb:
                yield f"column {table.name}.{column.name}, whose type is {column.type}"


def unsupported_words(
    target: Server, dialect: Dialect, definitions: Sequence[Definition]
) -> Iterator[str]:
    if not dialect.crosses:
        return
    for each in definitions:
        if each.kind in ("SEQUENCE", "PACKAGE"):
            yield each.label
        elif each.kind == "TABLE":
            bare = re.sub(QUOTED, "_", each.sql, flags=re.DOTALL)
            for pattern, what in (ONLY_MYSQL if target.is_mariadb else ONLY_MARIADB).items():
                if re.search(pattern, bare):
                    yield f"{each.label}, which has {what}"
            introduced = re.findall(rf"(\b_\w+)?({QUOTED})", dialect.translate(each).sql, re.DOTALL)
            # MariaDB would garble it without a word.
            if dialect.to_mariadb and any(cs and not text.isascii() for cs, text in introduced):
                yield f"{each.label}, which has an expression with text that is not in UTF-8"


def collations_in_use(inside: Session, database: str) -> set[str]:
    columns = catalog.listing(inside, "columns", database, "DISTINCT collation_name AS name")
    tables = catalog.listing(inside, "tables", database, "DISTINCT table_collation AS name")
    default = inside.value("SELECT @@collation_database")
    return {default, *(row.name for row in columns + tables if row.name)}


def unknown_collations(inside: Session, database: str, dialect: Dialect) -> Iterator[str]:
    for name in collations_in_use(inside, database):
        if dialect.collation(name) not in dialect.known_collations:
            yield f"text in collation {name}"


def check_letter_case(
    source: Server, target: Server, names: Sequence[str], findings: Findings
) -> None:
    here, there = (each.settings["lower_case_table_names"] for each in (source, target))
    if there == "1" and (capitals := [name for name in names if name != name.lower()]):
        findings.block(
            f'server "{target.name}" would turn the name {some(capitals)} to lower case '
            "(lower_case_table_names). Choose another server."
        )
    elif there == "0" != here:
        findings.notes.append("On the target, the letter case of a table's name matters.")


def check_packets(
    target: Server, inside: Session, tables: Sequence[Table], findings: Findings
) -> None:
    packet = int(target.settings["max_allowed_packet"])
    if packet < transfer.SMALLEST_PACKET:
        findings.block(f'raise max_allowed_packet on server "{target.name}" to 1M or more.')
    # Measuring reads whole tables, and a source seldom holds what it could not receive.
    elif packet < inside.value("SELECT @@max_allowed_packet"):
        for table in tables:
            for column in table.written:
                if table.holds_rows and values.most_bytes(column) > packet:
                    query = f"SELECT MAX({values.length(column)}) FROM {table.all_rows}"
                    if (size := inside.value(query) or 0) > packet:
                        findings.block(
                            transfer.too_long(table.name, column.name, size, target.name)
                        )


def check_negative_zeros(inside: Session, tables: Sequence[Table], findings: Findings) -> None:
    for table in tables:
        doubles = [column for column in table.written if column.type == "double"]
        if not (doubles and table.holds_rows):
            continue
        tests = ", ".join(f"MAX({values.is_negative_zero(column)})" for column in doubles)
        [found] = inside.rows(f"SELECT {tests} FROM {table.sql}")
        for column in compress(doubles, found):
            findings.block(
                f"column {table.name}.{column.name} holds -0, which MariaDB would store as 0. If "
                f"that will do, run on the source: UPDATE {table.sql} SET {column.sql} = 0 "
                f"WHERE {values.is_negative_zero(column)}."
            )


def check_other_databases(
    source: Server,
    target: Server,
    database: str,
    definitions: Sequence[Definition],
    findings: Findings,
) -> None:
    """By name alone: no catalog lists what a stored program reads."""
    for other in set(source.databases()) - {database, *target.databases()}:
        mention = re.compile(rf"(?<![\w.`])(?:{re.escape(ident(other))}|{re.escape(other)})\.")
        users = [each for each in definitions if each.definer and mention.search(each.sql)]
        # The server prints a view with every name quoted and in full.
        in_full = re.compile(rf"(?:from|join) \(*{re.escape(ident(other))}\.")
        if views := [v.name for v in users if v.kind == "VIEW" and in_full.search(v.sql)]:
            findings.block(
                f'view {some(views)} reads database "{other}", which server "{target.name}" lacks. '
                "Create that there first, or drop the view."
            )
        elif users:
            findings.notes.append(
                f'{some([each.label for each in users])} seems to use database "{other}", which '
                "the target lacks."
            )
