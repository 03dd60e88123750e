"""Reading a database, or one schema of it, for a rebuild."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from tenancy.engines.base import RESERVED_PREFIX
from tenancy.engines.portable import Batch, Column, Counters, Kind, Shape, Source, Tables
from tenancy.engines.postgres import catalog, copy_text, sequences, transfer
from tenancy.engines.postgres.catalog import WHOLE_DATABASE
from tenancy.engines.postgres.connection import Session, ident, translated
from tenancy.engines.postgres.inventory import RELATIONS, in_user_schema

KINDS: dict[str, Kind] = {
    "int2": "integer", "int4": "integer", "int8": "integer", "numeric": "decimal",
    "float4": "single", "float8": "float", "bool": "boolean", "bytea": "binary", "uuid": "uuid",
    "json": "json", "jsonb": "json", "timestamp": "datetime", "timestamptz": "datetime",
    "date": "date", "time": "time", "interval": "duration",
}  # fmt: skip
# A month is no number of microseconds. Left as text, such a value is refused.
MICROSECONDS = """CASE WHEN date_trunc('month', {0}) = '0'
                  THEN (extract(epoch FROM {0})::numeric * 1000000)::numeric(30)::text
                  ELSE {0}::text END"""

COLUMNS = """
    SELECT attrelid, attname, attgenerated <> '' AS generated, base.typname,
           format_type(base.oid, CASE WHEN t.oid = base.oid THEN atttypmod END) AS type,
           (SELECT array_position(conkey, attnum) FROM pg_constraint
            WHERE conrelid = attrelid AND contype = 'p') AS place
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    WHERE attrelid = ANY(%s::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
REFERENCES = "SELECT conrelid, confrelid, condeferrable FROM pg_constraint WHERE contype = 'f'"
# With the column that it numbers, if it has one.
SEQUENCES = f"""
    SELECT c.oid::regclass::text AS name, relname, seqincrement AS step, attrelid, attname
    FROM {RELATIONS} c JOIN pg_sequence ON seqrelid = c.oid
    LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = c.oid AND refobjsubid > 0
    LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
"""
# A trigger stands for its function, which no other engine has.
OBJECTS = f"""
    SELECT CASE relkind WHEN 'f' THEN 'foreign table ' ELSE 'view ' END || relname
    FROM {RELATIONS} c WHERE relkind IN ('v', 'm', 'f')
    UNION SELECT 'trigger ' || tgname FROM {RELATIONS} c JOIN pg_trigger ON tgrelid = c.oid
          WHERE NOT tgisinternal AND tgname !~ '^{RESERVED_PREFIX}'
    UNION SELECT 'rule ' || rulename FROM {RELATIONS} c JOIN pg_rewrite ON ev_class = c.oid
          WHERE rulename <> '_RETURN'
    UNION SELECT 'policy ' || polname FROM {RELATIONS} c JOIN pg_policy ON polrelid = c.oid
    UNION SELECT 'routine ' || proname FROM {in_user_schema("pg_proc", "pronamespace")}
          AND prorettype <> 'trigger'::regtype
    UNION SELECT 'sequence ' || relname FROM ({SEQUENCES}) s WHERE attname IS NULL
    UNION SELECT 'event trigger ' || evtname FROM pg_event_trigger WHERE {WHOLE_DATABASE}
    UNION SELECT 'large objects' FROM pg_largeobject_metadata WHERE {WHOLE_DATABASE}
"""


def selected(column: Column) -> str:
    name = ident(column.name)
    if column.kind == "verbatim":
        return name
    if column.type.endswith("with time zone") and column.kind == "datetime":
        return f"{name} AT TIME ZONE 'UTC'"
    if column.type.startswith("interval"):
        return MICROSECONDS.format(name)
    # The cast takes the padding off.
    return f"{name}::text" if column.type.startswith("character(") else name


def rows_of(relation: Any) -> str:
    only = "" if relation.relkind == "p" else "ONLY "
    return f"{only}{ident(relation.nspname, relation.relname)} {relation.condition or ''}"


class PostgresTables(Tables):
    def __init__(self, session: Session) -> None:
        self.session = session

    @cached_property
    def relations(self) -> dict[str, Any]:
        """A partitioned table is one table: another engine may not partition it."""
        home = catalog.home_schema(self.session)
        return {
            catalog.label(each.nspname, each.relname, home): each
            for each in self.session.rows(catalog.RELATIONS)
            if each.relkind in "rp" and not each.relispartition
        }

    def shapes(self) -> dict[str, Shape]:
        shapes = {
            each.oid: Shape(name, estimate=each.estimate) for name, each in self.relations.items()
        }
        columns = self.session.rows(COLUMNS, [list(shapes)])
        for each in columns:
            kind = KINDS.get(each.typname, "text")
            shapes[each.attrelid].columns.append(
                Column(each.attname, each.type, kind, each.generated)
            )
        for each in sorted((each for each in columns if each.place), key=lambda each: each.place):
            shapes[each.attrelid].key.append(each.attname)
        for child, parent, deferrable in self.session.rows(REFERENCES):
            if child in shapes and parent in shapes:
                shapes[child].parents.add(shapes[parent].name)
                if not deferrable:
                    shapes[child].strict_parents.add(shapes[parent].name)
        return {shape.name: shape for shape in shapes.values()}

    def objects(self) -> set[str]:
        return set(self.session.column(OBJECTS))

    def sequences(self) -> dict[tuple[str, str], Any]:
        """One that numbers no column goes by its own name."""
        tables = {each.oid: name for name, each in self.relations.items()}
        return {
            (tables[each.attrelid], each.attname)
            if each.attrelid in tables
            else ("", each.relname): each
            for each in self.session.rows(SEQUENCES)
        }

    def counters(self) -> Counters:
        found = self.sequences()
        values = sequences.read_sequences(self.session, [each.name for each in found.values()])
        return {
            place: values[each.name][0] - (0 if values[each.name][1] else each.step)
            for place, each in found.items()
        }

    def read(
        self, table: Shape, columns: Sequence[Column], batch_rows: int, ordered: bool
    ) -> Iterator[Batch]:
        query = (
            f"SELECT {', '.join(map(selected, columns))} FROM {rows_of(self.relations[table.name])}"
        )
        if ordered:
            # As text, because some types have no order.
            order = [*map(ident, table.key)] or [f"{ident(each.name)}::text" for each in columns]
            query += f" ORDER BY {', '.join(order)}"
        driver = self.session.connection.pgconn
        self.search_as_tenant()
        with translated(self.session.server, f"reading {table.name}"):
            driver.send_query(f"COPY ({query}) TO STDOUT".encode())
            transfer.results(self.session)
            more = True
            while more:
                block = bytearray()
                rows, more = transfer.read_block(driver, block)
                batch = copy_text.parse(block, columns)
                for start in range(0, rows, batch_rows):
                    yield [values[start : start + batch_rows] for values in batch]
            transfer.results(self.session)
        self.session.run("RESET search_path")

    def search_as_tenant(self) -> None:
        """A check or an index may call a function whose body leaves names unqualified."""
        self.session.run(f"SET search_path = {ident(catalog.home_schema(self.session))}, public")

    def close(self) -> None:
        """The engine closes its sessions."""


class PostgresSource(PostgresTables, Source):
    def __init__(self, session: Session, confirm: Callable[[], None]) -> None:
        super().__init__(session)
        self._confirm = confirm

    def confirm_fence(self) -> None:
        self._confirm()
