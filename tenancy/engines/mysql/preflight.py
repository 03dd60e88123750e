"""Everything that would make a clone fail and can be known beforehand. It changes nothing."""

from collections.abc import Collection, Sequence
from contextlib import closing

from tenancy.engines.base import CloneRequest, Findings, Login
from tenancy.engines.mysql import (
    accounts,
    catalog,
    compatibility,
    dump,
    events,
    fence,
    locks,
    privileges,
    roles,
)
from tenancy.engines.mysql.accounts import names
from tenancy.engines.mysql.connection import ACCESS_DENIED, Server, code_of
from tenancy.engines.mysql.dump import Definition
from tenancy.engines.mysql.portable import MysqlTables
from tenancy.engines.mysql.privileges import Held
from tenancy.engines.verification import some
from tenancy.errors import EngineError

LONGEST_USER_NAME = {"MySQL": 32, "MariaDB": 80}


def check(source: Server, target: Server, request: CloneRequest, findings: Findings) -> None:
    name = request.database
    on_source, on_target = Held(source), Held(target)
    tables = check_source(on_source, name, findings)
    sees_target = privileges.check_target(on_target, name, findings)
    if tables is None:
        return
    with closing(source.connect(name)) as inside:
        definitions = dump.read_definitions(inside, name)
        compatibility.check(source, target, inside, name, tables, definitions, findings)
    check_code(on_source, on_target, definitions, findings)
    if sees_target:
        definers = {each.definer for each in definitions if each.definer}
        plan = roles.plan_roles(source, target, definers, request)
        check_accounts(source, on_target, plan, request, findings)
        check_login(source, target, plan, request, findings)


def check_rebuild_from(source: Server, database: str, findings: Findings) -> set[str]:
    if (tables := check_source(Held(source), database, findings)) is None:
        return set()
    if versioned := [table.name for table in tables if table.period]:
        findings.block(
            f"table {some(versioned)} keeps its rows' history, which a rebuild would lose. "
            "Move by clone."
        )
    with closing(MysqlTables(source, database)) as inside:
        return inside.objects()


def check_rebuild_to(target: Server, login: Login, findings: Findings) -> None:
    held = Held(target)
    if not held.require_basics(findings):
        return
    if any(account.user == login.user for account in accounts.read_accounts(target)):
        check_existing_login(target, login, None, findings)
    else:
        held.require(findings, "create accounts", ["CREATE USER"])
        check_user_names(target, [login.user], findings)
    findings.notes.append("Unless the migrations say otherwise, text will compare without case.")


def check_source(held: Held, database: str, findings: Findings) -> list[catalog.Table] | None:
    """Returns the tables, if the admin sees everything."""
    source = held.server
    source.require(database)
    if not privileges.check_source(held, database, findings):
        return None
    check_writers(source, database, findings)
    tables = catalog.read_tables(source.admin, database)
    findings.size, findings.tables = sum(table.size for table in tables), len(tables)
    known = catalog.STORING_ENGINES | catalog.POINTING_ENGINES
    if unknown := [
        f"{table.name} ({table.engine or 'not loaded'})"
        for table in tables
        if table.engine not in known
    ]:
        findings.block(
            f"Xolo does not know the storage engine of table {some(unknown)}, and might leave its "
            "rows behind. Convert it first with ALTER TABLE ... ENGINE = InnoDB."
        )
    running = catalog.listing(source.admin, "events", database, "definer", events.ENABLED)
    held.require_definers(findings, "pause events", [event.definer for event in running])
    if outside := [
        f"{key.table_name} refers to {key.referenced_table_schema}.{key.referenced_table_name}"
        for key in catalog.read_references(source.admin, database)
        if key.referenced_table_schema != database
    ]:
        findings.block(
            f"a foreign key leads out of the database ({some(set(outside))}). Its parent would "
            "stay behind, and a cascade from there passes the fence. Drop that key first."
        )
    may_look = not source.is_mariadb or held.has_any("PROCESS")
    if may_look and (children := catalog.outside_children(source.admin, database)):
        findings.block(
            f"a foreign key of {some(set(children))} leads into the database, and would be left "
            "referring to the old copy. Drop that key first."
        )
    return tables


def check_user_names(target: Server, users: Collection[str], findings: Findings) -> None:
    most = LONGEST_USER_NAME[target.product]
    if too_long := [user for user in users if len(user) > most]:
        findings.block(
            f"{target.product} takes user names of up to {most} characters, and {some(too_long)} "
            "is longer. Rename it first."
        )


