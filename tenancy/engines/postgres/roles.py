"""Roles belong to a server, not to a database, so pg_dump leaves them behind. This carries them."""

import csv
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from psycopg.errors import DependentObjectsStillExist

from tenancy.engines.base import Artifact, CloneRequest, Login
from tenancy.engines.postgres.connection import Server, Session, ident, literal, translated
from tenancy.errors import EngineError

# SUPERUSER is left out on purpose: it would open every other tenant on the target.
ATTRIBUTES = {
    "rolcanlogin": "LOGIN",
    "rolinherit": "INHERIT",
    "rolcreatedb": "CREATEDB",
    "rolcreaterole": "CREATEROLE",
    "rolreplication": "REPLICATION",
    "rolbypassrls": "BYPASSRLS",
}
# Quoted whole, the value of one of these would become a list of one element.
LIST_SETTINGS = {
    "search_path",
    "temp_tablespaces",
    "local_preload_libraries",
    "session_preload_libraries",
}
# An advisory lock's key: "xolorole" in ASCII.
TURN = 0x786F6C6F726F6C65

REFERENCED = """
    SELECT refobjid FROM pg_shdepend
    WHERE refclassid = 'pg_authid'::regclass
      AND (dbid = %(db)s OR (classid = 'pg_database'::regclass AND objid = %(db)s))
    UNION SELECT setrole FROM pg_db_role_setting WHERE setdatabase = %(db)s
    UNION SELECT oid FROM pg_roles WHERE rolname = ANY(%(names)s)
"""
# A role also needs its groups, and a group's members reach the database through it. The admin's
# own memberships are how it administers the source, and say nothing about this tenant.
NEEDED = f"""
    WITH RECURSIVE referenced(oid) AS ({REFERENCED}),
    membership AS (
        SELECT roleid, member, to_jsonb(a) AS options
        FROM pg_auth_members a JOIN pg_roles m ON m.oid = member
        WHERE m.rolname <> current_user AND NOT m.rolsuper
    ),
    groups(oid) AS (
        SELECT oid FROM referenced UNION SELECT roleid FROM membership JOIN groups ON member = oid
    ),
    members(oid) AS (
        SELECT oid FROM referenced JOIN pg_roles USING (oid)
        WHERE NOT rolsuper AND rolname !~ '^pg_'
        UNION SELECT member FROM membership JOIN members ON roleid = oid
        WHERE pg_get_userbyid(member) <> ALL(%(neighbours)s)
    )
    SELECT r.*, rolvaliduntil::text AS valid_until, shobj_description(oid, 'pg_authid') AS comment,
           ARRAY(SELECT options || jsonb_build_object('group', pg_get_userbyid(roleid))
                 FROM membership WHERE member = r.oid) AS groups
    FROM pg_roles r WHERE oid IN (TABLE groups UNION TABLE members) ORDER BY rolname
"""
UNREFERENCED = """
    SELECT rolname, oid FROM pg_roles r WHERE rolname = ANY(%s) AND NOT EXISTS (
        SELECT FROM pg_shdepend WHERE refclassid = 'pg_authid'::regclass AND refobjid = r.oid
    )
"""


class Membership(NamedTuple):
    group: str
    member: str
    # Before version 16 there is only "admin".
    options: dict[str, bool]

    def grant(self, major: int) -> str:
        options = [f"{name} {value}".upper() for name, value in self.options.items()]
        if major < 16:
            options = ["ADMIN OPTION"] * self.options["admin"]
        clause = f" WITH {', '.join(options)}" if options else ""
        return f"GRANT {ident(self.group)} TO {ident(self.member)}{clause}"


@dataclass
class RolePlan:
    """The roles that a database needs, as rows of the source's pg_roles."""

    needed: dict[str, Any]
    missing: dict[str, Any]
    # Those that involve a missing role: an existing one is never altered.
    memberships: list[Membership]
    # The others, which the target should have already.
    expected: list[Membership]
    hashes: dict[str, str | None] = field(repr=False)


def password_hashes(server: Server, names: Collection[str]) -> dict[str, str | None]:
    """Empty where the admin may not read them."""
    if not server.admin.value("SELECT has_table_privilege('pg_authid', 'SELECT')"):
        return {}
    query = "SELECT rolname, rolpassword FROM pg_authid WHERE rolname = ANY(%s)"
    return dict(server.admin.rows(query, [list(names)]))


def plan_roles(
    source: Server,
    target: Server,
    database_oid: int | None,
    named: Collection[str],
    request: CloneRequest,
) -> RolePlan:
    parameters = {
        "db": database_oid,
        "names": [request.login.user, *named],
        "neighbours": list(request.neighbour_users),
    }
    needed = {role.rolname: role for role in source.admin.rows(NEEDED, parameters)}
    existing = set(target.admin.column("SELECT rolname FROM pg_roles"))
    missing = {name: role for name, role in needed.items() if name not in existing}
    plan = RolePlan(needed, missing, [], [], password_hashes(source, needed))
    for name, role in needed.items():
        for group in sorted({each["group"] for each in role.groups} & needed.keys()):
            # Each grantor's grant is a row of its own, and they add up.
            grants = [each for each in role.groups if each["group"] == group]
            options = {
                option: any(each[f"{option}_option"] for each in grants)
                for option in ("admin", "inherit", "set")
                if f"{option}_option" in grants[0]
            }
            new = name in missing or group in missing
            (plan.memberships if new else plan.expected).append(Membership(group, name, options))
    return plan


