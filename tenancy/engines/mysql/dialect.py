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

# A name that a server made up. MySQL makes up its own, and no two in a database may be alike.
NUMBERED_CHECK = r"CONSTRAINT `(?:CONSTRAINT|[^`]+_chk)_\d+` (?=CHECK )"
WITH_DEFAULT = re.compile(
    rf"^(?P<head>  `(?:[^`]|``)+` (?P<type>\w+)(?:{QUOTED}|[^'`\n])*? DEFAULT )(?P<rest>.*)",
    re.MULTILINE,
)


def outside_quotes(pattern: str, replacement: str, sql: str) -> str:
    return re.sub(
        rf"(?P<quoted>{QUOTED})|{pattern}",
        lambda found: found["quoted"] or found.expand(replacement),
        sql,
        flags=re.DOTALL,
    )


def bracket_default(column: re.Match[str]) -> str:
    """MySQL wants brackets round any call but the clock's, and round a large type's default."""
    head, rest = column["head"], column["rest"]
    if re.match(r"(?!current_timestamp\()\w+\(", rest):
        depth = 0
        for token in re.finditer(rf"{QUOTED}|[()]", rest):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                return f"{head}({rest[: token.end()]}){rest[token.end() :]}"
    if column["type"].endswith(("text", "blob")):
        rest = re.sub(rf"^(?:{QUOTED}|-?[\d.]+)", r"(\g<0>)", rest)
    elif column["type"] not in ("datetime", "timestamp"):
        rest = re.sub(r"^current_timestamp\(\d?\)", r"(\g<0>)", rest)
    return head + rest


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
            # MariaDB stores _utf8mb4'ñ' in an expression as 'xC3xB1'. The session's text is UTF-8.
            sql = outside_quotes(r"\b_utf8mb[34](?=')", "", sql)
        if definition.kind == "TABLE" and self.to_mysql:
            sql = WITH_DEFAULT.sub(bracket_default, sql)
            sql = outside_quotes(NUMBERED_CHECK, "", sql)
        return replace(
            definition,
            sql=sql,
            settings=settings,
            database_collation=self.collation(definition.database_collation),
        )
