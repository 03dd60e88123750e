"""Loading a rebuild's rows into the tables that the migrations made."""

from collections.abc import Callable, Iterable, Sequence

import psycopg

from tenancy.engines.portable import Batch, Column, Counters, Shape, Target
from tenancy.engines.postgres import copy_text, transfer
from tenancy.engines.postgres.connection import Session, ident, literal, translated
from tenancy.engines.postgres.inventory import RELATIONS, read_inventory
from tenancy.engines.postgres.portable import PostgresTables, rows_of
from tenancy.engines.verification import cannot_hold, require_equal_schemas

# Each gives the statement that sets something aside, and the one that puts it back. Checking a key
# or filling an index row by row costs several times what doing it once afterwards does.
FOREIGN_KEYS = f"""
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', c.oid::regclass, conname) AS aside,
           format('ALTER TABLE %1$s ADD CONSTRAINT %2$I %3$s;'
                  'COMMENT ON CONSTRAINT %2$I ON %1$s IS %4$L', c.oid::regclass, conname,
                  pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint')) AS back
    FROM {RELATIONS} c JOIN pg_constraint k ON conrelid = c.oid
    WHERE contype = 'f' AND conparentid = 0
"""
# Only those that their definition describes in full.
INDEXES = f"""
    SELECT 'DROP INDEX ' || c.oid::regclass AS aside, pg_get_indexdef(c.oid) AS back
    FROM {RELATIONS} c JOIN pg_index ON indexrelid = c.oid
    WHERE relkind = 'i' AND reltablespace = 0 AND obj_description(c.oid, 'pg_class') IS NULL
      AND NOT (relispartition OR indisclustered OR indisreplident OR indisunique OR indisexclusion)
"""
TRIGGERS = f"""
    SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', c.oid::regclass, tgname) AS aside,
           format('ALTER TABLE %s ENABLE %s TRIGGER %I', c.oid::regclass,
                  CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname) AS back
    FROM {RELATIONS} c JOIN pg_trigger ON tgrelid = c.oid
    WHERE relkind IN ('r', 'p') AND tgenabled IN ('O', 'A')
      AND (NOT tgisinternal OR tgparentid <> 0 AND tgconstraint = 0)
"""
MATERIALIZED = f"""
    SELECT oid::regclass::text FROM {RELATIONS} c
    WHERE relkind = 'm' AND relispopulated ORDER BY c.oid
"""


class PostgresTarget(PostgresTables, Target):
    def __init__(self, name: str, session: Session, publish: Callable[[], None]) -> None:
        super().__init__(session)
        self.name, self._publish = name, publish

    def empty(self, children_first: Sequence[Shape]) -> None:
        self.schema = read_inventory(self.session)
        self.set_aside = [
            each for query in (FOREIGN_KEYS, INDEXES, TRIGGERS) for each in self.session.rows(query)
        ]
        for each in self.set_aside:
            self.session.run(each.aside)
        for table in children_first:
            relation = self.relations[table.name]
            verb = "TRUNCATE" if relation.condition is None else "DELETE FROM"
            self.session.run(f"{verb} {rows_of(relation)}", f"emptying {table.name}")
        self.search_as_tenant()

    def write(self, table: Shape, columns: Sequence[Column], batches: Iterable[Batch]) -> None:
        relation, driver = self.relations[table.name], self.session.connection.pgconn
        names = ", ".join(ident(column.name) for column in columns)
        with translated(self.session.server, f"loading {table.name}"):
            statement = f"COPY {ident(relation.nspname, relation.relname)} ({names}) FROM STDIN"
            driver.send_query(statement.encode())
            transfer.results(self.session)
            for batch in batches:
                transfer.send(driver, copy_text.format_batch(table.name, columns, batch))
            try:
                transfer.finish(self.session)
            except psycopg.DataError as error:
                context = error.diag.context or ""
                named = [each.name for each in columns if f", column {each.name}:" in context]
                # Up to the colon: what follows is the tenant's value.
                cause = (error.diag.message_primary or "").partition(":")[0]
                raise cannot_hold(".".join([table.name, *named[:1]]), cause) from None

    def restore(self) -> None:
        session = self.session
        for name, relation in self.relations.items():
            session.run(f"ANALYZE {ident(relation.nspname, relation.relname)}", f"analysing {name}")
        for each in reversed(self.set_aside):
            session.run(each.back, "restoring indexes and constraints")
        for view in session.column(MATERIALIZED):
            session.run(f"REFRESH MATERIALIZED VIEW {view}; ANALYZE {view}")
        session.run("RESET search_path")
        require_equal_schemas(self.schema, read_inventory(session))

    def advance(self, counters: Counters) -> int:
        sequences, own = self.sequences(), self.counters()
        self.search_as_tenant()
        for (table, column), sequence in sequences.items():
            furthest = max if sequence.step > 0 else min
            reached = [own[table, column], counters.get((table, column))]
            if table:
                rows = rows_of(self.relations[table])
                query = f"SELECT {furthest.__name__}({ident(column)})::bigint FROM {rows}"
                reached.append(self.session.value(query))
            last = furthest(number for number in reached if number is not None)
            if last != own[table, column]:
                self.session.run(f"SELECT setval({literal(sequence.name)}, {last})")
        return len(sequences)

    def publish(self) -> None:
        self.session.close()
        self._publish()
