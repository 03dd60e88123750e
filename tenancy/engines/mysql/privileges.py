"""What the admin may do. The catalog hides, without a word, whatever it may not see."""

import re
from collections.abc import Collection, Iterable

from tenancy.engines.base import Findings
from tenancy.engines.mysql import accounts, ledger
from tenancy.engines.mysql.connection import Server, ident

GRANT = re.compile(r"(GRANT|REVOKE) (.+?) ON (?:\*|`((?:[^`]|``)+)`)\.\* (?:TO|FROM) ")
EVERYTHING = "ALL PRIVILEGES"
# To see every object, fence it and, in the end, drop it.
ON_THE_SOURCE = ("SELECT", "SHOW VIEW", "TRIGGER", "EVENT", "EXECUTE", "LOCK TABLES", "DROP")
ON_THE_TARGET = (
    *ON_THE_SOURCE,
    *("CREATE", "INSERT", "ALTER", "INDEX", "REFERENCES", "CREATE VIEW", "CREATE ROUTINE"),
    *("ALTER ROUTINE", "GRANT OPTION"),
)
ON_THE_LEDGER = ("CREATE", "DROP", "SELECT", "INSERT", "UPDATE", "DELETE")


def has_patterns(server: Server) -> bool:
    return server.settings.get("partial_revokes") != "ON"


def matches(server: Server, pattern: str, database: str) -> bool:
    if not has_patterns(server):
        return pattern == database
    wildcards = {"%": ".*", "_": "."}
    parts = (wildcards.get(part, re.escape(part[-1])) for part in re.findall(r"\\.|.", pattern))
    return bool(re.fullmatch("".join(parts), database))


def specificity(pattern: str) -> tuple[bool, int]:
    """A name beats a pattern, and a pattern beats one whose first wildcard comes sooner."""
    wildcard = re.search(r"(?<!\\)[%_]", pattern)
    return (False, wildcard.start()) if wildcard else (True, 0)


class Held:
    """The admin's privileges, those of its active roles included."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self.account = accounts.current(server)
        self.everywhere: set[str] = set()
        self._by_pattern: dict[str, set[str]] = {}
        self._revoked: dict[str, set[str]] = {}
        for line in server.admin.column("SHOW GRANTS"):
            if not (parts := GRANT.match(line)):
                continue
            held = {name.strip() for name in parts[2].split(",")}
            if " WITH GRANT OPTION" in line[parts.end() :]:
                held.add("GRANT OPTION")
            if not parts[3]:
                self.everywhere |= held
            else:
                scope = self._by_pattern if parts[1] == "GRANT" else self._revoked
                scope.setdefault(parts[3].replace("``", "`"), set()).update(held)

    def lacking(self, wanted: Iterable[str], database: str | None = None) -> list[str]:
        held = set(self.everywhere)
        if database:
            patterns = [each for each in self._by_pattern if matches(self.server, each, database)]
            held |= self._by_pattern[max(patterns, key=specificity)] if patterns else set()
            held -= self._revoked.get(database, set())
        return [
            name
            for name in wanted
            if name not in held and (EVERYTHING not in held or name == "GRANT OPTION")
        ]

    def has_any(self, *names: str) -> bool:
        return len(self.lacking(names)) < len(names)

    def may_read_accounts(self) -> bool:
        return not self.lacking(["SELECT"], "mysql")

    def may_grant(self, database: str) -> bool:
        return self.may_read_accounts() and not self.lacking(["GRANT OPTION"], database)

    def require(
        self, findings: Findings, purpose: str, wanted: Collection[str], database: str | None = None
    ) -> bool:
        if lacking := self.lacking(dict.fromkeys(wanted), database):
            on = f"{ident(database)}.*" if database else "*.*"
            findings.block(
                f'the admin of server "{self.server.name}" cannot {purpose}. Run there: '
                f"GRANT {', '.join(lacking)} ON {on} TO {self.account.sql}."
            )
        return not lacking

    def require_basics(self, findings: Findings) -> bool:
        self.require(findings, "keep Xolo's records", ON_THE_LEDGER, ledger.DATABASE)
        sees = self.require(findings, "see accounts and grants", ["SELECT"], "mysql")
        if not (self.server.is_mariadb or self.has_any("SELECT")):
            sees &= self.require(findings, "read other accounts' routines", ["SHOW_ROUTINE"])
        return sees

    def require_definers(self, findings: Findings, purpose: str, definers: Iterable[str]) -> None:
        if all(accounts.Account.parse(definer) == self.account for definer in definers):
            return
        if self.server.is_mariadb:
            name = "SET USER"
        else:
            name = "SET_ANY_DEFINER" if self.server.release >= (8, 2) else "SET_USER_ID"
        if not self.has_any("SUPER"):
            self.require(findings, purpose, [name])

    def require_trust(self, findings: Findings, purpose: str) -> None:
        settings = self.server.settings
        distrusts = settings["log_bin"] == "ON" != settings.get("log_bin_trust_function_creators")
        if distrusts and not self.has_any("SUPER"):
            findings.block(
                f'the admin of server "{self.server.name}" cannot {purpose} while the binary log '
                "is on. Set log_bin_trust_function_creators = 1 there, or grant it SUPER."
            )


def check_source(held: Held, database: str, findings: Findings) -> bool:
    """Returns whether the admin sees everything."""
    sees = held.require(findings, "see and fence every object", ON_THE_SOURCE, database)
    sees &= held.require_basics(findings)
    held.require_trust(findings, "create the fence's triggers")
    if not held.server.is_mariadb:
        sees &= held.require(findings, "see prepared transactions", ["XA_RECOVER_ADMIN"])
    may_end = held.has_any("SUPER", "CONNECTION ADMIN", "CONNECTION_ADMIN")
    if not (may_end and held.has_any("PROCESS")):
        findings.notes.append(
            "The admin may not end other accounts' connections, so a transaction that stays open "
            "at the fence aborts the move."
        )
    return sees


def check_target(held: Held, database: str, findings: Findings) -> bool:
    """Returns whether the admin sees the accounts."""
    held.require(findings, "build the copy", ON_THE_TARGET, database)
    return held.require_basics(findings)
