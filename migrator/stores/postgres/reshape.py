"""Changing types and values together, with one ALTER TABLE for each table.

The server then writes each row once, in its stored order, and builds each index from scratch. The
table keeps its identity, and so its columns' order, grants, comments and partitions.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from migrator.stores.catalog import Column, Table, ident, literal
from migrator.stores.change import Change
from migrator.stores.postgres import columns
from migrator.stores.postgres.catalog import TREE, Session, names
from migrator.stores.postgres.dependents import dependents, without
from migrator.stores.postgres.lookups import PIN, Lookups
from migrator.stores.shapes import Former, Reshaped, Retype

PUBLICATIONS = f"""{TREE} SELECT DISTINCT pubname FROM tree JOIN pg_publication_tables
                   ON format('%I.%I', schemaname, tablename)::regclass = tree.oid"""
# Each index, by its table and by the index that it is a partition of, with what a rebuild forgets.
INDEXES = f"""{TREE}
    SELECT indrelid, coalesce(pg_partition_root(indexrelid), indexrelid)::regclass::text,
           indexrelid::regclass::text, quote_ident(relname),
           obj_description(indexrelid, 'pg_class'),
           ARRAY(SELECT format('ALTER %s SET STATISTICS %s', attnum, attstattarget)
                 FROM pg_attribute WHERE attrelid = indexrelid AND attstattarget >= 0)
    FROM tree JOIN pg_index ON indrelid = tree.oid JOIN pg_class c ON c.oid = indexrelid"""
# What else it forgets.
DETAILS = f"""{TREE}
    SELECT format('ALTER STATISTICS %s.%I SET STATISTICS %s', stxnamespace::regnamespace, stxname,
                  stxstattarget)
    FROM tree JOIN pg_statistic_ext ON stxrelid = tree.oid WHERE stxstattarget >= 0
    UNION ALL SELECT format('COMMENT ON CONSTRAINT %I ON %s IS %L', conname, conrelid::regclass,
                            description)
    FROM tree JOIN pg_constraint c ON conrelid = tree.oid AND depth > 0
    JOIN pg_description ON objoid = c.oid AND classoid = 'pg_constraint'::regclass"""


def keeps_its_types(change: Change) -> bool:
    return not change.alters_schema and not any(link.column.array for link in change.links)


def publications(session: Session, table: Table) -> list[str]:
    return [name for (name,) in session.execute(PUBLICATIONS, names([table]))]


def overlapping(session: Session, changes: Collection[Change]) -> list[Table]:
    """Those that share rows with another, as a table and its heir do. Parents come first."""
    query = f"{TREE} SELECT oid FROM tree"
    trees = {each.table: set(session.execute(query, names([each.table]))) for each in changes}
    uses = Counter(oid for tree in trees.values() for oid in tree)
    found = [table for table, tree in trees.items() if any(uses[oid] > 1 for oid in tree)]
    return sorted(found, key=lambda table: -len(trees[table]))


@contextmanager
def pinning(session: Session, tables: list[Table]) -> Iterator[None]:
    """Rewriting one of these moves the other's rows, which would then get each other's values."""
    for table in tables:
        session.execute(f"ALTER TABLE {table.sql} ADD IF NOT EXISTS {PIN} tid")
        session.execute(f"UPDATE {table.sql} SET {PIN} = ctid WHERE {PIN} IS NULL")
    yield
    for table in tables:
        session.execute(f"ALTER TABLE {table.sql} DROP IF EXISTS {PIN}")


def to_alter(session: Session, changes: Collection[Change]) -> list[Change]:
    """The others are updated, which subscribers and generated columns can follow."""
    pinned = overlapping(session, changes)
    return [
        each
        for each in changes
        if not keeps_its_types(each)
        or each.table in pinned
        or not (
            any(column.generated for column in each.table.columns.values())
            or publications(session, each.table)
        )
    ]


def touched(change: Change) -> list[Column]:
    return list(dict.fromkeys([*change.values, *change.retypes, *change.restores]))


def new_type(column: Column, retype: Retype) -> str:
    return ("uuid" if retype.form == "uuid" else "text") + "[]" * column.array


class Alteration:
    def __init__(self, session: Session, change: Change, lookups: Lookups) -> None:
        self.session, self.change, self.table = session, change, change.table
        self.clauses = [self._clause(column, lookups) for column in touched(change)]

    def _clause(self, column: Column, lookups: Lookups) -> str:
        change, kind = self.change, str(column.kind)
        if (retype := change.retypes.get(column)) and retype.form:
            declared, kind = new_type(column, retype), "uuid" if retype.form == "uuid" else "text"
        elif former := change.restores.get(column):
            declared, kind = former.type, former.kind
        else:
            declared = columns.full_type(self.session, self.table, column)
        start = f"ALTER {column.sql} TYPE {declared} USING"
        links = [link for link in change.links if link.column == column]

        # An ID without a target is cast as it is: that fails, where a NULL would lose it.
        if len(links) == 1 and not links[0].condition and links[0].form != "hex":
            forward, back = column.kind == "integer", (column.kind, kind) == ("uuid", "integer")
            if (forward or back) and (found := lookups.by_array(links[0])):
                cast = "bigint" if back else kind
                return f"{start} coalesce(({found})::{cast}, {column.text}::{cast})"

        candidates = [
            lookups.conditional(link) if link.condition else lookups.by_index(link)
            for link in links
        ]
        if column in change.staged:
            candidates.append(lookups.staged(self.table, change.staged[column]))
        value = f"coalesce({', '.join([*candidates, column.text])})"
        # Text is left to the assignment, which refuses what an explicit cast would cut short.
        cast = "text" + "[]" * column.array if kind == "text" else declared
        return f"{start} CAST({value} AS {cast})"

    def run(self, reshaped: Reshaped) -> None:
        session, table, change = self.session, self.table, self.change
        alter, clauses, afterwards = f"ALTER TABLE {table.sql}", [*self.clauses], []
        for column in touched(change):
            retype, restore = change.retypes.get(column), change.restores.get(column)
            if not (retype and retype.form) and (restore or column).kind == column.kind:
                afterwards += columns.storage(session, table, column)
        for column, retype in change.retypes.items():
            if retype.form:
                former = columns.strip(session, table, column)
                default = retype.default
                if retype.version:
                    default = columns.uuid_default(retype.form, retype.version)
                if default:
                    afterwards.append(f"{alter} ALTER {column.sql} SET DEFAULT {default}")
            else:
                former = self._as_it_stays(column)
            if retype.keep_old:
                kept = ident(retype.keep_old)
                # Adding it as a domain would rewrite the table, and move the rows that are staged.
                session.execute(f"{alter} ADD {kept} text")
                clauses.append(f"ALTER {kept} TYPE {former.type} USING {column.sql}")
                afterwards.append(f"CREATE INDEX ON {table.sql} ({kept})")
            place = f"{table.name}.{column.name}"
            reshaped.formers[place] = replace(former, keep_old=retype.keep_old)
        for column, former in change.restores.items():
            session.execute(f"{alter} ALTER {column.sql} DROP DEFAULT")
            if former.keep_old:
                session.execute(f"{alter} DROP IF EXISTS {ident(former.keep_old)}")
            afterwards += former.definition

        with keeping_index_details(session, table):
            session.execute(f"{alter} {', '.join(clauses)}")
        for statement in afterwards:
            session.execute(statement)
        for column, former in change.restores.items():
            if former.counter:
                columns.catch_up(session, table, column, former.counter)
        # The change has erased these columns' statistics.
        session.execute(f"ANALYZE {table.sql} ({', '.join(each.sql for each in touched(change))})")

    def _as_it_stays(self, column: Column) -> Former:
        default = f"ALTER TABLE {self.table.sql} ALTER {column.sql} SET DEFAULT {column.default}"
        declared = columns.full_type(self.session, self.table, column)
        return Former(declared, column.kind, definition=(default,) if column.default else ())


@contextmanager
def keeping_index_details(session: Session, table: Table) -> Iterator[None]:
    before = {row[:2]: row[3:] for row in session.execute(INDEXES, names([table]))}
    details = [statement for (statement,) in session.execute(DETAILS, names([table]))]
    yield
    renamed = []
    for number, row in enumerate(session.execute(INDEXES, names([table])).fetchall()):
        (name, comment, targets), (index, new_name, new_comment, _) = before[row[:2]], row[2:]
        if comment and not new_comment:
            session.execute(f"COMMENT ON INDEX {index} IS {literal(comment)}")
        for target in targets:
            session.execute(f"ALTER INDEX {index} {target}")
        if name != new_name:
            # In two steps, because two indexes may each have got the other's name.
            passing = f"uuid_recovery_index_{number}"
            session.execute(f"ALTER INDEX {index} RENAME TO {passing}")
            renamed.append(f"ALTER INDEX {index.removesuffix(new_name)}{passing} RENAME TO {name}")
    for statement in renamed + details:
        session.execute(statement)


def alter(
    session: Session, alterations: list[Alteration], originals: Mapping[str, str]
) -> Reshaped:
    reshaped = Reshaped()
    changing = {each.table: touched(each.change) for each in alterations}
    before = dependents(session, changing, originals.keys())
    with without(session, before, originals):
        for each in alterations:
            each.run(reshaped)
    # A cast that the new type makes needless vanishes from a definition, and a revert needs it.
    found = {(each.kind, each.identity): each.definition for each in before}
    for after in dependents(session, changing, [each.identity for each in before]):
        if (original := found.get((after.kind, after.identity))) and original != after.definition:
            reshaped.originals[after.definition] = original
    return reshaped
