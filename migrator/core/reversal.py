"""Undoing the latest conversion from its checkpoint: the same steps, with the mapping reversed."""

import re
import uuid
from collections.abc import Collection
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain

import msgspec

from migrator.core.checkpoints import Checkpoint, Checkpoints, Undo
from migrator.core.conversion import Conversion
from migrator.core.diagnosis import Examination
from migrator.core.history import History
from migrator.core.inventory import Inventory
from migrator.core.mapping import UUID_LENGTH, Retired
from migrator.core.observer import Observer, Outcome
from migrator.core.plan import Plan
from migrator.core.serialized.keyed import is_integer
from migrator.core.serialized.scan import ReverseScan, Scan
from migrator.core.tally import count_rows, tally
from migrator.errors import NotVerified, Refused
from migrator.profiles import Profile, load_profile
from migrator.stores.base import Store
from migrator.stores.catalog import Link, Table
from migrator.stores.shapes import Former

ANY_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|^[0-9a-f]{32}$")


def latest(checkpoints: Checkpoints, profile: Profile, digest: str = "") -> Checkpoint:
    """A profile that was given, or a plan's digest, must be that of the latest conversion."""
    if not checkpoints.all:
        raise Refused("the database has no checkpoint, so there is no conversion to revert.")
    last = wanted = checkpoints.all[-1]
    if digest or profile.text:
        named = [each for each in checkpoints.all if each.digest == digest]
        if not (found := named[-1:] if digest else [*filter(None, [checkpoints.of(profile)])]):
            raise Refused(
                f"the database has no checkpoint of this {'plan' if digest else 'profile'}: it "
                "was not applied, or it has been reverted already."
            )
        [wanted] = found
    if wanted is not last:
        raise Refused(
            f"another conversion, with plan {last.digest[:12]}, came after this one. Revert that "
            "one first."
        )
    return last


def spellings(value: str) -> list[str]:
    """Those under which an application may have stored this UUID. None for any other text."""
    if len(value) in (32, UUID_LENGTH):
        with suppress(ValueError):
            parsed = uuid.UUID(value)
            return [str(parsed), parsed.hex, value]
    return []


