"""Everything that would make a clone fail and can be known beforehand. It changes nothing."""

from contextlib import closing
from typing import Any

from psycopg.errors import InvalidParameterValue

from tenancy.engines.base import CloneRequest, Findings, Login
from tenancy.engines.postgres import catalog, dump, fence, privileges, roles
from tenancy.engines.postgres.connection import IMPATIENT, Server, Session, ident
from tenancy.engines.postgres.inventory import read_owners
from tenancy.engines.postgres.portable import PostgresTables
from tenancy.engines.verification import some
from tenancy.errors import EngineError

# A younger prepared transaction is probably about to be committed.
STUCK_PREPARED_SECONDS = 10


def missing_tablespaces(source: Session, target: Server) -> set[str]:
    used = source.column(
        """SELECT spcname FROM pg_tablespace WHERE spcname !~ '^pg_' AND oid IN (
               SELECT reltablespace FROM pg_class
               UNION SELECT dattablespace FROM pg_database WHERE datname = current_database())"""
    )
    return set(used) - set(target.admin.column("SELECT spcname FROM pg_tablespace"))


def check(source: Server, target: Server, request: CloneRequest, findings: Findings) -> None:
    database = source.require(request.database)
    check_versions(source, target, findings)
    check_locale(target, database, findings)
    if usable_connections(source, target, database, 1) < 1:
        findings.block(f'database "{database.datname}" allows too few connections. It needs 2.')
    check_writers(source, database, findings)
    inside = source.connect(request.database, database.charset, IMPATIENT)
    findings.size = source.admin.value("SELECT pg_database_size(%s::oid)", [database.oid])
    owners = read_owners(inside)
    plan = roles.plan_roles(source, target, database.oid, owners, request)
    check_extensions(inside, target, inside.column(privileges.EXTENSIONS), findings)
    check_roles(source, target, plan, request, findings)
    check_login(source, target, request.database, plan, request, findings)
    privileges.check_source(source, inside, database, findings)
    privileges.check_target(target, inside, plan, owners, findings)
    describe_contents(inside, target, findings)
    inside.close()


def check_rebuild_from(source: Server, name: str, findings: Findings) -> set[str]:
    database = source.require(name)
    check_writers(source, database, findings)
    findings.size = source.admin.value("SELECT pg_database_size(%s::oid)", [database.oid])
    with closing(source.connect(name, settings=IMPATIENT)) as inside:
        privileges.check_source(source, inside, database, findings)
        return list_objects(inside, findings)


def list_objects(inside: Session, findings: Findings) -> set[str]:
    tables = PostgresTables(inside)
    findings.tables = len(tables.relations)
    return tables.objects()


def check_account(target: Server, login: Login, findings: Findings) -> None:
    """For a rebuild, which needs the tenant's own role and no other."""
    if roles.exists(target, login.user):
        check_existing_login(target, login, findings)
        privileges.needs_membership(target, findings, [login.user], "load the tables of")
    elif not target.account.rolsuper:
        privileges.needs_attribute(target, findings, "CREATEROLE", f'create role "{login.user}"')


def describe_contents(inside: Session, target: Server, findings: Findings) -> None:
    contents = catalog.read_contents(inside, with_sizes=False)
    findings.tables = len(contents.tables)
    if spaces := missing_tablespaces(inside, target):
        findings.notes.append(
            f"The target has no tablespace {some(spaces)}, so everything goes to its default one."
        )
    if views := [view.label for view in contents.materialized_views]:
        findings.notes.append(f"Materialized views are refreshed on the target: {some(views)}.")


def check_versions(source: Server, target: Server, findings: Findings) -> None:
    if target.admin.major < source.admin.major:
        findings.block(
            f'server "{target.name}" runs PostgreSQL {target.admin.major}, which is older than the '
            f"source's {source.admin.major}. Choose a server of the same version or a later one."
        )
    try:
        dump.choose_program(source.admin.major, target.admin.major)
    except EngineError as error:
        findings.block(error.message)


def check_locale(target: Server, database: Any, findings: Findings) -> None:
    for locale in {database.datcollate, database.datctype}:
        try:
            # Any locale setting makes the server load the locale; this lasts for one statement.
            target.admin.rows("SELECT set_config('lc_time', %s, true)", [locale])
        except EngineError as error:
            if not isinstance(error.__cause__, InvalidParameterValue):
                raise
            findings.block(
                f'server "{target.name}" lacks the locale "{locale}". Install it and restart '
                "that server."
            )
    uses_icu = getattr(database, "datlocprovider", "") == "i"
    if uses_icu and not target.admin.value(
        "SELECT true FROM pg_collation WHERE collprovider = 'i'"
    ):
        findings.block(
            f'the database sorts with ICU, and server "{target.name}" was built without it.'
        )


def check_writers(source: Server, database: Any, findings: Findings) -> None:
    name = database.datname
    if stuck := fence.prepared_transactions(source, name, STUCK_PREPARED_SECONDS):
        findings.block(fence.prepared_message(name, stuck))
    elif fence.prepared_transactions(source, name):
        findings.notes.append(
            "The move aborts if a prepared transaction is still open at the fence."
        )
    if replication := source.admin.column(
        """SELECT 'slot ' || slot_name FROM pg_replication_slots WHERE datoid = %(db)s
           UNION SELECT 'subscription ' || subname FROM pg_subscription WHERE subdbid = %(db)s""",
        {"db": database.oid},
    ):
        findings.block(
            f'database "{name}" takes part in logical replication ({some(replication)}), whose '
            "position cannot move with it. Drop that first and set it up again afterwards."
        )


