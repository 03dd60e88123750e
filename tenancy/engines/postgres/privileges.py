"""What an admin who is not a superuser still lacks for a clone, and the GRANT that gives it."""

from typing import Any

from tenancy.engines.base import Findings
from tenancy.engines.postgres.catalog import (
    RELATIONS,
    USER_SCHEMA,
    WHOLE_DATABASE,
    not_from_extension,
)
from tenancy.engines.postgres.connection import Server, Session, ident
from tenancy.engines.postgres.roles import RolePlan
from tenancy.engines.verification import some

# Hosted services let members of these install extensions that are otherwise a superuser's.
HOSTED_ADMIN_ROLES = ["rds_superuser", "cloudsqlsuperuser", "azure_pg_admin", "neon_superuser"]

EXTENSIONS = "SELECT extname FROM pg_extension"
UNREADABLE = f"""
    SELECT oid::regclass::text FROM ({RELATIONS}) r
    WHERE NOT (has_table_privilege(oid, 'SELECT') AND has_schema_privilege(nspname, 'USAGE'))
    UNION ALL SELECT 'large object ' || oid FROM pg_largeobject_metadata
    WHERE {WHOLE_DATABASE} AND NOT pg_has_role(lomowner, 'USAGE')
    UNION ALL SELECT 'the user mapping of ' || usename || ' on ' || srvname FROM pg_user_mappings
    WHERE {WHOLE_DATABASE} AND umoptions IS NULL AND usename <> current_user
"""
SUPERUSER_ONLY = f"""
    SELECT 'event trigger ' || evtname FROM pg_event_trigger e
    WHERE {WHOLE_DATABASE} AND {not_from_extension("pg_event_trigger", "e.oid")}
    UNION ALL SELECT 'publication ' || pubname FROM pg_publication
    WHERE {WHOLE_DATABASE} AND puballtables
    UNION ALL SELECT 'function ' || p.oid::regprocedure FROM pg_proc p
    JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    WHERE {USER_SCHEMA} AND prokind <> 'a' AND (proleakproof OR NOT lanpltrusted)
      AND p.oid NOT IN (SELECT objid FROM pg_depend
                        WHERE classid = 'pg_proc'::regclass AND deptype IN ('e', 'i'))
"""


def admin_name(server: Server) -> str:
    return ident(server.account.rolname)


def needs(server: Server, findings: Findings, purpose: str, statement: str) -> None:
    findings.block(f'the admin of server "{server.name}" cannot {purpose}. Run there: {statement}.')


def needs_attribute(server: Server, findings: Findings, attribute: str, purpose: str) -> None:
    if not getattr(server.account, f"rol{attribute.lower()}"):
        needs(server, findings, purpose, f"ALTER ROLE {admin_name(server)} {attribute}")


def needs_membership(server: Server, findings: Findings, names: list[str], purpose: str) -> None:
    # Since version 16 a member may inherit a role's rights and still not become it.
    can_become = "SET" if server.admin.major >= 16 else "MEMBER"
    for role in server.admin.rows(
        """SELECT rolname, rolsuper FROM pg_roles WHERE rolname = ANY(%s)
           AND NOT (pg_has_role(oid, 'USAGE') AND pg_has_role(oid, %s)) ORDER BY 1""",
        [names, can_become],
    ):
        if role.rolsuper:
            findings.block(
                f'the admin of server "{server.name}" cannot {purpose} "{role.rolname}", who is a '
                "superuser there. Give what it owns in this database to the tenant's role first."
            )
        else:
            grant = f"GRANT {ident(role.rolname)} TO {admin_name(server)}"
            needs(server, findings, f'{purpose} "{role.rolname}"', grant)


def check_source(source: Server, inside: Session, database: Any, findings: Findings) -> None:
    if source.account.rolsuper:
        return
    needs_attribute(source, findings, "CREATEDB", "fence a database")
    needs_membership(source, findings, [database.owner], "fence a database owned by")
    check_reading(source, inside, findings)
    check_sessions(source, database, findings)


def check_reading(source: Server, inside: Session, findings: Findings) -> None:
    if unreadable := inside.column(UNREADABLE):
        grant = f"GRANT each one's owner TO {admin_name(source)}"
        needs(source, findings, f"read {some(unreadable)}", grant)
    if hidden := inside.column(
        f"SELECT oid::regclass::text FROM ({RELATIONS}) r WHERE row_security_active(oid)"
    ):
        purpose = f"see the rows that row-level security hides in {some(hidden)}"
        needs_attribute(source, findings, "BYPASSRLS", purpose)


