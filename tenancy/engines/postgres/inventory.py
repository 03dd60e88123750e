"""A description of a database's schema that is the same on any server that holds the same schema.

Two runs of pg_dump cannot be compared instead: PostgreSQL prints an expression differently once it
has been restored, and again in another major version. So structure is compared exactly, and an
expression by the constants and operators in it.
"""

import re

from tenancy.engines.base import RESERVED_PREFIX
from tenancy.engines.postgres.catalog import USER_SCHEMA, WHOLE_DATABASE, not_from_extension
from tenancy.engines.postgres.connection import Session

TOKEN = re.compile(r"""(?:"[^"]*")+|[^\W\d]\w*|((?:'[^']*')+|\d+|[-+/<>=~!@#%^&|?]+)""")

RELATIONS = f"""
    (SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE {USER_SCHEMA} AND {not_from_extension("pg_class", "c.oid")})
"""
RELATION_ACL_KIND = """(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END)::"char" """


def grants(acl: str, kind: str = "", owner: str = "") -> str:
    # Version 17 added MAINTAIN to what an owner has, and to what ALL grants.
    effective = f"coalesce({acl}, acldefault({kind}, {owner}))" if kind else acl
    return f"""ARRAY(
        SELECT ROW(grantee::regrole, privilege_type, is_grantable)::text COLLATE "C"
        FROM aclexplode(nullif({effective}, '{{}}'))
        WHERE privilege_type <> 'MAINTAIN' GROUP BY 1 ORDER BY 1
    )"""


def column_names(relation: str, numbers: str) -> str:
    return f"""ARRAY(
        SELECT attname FROM unnest({numbers}) WITH ORDINALITY k(number, position)
        JOIN pg_attribute ON attrelid = {relation} AND attnum = number ORDER BY position
    )"""


def in_user_schema(catalog: str, namespace: str) -> str:
    return f"""{catalog} o JOIN pg_namespace n ON n.oid = o.{namespace}
               WHERE {USER_SCHEMA} AND {not_from_extension(catalog, "o.oid")}"""