def check_extensions(inside: Session, target: Server, names: list[str], findings: Findings) -> None:
    # Every server has that one, and listing the others reads a file for each.
    if set(names) <= {"plpgsql"}:
        return
    available = dict(target.admin.rows("SELECT name, default_version FROM pg_available_extensions"))
    for name, version in inside.rows(
        "SELECT extname, extversion FROM pg_extension WHERE extname = ANY(%s)", [names]
    ):
        if name not in available:
            findings.block(
                f'server "{target.name}" lacks the extension "{name}". Install it there.'
            )
        elif version != available[name]:
            findings.notes.append(
                f"Extension {name} goes from version {version} to {available[name]}."
            )


def check_roles(
    source: Server, target: Server, plan: roles.RolePlan, request: CloneRequest, findings: Findings
) -> None:
    contested = plan.needed.keys() & request.foreign_users.keys()
    target_hashes = roles.password_hashes(target, contested) if contested else {}
    # These reach every database on the target already.
    shared = target.admin.column(
        "SELECT rolname FROM pg_roles WHERE rolsuper OR rolname = current_user"
    )
    for name in sorted(contested - set(shared)):
        # A hash is salted, so an equal one shows that one role was copied from the other.
        if not plan.hashes.get(name) or plan.hashes[name] != target_hashes.get(name):
            findings.block(
                f'role "{name}" on server "{target.name}" belongs to tenant '
                f'"{request.foreign_users[name]}", who would gain access to this database. '
                "Rename one of the two roles, or choose another server."
            )
    for name, role in plan.missing.items():
        if name.startswith("pg_"):
            findings.block(f'server "{target.name}" lacks the predefined role "{name}".')
        elif role.rolsuper and name == request.login.user:
            findings.block(
                f'the tenant\'s role "{name}" is a superuser, and Xolo does not create those. '
                f'Create it on server "{target.name}" yourself.'
            )
        elif role.rolsuper:
            findings.notes.append(f'Role "{name}" is created on the target without SUPERUSER.')
    check_existing_roles(target, plan, findings)
    if plan.missing:
        findings.notes.append(f"Roles to create on the target: {some(plan.missing, 20)}.")
    if losing := [
        name
        for name, role in plan.missing.items()
        if role.rolcanlogin
        and name not in plan.hashes
        and not (name == request.login.user and request.login.password)
    ]:
        findings.notes.append(
            f"These roles will have no password on the target: {', '.join(losing)}. To carry "
            f'their passwords, run on server "{source.name}": '
            f"GRANT pg_read_all_data TO {privileges.admin_name(source)}."
        )


def check_existing_roles(target: Server, plan: roles.RolePlan, findings: Findings) -> None:
    """Xolo alters none of them, so what the application relies on must be there already."""

    def lacks(name: str, statement: str) -> None:
        findings.block(
            f'role "{name}" already exists on server "{target.name}" and differs from the '
            f"source's. Xolo never alters an existing role. Run there: {statement}."
        )

    for each in plan.expected:
        query = "SELECT pg_has_role(%s::name, %s::name, 'MEMBER')"
        if not target.admin.value(query, [each.member, each.group]):
            lacks(each.member, each.grant(target.admin.major))
    hashes = roles.password_hashes(target, plan.needed)
    for theirs in target.admin.rows(
        """SELECT * FROM pg_roles
           WHERE rolname = ANY(%s) AND NOT rolsuper AND rolname <> current_user""",
        [list(plan.needed)],
    ):
        name, ours = theirs.rolname, plan.needed[theirs.rolname]
        for setting in sorted({*(ours.rolconfig or [])} - {*(theirs.rolconfig or [])}):
            key = setting.partition("=")[0]
            # With another of these, the same query would use other tables.
            if key in ("search_path", "role"):
                lacks(name, f"ALTER ROLE {ident(name)} {roles.set_clause(setting)}")
            else:
                findings.notes.append(f'Role "{name}" has another {key} on the target.')
        if ours.rolcanlogin and (name not in hashes or hashes[name] != plan.hashes.get(name)):
            findings.notes.append(
                f'Role "{name}" already exists on the target, perhaps with another password. '
                "Whoever holds that one will reach this database."
            )


def usable_connections(source: Server, target: Server, database: Any, wanted: int) -> int:
    """A database's connection limit binds any admin but a superuser. One is left for pg_dump."""
    exempt = source.account.rolsuper and target.account.rolsuper
    return wanted if exempt or database.datconnlimit < 0 else min(wanted, database.datconnlimit - 1)


def check_login(
    source: Server,
    target: Server,
    database: str,
    plan: roles.RolePlan,
    request: CloneRequest,
    findings: Findings,
) -> None:
    login = request.login
    if login.password is None:
        findings.notes.append(
            "Xolo holds no password for this tenant, so it cannot test the login."
        )
        return
    try:
        source.test_login(database, login)
    except EngineError as error:
        findings.block(
            f"the tenant's stored credentials no longer log in: {error.message} "
            "Store the right ones with `tenants credentials`."
        )
    if login.user not in plan.missing and login.user not in request.foreign_users:
        check_existing_login(target, login, findings)


def check_existing_login(target: Server, login: Login, findings: Findings) -> None:
    try:
        target.test_login(target.address.path, login)
    except EngineError as error:
        # Any other refusal may be about the admin's database alone. libpq gives no code here.
        if "password authentication failed" in error.message or "not permitted" in error.message:
            findings.block(
                f'role "{login.user}" already exists on server "{target.name}" and refuses the '
                "tenant's password. Xolo never alters an existing role: set its password there, "
                "or drop it."
            )