def check_sessions(source: Server, database: Any, findings: Findings) -> None:
    for role in source.admin.rows(
        """SELECT DISTINCT rolname, rolsuper FROM pg_stat_activity
           JOIN pg_roles r ON r.oid = usesysid
           WHERE datid = %s AND (rolsuper OR NOT (
               pg_has_role(r.oid, 'USAGE') OR pg_has_role('pg_signal_backend', 'USAGE')))""",
        [database.oid],
    ):
        if role.rolsuper:
            findings.block(
                f'superuser "{role.rolname}" is connected to the database, and only a superuser '
                "can end that connection. Close it first."
            )
        else:
            grant = f"GRANT pg_signal_backend TO {admin_name(source)}"
            needs(source, findings, f'end the connections of "{role.rolname}"', grant)


def check_target(
    target: Server, inside: Session, plan: RolePlan, owners: list[str], findings: Findings
) -> None:
    if target.account.rolsuper:
        return
    needs_attribute(target, findings, "CREATEDB", "create a database")
    check_creating(target, inside, plan, owners, inside.column(EXTENSIONS), findings)


def check_creating(
    target: Server,
    inside: Session,
    plan: RolePlan,
    owners: list[str],
    extensions: list[str],
    findings: Findings,
) -> None:
    needs_membership(target, findings, owners, "give objects to")
    for name, role in plan.missing.items():
        needs_attribute(target, findings, "CREATEROLE", f'create role "{name}"')
        if role.rolsuper:
            continue
        for attribute in ("BYPASSRLS", "REPLICATION"):
            if getattr(role, f"rol{attribute.lower()}"):
                needs_attribute(target, findings, attribute, f'give {attribute} to "{name}"')
    if target.admin.major >= 16:
        for group in target.admin.column(
            """SELECT rolname FROM pg_roles
               WHERE rolname = ANY(%s) AND NOT pg_has_role(oid, 'USAGE WITH ADMIN OPTION')""",
            [[membership.group for membership in plan.memberships]],
        ):
            grant = f"GRANT {ident(group)} TO {admin_name(target)} WITH ADMIN OPTION"
            needs(target, findings, f'add members to "{group}"', grant)
    if forced := inside.column(
        f"""SELECT oid::regclass::text FROM ({RELATIONS}) r JOIN pg_class USING (oid)
            WHERE relrowsecurity AND relforcerowsecurity"""
    ):
        needs_attribute(target, findings, "BYPASSRLS", f"verify every row of {some(forced)}")
    if restricted := [
        *inside.column(SUPERUSER_ONLY),
        *restricted_extensions(target, extensions),
        *restricted_settings(target, inside, plan),
    ]:
        findings.block(
            f"only a superuser can create {some(restricted)}, and the admin of server "
            f'"{target.name}" is not one. Use a superuser as its admin, or remove them first.'
        )


def restricted_extensions(target: Server, extensions: list[str]) -> list[str]:
    return target.admin.column(
        """SELECT 'extension ' || name FROM pg_available_extension_versions
           JOIN pg_available_extensions e USING (name)
           WHERE name = ANY(%s) AND version = e.default_version AND superuser AND NOT trusted
             AND NOT EXISTS (SELECT FROM pg_roles
                             WHERE rolname = ANY(%s) AND pg_has_role(oid, 'USAGE'))""",
        [extensions, HOSTED_ADMIN_ROLES],
    )


def restricted_settings(target: Server, inside: Session, plan: RolePlan) -> list[str]:
    names = inside.column(
        f"""SELECT DISTINCT split_part(unnest(setconfig), '=', 1) FROM pg_db_role_setting
            JOIN pg_database d ON d.oid = setdatabase
            WHERE datname = current_database() AND {WHOLE_DATABASE}"""
    )
    names += [
        each.partition("=")[0] for role in plan.missing.values() for each in role.rolconfig or []
    ]
    granted = "has_parameter_privilege(wanted, 'SET')" if target.admin.major >= 15 else "false"
    return target.admin.column(
        f"""SELECT 'the setting ' || wanted FROM unnest(%s::text[]) wanted
            WHERE wanted <> 'role' AND NOT {granted}
              AND lower(wanted) NOT IN (SELECT lower(name) FROM pg_settings
                                        WHERE context = 'user')""",
        [names],
    )
