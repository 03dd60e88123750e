"""Privileges on one database. They are stored outside it, and outlive it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from tenancy.engines.mysql import accounts, ledger, privileges
from tenancy.engines.mysql.accounts import Account
from tenancy.engines.mysql.connection import Server, ident, named

# How the grant tables spell the privileges whose name in SQL is different.
SPELLINGS = {
    "GRANT": "GRANT OPTION",
    "CREATE TMP TABLE": "CREATE TEMPORARY TABLES",
    "DELETE VERSIONING ROWS": "DELETE HISTORY",
}


class Grant(NamedTuple):
    account: Account
    privilege: str
    # TABLE or a kind of routine, with its name. Empty for the whole database.
    kind: str = ""
    name: str = ""
    column: str = ""


def spelled(stored: str) -> str:
    name = stored.removesuffix("_priv").replace("_", " ").upper()
    return SPELLINGS.get(name, name)


def flags(row: Any) -> set[str]:
    """The privileges in a row of mysql.user or mysql.db."""
    return {spelled(key) for key, held in vars(row).items() if "_priv" in key and held == "Y"}


def database_privileges(server: Server) -> set[str]:
    """Those that this server can grant on one database."""
    columns = server.admin.column("SHOW COLUMNS FROM mysql.db")
    return {spelled(column) for column in columns if column.endswith("_priv")}


def exact_pattern(server: Server, database: str) -> str:
    """In a grant, `a_b` would also open `axb`."""
    return re.sub(r"[\\_%]", r"\\\g<0>", database) if privileges.has_patterns(server) else database


def is_exactly(pattern: str, database: str) -> bool:
    return database in (pattern, re.sub(r"\\(.)", r"\1", pattern))


def matching_rows(server: Server, database: str) -> dict[Account, Any]:
    """Each account's row of mysql.db. Only the most specific one counts."""
    rows = server.admin.records("SELECT * FROM mysql.db", "listing the grants")
    rows.sort(key=lambda row: privileges.specificity(row.db))
    return {
        Account(row.user, row.host): row
        for row in rows
        if privileges.matches(server, row.db, database)
    }


def on_objects(server: Server, database: str) -> set[Grant]:
    found = set()
    for columns, table in (
        ("table_priv, 'TABLE', table_name, ''", "tables_priv"),
        ("column_priv, 'TABLE', table_name, column_name", "columns_priv"),
        ("proc_priv, routine_type, routine_name, ''", "procs_priv"),
    ):
        query = f"SELECT user, host, {columns} FROM mysql.{table} WHERE {named('db', database)}"
        for user, host, held, *what in server.admin.rows(query):
            names = filter(None, held.split(","))
            found |= {Grant(Account(user, host), spelled(name), *what) for name in names}
    return found


def read(server: Server, database: str) -> set[Grant]:
    return on_objects(server, database) | {
        Grant(account, privilege)
        for account, row in matching_rows(server, database).items()
        for privilege in flags(row)
    }


def clauses(grants: Iterable[Grant], database: str, pattern: str) -> list[tuple[str, str]]:
    """What follows GRANT or REVOKE, with the account that it is for."""
    groups = defaultdict(list)
    for grant in sorted(grants):
        whole = f"{ident(pattern)}.*"
        on = f"{grant.kind} {ident(database, grant.name)}" if grant.kind else whole
        columns = f" ({ident(grant.column)})" if grant.column else ""
        groups[on, grant.account].append(grant.privilege + columns)
    return [(f"{', '.join(held)} ON {on}", who.sql) for (on, who), held in groups.items()]


def heirs(server: Server, database: str) -> set[Account]:
    """Accounts, other than the admin, with a grant that names this very database."""
    found = {grant.account for grant in on_objects(server, database)} | {
        account
        for account, row in matching_rows(server, database).items()
        if is_exactly(row.db, database)
    }
    return found - {accounts.current(server)}


def give(server: Server, database: str, grants: Collection[Grant]) -> None:
    # A rollback takes back only what the job gave, and an account may have been prepared by hand.
    newcomers = {grant.account for grant in grants} - heirs(server, database)
    ledger.remember(server, "grantee", [str(account) for account in newcomers])
    for what, who in clauses(grants, database, exact_pattern(server, database)):
        server.admin.run(f"GRANT {what} TO {who}", f"granting privileges to {who}")


def revoke_all(server: Server, database: str, only: Collection[str] | None = None) -> None:
    """Or they would open the next database that takes this name."""
    if only is not None and not only:
        return
    if not privileges.Held(server).may_grant(database):
        return
    others = [name for name in server.databases() if name != database]
    groups = [(database, on_objects(server, database))] + [
        (row.db, {Grant(Account(row.user, row.host), privilege) for privilege in flags(row)})
        for row in server.admin.records("SELECT * FROM mysql.db")
        if is_exactly(row.db, database)
        and not any(privileges.matches(server, row.db, other) for other in others)
    ]
    admin = accounts.current(server)
    for pattern, grants in groups:
        chosen = [
            grant
            for grant in grants
            if grant.account != admin and (only is None or str(grant.account) in only)
        ]
        for what, who in clauses(chosen, database, pattern):
            server.admin.run(f"REVOKE {what} FROM {who}", f"revoking the privileges of {who}")
