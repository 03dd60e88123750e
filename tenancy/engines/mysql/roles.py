"""Accounts belong to a server, not to a database. This carries those that a database needs."""

import hashlib
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from tenancy.engines.base import RESERVED_PREFIX, Artifact, CloneRequest, Login
from tenancy.engines.mysql import accounts, grants
from tenancy.engines.mysql.accounts import PUBLIC, Account, Membership
from tenancy.engines.mysql.connection import Server, encode, ident, literal
from tenancy.engines.mysql.grants import Grant
from tenancy.engines.mysql.restore import NAME
from tenancy.errors import EngineError

NATIVE = "mysql_native_password"
LIMITS = {
    "max_questions": "MAX_QUERIES_PER_HOUR",
    "max_updates": "MAX_UPDATES_PER_HOUR",
    "max_connections": "MAX_CONNECTIONS_PER_HOUR",
    "max_user_connections": "MAX_USER_CONNECTIONS",
}


@dataclass
class RolePlan:
    # Rows of mysql.user: the source's for the accounts that are needed, and all of the target's.
    needed: dict[Account, Any] = field(repr=False)
    existing: dict[Account, Any] = field(repr=False)
    # Only those that involve a missing account: an existing one is never altered.
    memberships: list[Membership]
    grants: set[Grant]
    # Accounts that get on this database alone what they hold on the whole of the source.
    narrowed: set[Account]
    # Accounts that reach the database by server-wide privileges alone, and are not carried.
    left_behind: set[Account]

    @property
    def missing(self) -> list[Account]:
        return sorted(self.needed.keys() - self.existing.keys() - {PUBLIC})


def reachable(start: set[Account], edges: list[tuple[Account, Account]]) -> set[Account]:
    found = set(start)
    while further := {to for origin, to in edges if origin in found} - found:
        found |= further
    return found


def plan_roles(
    source: Server, target: Server, definers: Collection[str], request: CloneRequest
) -> RolePlan:
    database, admin = request.database, accounts.current(source)
    known, existing = accounts.read_accounts(source), accounts.read_accounts(target)
    memberships = accounts.read_memberships(source)
    on_databases = grants.database_privileges(source)
    everywhere = {account: grants.flags(row) & on_databases for account, row in known.items()}

    own = {account for account in known if account.user and account.user == request.login.user}
    own |= {Account.parse(definer) for definer in definers} & known.keys()
    # A role or a pattern that they share with this tenant does not move its neighbours.
    bystanders = {admin, *(each for each in known if each.user in request.neighbour_users)} - own
    by_pattern = {
        account
        for account, row in grants.matching_rows(source, database).items()
        if not grants.is_exactly(row.db, database)
    }
    anonymous = {account for account in known if not account.user}
    ignored = (bystanders & by_pattern) | ({admin} - own) | anonymous
    held = {
        grant
        for grant in grants.read(source, database)
        if grant.account not in ignored and (grant.account in known or grant.account == PUBLIC)
    }

    inherited = reachable(own, [(each.member, each.role) for each in memberships])
    wide = {account for account in inherited if everywhere.get(account)}
    # Whoever creates a role becomes its member, and that says nothing about this tenant.
    members = [
        (each.role, each.member)
        for each in memberships
        if each.member in known.keys() - bystanders
        and (each.member in own or known[each.member].create_user_priv != "Y")
    ]
    needed = own | reachable({grant.account for grant in held}, members)
    needed |= reachable(wide, members) & inherited
    held |= {Grant(account, privilege) for account in wide for privilege in everywhere[account]}

    possible = grants.database_privileges(target)
    already = {account: grants.flags(row) for account, row in existing.items()}
    to_give = {
        grant
        for grant in held
        if grant.privilege in possible and grant.privilege not in already.get(grant.account, ())
    }
    return RolePlan(
        needed={account: known.get(account) for account in needed},
        existing=existing,
        memberships=[
            each
            for each in memberships
            if {each.role, each.member} <= needed and {each.role, each.member} - existing.keys()
        ],
        grants=to_give,
        narrowed=wide & {grant.account for grant in to_give},
        left_behind={
            account
            for account in known.keys() - needed - existing.keys() - bystanders
            if everywhere[account] and not re.match(r"mysql\.|mariadb\.", account.user)
        },
    )


def identified_by(server: Server, password: str) -> str:
    if not server.is_mariadb:
        # MySQL keeps the password out of its logs by itself.
        return f"IDENTIFIED BY {literal(password)}"
    hashed = hashlib.sha1(hashlib.sha1(password.encode()).digest()).hexdigest().upper()
    return f"IDENTIFIED BY PASSWORD '*{hashed}'"


def portable_login(target: Server, account: Account, row: Any, login: Login) -> str | None:
    """How an account logs in on the other product, if it can."""
    if account.user == login.user and login.password:
        return identified_by(target, login.password)
    active = f"plugin_name = '{NATIVE}' AND plugin_status = 'ACTIVE'"
    if row.plugin == NATIVE and target.admin.rows(
        f"SELECT 1 FROM information_schema.plugins WHERE {active}"
    ):
        return f"IDENTIFIED WITH {NATIVE} AS {literal(row.authentication_string)}"
    return None


