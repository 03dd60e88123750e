"""The record of each conversion, kept in the database that it converted.

The gateway fixes the table's three columns, and reads row 1. Conversion N has its plan in row N,
and in row -N whatever else its revert needs, if it needs anything.
"""

import hashlib
from dataclasses import dataclass

import msgspec

from migrator.core.plan import Override, Plan, parse_plan
from migrator.errors import NotVerified, Refused
from migrator.profiles import Profile
from migrator.stores.base import Store
from migrator.stores.catalog import Catalog, Table
from migrator.stores.shapes import Reshaped


class Undo(msgspec.Struct):
    # The profile's text, and its families' key columns.
    profile: str = ""
    keys: list[str] = []
    # Every `table.column` that held IDs, if the conversion could change types.
    columns: list[str] = []
    reshaped: Reshaped = msgspec.field(default_factory=Reshaped)
    # For each JSON column, whether each key's IDs were numbers.
    numbers: dict[str, dict[str, bool]] = {}
    # The texts that the mapping alone would not give back byte for byte.
    cells: list[Override] = []

    @property
    def text(self) -> str:
        return msgspec.json.encode(self).decode()

    @property
    def seal(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    number: int
    digest: str
    undo: Undo | None


class Checkpoints:
    def __init__(self, store: Store, catalog: Catalog, name: str) -> None:
        self.store, self.name, self.table = store, name, catalog.table(name)
        query = "SELECT id, digest, CASE WHEN id < 0 THEN artifact END FROM {} ORDER BY id"
        rows = store.rows(query.format(self.table.sql)) if self.table else []
        undos = {-number: self._undo(seal, text) for number, seal, text in rows if number < 0}
        # Oldest first.
        self.all = [
            Checkpoint(number, digest, undos.get(number))
            for number, digest, _ in rows
            if number > 0 and digest
        ]

    def _edited(self, what: str) -> NotVerified:
        return NotVerified(
            f"{what} in the checkpoint does not match its digest, so it has been edited. "
            f"Restore {self.name} from a backup."
        )

    def _undo(self, seal: str, text: str | None) -> Undo:
        if not text or hashlib.sha256(text.encode()).hexdigest() != seal:
            raise self._edited("the record for a revert")
        return msgspec.json.decode(text, type=Undo)

    def plan(self, checkpoint: Checkpoint) -> Plan:
        assert self.table
        query = f"SELECT artifact FROM {self.table.sql} WHERE id = {checkpoint.number}"
        plan = parse_plan(str(self.store.rows(query)[0][0]).encode(), "the checkpoint's plan")
        if plan.digest != checkpoint.digest:
            raise self._edited("the plan")
        return plan

    def of(self, profile: Profile) -> Checkpoint | None:
        for each in self.all:
            if not each.undo:
                if profile.history or self.plan(each).ids.keys() == profile.families.keys():
                    return each
            elif each.undo.keys == profile.key_columns:
                return each
            elif shared := set(each.undo.keys) & set(profile.key_columns):
                raise Refused(
                    f"{min(shared)} was converted with plan {each.digest[:12]}, whose profile has "
                    "other families than this one. Use that profile, or leave this family out."
                )
        return None

    def add(self, plan: Plan, undo: Undo | None, owned_like: Table) -> None:
        columns = f"id {self.store.dialect['int']} PRIMARY KEY, digest text, artifact text"
        table = self.store.create_table(self.name, columns, owned_like)
        number = max((each.number for each in self.all), default=0) + 1
        rows = [(number, plan.digest, plan.canonical())]
        rows += [(-number, undo.seal, undo.text)] if undo else []
        self.store.insert(table, ["id", "digest", "artifact"], rows)

    def remove(self, checkpoint: Checkpoint) -> None:
        assert self.table
        self.store.run(f"DELETE FROM {self.table.sql} WHERE abs(id) = {checkpoint.number}")

    def drop_if_empty(self) -> None:
        if self.table and not self.store.count(self.table):
            self.store.run(f"DROP TABLE {self.table.sql}")
