"""Picking one database's committed changes out of a whole server's log.

The filter is here and not in a replication channel, whose filters a restart forgets.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tenancy.engines.live import schema_changed
from tenancy.engines.mysql import ledger
from tenancy.engines.mysql.live import binlog
from tenancy.engines.mysql.live.binlog import Event, Query
from tenancy.errors import EngineError

# Of one transaction, this much is held back in case the log goes on to undo it.
HELD_BYTES = 16 << 20

GAP = r"(?:\s|/\*(?!M?!).*?\*/|(?:--\s|#)[^\n]*)"
NAME = r"""(?:`(?:[^`]|``)+`|"(?:[^"]|"")+"|[\w$]+)"""
FLAGS = re.IGNORECASE | re.DOTALL
TRUNCATE = re.compile(
    rf"{GAP}*+TRUNCATE\b{GAP}*+(?:TABLE\b{GAP}*+)?(?:({NAME})\s*\.\s*)?({NAME})"
    rf"(?:{GAP}|;|NOWAIT|WAIT\s+\d+)*+",
    FLAGS,
)
HARMLESS = re.compile(
    rf"(?:{GAP}|/\*!\d*)*+(?:ANALYZE|FLUSH|DROP\W+(?:\d+\s+)?TEMPORARY|CREATE\s+TEMPORARY)\b", FLAGS
)
WRITE = re.compile(rf"{GAP}*+(?:INSERT|UPDATE|DELETE|REPLACE|LOAD|SELECT|WITH)\b", FLAGS)
CONTROL = re.compile(r"(BEGIN|COMMIT|SAVEPOINT|ROLLBACK TO|ROLLBACK|XA [A-Z]+)(?: (.*))?", re.S)


class Rows(NamedTuple):
    table: str
    # A table map and one event of rows, which make a statement by themselves.
    events: bytes


class Truncate(NamedTuple):
    table: str


class Marker(NamedTuple):
    number: int
    # Whether a prepared XA transaction holds rows of the tenant's.
    in_doubt: bool


class Format(NamedTuple):
    event: bytes


Change = Rows | Truncate | Marker | Format


@dataclass
class Transaction:
    held: list[Rows] = field(default_factory=list)
    size: int = 0
    # How many of its changes have been passed on already.
    released: int = 0
    savepoints: dict[str, int] = field(default_factory=dict)
    xid: str = ""

    def undo_to(self, length: int) -> None:
        if length < self.released:
            raise EngineError(
                f"the source logged more than {HELD_BYTES >> 20} MB of a transaction before "
                "deciding whether to keep it. Move the tenant again once that has finished."
            )
        del self.held[length - self.released :]


def unquoted(name: str) -> str:
    return name[1:-1].replace(name[0] * 2, name[0]) if name[0] in '`"' else name


class Filter:
    def __init__(
        self,
        database: str,
        tables: Collection[str],
        gate: str,
        mover: int,
        folds_case: bool,
        savepoint_key: Callable[[str], str],
    ) -> None:
        """`tables` are those to replicate. `mover` is the session that pauses the events."""
        self.database, self.tables, self.gate, self.mover = database, tables, gate, mover
        self.folds_case, self.savepoint_key = folds_case, savepoint_key
        name = re.escape(database.replace("`", "``"))
        self.mention = re.compile(rf"""(?:`{name}`|"{name}"|(?<![\w$]){name})\s*\.""", FLAGS)
        self.maps: dict[bytes, tuple[tuple[str, str], bytes]] = {}
        self.open = Transaction()
        self.prepared: dict[str, list[Rows]] = {}

    def changes(self, events: Iterable[Event]) -> Iterator[Change]:
        for event in events:
            if event.kind == binlog.TABLE_MAP:
                self.maps[event.table_id] = (event.mapped_table(), event.whole)
            elif event.kind in binlog.ROWS:
                yield from self._rows(event)
            elif event.kind == binlog.XID:
                yield from self._end()
            elif event.kind in (binlog.QUERY, binlog.LOAD_QUERY):
                yield from self._query(event.query())
            elif event.kind == binlog.XA_PREPARE:
                yield from self._prepare(in_one_phase=bool(event.body[0]))
            elif event.kind == binlog.FORMAT:
                yield Format(event.whole)
            elif event.kind not in binlog.WITHOUT_CHANGES:
                raise EngineError(
                    f"the source's binary log holds an event of type {event.kind}, which may hide "
                    "a change. Turn off any compression of the log, and move the tenant again."
                )

    def _rows(self, event: Event) -> Iterator[Change]:
        # An event that only ends a statement names no table.
        (database, table), table_map = self.maps.get(event.table_id, (("", ""), b""))
        if (database, table) == (ledger.DATABASE, self.gate) and event.kind in binlog.INSERTS:
            # The row ends with its number and one byte more.
            yield Marker(int.from_bytes(event.body[-5:-1], "little"), bool(self.prepared))
        elif database == self.database and table in self.tables:
            current = self.open
            current.held.append(Rows(table, table_map + event.as_whole_statement()))
            current.size += len(event.whole)
            if current.size > HELD_BYTES:
                yield from current.held
                current.released += len(current.held)
                current.held, current.size = [], 0

    def _end(self) -> list[Rows]:
        ended, self.open = self.open, Transaction()
        self.maps.clear()
        return ended.held

    def _prepare(self, in_one_phase: bool) -> list[Rows]:
        prepared, rows = self.open, self._end()
        if in_one_phase:
            return rows
        if prepared.released:
            prepared.undo_to(0)
        if rows:
            self.prepared[prepared.xid] = rows
        return []

    def _query(self, query: Query) -> Iterable[Change]:
        if control := CONTROL.fullmatch(query.text):
            return self._control(control[1], control[2] or "")
        if query.session_id == self.mover or HARMLESS.match(query.text):
            return []
        if truncate := TRUNCATE.fullmatch(query.text):
            database, table = unquoted(truncate[1] or "``") or query.database, unquoted(truncate[2])
            if self.folds_case:
                database, table = database.lower(), table.lower()
            if database != self.database:
                return []
            # The flag may also be left from an earlier statement of a procedure.
            if query.uses_temporary_table:
                raise EngineError(
                    f"connection {query.session_id} on the source truncated {table} while using "
                    "temporary tables, and the log does not say whether this was one. Move the "
                    "tenant again once that has finished."
                )
            return [Truncate(table)]
        if query.database != self.database and not self.mention.search(query.text):
            return []
        if WRITE.match(query.text):
            raise EngineError(
                f"connection {query.session_id} on the source logs its writes as statements, which "
                "cannot be replayed exactly. Make it reconnect with binlog_format = ROW."
            )
        raise schema_changed(self.database)

    def _control(self, verb: str, name: str) -> list[Rows]:
        current = self.open
        match verb:
            case "COMMIT":
                return self._end()
            case "ROLLBACK":
                current.undo_to(0)
                self._end()
            case "SAVEPOINT":
                length = current.released + len(current.held)
                current.savepoints[self.savepoint_key(unquoted(name))] = length
            case "ROLLBACK TO":
                # One that was set before the first change may not have been logged.
                current.undo_to(current.savepoints.get(self.savepoint_key(unquoted(name)), 0))
            case "XA END":
                current.xid = name
            case "XA COMMIT":
                return self.prepared.pop(name, [])
            case "XA ROLLBACK":
                self.prepared.pop(name, None)
        return []