class Undoing(Examination):
    """Works out the change that takes each table back."""

    def __init__(self, history: History, plan: Plan, undo: Undo, observer: Observer) -> None:
        # A table may have been dropped since, and one that was added is found by its foreign key.
        profile = msgspec.structs.replace(history.profile, skip_missing=True)
        inventory = Inventory(profile, history.catalog)
        self._in_hex = {link.family for link in inventory.links if link.form == "hex"}
        inventory.links = [replace(link, form="text") for link in inventory.links]
        super().__init__(history, inventory, observer)
        self.plan, self.undo, self.formers = plan, undo, undo.reshaped.formers
        self.integers = {
            name
            for name, key in inventory.keys.items()
            if (former := self.formers.get(str(key))) and former.kind == "integer"
        }
        self.retired = Retired(profile, {}, self.integers, backwards=True)
        # The highest integer that each family has had, and the last one that is handed out now.
        self._highest: dict[str, int] = {}
        self._handed_out: dict[str, int] = {}
        self._keeps_uuids: set[str] = set()

    @property
    def reshapes(self) -> bool:
        return bool(self.undo.columns)

    def reverse_mapping(self) -> None:
        self.observer.step("mapping", "Reversing the mapping.")
        self.counts = count_rows(self.store, self.history)
        for family, inverse in self.retired.by_family.items():
            ids = self.plan.ids[family]
            inverse.update((new, old) for old, new in ids.items() if new != old)
            if family in self._in_hex:
                inverse.update((new.replace("-", ""), old) for old, new in ids.items())
            if family in self.integers:
                counter = self.formers[str(self.inventory.keys[family])].counter
                self._highest[family] = max(counter, 0, *map(int, filter(is_integer, ids)))
        # The keys come first, so that rows get their integers before any stray UUID does.
        for link in self.inventory.links:
            self._count(link)
        if self.reshapes:
            self._restore_types()

    def _count(self, link: Link) -> None:
        inverse, changing, added = self.retired.by_family[link.family], 0, []
        for value, rows in tally(self.store, link):
            if value in inverse:
                changing += rows
            elif link.family in self.integers and spellings(value):
                added.append(value)
                changing += rows
            elif link.kind == "key" and value not in self.plan.ids[link.family]:
                self._keeps_uuids.add(link.family)
        # For version 7, this is the order in which the rows were added.
        for value in sorted(added):
            names = spellings(value)
            if not (number := inverse.get(names[0])):
                self._highest[link.family] += 1
                self._handed_out[link.family] = self._highest[link.family]
                number = str(self._highest[link.family])
            inverse.update(dict.fromkeys(names, number))
        if added and link.kind == "key":
            self.observer.notice(f"added since: {link}: {len(added):,} rows get the next integers")
        self._plan_rewrite(link, changing)

    def _former(self, link: Link) -> Former | None:
        key = self.formers.get(str(self.inventory.keys[link.family]))
        former = self.formers.get(str(link))
        is_new = str(link) not in self.undo.columns
        if key and is_new and link.column.kind != key.kind and not link.condition:
            return Former(key.type + "[]" * link.column.array, key.kind, key.max_length)
        counter = self._handed_out.get(link.family, 0) if link.kind == "key" else 0
        # The database may have lost its own count since: a leftover sequence is easily dropped.
        return former and msgspec.structs.replace(former, counter=counter or former.counter)

    def _restore_types(self) -> None:
        for link in self.inventory.links:
            if link.column.generated or not (former := self._former(link)):
                continue
            too_short = (former.max_length or UUID_LENGTH) < UUID_LENGTH
            if too_short and link.family in self._keeps_uuids:
                self.observer.notice(f"column type: {link}: it becomes text, for the added rows")
                former = msgspec.structs.replace(former, type="text" + "[]" * link.column.array)
            self._changes[link.table].restores[link.column] = former
        for gone in sorted(set(self.undo.columns) - set(map(str, self.inventory.links))):
            self.observer.notice(f"missing column: {gone}: if it was renamed, it keeps its UUIDs")

    def scanner(self) -> Scan:
        return ReverseScan(
            self.inventory, self.retired, self.plan.overrides, self.findings, self.undo
        )

    def verify(self) -> None:
        for link in self.inventory.links:
            former = self._changes[link.table].restores.get(link.column)
            # On PostgreSQL the type itself leaves no room for one.
            if former and former.kind == "integer" and self.store.is_typed:
                continue
            for value, _ in tally(self.store, link):
                if value in self.retired.by_family[link.family]:
                    raise NotVerified(f"{link} would still hold {value}.")
        for table in self.store.catalog().tables.values():
            if table.readable and table.name != self.profile.checkpoint_table:
                self._find_leftovers(table)

    def _find_leftovers(self, table: Table) -> None:
        """The UUIDs may have spread since, to where neither the profile nor a foreign key leads."""
        inverses = self.retired.by_family.values()
        for column in table.columns.values():
            if self.store.is_typed and column.kind not in ("text", "uuid", "json"):
                continue
            row = table.columns[(*table.primary_key, *table.columns)[0]]
            value, place = self.store.bytewise.format(column.text), f"{table.name}.{column.name}"
            likely = f"{value} LIKE '%-____-____-____-%' OR length({value}) = 32"
            query = f"SELECT {row.text}, {column.text} FROM {table.sql} WHERE {likely}"
            for name, text in chain.from_iterable(self.store.pages(query)):
                if any(new in ids for new in ANY_UUID.findall(text) for ids in inverses):
                    self.findings.notices.add("may keep a UUID", f"{place} [rows]", name or "")


@dataclass
class Reversal(Conversion):
    digest: str = ""
    # Of the checkpoints that are known to be as the migrator wrote them.
    seals: Collection[str] = ()

    def _perform(self) -> Outcome:
        checkpoint, history = find_checkpoint(self.store, self.profile, self.digest, self.seals)
        checkpoints, undo = history.checkpoints, checkpoint.undo or Undo()
        plan = checkpoints.plan(checkpoint)
        if plan.ids.keys() != history.profile.families.keys():
            raise Refused("the checkpoint does not hold its profile. Name it with --profile.")

        with closing(Undoing(history, plan, undo, self.observer)) as undoing:
            with self._alone_with(undoing):
                undoing.reverse_mapping()
                undoing.check_serialized(stage=True)
                changed, _ = self._rewrite(undoing, undo.reshaped.originals)
                for notice in undoing.report().notices:
                    self.observer.notice(notice)
                self.observer.step("checkpoint", "Removing the checkpoint.")
                checkpoints.remove(checkpoint)
                history.remove_marker()
            checkpoints.drop_if_empty()
            if history.rules:
                self.store.remove_gateway_lock()
        return Outcome("reverted", plan=plan, changed=changed)


def find_checkpoint(
    store: Store, profile: Profile, digest: str, seals: Collection[str]
) -> tuple[Checkpoint, History]:
    """The one to revert, and the history as the profile that made it sees it."""
    checkpoint = latest(
        Checkpoints(store, store.catalog(), profile.checkpoint_table), profile, digest
    )
    if undo := checkpoint.undo:
        # It holds SQL, and whoever owns the database could have written it.
        if store.borrows_rights and (undo.profile or undo.columns) and undo.seal not in seals:
            raise Refused(
                "this checkpoint was not written by a job of this tenant, so its SQL is not run "
                "as the server's admin. Revert with the database's own DSN."
            )
        profile = load_profile(undo.profile)
    history = History(store, profile)
    history.require_known()
    return checkpoint, history
