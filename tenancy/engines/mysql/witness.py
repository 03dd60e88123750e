"""What the fence cannot stop: DDL and TRUNCATE fire no trigger. They are looked for instead."""

from collections.abc import Mapping

from tenancy.engines.base import Artifact
from tenancy.engines.mysql import catalog, dump, events, fence
from tenancy.engines.mysql.connection import Server, Session
from tenancy.engines.verification import some
from tenancy.errors import VerificationFailed


class Witness:
    """Reads a fenced database's schema, and later says whether the database is still the same."""

    def __init__(self, server: Server, fenced: Artifact, session: Session) -> None:
        self.server, self.fence, self.session = server, fenced, session
        self.database = server.require(fenced.name)
        self.definitions = dump.read_definitions(session, fenced.name)
        self.tables = catalog.read_tables(session, fenced.name)

    def require_unchanged(self, rows: Mapping[str, int]) -> None:
        """`rows` is what each table held when it was verified."""
        name = self.fence.name
        now = dump.read_definitions(self.session, name)
        changed = {each.label for each in set(self.definitions) ^ set(now)}
        changed |= {each.label for each in dump.read_events(self.session, name, events.ENABLED)}
        if vars(self.server.require(name)) != vars(self.database):
            changed.add("the database's options")
        changed = changed or {
            f"table {table.name}"
            for table in self.tables
            if table.holds_rows and self._lost_rows(table, rows[table.name])
        }
        if changed:
            raise VerificationFailed(
                f"DDL or TRUNCATE, which the fence cannot stop, changed the source during the move "
                f"({some(changed)}). Stop whatever did it, and move the tenant again."
            )
        if not fence.holds(self.server, self.fence):
            raise VerificationFailed(
                "the source was reopened by hand during the move, so it may hold newer writes."
            )

    def _lost_rows(self, table: catalog.Table, expected: int) -> bool:
        # A partition, or a table's history, can be emptied alone. Any other table loses all.
        if table.partitioned or table.period:
            return bool(self.session.value(f"SELECT COUNT(*) FROM {table.all_rows}") != expected)
        return bool(self.session.rows(f"SELECT 1 FROM {table.sql} LIMIT 1")) != bool(expected)
