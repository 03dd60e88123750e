"""Everything that would make a clone fail and can be known beforehand. It changes nothing."""

from contextlib import closing
from typing import Any

from tenancy.engines.base import CloneRequest, Findings
from tenancy.engines.postgres import preflight, privileges, roles
from tenancy.engines.postgres.catalog import confine
from tenancy.engines.postgres.connection import IMPATIENT, Server, Session, ident
from tenancy.engines.postgres.inventory import read_owners
from tenancy.engines.postgres_schema import connection
from tenancy.engines.postgres_schema.catalog import (
    LARGE_OBJECT_COLUMNS,
    Borders,
    dependants,
    read_borders,
    referenced_roles,
)
from tenancy.engines.verification import some

INSTALLED = "SELECT extname, nspname FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace"
# From the statistics: a true size would wait for each table's lock.
SIZE = """
    SELECT coalesce(sum(relpages::bigint), 0) * current_setting('block_size')::int FROM pg_class
    WHERE relnamespace = %(schema)s
       OR oid IN (SELECT reltoastrelid FROM pg_class WHERE relnamespace = %(schema)s)
"""
SUBSCRIPTIONS = """
    SELECT DISTINCT subname FROM pg_subscription s JOIN pg_subscription_rel ON srsubid = s.oid
    JOIN pg_class c ON c.oid = srrelid WHERE relnamespace = %s
"""
NAMESAKES = """
    SELECT relname FROM pg_class WHERE relnamespace = %s AND relkind IN ('r', 'p') AND relname IN (
        SELECT relname FROM pg_class WHERE relnamespace = to_regnamespace('public'))
"""


def plan_roles(
    source: Server, target: Server, inside: Session, schema: int, request: CloneRequest
) -> roles.RolePlan:
    named = [*read_owners(inside), *referenced_roles(inside, schema)]
    return roles.plan_roles(source, target, None, named, request)


def check(source: Server, target: Server, request: CloneRequest, findings: Findings) -> None:
    schema = connection.require(source, request.database)
    shared = source.require(source.address.path)
    inside = confine(source.connect(shared.datname, shared.charset, IMPATIENT), schema.nspname)
    check_source(source, inside, schema, findings)
    borders = read_borders(inside, schema.oid)
    plan = plan_roles(source, target, inside, schema.oid, request)
    preflight.check_versions(source, target, findings)
    check_databases(shared, target, findings)
    check_borders(borders, findings)
    missing = check_extensions(inside, target, borders, findings)
    preflight.check_roles(source, target, plan, request, findings)
    preflight.check_login(source, target, shared.datname, plan, request, findings)
    check_may_create(target, findings)
    if not target.account.rolsuper:
        privileges.check_creating(target, inside, plan, read_owners(inside), missing, findings)
    preflight.describe_contents(inside, target, findings)
    inside.close()


def check_rebuild_from(source: Server, name: str, findings: Findings) -> set[str]:
    with closing(confine(source.connect(source.address.path, settings=IMPATIENT), name)) as inside:
        check_source(source, inside, connection.require(source, name), findings)
        return preflight.list_objects(inside, findings)


def check_may_create(server: Server, findings: Findings) -> None:
    if not server.admin.value("SELECT has_database_privilege(current_database(), 'CREATE')"):
        database = ident(server.address.path)
        grant = f"GRANT CREATE ON DATABASE {database} TO {privileges.admin_name(server)}"
        privileges.needs(server, findings, "create a schema", grant)


def check_source(source: Server, inside: Session, schema: Any, findings: Findings) -> None:
    findings.size = int(inside.value(SIZE, {"schema": schema.oid}))
    # The fence has a schema of its own.
    check_may_create(source, findings)
    if not source.account.rolsuper:
        privileges.needs_membership(source, findings, read_owners(inside), "fence the tables of")
        privileges.check_reading(source, inside, findings)
    if ties := dependants(inside, schema.oid):
        findings.block(
            f"objects outside the schema need it: {some(ties, separator='; ')}. "
            "Remove the dependency first."
        )
    if subscriptions := inside.column(SUBSCRIPTIONS, [schema.oid]):
        findings.block(
            f"subscription {some(subscriptions)} writes to the schema, and would pass the fence. "
            "Drop it first and set it up again afterwards."
        )
    if columns := inside.column(LARGE_OBJECT_COLUMNS, {"schema": schema.oid}):
        findings.block(
            f"{some(columns)} may refer to large objects, which belong to the whole database and "
            "would stay behind. Store them as bytea first."
        )
    if namesakes := inside.column(NAMESAKES, [schema.oid]):
        findings.notes.append(
            f"Schema public also has {some(namesakes)}. Once the source is dropped, a client that "
            "still uses the old address and may write there would do so without an error."
        )


def check_databases(source: Any, target: Server, findings: Findings) -> None:
    shared = target.require(target.address.path)
    for what, column in (
        ("encoding", "charset"),
        ("sort order", "datcollate"),
        ("letter case rules", "datctype"),
    ):
        ours, theirs = getattr(source, column), getattr(shared, column)
        if ours != theirs:
            findings.block(
                f'the {what} of server "{target.name}" is {theirs}, and the source\'s is {ours}. '
                "Choose a database like the source's, or move with --rebuild."
            )


def check_borders(borders: Borders, findings: Findings) -> None:
    if borders.outward:
        findings.block(
            f"the schema needs objects outside it: {some(borders.outward, separator='; ')}. "
            "Move those into it, or remove the dependency."
        )


def check_extensions(
    inside: Session, target: Server, borders: Borders, findings: Findings
) -> list[str]:
    """Returns those that the move will install."""
    installed = dict(target.admin.rows(INSTALLED))
    missing = [each.name for each in borders.extensions if each.name not in installed]
    preflight.check_extensions(inside, target, missing, findings)
    if missing:
        findings.notes.append(f"Extensions to install in the target's database: {some(missing)}.")
    for name, schema in borders.extensions:
        if installed.get(name, schema) != schema:
            findings.block(
                f'extension "{name}" is in schema "{schema}" on the source and in '
                f'"{installed[name]}" on server "{target.name}". Put it in the same one on both.'
            )
    if others := dict(inside.rows(INSTALLED)).keys() - installed.keys() - set(missing):
        findings.notes.append(
            f"The target lacks the extensions {some(others)}. Nothing in the schema uses them; "
            "install them if the application's queries do."
        )
    return missing
