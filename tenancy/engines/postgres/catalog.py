"""What a database holds that has to be copied: tables, their columns, and sequences."""

from dataclasses import dataclass
from itertools import groupby

from tenancy.engines.postgres.connection import Session, ident

# A session sees the whole database unless `confine` has limited it to one schema.
WHOLE_DATABASE = "current_setting('xolo.schema') = ''"
# A live move keeps its marker in a schema of its own.
USER_SCHEMA = f"""n.nspname !~ '^(pg_|xolo_job_[0-9a-f]{{16}}$)'
                  AND n.nspname <> 'information_schema'
                  AND ({WHOLE_DATABASE} OR n.nspname = current_setting('xolo.schema'))"""
# Types whose binary form is missing, holds an OID, or cannot always be read back.
TEXT_ONLY_TYPES = {"aclitem", "int2vector", "oidvector", "tsquery", "xml"}


def confine(session: Session, schema: str) -> Session:
    session.rows("SELECT set_config('xolo.schema', %s, false)", [schema])
    return session


def home_schema(session: Session) -> str:
    return session.value("SHOW xolo.schema") or "public"


def not_from_extension(catalog: str, oid: str) -> str:
    return (
        f"{oid} NOT IN (SELECT objid FROM pg_depend "
        f"WHERE classid = '{catalog}'::regclass AND deptype = 'e')"
    )


# An extension creates its own tables and fills them. Only rows that it marks as the user's travel.
RELATIONS = f"""
    SELECT c.oid, n.nspname, c.relname, c.relkind, c.relispopulated, c.relispartition,
           greatest(c.reltuples, 0)::bigint AS estimate,
           pg_partition_root(c.oid)::oid AS root, config.condition
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN (SELECT unnest(extconfig) AS oid, unnest(extcondition) AS condition FROM pg_extension)
        config ON config.oid = c.oid
    WHERE c.relkind IN ('r', 'p', 'm', 'S') AND {USER_SCHEMA}
      AND (config.oid IS NOT NULL OR {not_from_extension("pg_class", "c.oid")})
"""
# An enum hashes by its OID, so on another server these rows belong in other partitions.
HASHED_BY_ENUM = """
    SELECT pg_partition_root(partrelid)::oid FROM pg_partitioned_table
    WHERE partstrat = 'h' AND partclass::oid[] && ARRAY(
        SELECT oid FROM pg_opclass WHERE opcintype = 'anyenum'::regtype
    )
"""
COLUMNS = """
    SELECT a.attrelid, a.attname, a.attgenerated <> '' AS generated, t.typname,
           base.typnamespace = 'pg_catalog'::regnamespace AND base.typsend <> 0
               AND base.typtype IN ('b', 'r', 'm') AND base.typname !~ '^reg'
               AND base.typname <> ALL(%s) AS portable,
           t.typtype = 'e' AS enum, t.typtype = 'd' AS domain
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
    JOIN pg_type base ON base.oid = CASE
        WHEN t.typtype = 'd' THEN t.typbasetype
        WHEN t.typname ~ '^_' AND t.typelem <> 0 THEN t.typelem
        ELSE t.oid END
    WHERE a.attrelid = ANY(%s::oid[]) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attrelid, a.attnum
"""


@dataclass(frozen=True)
class Column:
    name: str
    generated: bool
    # Its binary form means the same on every server.
    binary: bool
    # The name of its type, if that is built in and has such a binary form.
    builtin: str | None


@dataclass(frozen=True)
class Table:
    label: str
    name: str
    columns: tuple[Column, ...]
    estimate: int
    size: int
    # Read and written through the partitioned parent, not partition by partition.
    through_root: bool = False
    # For an extension's table, the WHERE clause that picks the user's rows.
    condition: str | None = None

    @property
    def binary(self) -> bool:
        return all(column.binary for column in self.columns)

    @property
    def rows(self) -> str:
        """What follows FROM. ONLY, because a child's rows are copied with the child."""
        return f"{'' if self.through_root else 'ONLY '}{self.name} {self.condition or ''}"


@dataclass(frozen=True)
class Contents:
    # Largest first, so that the longest work starts first.
    tables: list[Table]
    materialized_views: list[Table]
    sequences: list[str]
    # Analysing a partitioned table analyses its partitions.
    to_analyse: list[str]


def label(schema: str, name: str, home: str) -> str:
    """A table's name in logs and results. Quoted only where two tables could share it."""
    parts = [name] if schema == home else [schema, name]
    return ".".join(ident(part) if "." in part or '"' in part else part for part in parts)


def read_contents(session: Session, with_sizes: bool = True) -> Contents:
    """A size waits for the table's lock, which an application can hold until it is fenced."""
    size = "pg_table_size(oid)" if with_sizes else "0"
    relations = session.rows(f"SELECT *, {size} AS size FROM ({RELATIONS}) r ORDER BY size DESC")
    rerouted = set(session.column(HASHED_BY_ENUM))
    found = session.rows(COLUMNS, [list(TEXT_ONLY_TYPES), [each.oid for each in relations]])
    columns = {
        oid: tuple(
            Column(
                ident(column.attname),
                column.generated,
                binary=column.portable or column.enum,
                builtin=column.typname if column.portable and not column.domain else None,
            )
            for column in group
        )
        for oid, group in groupby(found, key=lambda column: column.attrelid)
    }
    contents = Contents([], [], [], [])
    home = home_schema(session)
    for relation in relations:
        name = ident(relation.nspname, relation.relname)
        table = Table(
            label(relation.nspname, relation.relname, home),
            name,
            columns.get(relation.oid, ()),
            relation.estimate,
            relation.size,
            through_root=relation.oid in rerouted,
            condition=relation.condition,
        )
        if relation.relkind == "S":
            contents.sequences.append(name)
        elif relation.relkind == "m":
            if relation.relispopulated:
                contents.materialized_views.append(table)
        else:
            if table.through_root or (relation.relkind == "r" and relation.root not in rerouted):
                contents.tables.append(table)
            if not relation.relispartition:
                contents.to_analyse.append(name)
    return contents
