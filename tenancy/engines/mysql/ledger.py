"""Xolo's own small database on each server: the gates, and what a job must remember there."""

from typing import Literal

from tenancy.engines.mysql.connection import Server, ident, literal, named

# No slug starts with an underscore, so no tenant is ever created under this name.
DATABASE = "_xolo"
NOTES = ident(DATABASE, "notes")

# An event that is waiting to be enabled, or an account that had no grant on the database.
Kind = Literal["event", "grantee"]


def has_table(server: Server, table: str) -> bool:
    return bool(
        server.admin.rows(
            "SELECT 1 FROM information_schema.tables "
            f"WHERE {named('table_schema', DATABASE)} AND {named('table_name', table)}"
        )
    )


def prepare(server: Server) -> None:
    if not has_table(server, "notes"):
        server.admin.run(f"CREATE DATABASE IF NOT EXISTS {ident(DATABASE)}")
        server.admin.run(
            f"""CREATE TABLE IF NOT EXISTS {NOTES} (
                    token varbinary(32), kind varbinary(16), name varbinary(700),
                    PRIMARY KEY (token, kind, name)
                ) ENGINE = InnoDB"""
        )


def remember(server: Server, kind: Kind, names: list[str]) -> None:
    if names:
        prepare(server)
        token = literal(server.supervisor.token)
        rows = ", ".join(f"({token}, '{kind}', {literal(name)})" for name in names)
        server.admin.run(f"INSERT INTO {NOTES} VALUES {rows}")


def recall(server: Server, token: str, kind: Kind) -> list[str]:
    if not has_table(server, "notes"):
        return []
    return server.admin.column(
        f"SELECT name FROM {NOTES} WHERE token = {literal(token)} AND kind = '{kind}'"
    )


def forget(server: Server, token: str, kind: Kind | None = None) -> None:
    if has_table(server, "notes"):
        only = f"AND kind = '{kind}'" if kind else ""
        server.admin.run(f"DELETE FROM {NOTES} WHERE token = {literal(token)} {only}")
