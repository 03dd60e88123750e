"""Noticing DDL, quickly enough to do it inside the pause.

Every change to a catalogue row gives it a new xmin. So do TRUNCATE and VACUUM FULL in pg_class,
whose rows are therefore read by value. Temporary objects are left out.
"""

from tenancy.engines.postgres.catalog import Table
from tenancy.engines.postgres.connection import Session, literal

BY_RELATION = {
    "pg_attribute": "attnum > 0 AND attrelid",
    "pg_attrdef": "adrelid",
    "pg_index": "indrelid",
    "pg_inherits": "inhrelid",
    "pg_policy": "polrelid",
    "pg_rewrite": "ev_class",
    "pg_trigger": "tgrelid",
}
BY_SCHEMA = {
    "pg_collation": "collnamespace",
    "pg_constraint": "connamespace",
    "pg_conversion": "connamespace",
    "pg_namespace": "oid",
    "pg_opclass": "opcnamespace",
    "pg_operator": "oprnamespace",
    "pg_proc": "pronamespace",
    "pg_statistic_ext": "stxnamespace",
    "pg_ts_config": "cfgnamespace",
    "pg_ts_dict": "dictnamespace",
    "pg_type": "typnamespace",
}
WHOLE = [
    "pg_cast", "pg_default_acl", "pg_enum", "pg_event_trigger", "pg_extension",
    "pg_foreign_data_wrapper", "pg_foreign_server", "pg_foreign_table", "pg_ts_config_map",
]  # fmt: skip
OTHERS = [
    "pg_description WHERE objoid >= 16384 AND classoid <> 'pg_largeobject'::regclass",
    "pg_seclabel WHERE classoid <> 'pg_largeobject'::regclass",
    "pg_shdescription WHERE objoid = (SELECT oid FROM here)",
    # A sequence's OWNED BY.
    """pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'a'
       AND objid IN (SELECT oid FROM relations WHERE relkind = 'S')""",
    "pg_db_role_setting WHERE setdatabase = (SELECT oid FROM here)",
    "pg_publication WHERE oid IN (TABLE publications)",
    "pg_publication_rel WHERE prpubid IN (TABLE publications)",
]
VERSIONED = [
    *(f"{name} WHERE {key} IN (SELECT oid FROM relations)" for name, key in BY_RELATION.items()),
    *(
        f"{name} WHERE (oid >= 16384 OR oid = 2200) AND {key} IN (TABLE schemas)"
        for name, key in BY_SCHEMA.items()
    ),
    *WHOLE,
    *OTHERS,
]
VERSIONS = ", ".join(
    f"(SELECT ROW(count(*), sum(hashtext(xmin::text))) FROM {rows})" for rows in VERSIONED
)
FINGERPRINT = f"""
    WITH schemas AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_' AND nspname <> %(hide)s),
    relations AS (SELECT oid, ROW(oid, relname, relnamespace, relowner, relacl, reloptions,
                                  relpersistence, relrowsecurity, relforcerowsecurity, relreplident,
                                  relispopulated)::text AS state, relkind
                  FROM pg_class WHERE oid >= 16384 AND relnamespace IN (TABLE schemas)),
    publications AS (SELECT oid FROM pg_publication
                     WHERE pubname NOT IN (%(hide)s, %(hide)s || '_truncate')),
    here AS (SELECT * FROM pg_database WHERE datname = current_database())
    SELECT ROW(
        {VERSIONS},
        (SELECT sum(hashtext(state)) FROM relations),
        (SELECT sum(hashtext(s::text)) FROM pg_sequence s
         WHERE seqrelid IN (SELECT oid FROM relations)),
        (SELECT sum(hashtext(m::text)) FROM pg_user_mappings m),
        (SELECT ROW(datdba, datconnlimit, ARRAY(
             SELECT a FROM aclexplode(nullif(datacl, '{{}}')) a
             WHERE pg_get_userbyid(grantee) <> %(user)s)) FROM here)
    )::text
"""
STORAGE = """
    SELECT ROW(array_agg(ROW(oid, relname, relnamespace, relfilenode, (
                   SELECT sum(hashtext(xmin::text)) FROM pg_attribute WHERE attrelid = c.oid
               )) ORDER BY oid), (SELECT sum(hashtext(xmin::text)) FROM pg_enum))::text
    FROM pg_class c
    WHERE oid = to_regclass(%(name)s) OR oid IN (SELECT relid FROM pg_partition_tree(
        to_regclass(%(name)s)))
"""


def fingerprint(session: Session, name: str, with_replication: bool = True) -> str:
    """`name` is that of the move's own objects."""
    query = FINGERPRINT % {"hide": literal("" if with_replication else name), "user": literal(name)}
    return str(session.value(session.planned(query)))


def was_altered(in_snapshot: Session, now: Session, table: Table) -> bool:
    """Whether something has happened to the table that a snapshot does not hide."""
    before, after = (each.value(STORAGE, {"name": table.name}) for each in (in_snapshot, now))
    return bool(before != after)
