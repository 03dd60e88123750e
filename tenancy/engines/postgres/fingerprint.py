"""A digest that two databases of one server share only if pg_dump would write the same DDL for
both, but for the name of their owner.

It hashes whole catalogue rows. A column counts unless it is listed here, so one that a later
version adds can only make equal schemas look different. A database with a kind of object that no
listed catalogue describes has no fingerprint.
"""

from tenancy.engines.postgres.catalog import not_from_extension
from tenancy.engines.postgres.connection import Server, Session

# What initdb made has lower OIDs.
FIRST_OWN = 16384
OWN = f">= {FIRST_OWN}"
HERE = "(SELECT oid FROM pg_database WHERE datname = current_database())"
TOAST = "'pg_toast'::regnamespace::oid"

# The rows that count.
CATALOGS = {
    "pg_attrdef": "true",
    # A system column, such as xmin, can have a grant too.
    "pg_attribute": f"""attrelid {OWN} AND (attnum > 0 OR attacl IS NOT NULL)
                        AND attrelid NOT IN (TABLE toast)""",
    "pg_class": f"oid {OWN} AND relnamespace <> {TOAST}",
    "pg_constraint": f"oid {OWN}",
    "pg_database": "datname = current_database()",
    "pg_db_role_setting": f"setdatabase = {HERE}",
    "pg_default_acl": "true",
    # A sequence's column, an extension's members, and DEPENDS ON EXTENSION.
    "pg_depend": f"""objid {OWN} AND (deptype IN ('e', 'x') OR refobjsubid > 0
                     AND classid = 'pg_class'::regclass AND objid IN (TABLE sequences))""",
    "pg_description": f"objoid {OWN} OR objoid = 2200",
    "pg_enum": "true",
    "pg_extension": "true",
    "pg_index": f"indexrelid {OWN} AND indrelid NOT IN (TABLE toast)",
    "pg_inherits": "true",
    "pg_init_privs": f"objoid {OWN}",
    "pg_language": "true",
    "pg_namespace": "nspname !~ '^pg_(toast_)?temp_'",
    "pg_partitioned_table": "true",
    "pg_policy": "true",
    "pg_proc": f"oid {OWN}",
    "pg_rewrite": f"oid {OWN}",
    "pg_sequence": "true",
    "pg_shdescription": f"objoid = {HERE}",
    "pg_shseclabel": f"objoid = {HERE}",
    # A foreign key's triggers are named after their OIDs, and follow from the key.
    "pg_trigger": "NOT tgisinternal OR tgenabled <> 'O' OR tgparentid <> 0 AND tgconstraint = 0",
    "pg_type": f"oid {OWN}",
}
# pg_dump also writes the changes to built-in objects' privileges.
BUILT_IN_GRANTS = {
    "pg_attribute": ("attrelid", "attnum", "attacl"),
    "pg_class": ("oid", "relkind", "relacl"),
    "pg_proc": ("oid", "prokind", "proacl"),
    "pg_type": ("oid", "typtype", "typacl"),
}
# They say where rows are stored, or how many there are, or which database this is.
IGNORED = {
    "oid", "relfilenode", "relpages", "reltuples", "relallvisible", "relallfrozen", "relfrozenxid",
    "relminmxid", "atthasmissing", "attmissingval", "datname", "datfrozenxid", "datminmxid",
    "setdatabase",
}  # fmt: skip
# An OID differs between databases, so its object's name stands for it.
NAMED = {
    "regclass": """adrelid attrelid conindid confrelid conrelid ev_class indexrelid indrelid
                   inhparent inhrelid partdefid partrelid polrelid seqrelid tgconstrindid
                   tgconstrrelid tgrelid typrelid""",
    "regclass[]": "extconfig",
    "regcollation": "attcollation typcollation",
    "regnamespace": """connamespace defaclnamespace extnamespace pronamespace relnamespace
                       typnamespace""",
    "regoperator[]": "conexclop conffeqop conpfeqop conppeqop",
    "regprocedure": "laninline lanplcallfoid lanvalidator tgfoid",
    "regrole[]": "polroles",
    "regtype": """atttypid contypid enumtypid prorettype provariadic reloftype reltype typarray
                  typbasetype typelem""",
    "regtype[]": "proallargtypes proargtypes",
}
ROLES = "datdba defaclrole extowner lanowner nspowner proowner relowner setrole typowner"
ROLE = "nullif({}, '%(owner)s'::oid)::regrole"
GRANTS = f"""CASE WHEN {{0}} IS NOT NULL THEN ARRAY(
    SELECT ROW({ROLE.format("grantor")}, {ROLE.format("grantee")}, privilege_type, is_grantable)
    FROM aclexplode(nullif({{0}}, ARRAY[]::aclitem[])))::text END"""
