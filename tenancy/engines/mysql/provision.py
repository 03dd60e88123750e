"""Creating a database so that a crash at any moment leaves proof of who made it.

A database has no identifier and cannot be renamed. So it is born with a collation that nobody
uses, then gets an empty procedure named after the job, and only then its real collation. The mark
is no table, because migration tools refuse a database that already has one.
"""

from collections.abc import Iterable

from tenancy.engines.base import RESERVED_PREFIX, Artifact, Login
from tenancy.engines.mysql import (
    accounts,
    catalog,
    events,
    fence,
    grants,
    ledger,
    privileges,
    roles,
)
from tenancy.engines.mysql.connection import Server, Session, ident, literal
from tenancy.errors import EngineError

NEWBORN = "keybcs2_bin"


def mark(created: Artifact) -> str:
    return ident(created.name, RESERVED_PREFIX + created.token)


def create(server: Server, database: str, options: str) -> None:
    server.supervisor.record(server.name, "database", database)
    doing = "creating the database"
    server.admin.run(f"CREATE DATABASE {ident(database)} COLLATE {NEWBORN}", doing)
    created = Artifact(server.supervisor.token, database)
    server.admin.run(f"CREATE PROCEDURE {mark(created)} () BEGIN END", doing)
    server.admin.run(f"ALTER DATABASE {ident(database)} {options}", doing)


def create_empty(server: Server, database: str, login: Login) -> None:
    """A database that only this login can enter."""
    assert login.password is not None
    owners = {account for account in accounts.read_accounts(server) if account.user == login.user}
    if heirs := grants.heirs(server, database) - owners:
        raise EngineError(
            f'{accounts.names(heirs)} on server "{server.name}" still holds privileges on an '
            f'earlier database "{database}", and would reach the new one. Revoke them first.'
        )
    if not owners:
        owners = {account := accounts.Account(login.user, "%")}
        roles.create_account(server, account, roles.identified_by(server, login.password))
    create(server, database, "CHARACTER SET utf8mb4")
    everything = grants.database_privileges(server) - {"GRANT OPTION"}
    grants.give(
        server, database, [grants.Grant(who, what) for who in owners for what in everything]
    )


def flush(session: Session, database: str, tables: Iterable[catalog.Table]) -> None:
    """A server may be set to acknowledge a commit before it is on disk, and MyISAM always does."""
    if others := [ident(database, each.name) for each in tables if each.engine != "InnoDB"]:
        session.run(f"FLUSH LOCAL TABLES {', '.join(others)}")
    session.run("FLUSH LOCAL ENGINE LOGS")


def publish(server: Server, database: str, tables: Iterable[catalog.Table], login: Login) -> None:
    if privileges.Held(server).has_any("RELOAD"):
        flush(server.admin, database, tables)
    if login.password is not None:
        server.try_login(login, database)


def is_marked(server: Server, created: Artifact) -> bool:
    ours = f"AND routine_name = {literal(RESERVED_PREFIX + created.token)}"
    return bool(catalog.listing(server.admin, "routines", created.name, "routine_name", ours))


def is_newborn(server: Server, database: str) -> bool:
    found = server.find(database)
    return bool(
        found
        and found.default_collation_name == NEWBORN
        and not server.admin.rows(f"SHOW TABLES FROM {ident(database)}")
    )


def keep(server: Server, created: Artifact) -> None:
    if is_marked(server, created):
        events.resume(server, created)
        server.admin.run(f"DROP PROCEDURE {mark(created)}")
    ledger.forget(server, created.token)


def discard(server: Server, created: Artifact) -> None:
    ours = is_marked(server, created) or is_newborn(server, created.name)
    if ours or not server.find(created.name):
        grants.revoke_all(server, created.name, ledger.recall(server, created.token, "grantee"))
    if ours:
        fence.drop_database(server, created.name)
    ledger.forget(server, created.token)
