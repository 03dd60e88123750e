"""The few differences between MySQL and MariaDB that can be bridged without changing a value."""

import re
from dataclasses import replace

from tenancy.engines.mysql.connection import Server
from tenancy.engines.mysql.dump import Definition

# Each product's name for the Unicode collation with the same rules for accents and case.
COUNTERPARTS = {
    "utf8mb4_0900_bin": "utf8mb4_nopad_bin",
    "utf8mb4_nopad_bin": "utf8mb4_0900_bin",
    **{
        theirs.format(rules): ours.format(rules)
        for rules in ("ai_ci", "as_ci", "as_cs")
        for theirs, ours in (
            ("utf8mb4_0900_{}", "utf8mb4_uca1400_nopad_{}"),
            ("utf8mb4_uca1400_nopad_{}", "utf8mb4_0900_{}"),
            ("utf8mb4_uca1400_{}", "utf8mb4_0900_{}"),
        )
    },
}
# Modes that one product lacks, and that decide nothing about a stored program's meaning.
INCIDENTAL_MODES = {"NO_AUTO_CREATE_USER"}
# Quoted text is matched so that it is skipped: it is the tenant's, and is never rewritten.
QUOTED = r"""'(?:[^'\\]|\\.|'')*'|`(?:[^`]|``)*`"""


def outside_quotes(pattern: str, replacement: str, sql: str) -> str:
    return re.sub(
        rf"(?P<quoted>{QUOTED})|{pattern}",
        lambda found: found["quoted"] or found.expand(replacement),
        sql,
        flags=re.DOTALL,
    )


def collations(server: Server) -> set[str]:
    query = "SELECT * FROM information_schema.collation_character_set_applicability"
    rows = server.admin.records(query)
    return {getattr(row, "full_collation_name", row.collation_name) for row in rows}


class Dialect:
    """Puts the source's words in the target's. Between equal servers it changes nothing."""

    def __init__(self, source: Server, target: Server) -> None:
        self.crosses = source.is_mariadb != target.is_mariadb
        self.to_mariadb = self.crosses and target.is_mariadb
        self.to_mysql = self.crosses and source.is_mariadb
        self.same_release = not self.crosses and source.release[:2] == target.release[:2]
        self.known_collations = collations(target)
        self.renamed = {
            name: counterpart
            for name, counterpart in COUNTERPARTS.items()
            if name not in self.known_collations and counterpart in self.known_collations
        }

    def collation(self, name: str) -> str:
        return self.renamed.get(name, name)

    def column_type(self, name: str) -> str:
        return "longtext" if self.crosses and name == "json" else name

    def translate(self, definition: Definition) -> Definition:
        if self.same_release:
            return definition
        sql, settings = definition.sql, dict(definition.settings)
        for name, counterpart in self.renamed.items():
            if name in sql:
                sql = outside_quotes(rf"\b{name}\b", counterpart, sql)
        if "collation_connection" in settings:
            settings["collation_connection"] = self.collation(settings["collation_connection"])
        if self.crosses and "sql_mode" in settings:
            modes = settings["sql_mode"].split(",")
            settings["sql_mode"] = ",".join(each for each in modes if each not in INCIDENTAL_MODES)
        if definition.kind == "TABLE" and self.to_mariadb:
            sql = outside_quotes(r"/\*!80023 INVISIBLE \*/", "INVISIBLE", sql)
        return replace(
            definition,
            sql=sql,
            settings=settings,
            database_collation=self.collation(definition.database_collation),
        )