def hash_password(server: Server, login: Login) -> str:
    """Hashed here, so that the password cannot reach the server's log."""
    assert login.password
    with translated(server.name):
        driver = server.admin.connection.pgconn
        return driver.encrypt_password(login.password.encode(), login.user.encode()).decode()


def split_list(value: str) -> list[str]:
    return next(csv.reader([value], skipinitialspace=True), [])


def set_clause(setting: str) -> str:
    """From a `name=value` of the catalogue."""
    key, _, value = setting.partition("=")
    values = split_list(value) if key in LIST_SETTINGS else [value]
    return f"SET {ident(key)} TO " + ", ".join(map(literal, values or [""]))


@contextmanager
def taking_turns(session: Session) -> Iterator[None]:
    """A transaction for what tenants share. Two moves at once would both find it missing."""
    with session.transaction():
        session.run(f"SELECT pg_advisory_xact_lock({TURN})", "waiting for another move")
        yield


def create_role(server: Server, name: str, options: str) -> None:
    """Call inside a transaction: the OID is journalled before the role can be seen."""
    server.admin.run(f"CREATE ROLE {ident(name)} {options}", f'creating role "{name}"')
    oid = server.admin.value("SELECT oid FROM pg_roles WHERE rolname = %s", [name])
    server.supervisor.record(server.name, "role", name, oid)
    if not server.account.rolsuper:
        # Only a member may hand objects to a role, fence its database or end its sessions.
        server.admin.run(f"GRANT {ident(name)} TO CURRENT_USER")


def exists(server: Server, name: str) -> bool:
    return bool(server.admin.value("SELECT true FROM pg_roles WHERE rolname = %s", [name]))


def check_given_login(server: Server, database: str, login: Login) -> None:
    server.test_login(database, login)
    if login.user and not exists(server, login.user):
        raise EngineError(f'server "{server.name}" has no role "{login.user}". Check its name.')


def ensure_login(server: Server, login: Login) -> None:
    """An existing role is never altered. Logging in later shows whether it is the tenant's."""
    if not exists(server, login.user):
        password = hash_password(server, login)
        with server.admin.transaction():
            create_role(server, login.user, f"LOGIN PASSWORD {literal(password)}")


def create_missing(target: Server, plan: RolePlan, login: Login) -> None:
    with target.admin.transaction():
        for name, role in plan.missing.items():
            options = [
                word if getattr(role, column) else f"NO{word}"
                for column, word in ATTRIBUTES.items()
            ]
            options.append(f"CONNECTION LIMIT {role.rolconnlimit}")
            if role.valid_until:
                options.append(f"VALID UNTIL {literal(role.valid_until)}")
            known = name == login.user and login.password
            if password := hash_password(target, login) if known else plan.hashes.get(name):
                options.append(f"PASSWORD {literal(password)}")
            create_role(target, name, " ".join(options))
        for membership in plan.memberships:
            target.admin.run(membership.grant(target.admin.major))
        for name, role in plan.missing.items():
            if role.comment:
                target.admin.run(f"COMMENT ON ROLE {ident(name)} IS {literal(role.comment)}")
            for setting in role.rolconfig or []:
                target.admin.run(f"ALTER ROLE {ident(name)} {set_clause(setting)}")


def drop_unused(server: Server, created: Collection[Artifact], in_use: Collection[str]) -> set[str]:
    """A role is shared if anything depends on it, or if a membership ties it to one that is."""
    ours = {(role.name, role.identity) for role in created}
    unused = {
        role.rolname
        for role in server.admin.rows(UNREFERENCED, [[name for name, _ in ours]])
        if (role.rolname, role.oid) in ours and role.rolname not in in_use
    }
    # Memberships with older roles came with the job. A newer role joined later, for its own ends.
    oldest = min(role.identity or 0 for role in created)
    ties = server.admin.rows(
        """SELECT pg_get_userbyid(roleid) AS role, pg_get_userbyid(member) AS member
           FROM pg_auth_members
           WHERE roleid >= %(oldest)s AND member >= %(oldest)s
             AND pg_get_userbyid(member) <> current_user""",
        {"oldest": oldest},
    )
    while shared := {name for tie in ties if not unused >= set(tie) for name in tie} & unused:
        unused -= shared
    for name in sorted(unused):
        try:
            server.admin.run(f"DROP ROLE {ident(name)}")
        except EngineError as error:
            # Another job gave it an object since we looked.
            if not isinstance(error.__cause__, DependentObjectsStillExist):
                raise
    remaining = server.admin.rows("SELECT rolname, oid FROM pg_roles")
    return {name for name, _ in ours.intersection(remaining)}