def restrictions(row: Any) -> str:
    specified = {"CIPHER": row.ssl_cipher, "ISSUER": row.x509_issuer, "SUBJECT": row.x509_subject}
    required = " AND ".join(f"{key} {literal(value)}" for key, value in specified.items() if value)
    required = required or {"ANY": "SSL", "X509": "X509"}.get(row.ssl_type, "NONE")
    limits = " ".join(f"{word} {getattr(row, column)}" for column, word in LIMITS.items())
    return f"REQUIRE {required} WITH {limits}"


def shown(server: Server, account: Account) -> str:
    """What follows the name in the account's CREATE USER. It holds the password's hash."""
    text = server.admin.value(f"SHOW CREATE USER {account.sql}", f"reading account {account}")
    return re.sub(r"^CREATE USER ([`']).*?\1@([`']).*?\2", "", text, count=1)


def definition(source: Server, target: Server, account: Account, row: Any, login: Login) -> str:
    if account == accounts.current(source) and account.user != login.user:
        # It is only a definer here, and the source's admin password opens no other server.
        return "ACCOUNT LOCK"
    if source.is_mariadb == target.is_mariadb:
        # Default roles are set once they are granted.
        default_roles = rf" DEFAULT ROLE {NAME}@{NAME}(,{NAME}@{NAME})*(?= REQUIRE )"
        return re.sub(default_roles, "", shown(source, account))
    identified = portable_login(target, account, row, login)
    locked = not identified or " ACCOUNT LOCK" in shown(source, account)
    return f"{identified or ''} {restrictions(row)}{' ACCOUNT LOCK' if locked else ''}"


def identity(row: Any) -> int:
    """An account has no number. Another one of the same name would have another password."""
    return zlib.crc32(encode(f"{row.plugin} {row.authentication_string}"))


def staging(token: str, account: Account) -> Account:
    return Account(RESERVED_PREFIX + token, account.host)


def create_account(server: Server, account: Account, options: str) -> None:
    """It is born under the job's name, and takes its own once the journal can recognise it."""
    doing, record = f"creating account {account}", server.supervisor.record
    if not account.host:
        record(server.name, "role", str(account), 0)
        server.admin.run(f"CREATE ROLE {account.sql}", doing)
        return
    staged = staging(server.supervisor.token, account)
    record(server.name, "role", str(account))
    server.admin.run(f"CREATE USER {staged.sql} {options}", doing)
    record(server.name, "role", str(account), identity(accounts.read_accounts(server)[staged]))
    server.admin.run(f"RENAME USER {staged.sql} TO {account.sql}", doing)


@contextmanager
def taking_turns(server: Server) -> Iterator[None]:
    """Two moves at once would both find an account missing that their tenants share."""
    if not server.admin.value("SELECT GET_LOCK('xolo-accounts', 20)"):
        raise EngineError(f'another move is still creating accounts on server "{server.name}".')
    try:
        yield
    finally:
        # A session that is lost has let go of it already.
        with suppress(EngineError):
            server.admin.run("DO RELEASE_LOCK('xolo-accounts')")


def create_missing(source: Server, target: Server, plan: RolePlan, login: Login) -> None:
    for account in plan.missing:
        row = plan.needed[account]
        options = definition(source, target, account, row, login) if account.host else ""
        create_account(target, account, options)
    for role, member, with_admin in plan.memberships:
        option = " WITH ADMIN OPTION" if with_admin else ""
        target.admin.run(f"GRANT {role.sql} TO {member.sql}{option}", f"granting role {role}")
    for member in {each.member for each in plan.memberships}.intersection(plan.missing):
        defaults = default_roles(source, member, plan.needed[member]) & plan.needed.keys()
        if defaults:
            listed = ", ".join(role.sql for role in defaults)
            to = "FOR" if target.is_mariadb else "TO"
            target.admin.run(f"SET DEFAULT ROLE {listed} {to} {member.sql}")


def default_roles(server: Server, account: Account, row: Any) -> set[Account]:
    if server.is_mariadb:
        return {Account(row.default_role, "")}
    rows = server.admin.rows(
        "SELECT default_role_user, default_role_host FROM mysql.default_roles "
        f"WHERE user = {literal(account.user)} AND host = {literal(account.host)}"
    )
    return {Account(*each) for each in rows}


def drop_unused(server: Server, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
    """An account is shared if it holds a privilege, or a membership ties it to one that is."""
    known = accounts.read_accounts(server)
    ours = set()
    for artifact in created:
        account = Account.parse(artifact.name)
        if (staged := staging(artifact.token, account)) in known:
            server.admin.run(f"DROP USER IF EXISTS {staged.sql}")
        if account in known and (not account.host or identity(known[account]) == artifact.identity):
            ours.add(account)
    tables = ("db", "tables_priv", "procs_priv")
    query = " UNION ".join(f"SELECT user, host FROM mysql.{ident(table)}" for table in tables)
    privileged = {Account(*row) for row in server.admin.rows(query)}
    privileged |= {account for account, row in known.items() if grants.flags(row)}
    unused = {account for account in ours - privileged if account.user not in in_use}
    admin = accounts.current(server)
    ties = [
        {each.role, each.member}
        for each in accounts.read_memberships(server)
        if each.member != admin and each.role in ours
    ]
    while shared := {account for tie in ties if not tie <= unused for account in tie} & unused:
        unused -= shared
    for account in sorted(unused):
        server.admin.run(f"DROP {'USER' if account.host else 'ROLE'} IF EXISTS {account.sql}")
    return {str(account) for account in ours - unused}
