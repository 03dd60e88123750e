"""Which tables replication can carry. The others are late: copied again, under the fence."""

from dataclasses import dataclass, field

from tenancy.engines.postgres import catalog, large_objects
from tenancy.engines.postgres.connection import Session

# Measured with both servers on two cores, and rounded up.
MS_PER_TABLE = 1.5
MS_PER_LARGE_OBJECT = 0.3
BYTES_PER_MS = 15_000

# Publishing a table that has no usable key makes the source refuse its UPDATEs and DELETEs.
REASONS = """
    SELECT name, pg_total_relation_size(c.oid) + coalesce((
               SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree(c.oid)), 0) AS size,
           CASE WHEN relpersistence <> 'p' THEN 'unlogged'
                WHEN key IS NULL THEN 'no key'
                WHEN EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> ''
                             AND (attnum = ANY(key) OR relreplident = 'f'))
                     THEN 'generated key' END AS reason
    FROM unnest(%s::text[]) name JOIN pg_class c ON c.oid = name::regclass
    LEFT JOIN LATERAL (
        SELECT indkey::int2[] AS key FROM pg_index
        WHERE indrelid = c.oid AND indisvalid AND indimmediate
          AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false
              ELSE indisprimary END
    ) identity ON true
"""


@dataclass
class Split:
    streamed: list[str] = field(default_factory=list)
    # Late, but named with the others in a TRUNCATE, which a foreign key of theirs would stop.
    truncated: list[str] = field(default_factory=list)
    late: list[catalog.Table] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    late_ms: float = 0


def split_tables(session: Session) -> Split:
    tables = catalog.read_contents(session, with_sizes=False).tables
    found = {row.name: row for row in session.rows(REASONS, [[each.name for each in tables]])}
    split = Split()
    for table in tables:
        reason = found[table.name].reason
        if table.through_root:
            reason = "hashed by an enum"
        elif table.condition is not None:
            reason = "an extension's"
        elif reason is None:
            split.streamed.append(table.name)
            continue
        elif reason != "unlogged":
            split.truncated.append(table.name)
        split.late.append(table)
        split.reasons.append(f"{table.label} ({reason})")
        split.late_ms += MS_PER_TABLE + int(found[table.name].size) / BYTES_PER_MS
    if objects := large_objects.count(session):
        size = session.value("SELECT pg_total_relation_size('pg_largeobject')")
        split.reasons.append(f"{objects:,} large objects")
        split.late_ms += objects * MS_PER_LARGE_OBJECT + size / BYTES_PER_MS
    return split
