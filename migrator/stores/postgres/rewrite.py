"""Writing a table's new values, with what would slow or disturb that set aside meanwhile."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

from migrator.errors import NotVerified
from migrator.stores.base import Targets, triples
from migrator.stores.catalog import Column, ForeignKey, Table
from migrator.stores.change import IDS, Change, Joins, any_changes, by_subquery
from migrator.stores.postgres.catalog import TREE, Session, names

TARGETS = f"pg_temp.{IDS}"
NEW_ROWS = "pg_temp.uuid_recovery_rows"


def load_targets(session: Session, targets: Targets) -> None:
    """Adds to any that are loaded."""
    session.execute(
        f"CREATE TABLE IF NOT EXISTS {TARGETS} (xolo_family text, xolo_old text, xolo_new text)"
    )
    with session.cursor().copy(f"COPY {TARGETS} FROM STDIN") as copy:
        for row in triples(targets):
            copy.write_row(row)
    # Lookups are by equality, for which a hash index needs no collation.
    session.execute(
        f"CREATE INDEX IF NOT EXISTS {IDS}_old ON {TARGETS} USING hash (xolo_old); "
        f"ANALYZE {TARGETS}"
    )


@contextmanager
def set_aside(session: Session, statements: Iterable[tuple[str, str]]) -> Iterator[None]:
    """Pairs that remove and restore. After a failure it is the rollback that restores."""
    pairs = list(statements)
    for remove, _ in pairs:
        session.execute(remove)
    yield
    for _, restore in pairs:
        session.execute(restore)


def without_triggers(session: Session, tables: Collection[Table]) -> AbstractContextManager[None]:
    """Rules too. Parents come first, because their state spreads to their partitions."""
    hooks = session.execute(
        f"""{TREE}, hook (relation, kind, name, state) AS (
                SELECT tgrelid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE NOT tgisinternal
                UNION ALL SELECT ev_class, 'RULE', rulename, ev_enabled FROM pg_rewrite)
            SELECT format('ALTER TABLE %s DISABLE %s %I', oid::regclass, kind, name),
                   format('ALTER TABLE %s %s %s %I', oid::regclass,
                          CASE state WHEN 'O' THEN 'ENABLE' WHEN 'A' THEN 'ENABLE ALWAYS'
                                     WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'DISABLE' END, kind, name)
            FROM tree JOIN hook ON relation = oid ORDER BY depth""",
        names(tables),
    )
    return set_aside(session, hooks)


def without_foreign_keys(
    session: Session, keys: Collection[ForeignKey]
) -> AbstractContextManager[None]:
    """Dropped, because deferring a key defers neither its RESTRICT nor its SET NULL."""
    constraints = session.execute(
        """SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', child, conname),
                  format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s; '
                         'COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L', child, conname,
                         pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))
           FROM unnest($1::text[], $2::text[]) AS wanted (child, name)
           JOIN pg_constraint ON conrelid = child::regclass AND conname = name ORDER BY oid""",
        [[key.child.sql for key in keys], [key.name for key in keys]],
    )
    return set_aside(session, constraints)


def without_indexes(session: Session, table: Table) -> AbstractContextManager[None]:
    """Only those that their definition restores entirely. The others are kept up to date."""
    indexes = session.execute(
        """SELECT format('DROP INDEX %s', oid::regclass),
                  format('%s; COMMENT ON INDEX %s IS %L', pg_get_indexdef(oid), oid::regclass,
                         obj_description(oid, 'pg_class'))
           FROM pg_index JOIN pg_class ON oid = indexrelid
           WHERE indrelid = $1::text::regclass AND indisvalid AND reltablespace = 0
             AND NOT indisclustered AND NOT indisreplident
             AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = oid AND attstattarget >= 0)
             AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
             AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass
                             AND objid = indexrelid AND deptype = 'x')
           ORDER BY oid""",
        [table.sql],
    )
    return set_aside(session, indexes)


def can_refill(session: Session, table: Table) -> bool:
    """Whether nothing can tell emptying and refilling the table from updating its rows."""
    return bool(
        session.execute(
            """SELECT FROM pg_class c WHERE oid = $1::text::regclass
               AND relkind = 'r' AND NOT relhassubclass AND NOT relispartition
               AND NOT EXISTS (SELECT FROM pg_constraint WHERE c.oid IN (conrelid, confrelid)
                               AND (contype = 'f' OR NOT convalidated))
               AND NOT EXISTS (SELECT FROM pg_publication_tables
                               WHERE format('%I.%I', schemaname, tablename)::text = format(
                                   '%s.%I', relnamespace::regnamespace, relname))
               AND NOT EXISTS (SELECT FROM pg_replication_slots WHERE database = current_database())
               AND has_table_privilege(oid, 'TRUNCATE') AND has_table_privilege(oid, 'INSERT')""",
            [table.sql],
        ).rowcount
    )


def new_value(column: Column, candidates: list[str]) -> str:
    value = f"coalesce({', '.join(candidates)}, {column.text})"
    # Text is left to the assignment, which refuses what an explicit cast would cut short.
    return value if column.holds_text else f"CAST({value} AS {column.type})"


def update(session: Session, change: Change) -> None:
    for staging in change.staged.values():
        session.execute(f"CREATE INDEX ON {staging} (xolo_row)")
    candidates = change.candidates(TARGETS, by_subquery)
    values = ", ".join(f"{each.sql} = {new_value(each, new)}" for each, new in candidates.items())
    session.execute(f"UPDATE {change.table.sql} SET {values} WHERE {any_changes(candidates)}")


def refill(session: Session, change: Change, rows: int) -> None:
    """An UPDATE leaves a dead copy of each row, which every index built after it must hold too."""
    table, joins = change.table, Joins()
    candidates = change.candidates(TARGETS, joins)
    stored = [column for column in table.columns.values() if not column.generated]
    values = ", ".join(
        f"{new_value(each, candidates[each])} AS {each.sql}" if each in candidates else each.sql
        for each in stored
    )
    # In the stored order, which is what makes reading a range of time cheap.
    kept = session.execute(
        f"CREATE TABLE {NEW_ROWS} AS SELECT {values} FROM {table.sql}{joins.sql} "
        f"ORDER BY {table.locator}"
    ).rowcount
    if kept != rows:
        raise NotVerified(f"{table.name} has {rows} rows, and would have {kept}.")
    with without_indexes(session, table):
        session.execute(
            f"""TRUNCATE ONLY {table.sql};
                INSERT INTO {table.sql} ({", ".join(column.sql for column in stored)})
                OVERRIDING SYSTEM VALUE SELECT * FROM {NEW_ROWS};
                DROP TABLE {NEW_ROWS}"""
        )


def rewrite(session: Session, change: Change, rows: int) -> None:
    for staging in change.staged.values():
        session.execute(f"ANALYZE {staging} (xolo_row)")
    if change.is_bulk(rows) and can_refill(session, change.table):
        refill(session, change, rows)
    else:
        update(session, change)