def check_writers(source: Server, database: str, findings: Findings) -> None:
    if gate := fence.closed_gate(source, database):
        findings.block(
            f'database "{database}" on server "{source.name}" is behind the fence of another job. '
            f"Find out why, and reopen it first with UPDATE {gate} SET is_open = true."
        )
    try:
        locks.require_no_prepared_writer(source, database)
    except EngineError as error:
        findings.block(error.message)


def check_code(
    source: Held, target: Held, definitions: Sequence[Definition], findings: Findings
) -> None:
    if broken := [each.name for each in definitions if each.broken]:
        findings.block(
            f"view {some(broken)} refers to something that no longer exists, so no server would "
            "create it. Repair it or drop it."
        )
    definers = [each.definer for each in definitions if each.definer]
    target.require_definers(findings, "create objects for their definers", definers)
    if any(each.kind in ("TRIGGER", "FUNCTION") for each in definitions):
        target.require_trust(findings, "create triggers and functions")
    if scheduled := [each.name for each in definitions if each.kind == "EVENT"]:
        here, there = (each.server.settings["event_scheduler"] for each in (source, target))
        if here != there:
            findings.notes.append(
                f"The event scheduler is {here} on the source and {there} on the target, which "
                f"decides whether these run: {some(scheduled)}."
            )


def check_accounts(
    source: Server, held: Held, plan: roles.RolePlan, request: CloneRequest, findings: Findings
) -> None:
    target = held.server
    held.require(
        findings,
        "pass on the tenant's privileges",
        sorted({grant.privilege for grant in plan.grants} - set(privileges.ON_THE_TARGET)),
        request.database,
    )
    if plan.missing:
        held.require(findings, "create accounts", ["CREATE USER"])
        check_user_names(target, [account.user for account in plan.missing], findings)
        findings.notes.append(f"Accounts to create on the target: {names(plan.missing)}.")
    if plan.narrowed:
        findings.notes.append(
            "These accounts hold privileges on the whole source server. On the target they get "
            f"them on this database alone: {names(plan.narrowed)}."
        )
    if plan.left_behind:
        findings.notes.append(
            "These accounts reach the database only through privileges on the whole server, and "
            f"are not created on the target: {names(plan.left_behind)}."
        )
    for account in sorted({grant.account for grant in plan.grants} & plan.existing.keys()):
        # With the same password it is one account that lives on both servers.
        same = roles.identity(plan.needed[account]) == roles.identity(plan.existing[account])
        tested = account.user == request.login.user and request.login.password is not None
        if not account.host or same or tested:
            continue
        if owner := request.foreign_users.get(account.user):
            findings.block(
                f'account {account} on server "{target.name}" belongs to tenant "{owner}", who '
                "would gain access to this database. Rename one of the two accounts, or choose "
                "another server."
            )
        else:
            findings.notes.append(
                f"Account {account} already exists on the target, where it keeps its own password."
            )
    if source.is_mariadb != target.is_mariadb:
        check_portable_accounts(target, plan, request, findings)


def check_portable_accounts(
    target: Server, plan: roles.RolePlan, request: CloneRequest, findings: Findings
) -> None:
    groups = {each.role for each in plan.memberships} | {a for a in plan.needed if not a.host}
    if groups:
        findings.block(
            f"the database is reached through roles ({names(groups)}), which work differently in "
            f"{target.product}. Grant their privileges to the accounts themselves first."
        )
    if losing := [
        account
        for account in set(plan.missing) - groups
        if not roles.portable_login(target, account, plan.needed[account], request.login)
    ]:
        findings.notes.append(
            f"{target.product} cannot use these accounts' passwords, so they arrive locked: "
            f"{names(losing)}. Open each with ALTER USER ... IDENTIFIED BY ... ACCOUNT UNLOCK."
        )


def check_login(
    source: Server, target: Server, plan: roles.RolePlan, request: CloneRequest, findings: Findings
) -> None:
    login = request.login
    if login.password is None:
        findings.notes.append(
            "Xolo holds no password for this tenant, so it cannot test the login."
        )
        return
    try:
        source.try_login(login, request.database)
    except EngineError as error:
        findings.block(
            f"the tenant's stored credentials no longer log in: {error.message} "
            "Store the right ones with `tenants credentials`."
        )
    if any(account.user == login.user for account in plan.existing):
        check_existing_login(target, login, request.foreign_users.get(login.user), findings)


def check_existing_login(
    target: Server, login: Login, owner: str | None, findings: Findings
) -> None:
    try:
        target.try_login(login)
    except EngineError as error:
        if code_of(error) != ACCESS_DENIED:
            raise
        findings.block(
            f'account "{login.user}" already exists on server "{target.name}"'
            + (f', where it belongs to tenant "{owner}",' if owner else "")
            + " and refuses the tenant's password. Xolo never alters an existing account: rename "
            "one of the two, or choose another server."
        )
