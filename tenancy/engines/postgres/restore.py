"""Running the source's DDL on the target."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from psycopg import errors

from tenancy.engines.postgres.catalog import USER_SCHEMA, not_from_extension
from tenancy.engines.postgres.connection import Session, ident, literal
from tenancy.engines.postgres.dump import Entry
from tenancy.engines.postgres.roles import split_list
from tenancy.errors import EngineError

# A batch is one transaction, and the server has room for a few thousand locks.
BATCH = 50
UNRESOLVED = (errors.UndefinedFunction, errors.UndefinedObject, errors.UndefinedTable)

Item = TypeVar("Item")


def tenant_search_path(source: Session, user: str) -> str:
    """The search_path of the tenant's own sessions."""
    path = source.value(
        """SELECT substr(item, length('search_path=') + 1)
           FROM pg_db_role_setting, unnest(setconfig) item
           WHERE starts_with(item, 'search_path=')
             AND (setrole = 0 OR pg_get_userbyid(setrole) = %s)
             AND setdatabase IN (SELECT 0 UNION SELECT oid FROM pg_database
                                 WHERE datname = current_database())
           ORDER BY setrole DESC, setdatabase DESC""",
        [user],
    )
    schemas = split_list(path) if path else ["$user", "public"]
    return ", ".join(literal(user if schema == "$user" else schema) for schema in schemas)


def batches(items: Sequence[Item], size: int = BATCH) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def run_entries(session: Session, entries: Sequence[Entry], search_path: str) -> None:
    script = "\n".join(entry.placement + entry.sql for entry in entries)
    doing = f"creating {entries[0].kind.lower()} {entries[0].name}"
    try:
        session.run(script, doing)
    except EngineError as error:
        if session.connection.closed:
            raise
        if len(entries) > 1:
            # The batch rolled back whole. One at a time, the error names its object.
            for entry in entries:
                run_entries(session, [entry], search_path)
        elif isinstance(error.__cause__, UNRESOLVED):
            # pg_dump qualifies every name except those inside function bodies, and an index or a
            # check runs its function now.
            run_as_tenant(session, script, doing, search_path)
        else:
            raise


def run_as_tenant(session: Session, script: str, doing: str, search_path: str) -> None:
    try:
        session.run(f"SET LOCAL search_path = {search_path}; {script}", doing)
    except EngineError as error:
        if session.major >= 17 and isinstance(error.__cause__, UNRESOLVED):
            raise EngineError(
                f"{error.message} Since version 17, a function that an index or a materialized "
                "view uses must name schemas in its body, or have its own SET search_path."
            ) from error
        raise


def without_validation(entry: Entry) -> tuple[Entry, str]:
    """A foreign key in two steps. The second, the slow one, can run beside others."""
    return (
        replace(entry, sql=entry.sql.removesuffix(";") + " NOT VALID;"),
        f"ALTER TABLE {entry.table} VALIDATE CONSTRAINT {entry.constraint}",
    )


def with_extension_owners(source: Session, target: Session, entries: list[Entry]) -> list[Entry]:
    """pg_dump gives every extension to whoever restores it, so its owner could not update it."""
    if not any(entry.kind == "EXTENSION" for entry in entries):
        return entries
    trusted = target.column("SELECT name FROM pg_available_extension_versions WHERE trusted")
    owners = dict(
        source.rows(
            """SELECT extname, rolname FROM pg_extension JOIN pg_roles r ON r.oid = extowner
               WHERE extname = ANY(%s) AND NOT rolsuper""",
            [trusted],
        )
    )
    allowed = target.column(
        """SELECT rolname FROM pg_roles WHERE rolname = ANY(%s) AND pg_has_role(oid, 'USAGE')
           AND has_database_privilege(oid, current_database(), 'CREATE')""",
        [list(owners.values())],
    )
    return [
        replace(entry, sql=f"SET ROLE {ident(owners[entry.name])}; {entry.sql} RESET ROLE;")
        if entry.kind == "EXTENSION" and owners.get(entry.name) in allowed
        else entry
        for entry in entries
    ]


def lend_create(target: Session, on: str, owners: Collection[str]) -> str:
    """Grant CREATE to the owners that lack it, and return the statements that take it back.

    Only a superuser may give an object to a role that could not have created it there.
    """
    if not owners:
        return ""
    places = {
        "DATABASE": "SELECT current_database() AS name",
        "SCHEMA": f"""SELECT nspname AS name FROM pg_namespace n
                      WHERE {USER_SCHEMA} AND {not_from_extension("pg_namespace", "n.oid")}""",
    }
    lacking = target.rows(
        f"""SELECT name, owner FROM ({places[on]}) places, unnest(%s::text[]) owner
            WHERE NOT has_{on}_privilege(owner, name::text, 'CREATE')""",
        [list(owners)],
    )
    loans = [(f"CREATE ON {on} {ident(name)}", ident(owner)) for name, owner in lacking]
    if loans:
        target.run("".join(f"GRANT {what} TO {owner};" for what, owner in loans))
    return "".join(f"REVOKE {what} FROM {owner};" for what, owner in loans)
