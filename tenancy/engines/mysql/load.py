"""Loading a rebuild's rows into the tables that the migrations made."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tenancy.engines.base import Login
from tenancy.engines.mysql import catalog, dump, events, provision, restore, transfer, values
from tenancy.engines.mysql.connection import Server, code_of, ident
from tenancy.engines.mysql.portable import MysqlTables
from tenancy.engines.portable import Batch, Column, Counters, Shape, Target, Values
from tenancy.engines.values import each
from tenancy.engines.verification import cannot_hold
from tenancy.errors import EngineError, VerificationFailed

# In Xolo's words, because the server's quote the tenant's value.
REFUSALS = {
    1048: "it is NULL",
    1062: "the column's collation takes two values of a unique key for one",
    1264: "it is out of range",
    1406: "it is too long",
    **dict.fromkeys([1265, 1292, 1300, 1366, 1367, 1416], "it does not suit the column's type"),
    **dict.fromkeys([3140, 3157], "it is not JSON that the server takes"),
    **dict.fromkeys([3819, 4025], "it fails a check"),
}


def wrapping(stored: catalog.Column, column: Column) -> transfer.Wrapping:
    if column.kind == "verbatim":
        return transfer.wrapping_of(stored)
    if stored.type == "bit":
        return b"CAST(", b" AS UNSIGNED)"
    # Text is converted to the column's character set, and the server parses anything else.
    is_text = column.kind != "binary" and (stored.charset or stored.type in {"json", *values.SHORT})
    return (b"CONVERT(", b" USING utf8mb4)") if is_text else (b"", b"")


def as_bytes(column: Column, given: Values) -> Values:
    return given if column.kind in ("verbatim", "binary") else each(str.encode, given)


def refusal(error: EngineError, table: Shape, columns: Sequence[Column]) -> Exception:
    if not (cause := REFUSALS.get(code_of(error) or 0)):
        return error
    # The column is the last thing that the message names.
    words = re.split(r"[`'.]", error.message)
    names = {column.name for column in columns}
    named = [word for word in words if word in names][-1:]
    return cannot_hold(".".join([table.name, *named]), cause)


class MysqlTarget(MysqlTables, Target):
    def __init__(self, server: Server, database: str, login: Login) -> None:
        provision.create_empty(server, database, login)
        super().__init__(server, database)
        self.login = login

    def empty(self, children_first: Sequence[Shape]) -> None:
        session = self.session
        events.pause(self.server, self.name)
        self.triggers = [c for c in dump.read_code(session, self.name) if c.kind == "TRIGGER"]
        for trigger in self.triggers:
            session.run(f"DROP TRIGGER {ident(trigger.name)}")
        session.set({"foreign_key_checks": 0, "unique_checks": 1})
        for table in children_first:
            session.run(f"DELETE FROM {ident(table.name)}", f"emptying {table.name}")

    def write(self, table: Shape, columns: Sequence[Column], batches: Iterable[Batch]) -> None:
        stored = self.tables[table.name]
        own = stored.columns_named(column.name for column in columns)
        wrappings = [wrapping(*pair) for pair in zip(own, columns, strict=True)]
        try:
            with transfer.Inserts(self.session, stored, own, lambda _: None) as inserts:
                self.session.set({"sql_mode": "CONCAT(@@sql_mode, ',STRICT_ALL_TABLES')"})
                for batch in batches:
                    encoded = (as_bytes(*pair) for pair in zip(columns, batch, strict=True))
                    for row in zip(*encoded, strict=True):
                        inserts.add_values(row, wrappings)
        except EngineError as error:
            raise refusal(error, table, columns) from None

    def restore(self) -> None:
        self._check_foreign_keys()
        collation = self.server.require(self.name).default_collation_name
        restore.create_code(self.session, self.name, collation, self.triggers)
        for table in self.tables.values():
            self.session.run(f"ANALYZE TABLE {table.sql}")

    def _check_foreign_keys(self) -> None:
        """Turning the checks back on does not look at the rows that are already there."""
        keys = defaultdict(list)
        for row in catalog.read_references(self.session, self.name):
            parent = (row.referenced_table_schema, row.referenced_table_name)
            columns = (ident(row.column_name), ident(row.referenced_column_name))
            keys[row.table_name, row.constraint_name, parent].append(columns)
        for (child, _, parent), pairs in keys.items():
            filled = " AND ".join(f"c.{ours} IS NOT NULL" for ours, _ in pairs)
            joined = " AND ".join(f"p.{theirs} = c.{ours}" for ours, theirs in pairs)
            if self.session.rows(
                f"SELECT 1 FROM {ident(child)} c WHERE {filled} "
                f"AND NOT EXISTS (SELECT 1 FROM {ident(*parent)} p WHERE {joined}) LIMIT 1"
            ):
                raise VerificationFailed(
                    f"a row of {child} refers to no row of {parent[1]}. Correct it on the source."
                )

    def advance(self, counters: Counters) -> int:
        # The load has already moved each AUTO_INCREMENT past every row.
        own = self.counters()
        for (table, column), reached in own.items():
            last = counters.get((table, column), reached)
            if not table and last != reached:
                # It leaves a sequence alone that is already further on, in either direction.
                self.session.run(f"DO SETVAL({ident(column)}, {last})")
            elif last > reached:
                self.session.run(f"ALTER TABLE {ident(table)} AUTO_INCREMENT = {last + 1}")
        return len(own)

    def publish(self) -> None:
        provision.publish(self.server, self.name, self.tables.values(), self.login)