# Each query gives an object's name, its structure, and its expression if it has one.
QUERIES = [
    f"""SELECT 'the database', ROW(datdba::regrole, encoding, datcollate, datctype, datconnlimit,
                                   {grants("datacl", "'d'", "datdba")})::text, NULL
        FROM pg_database WHERE datname = current_database() AND {WHOLE_DATABASE}""",
    f"""SELECT 'the settings of role ' || setrole::regrole,
              ARRAY(SELECT lower(item) COLLATE "C" FROM unnest(setconfig) item ORDER BY 1)::text,
              NULL
       FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase
       WHERE datname = current_database() AND {WHOLE_DATABASE}""",
    f"""SELECT 'extension ' || extname, extnamespace::regnamespace::text, NULL
       FROM pg_extension WHERE extname <> 'plpgsql' AND {WHOLE_DATABASE}""",
    f"""SELECT 'schema ' || n.oid::regnamespace,
               ROW(nspowner::regrole, {grants("nspacl", "'n'", "nspowner")})::text, NULL
        FROM pg_namespace n
        WHERE {USER_SCHEMA} AND {not_from_extension("pg_namespace", "n.oid")}""",
    f"""SELECT 'relation ' || c.oid::regclass,
               ROW(relkind, relowner::regrole, relrowsecurity, relforcerowsecurity, relreplident,
                   CASE WHEN relkind = 'r' THEN relpersistence END, relispopulated,
                   ARRAY(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = c.oid
                         ORDER BY inhseqno),
                   (SELECT ROW(seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcycle)
                    FROM pg_sequence WHERE seqrelid = c.oid),
                   {grants("relacl", RELATION_ACL_KIND, "relowner")}
               )::text, pg_get_expr(relpartbound, c.oid)
        FROM {RELATIONS} c WHERE relkind IN ('r', 'p', 'v', 'm', 'S', 'f')""",
    # Not the position: restoring puts a child table's inherited columns first.
    f"""SELECT 'column ' || c.oid::regclass || '.' || quote_ident(attname),
               ROW(format_type(atttypid, atttypmod), attnotnull, attgenerated,
                   CASE WHEN NOT relispartition THEN attidentity END, attcollation::regcollation,
                   d.oid IS NULL, CASE WHEN attacl <> '{{}}' THEN {grants("attacl")} END)::text,
               pg_get_expr(adbin, adrelid)
        FROM {RELATIONS} c JOIN pg_attribute ON attrelid = c.oid
        LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'c') AND attnum > 0 AND NOT attisdropped""",
    # Version 18 lists NOT NULL here too, and a partition's share of a constraint is named anew.
    f"""SELECT 'constraint ' || quote_ident(conname) || ' on ' || c.oid::regclass,
               ROW(contype, convalidated OR NOT conislocal, condeferrable, condeferred,
                   confrelid::regclass, confupdtype, confdeltype,
                   CASE WHEN contype <> 'c' THEN {column_names("conrelid", "conkey")} END,
                   {column_names("confrelid", "confkey")})::text, pg_get_expr(conbin, conrelid)
        FROM {RELATIONS} c JOIN pg_constraint ON conrelid = c.oid
        WHERE contype NOT IN ('n', 't') AND conparentid = 0""",
    # An invalid index is what a failed CREATE INDEX CONCURRENTLY left, and pg_dump skips it.
    f"""SELECT 'index ' || indexrelid::regclass,
               ROW(c.oid::regclass, indisunique, indisprimary, indoption,
                   {column_names("indrelid", "indkey::int2[]")})::text,
               concat_ws(' ', pg_get_expr(indexprs, indrelid), pg_get_expr(indpred, indrelid))
        FROM {RELATIONS} c JOIN pg_index ON indrelid = c.oid WHERE indisvalid AND indisready""",
    f"""SELECT 'trigger ' || quote_ident(tgname) || ' on ' || c.oid::regclass,
               ROW(tgfoid::regprocedure, tgtype, tgenabled, tgargs)::text, NULL
        FROM {RELATIONS} c JOIN pg_trigger ON tgrelid = c.oid
        WHERE NOT tgisinternal AND tgparentid = 0 AND tgname !~ '^{RESERVED_PREFIX}'""",
    f"""SELECT 'rule ' || quote_ident(rulename) || ' on ' || c.oid::regclass,
               ROW(ev_type, ev_enabled, is_instead)::text, pg_get_ruledef(r.oid)
        FROM {RELATIONS} c JOIN pg_rewrite r ON ev_class = c.oid""",
    f"""SELECT 'policy ' || quote_ident(polname) || ' on ' || c.oid::regclass,
               ROW(polcmd, polpermissive,
                   ARRAY(SELECT role::regrole::text COLLATE "C" FROM unnest(polroles) role
                         ORDER BY 1)
               )::text,
               concat_ws(' ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
        FROM {RELATIONS} c JOIN pg_policy ON polrelid = c.oid""",
    # A range type brings its own functions, and since version 14 more of them.
    f"""SELECT 'function ' || o.oid::regprocedure,
               ROW(proowner::regrole, prokind, prorettype::regtype, prosecdef, provolatile,
                   sha256(textsend(prosrc)), {grants("proacl", "'f'", "proowner")})::text, NULL
        FROM {in_user_schema("pg_proc", "pronamespace")}
          AND o.oid NOT IN (SELECT objid FROM pg_depend
                            WHERE classid = 'pg_proc'::regclass AND deptype = 'i')""",
    f"""SELECT 'type ' || o.oid::regtype,
               ROW(typowner::regrole, typtype, typbasetype::regtype, typnotnull,
                   ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = o.oid
                         ORDER BY enumsortorder)
               )::text,
               (SELECT string_agg(pg_get_expr(conbin, 0), ' ') FROM pg_constraint
                WHERE contypid = o.oid)
        FROM {in_user_schema("pg_type", "typnamespace")} AND typtype IN ('e', 'd', 'r')""",
    f"""SELECT 'event trigger ' || evtname, ROW(evtevent, evtfoid::regproc, evtenabled)::text, NULL
        FROM pg_event_trigger e
        WHERE {WHOLE_DATABASE} AND {not_from_extension("pg_event_trigger", "e.oid")}""",
]


def read_inventory(session: Session) -> dict[str, object]:
    query = " UNION ALL ".join(f"({each})" for each in QUERIES)
    return {
        name: (structure, set(TOKEN.findall(expression or "")) - {""})
        for name, structure, expression in session.rows(
            f"SELECT * FROM ({query}) objects(name, structure, expression)",
            doing="reading the schema",
        )
    }


def read_owners(session: Session) -> list[str]:
    """Roles that own something or have handed out a grant. Restoring acts as each of them."""
    # pg_shdepend does not list the bootstrap superuser, so the commonest catalogs are read too.
    return session.column(
        f"""SELECT rolname FROM pg_roles WHERE rolname <> 'pg_database_owner' AND oid IN (
                SELECT * FROM (
                    SELECT datdba FROM pg_database WHERE datname = current_database()
                    UNION SELECT refobjid FROM pg_shdepend JOIN pg_database d ON d.oid = dbid
                          WHERE datname = current_database() AND deptype = 'o'
                            AND classid <> 'pg_extension'::regclass
                    UNION SELECT lomowner FROM pg_largeobject_metadata
                    UNION SELECT defaclrole FROM pg_default_acl
                ) anywhere WHERE {WHOLE_DATABASE}
                UNION SELECT relowner FROM {RELATIONS} c
                UNION SELECT (aclexplode(relacl)).grantor FROM {RELATIONS} c WHERE relacl <> '{{}}'
                UNION SELECT proowner FROM {in_user_schema("pg_proc", "pronamespace")}
                UNION SELECT typowner FROM {in_user_schema("pg_type", "typnamespace")}
                      AND typtype IN ('e', 'd', 'r')
                UNION SELECT nspowner FROM pg_namespace n WHERE {USER_SCHEMA}
                      AND {not_from_extension("pg_namespace", "n.oid")}
            ) ORDER BY 1"""
    )