OBJECT = "pg_describe_object({}, {}, {})"
SPELT = {
    **{column: f"{column}::{kind}" for kind, names in NAMED.items() for column in names.split()},
    **{column: ROLE.format(column) for column in ROLES.split()},
    "adbin": "pg_get_expr(adbin, adrelid)",
    "conbin": "pg_get_expr(conbin, conrelid)",
    "conparentid": OBJECT.format("'pg_constraint'::regclass", "nullif(conparentid, 0)", 0),
    "ev_action": "pg_get_ruledef(oid)",
    "ev_qual": "NULL",
    "indclass": "pg_get_indexdef(indexrelid)",
    **dict.fromkeys(["indcollation", "indexprs", "indpred"], "NULL"),
    "objid": OBJECT.format("classid", "objid", "objsubid"),
    "objoid": OBJECT.format("classoid", "objoid", "objsubid"),
    "partclass": "pg_get_partkeydef(partrelid)",
    **dict.fromkeys(["partcollation", "partexprs"], "NULL"),
    "polqual": "pg_get_expr(polqual, polrelid)",
    "polwithcheck": "pg_get_expr(polwithcheck, polrelid)",
    "proargdefaults": "pg_get_expr(proargdefaults, 0)",
    "prosqlbody": "pg_get_function_sqlbody(oid)",
    "refobjid": OBJECT.format("refclassid", "refobjid", "refobjsubid"),
    "relpartbound": "pg_get_expr(relpartbound, oid)",
    "reltoastrelid": "(SELECT reloptions FROM pg_class t WHERE t.oid = pg_class.reltoastrelid)",
    "tgqual": "pg_get_triggerdef(oid)",
    **dict.fromkeys(["tgconstraint", "tgparentid"], "NULL"),
    "typdefaultbin": "pg_get_expr(typdefaultbin, 0)",
}
# An operator family's members are dumped only with the family, which is not covered.
COVERED = ", ".join(f"'{name}'::regclass" for name in [*CATALOGS, "pg_amop", "pg_amproc"])
# Most objects depend on their schema. The others' catalogues are asked one by one.
UNCOVERED = [
    f"""pg_depend WHERE objid {OWN} AND classid NOT IN ({COVERED})
        AND (classid, objid) NOT IN (SELECT classid, objid FROM pg_depend WHERE deptype = 'e')""",
    *(
        f"{catalog} WHERE {key} {OWN} AND {not_from_extension(owner, key)}"
        for catalog, key, owner in [
            ("pg_aggregate", "aggfnoid::oid", "pg_proc"),
            ("pg_am", "oid", "pg_am"),
            ("pg_cast", "oid", "pg_cast"),
            ("pg_range", "rngtypid", "pg_type"),
        ]
    ),
    "pg_event_trigger", "pg_foreign_data_wrapper", "pg_publication", "pg_seclabel", "pg_transform",
    f"pg_subscription WHERE subdbid = {HERE}",
]  # fmt: skip


def build_query(server: Server) -> str:
    columns: dict[str, list[str]] = {catalog: [] for catalog in CATALOGS}
    for catalog, name, is_acl in server.admin.rows(
        """SELECT attrelid::regclass::text, attname, atttypid = 'aclitem[]'::regtype
           FROM pg_attribute WHERE attrelid = ANY(%s::regclass[]) AND attnum > 0 ORDER BY attnum""",
        [list(CATALOGS)],
    ):
        if name not in IGNORED and not (catalog.startswith("pg_sh") and name == "objoid"):
            columns[catalog].append(GRANTS.format(name) if is_acl else SPELT.get(name, name))
    rows = [
        f"SELECT '{catalog}' || ROW({', '.join(columns[catalog])})::text "
        f"FROM {catalog} WHERE {rule}"
        for catalog, rule in CATALOGS.items()
    ]
    # Here too the owner must stand apart, because a shared dump's grants to it are rewritten.
    rows += [
        f"SELECT ROW({key}, {shown}, {GRANTS.format(acl)})::text FROM {catalog} "
        f"WHERE {key} < {FIRST_OWN} AND {acl} IS NOT NULL"
        for catalog, (key, shown, acl) in BUILT_IN_GRANTS.items()
    ]
    return f"""
        WITH toast AS (SELECT oid FROM pg_class WHERE oid {OWN} AND relnamespace = {TOAST}),
             sequences AS (SELECT seqrelid FROM pg_sequence)
        SELECT sha256(textsend(string_agg(line, '' ORDER BY line COLLATE "C")))
        FROM ({" UNION ALL ".join(rows)}) catalogues(line)
        HAVING NOT ({" OR ".join(f"EXISTS (SELECT FROM {each})" for each in UNCOVERED)})"""


def fingerprint(server: Server, inside: Session, owner: int) -> bytes | None:
    """`owner` is the OID of the database's. A built-in role is not interchangeable."""
    query = server.remembered("fingerprint", lambda: build_query(server))
    digest: bytes | None = inside.value(query % {"owner": owner if owner >= FIRST_OWN else -1})
    return digest
