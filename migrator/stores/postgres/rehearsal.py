"""Finding the constraints that a change would break, by querying the rows as they would be."""

import psycopg

from migrator.stores.change import Change, Joins, any_changes
from migrator.stores.postgres.catalog import Session
from migrator.stores.postgres.rewrite import new_value

# For each constraint that may involve the columns in $2: its name, and a query of `converted`
# that returns a row if it is broken.
TESTS = """
    WITH changing AS (
        SELECT array_agg(attnum) AS numbers FROM pg_attribute
        WHERE attrelid = $1::text::regclass AND (attname = ANY($2::text[]) OR attgenerated <> ''))
    SELECT conname::text,
           format('SELECT FROM converted WHERE xolo_changed AND NOT (%s)',
                  pg_get_expr(conbin, conrelid))
    FROM pg_constraint, changing
    WHERE conrelid = $1::text::regclass AND contype = 'c'
      AND (conkey && numbers OR NOT convalidated)
    UNION ALL
    SELECT indexrelid::regclass::text,
           format('SELECT FROM converted WHERE (%s) AND ROW(%2$s) IS NOT NULL '
                  'GROUP BY %2$s HAVING count(*) > 1',
                  coalesce(pg_get_expr(indpred, indrelid), 'true'),
                  (SELECT string_agg(pg_get_indexdef(indexrelid, part, false), ', ')
                   FROM generate_series(1, indnkeyatts) AS part))
    FROM pg_index, changing
    WHERE indrelid = $1::text::regclass AND indisunique
      AND (indkey::int2[] && numbers OR indexprs IS NOT NULL)
    UNION ALL
    SELECT 'the bounds of its partitions', format('SELECT FROM converted WHERE NOT (%s)',
           string_agg(coalesce(pg_get_partition_constraintdef(relid), 'true'), ' OR '))
    FROM pg_partition_tree($1::text::regclass) WHERE isleaf AND level > 0 HAVING count(*) > 0
    UNION ALL
    SELECT format_type(atttypid, NULL),
           format('SELECT FROM converted HAVING count(%I) < 0', attname)
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = $1::text::regclass AND attname = ANY($2::text[]) AND typtype = 'd'"""


def rehearse(session: Session, change: Change, targets: list[list[str]]) -> list[str]:
    """A read-only transaction can have no temporary table, so `targets` go as three arrays."""
    table, joins = change.table, Joins()
    candidates = change.candidates("targets", joins)
    tests = session.execute(TESTS, [table.sql, [column.name for column in candidates]]).fetchall()
    if not tests:
        return []
    values = ", ".join(
        f"CAST({new_value(each, candidates[each])} AS {each.type}) AS {each.sql}"
        if each in candidates
        else each.sql
        for each in table.columns.values()
    )
    query = f"""
        WITH targets (xolo_family, xolo_old, xolo_new) AS MATERIALIZED (
            SELECT * FROM unnest($1::text[], $2::text[], $3::text[])),
        converted AS (
            SELECT {values}, {any_changes(candidates)} AS xolo_changed FROM {table.sql}{joins.sql})
        SELECT {", ".join(f"EXISTS ({test})" for _, test in tests)}"""
    try:
        with session.transaction():
            [results] = session.execute(query, targets, binary=True)
        broken = [name for (name, _), is_broken in zip(tests, results, strict=True) if is_broken]
    except (psycopg.IntegrityError, psycopg.DataError) as error:
        broken = [error.diag.message_primary]
    return [f"constraint: {table.name}: the new IDs would be refused ({name})" for name in broken]
