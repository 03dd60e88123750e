"""What PostgreSQL wants out of the way before a column changes type, and how to make it again."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg

from migrator.errors import Refused
from migrator.stores.catalog import Column, Table
from migrator.stores.postgres.catalog import TREE, Session, names, search_path

# The catalogue that lists an object, and its OID there.
Address = tuple[int, int]

# A view's own rule stands for the view, and so does the default of one of its columns.
OWNER_OF_DEPENDENCY = """
    SELECT DISTINCT CASE WHEN view IS NULL THEN classid ELSE 'pg_class'::regclass::oid END,
                    coalesce(view, objid)
    FROM found LEFT JOIN LATERAL (
        SELECT ev_class FROM pg_rewrite
        WHERE classid = 'pg_rewrite'::regclass AND oid = objid AND rulename = '_RETURN'
        UNION ALL SELECT adrelid FROM pg_attrdef JOIN pg_class c ON c.oid = adrelid
        WHERE classid = 'pg_attrdef'::regclass AND pg_attrdef.oid = objid AND relkind = 'v'
    ) AS whole (view) ON true
    WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE classid = 'pg_trigger'::regclass
                      AND oid = objid AND (tgparentid <> 0 OR tgisinternal))
    ORDER BY 2"""
# ALTER TABLE sees to indexes, constraints and statistics by itself. An index on an expression is
# still taken out where its definition is all of it, so that a revert can give its casts back. One
# that has lost its cast is on a plain column, so $3 has its name or its definition.
ON_COLUMNS = f"""{TREE}, found AS (
        SELECT classid, objid FROM tree JOIN pg_attribute ON attrelid = tree.oid
        JOIN pg_depend ON refclassid = 'pg_class'::regclass
                      AND (refobjid, refobjsubid) = (attrelid, attnum)
        WHERE attname = ANY($2::text[])
          AND (classid::regclass::text IN ('pg_rewrite', 'pg_trigger', 'pg_policy', 'pg_proc')
               OR classid = 'pg_class'::regclass AND objid IN (
                   SELECT indexrelid FROM pg_index JOIN pg_class i ON i.oid = indexrelid
                   WHERE indrelid = tree.oid AND relkind = 'i' AND reltablespace = 0
                     AND (indexprs IS NOT NULL OR $3::text[]
                          && ARRAY[indexrelid::regclass::text, pg_get_indexdef(indexrelid)])
                     AND NOT (relispartition OR indisclustered OR indisexclusion)
                     AND NOT EXISTS (SELECT FROM pg_attribute a
                                     WHERE a.attrelid = i.oid AND a.attstattarget >= 0))))
    {OWNER_OF_DEPENDENCY}"""
# Through the parts of the object too, such as a view's row type. A TOAST table sees to itself.
ON_OBJECT = f"""
    WITH RECURSIVE part (class, id) AS (
        SELECT $1::oid, $2::oid
        UNION SELECT classid, objid FROM part
        JOIN pg_depend ON (refclassid, refobjid) = (class, id) AND deptype = 'i'
        WHERE (pg_identify_object(classid, objid, 0)).type <> 'toast table'),
    found AS (SELECT classid, objid FROM part
              JOIN pg_depend ON (refclassid, refobjid) = (class, id) AND deptype IN ('n', 'a'))
    {OWNER_OF_DEPENDENCY}"""
VIEW = """
    SELECT format('CREATE %s %s%s%s AS %s%s', CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW'
                                                           ELSE 'VIEW' END, oid::regclass,
                  ' WITH (' || array_to_string(reloptions, ', ') || ')',
                  (SELECT format(' TABLESPACE %I', spcname) FROM pg_tablespace t
                   WHERE t.oid = reltablespace), rtrim(pg_get_viewdef(oid), ';'),
                  CASE WHEN NOT relispopulated THEN ' WITH NO DATA' END)
    FROM pg_class WHERE oid = $1"""
DEFINITIONS = {
    "view": VIEW,
    "materialized view": VIEW,
    "index": "SELECT pg_get_indexdef($1)",
    "rule": "SELECT pg_get_ruledef($1)",
    "trigger": "SELECT pg_get_triggerdef($1)",
    "function": "SELECT pg_get_functiondef($1)",
    "procedure": "SELECT pg_get_functiondef($1)",
    "policy": """
        SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, polrelid::regclass,
                      CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                      CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT'
                           WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                      (SELECT string_agg(CASE id WHEN 0 THEN 'PUBLIC' ELSE id::regrole::text END,
                                         ', ') FROM unnest(polroles) AS id),
                      ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                      ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
        FROM pg_policy WHERE oid = $1""",
}
GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
OPTION = "CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END"
# Owner, grants, comments, and what else a definition leaves out. Default privileges apply to what
# is made again, so whoever they name is revoked first.
TRIMMINGS = f"""
    WITH it AS (SELECT * FROM pg_identify_object($1, $2, 0)),
    owned (owner, acl, kind, noun) AS (
        SELECT relowner, relacl, CASE relkind WHEN 'S' THEN 's' ELSE 'r' END, 'TABLE' FROM pg_class
        WHERE $1 = 'pg_class'::regclass::oid AND oid = $2 AND relkind IN ('v', 'm', 'S')
        UNION ALL SELECT proowner, proacl, 'f', 'ROUTINE' FROM pg_proc
        WHERE $1 = 'pg_proc'::regclass::oid AND oid = $2),
    granted AS (SELECT * FROM owned WHERE acl IS NOT NULL OR EXISTS (SELECT FROM pg_default_acl))
    SELECT statement FROM it, LATERAL (
        SELECT 1, 0::bigint, format('ALTER %s %s OWNER TO %s', type, identity, owner::regrole)
        FROM owned WHERE kind <> 's'
        UNION ALL SELECT 2, 0, format('REVOKE ALL ON %s %s FROM %s', noun, identity, {GRANTEE})
        FROM granted, LATERAL (
            SELECT owner UNION SELECT 0::oid
            UNION SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl) AS anyone (grantee)
        UNION ALL SELECT 3, ordinality, format('GRANT %s ON %s %s TO %s%s', privilege_type, noun,
                                               identity, {GRANTEE}, {OPTION})
        FROM granted, aclexplode(coalesce(acl, acldefault(kind::"char", owner))) WITH ORDINALITY
        UNION ALL SELECT 4, ordinality, format('GRANT %s (%I) ON %s TO %s%s', privilege_type,
                                               attname, identity, {GRANTEE}, {OPTION})
        FROM owned, pg_attribute, aclexplode(attacl) WITH ORDINALITY
        WHERE kind = 'r' AND attrelid = $2
        UNION ALL SELECT 5, 0, format('COMMENT ON %s %s IS %L',
                                      CASE objsubid WHEN 0 THEN type ELSE 'COLUMN' END,
                                      (pg_identify_object($1, $2, objsubid)).identity, description)
        FROM pg_description WHERE classoid = $1 AND objoid = $2
        UNION ALL SELECT 6, 0, format('ALTER VIEW %s ALTER %I SET DEFAULT %s', identity, attname,
                                      pg_get_expr(adbin, adrelid))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE type = 'view' AND adrelid = $2
        UNION ALL SELECT 7, 0, format('ALTER TABLE %s %s RULE %I', ev_class::regclass,
                                      CASE ev_enabled WHEN 'D' THEN 'DISABLE' WHEN 'A'
                                      THEN 'ENABLE ALWAYS' ELSE 'ENABLE REPLICA' END, rulename)
        FROM pg_rewrite WHERE type = 'rule' AND oid = $2 AND ev_enabled <> 'O'
        UNION ALL SELECT 8, 0, format('ALTER TABLE %s CLUSTER ON %s', indrelid::regclass, name)
        FROM pg_index WHERE type = 'index' AND indexrelid = $2 AND indisclustered
        UNION ALL SELECT 9, attnum, format('ALTER %s %s ALTER %I SET STATISTICS %s', type, identity,
                                           attname, attstattarget)
        FROM pg_attribute WHERE type = 'materialized view' AND attrelid = $2 AND attstattarget > 0
    ) AS statements (step, place, statement) ORDER BY step, place"""


@dataclass(frozen=True)
class Dependent:
    kind: str
    identity: str
    oid: int
    # Empty for a kind that cannot be made again.
    definition: str
    trimmings: list[str]


def trimmings(session: Session, address: Address) -> list[str]:
    typed = TRIMMINGS.replace("$1", "$1::oid").replace("$2", "$2::oid")
    return [statement for (statement,) in session.execute(typed, address)]


def describe(session: Session, address: Address) -> Dependent:
    query = "SELECT type, identity FROM pg_identify_object($1::oid, $2::oid, 0)"
    [(kind, identity)] = session.execute(query, address)
    if kind not in DEFINITIONS:
        return Dependent(kind, identity, address[1], "", [])
    [(definition,)] = session.execute(DEFINITIONS[kind].replace("$1", "$1::oid"), address[1:])
    return Dependent(kind, identity, address[1], definition, trimmings(session, address))


def dependents(
    session: Session, columns: Mapping[Table, Collection[Column]], indexes: Collection[str] = ()
) -> list[Dependent]:
    """In an order in which they can be created. Their definitions qualify every name."""
    seen: set[Address] = set()
    found: list[Dependent] = []

    def visit(address: Address) -> None:
        if address not in seen:
            seen.add(address)
            if (dependent := describe(session, address)).definition:
                for each in session.execute(ON_OBJECT, address).fetchall():
                    visit(each)
            found.append(dependent)

    with search_path(session, ""):
        for table, changing in columns.items():
            arguments = [*names([table]), [column.name for column in changing], list(indexes)]
            for address in session.execute(ON_COLUMNS, arguments).fetchall():
                visit(address)
    return found[::-1]


@contextmanager
def without(
    session: Session, found: list[Dependent], originals: Mapping[str, str]
) -> Iterator[None]:
    for each in reversed(found):
        if not each.definition:
            raise Refused(f"{each.kind} {each.identity} is in the way. Drop it and try again.")
        session.execute(f"DROP {each.kind} {each.identity}")
    yield
    for each in found:
        try:
            session.execute(originals.get(each.definition, each.definition))
            for statement in each.trimmings:
                session.execute(statement)
        except (psycopg.ProgrammingError, psycopg.DataError) as error:
            raise Refused(
                f"{each.kind} {each.identity} cannot survive the change of type "
                f"({error.diag.message_primary}), so nothing was changed. Drop or rewrite it."
            ) from error
