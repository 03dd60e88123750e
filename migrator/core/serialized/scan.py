"""One pass over the serialized columns, which both finds their problems and yields their edits."""

import json
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cached_property
from typing import Any, Protocol

from migrator.core.checkpoints import Undo
from migrator.core.findings import Findings, quote
from migrator.core.inventory import Inventory, SerializedColumn
from migrator.core.mapping import Retired
from migrator.core.plan import Cell, Override
from migrator.core.serialized.documents import Documents
from migrator.core.serialized.edits import Examined
from migrator.core.serialized.keyed import Keyed
from migrator.errors import Unparsable
from migrator.profiles import Format
from migrator.stores.base import Store

HINT = "add a serialized override"


class Reader(Protocol):
    def shortcut(self, text: str) -> str | None: ...

    def examine(self, text: str) -> Examined: ...


def label(cell: Cell) -> str:
    return "{}[{}].{}".format(*cell)


def is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


class Scan:
    def __init__(
        self,
        inventory: Inventory,
        retired: Retired,
        overrides: list[Override],
        findings: Findings,
        undo: Undo,
    ) -> None:
        self.inventory, self.retired, self.findings, self.undo = inventory, retired, findings, undo
        self._readers: dict[Format, Reader] = {}
        self._overrides: dict[Cell, Override] = {}
        for override in overrides:
            if override.cell in self._overrides:
                findings.block_row([f"duplicate serialized override: {label(override.cell)}"])
            self._overrides.setdefault(override.cell, override)
        self._unused = set(self._overrides)

    def _reader(self, source: SerializedColumn) -> Reader:
        if (kind := source.format) == "json":
            return Keyed(self.retired, source.keys, self.undo.numbers.setdefault(str(source), {}))
        if kind not in self._readers:
            if kind == "eventql":
                # Loading the parser takes longer than converting a small store without alerts.
                from migrator.core.serialized.queries import Queries

                self._readers[kind] = Queries(self.retired)
            else:
                graph = self.inventory.profile.graph if kind == "graph" else None
                self._readers[kind] = Documents(self.retired, graph)
        return self._readers[kind]

    def pages(
        self, store: Store, source: SerializedColumn
    ) -> Iterator[tuple[int, list[tuple[Any, str]]]]:
        """For each page: how many rows it held, and the locator and new text of those to change."""
        table, column = source.table, source.column
        overridden = self._overridden(source)
        query = f"SELECT {table.locator}, {source.row_id.text}, {column.text} FROM {table.sql}"
        for page in store.pages(query):
            reader, changes = self._reader(source), []
            for locator, row, text in page:
                if row in overridden:
                    new = self._override(reader, source, overridden[row], text or "")
                elif not text:
                    continue
                else:
                    new = self._rewrite(reader, source, row, text)
                if new != (text or ""):
                    if column.max_length and len(new) > column.max_length:
                        reason = f"longer than the column's {column.max_length} characters"
                        self._block(source, row, [f"{reason} once converted; widen the column"])
                    changes.append((locator, new))
            yield len(page), changes

    def _overridden(self, source: SerializedColumn) -> dict[str, Override]:
        return {
            row: override
            for (table, row, column), override in self._overrides.items()
            if (table, column) == (source.table.name, source.column.name)
        }

    def finish(self) -> None:
        for cell in sorted(self._unused):
            self.findings.block_row([f"unknown serialized override target: {label(cell)}"])

    def _block(
        self, source: SerializedColumn, row: str, reasons: list[str], texts: tuple[str, ...] = ()
    ) -> None:
        cell = source.table.name, row or "", source.column.name
        # A plan is UTF-8, so it cannot name a text that is not.
        draft = Override(*cell, *texts) if texts and all(map(is_utf8, (*cell, *texts))) else None
        self.findings.block_row([f"{label(cell)}: {reason}" for reason in reasons], draft)

    def _rewrite(self, reader: Reader, source: SerializedColumn, row: str, text: str) -> str:
        try:
            if new := reader.shortcut(text):
                return new
            found = reader.examine(text)
        except Unparsable as error:
            hint = HINT if is_utf8(text) else "repair the stored value"
            self._block(source, row, [f"{error.message}; {hint}"], (text, text))
            return text
        new = found.rewritten()
        if found.problems:
            self._block(source, row, [f"{each}; {HINT}" for each in found.problems], (text, new))
        self._notice("unmapped event attribute", source, found.unmapped)
        self._notice("unknown ID", source, found.unknown)
        if found.loses_spelling and is_utf8(row or "") and not self.retired.backwards:
            self.undo.cells.append(
                Override(source.table.name, row or "", source.column.name, text, new)
            )
        return new

    def _override(
        self, reader: Reader, source: SerializedColumn, override: Override, text: str
    ) -> str:
        self._unused.discard(override.cell)
        reasons, draft = [], (text, override.after)
        if stale := override.before != text:
            reasons.append("serialized override is stale; the stored text is not its `before`")
        try:
            kept = reader.examine(override.after).recognised
            self._notice("override keeps a retired ID", source, kept)
        except Unparsable as error:
            reason = f"{error.message}; correct the override's `after`"
            valid = "" if source.format == "eventql" else "serialized override must be valid JSON; "
            reasons.append(valid + reason)
        if "\0" in override.after:
            reasons.append("serialized override holds a NUL character; remove it")
        if reasons:
            self._block(source, override.id, reasons, draft if stale else ())
        return override.after

    def _notice(
        self, category: str, source: SerializedColumn, pairs: list[tuple[str, str]]
    ) -> None:
        for key, value in pairs:
            self.findings.notices.add(category, f"{source} [key {quote(key)}]", value)


def same_document(one: str, other: str) -> bool:
    """`jsonb` does not keep a text as it was written."""

    def number(text: str) -> tuple[Decimal]:
        # Python's own would take `true` for 1, and round a long fraction.
        return (Decimal(text),)

    try:
        first, second = (json.loads(t, parse_int=number, parse_float=number) for t in (one, other))
        return bool(first == second)
    except (ValueError, ArithmeticError, RecursionError):
        return False


class ReverseScan(Scan):
    """Gives back each recorded text that has not changed since. A problem is only a notice."""

    @cached_property
    def _recorded(self) -> dict[Cell, list[Override]]:
        recorded = defaultdict(list)
        for each in [*self._overrides.values(), *self.undo.cells]:
            recorded[each.cell].append(each)
        return recorded

    def _overridden(self, source: SerializedColumn) -> dict[str, Override]:
        # A row is recorded under the ID that it had then.
        links = self.inventory.links_of(source.table, source.row_id)
        self._old_rows = self.retired.by_family[links[0].family] if links else {}
        # One whose `after` is empty would be passed over as an empty text.
        return {row: each for row, each in super()._overridden(source).items() if not each.after}

    def _override(
        self, reader: Reader, source: SerializedColumn, override: Override, text: str
    ) -> str:
        return self._rewrite(reader, source, override.id, text) if text else override.before

    def _rewrite(self, reader: Reader, source: SerializedColumn, row: str, text: str) -> str:
        cell = source.table.name, self._old_rows.get(row, row or ""), source.column.name
        for each in self._recorded.get(cell, ()):
            if each.after == text or (
                source.column.kind == "json" and same_document(each.after, text)
            ):
                return each.before
        return super()._rewrite(reader, source, row, text)

    def _block(
        self, source: SerializedColumn, row: str, reasons: list[str], texts: tuple[str, ...] = ()
    ) -> None:
        self.findings.notices.add("may keep a UUID", f"{source} [rows]", row or "")

    def finish(self) -> None:
        """A row that had an override may be gone."""
