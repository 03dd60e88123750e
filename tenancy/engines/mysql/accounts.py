"""Accounts and roles, as a server's grant tables list them."""

from collections.abc import Collection
from typing import Any, NamedTuple, Self

from tenancy.engines.mysql.connection import Server, ident
from tenancy.engines.verification import some


class Account(NamedTuple):
    user: str
    # Empty for a MariaDB role. A MySQL role is an account like any other.
    host: str

    @classmethod
    def parse(cls, text: str) -> Self:
        user, at, host = text.rpartition("@")
        return cls(user, host) if at else cls(text, "")

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" if self.host else self.user

    @property
    def sql(self) -> str:
        if self == PUBLIC:
            return "PUBLIC"
        return f"{ident(self.user)}@{ident(self.host)}" if self.host else ident(self.user)


# MariaDB's name for everybody.
PUBLIC = Account("PUBLIC", "")


class Membership(NamedTuple):
    role: Account
    member: Account
    with_admin: bool


def names(accounts: Collection[Account]) -> str:
    return some([str(account) for account in accounts], 20)


def current(server: Server) -> Account:
    return Account.parse(server.admin.value("SELECT CURRENT_USER()"))


def read_accounts(server: Server) -> dict[Account, Any]:
    """Each one's row of mysql.user."""
    rows = server.admin.records("SELECT * FROM mysql.user", "listing the accounts")
    return {Account(row.user, row.host): row for row in rows}


def read_memberships(server: Server) -> list[Membership]:
    query = (
        "SELECT role, '', user, host, admin_option FROM mysql.roles_mapping"
        if server.is_mariadb
        else "SELECT from_user, from_host, to_user, to_host, with_admin_option "
        "FROM mysql.role_edges"
    )
    return [
        Membership(Account(*row[:2]), Account(*row[2:4]), row[4] == "Y")
        for row in server.admin.rows(query)
    ]
