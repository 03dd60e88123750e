"""What the fence cannot stop: DDL and TRUNCATE fire no trigger. They are looked for instead."""

from collections.abc import Mapping

from tenancy.engines.base import Artifact
from tenancy.engines.mysql import catalog, dump, events, fence
from tenancy.engines.mysql.checksum import checksum
from tenancy.engines.mysql.connection import Server, Session
from tenancy.engines.mysql.pieces import Piece
from tenancy.engines.verification import Checksum, some
from tenancy.errors import VerificationFailed


class Witness:
    """Reads a fenced database's schema, and later says whether the database is still the same."""

    def __init__(self, server: Server, fenced: Artifact, session: Session) -> None:
        self.server, self.fence, self.session = server, fenced, session
        self.database = server.require(fenced.name)
        self.definitions = dump.read_definitions(session, fenced.name)
        self.tables = catalog.read_tables(session, fenced.name)
        self.guards = fence.triggers(server, fenced.name, fenced.token)

    def require_unchanged(self, held: Mapping[str, Checksum]) -> None:
        """`held` is what each table held when it was copied."""
        name = self.fence.name
        now = dump.read_definitions(self.session, name)
        changed = {each.label for each in set(self.definitions) ^ set(now)}
        changed |= {each.label for each in dump.read_events(self.session, name, events.ENABLED)}
        if vars(self.server.require(name)) != vars(self.database):
            changed.add("the database's options")
        # Two tables of one shape can swap names, and their triggers go with them.
        guards = fence.triggers(self.server, name, self.fence.token)
        changed |= {f"table {table}" for _, table in self.guards.items() - guards.items()}
        changed = changed or {
            f"table {table.name}"
            for table in self.tables
            if table.holds_rows and self._differs(table, held[table.name])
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

    def _differs(self, table: catalog.Table, before: Checksum) -> bool:
        now = self.measure(table)
        return now != before if changes_in_part(table) else bool(now.rows) != bool(before.rows)

    def measure(self, table: catalog.Table) -> Checksum:
        """As little as will show a loss, which for most tables is of all their rows at once."""
        if changes_in_part(table):
            return checksum(self.session, Piece(table))
        return Checksum(len(self.session.rows(f"SELECT 1 FROM {table.sql} LIMIT 1")), 0)


def changes_in_part(table: catalog.Table) -> bool:
    """A partition can be emptied or exchanged alone, and a table's history deleted."""
    return table.partitioned or bool(table.period)
