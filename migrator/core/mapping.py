"""Old IDs and their UUIDs: choosing them, checking them, and finding the old ones in text."""

import operator
import os
import re
import struct
import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain

from ahocorasick_rs import BytesAhoCorasick

from migrator.core.findings import Groups
from migrator.core.plan import Ids
from migrator.profiles import Profile

is_uuid = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch
is_hex = re.compile(r"[0-9a-f]{32}").fullmatch
UUID_LENGTH = 36
LAYOUT = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx "

# An automaton of whole IDs takes some 40 bytes of memory for each of their bytes.
TAIL_BYTES = 7

# The IDs that each family's table holds.
Stored = Mapping[str, Collection[str]]


def new_uuids(count: int, version: int) -> list[str]:
    """All at once, thirty times faster than the `uuid` module. Version 7's are in rising order."""
    raw = bytearray(os.urandom(16 * count))
    if version == 7:
        # Twelve bits count within each millisecond. The last is now, so later rows sort after it.
        first = (time.time_ns() // 1_000_000 << 12) - count - 4096
        for number, tick in enumerate(range(first, first + count)):
            struct.pack_into(">Q", raw, 16 * number, tick >> 12 << 16 | tick & 0xFFF)
    raw[6::16] = raw[6::16].translate(bytes(byte & 0x0F | version << 4 for byte in range(256)))
    raw[8::16] = raw[8::16].translate(bytes(byte & 0x3F | 0x80 for byte in range(256)))
    digits, text = raw.hex().encode(), bytearray(LAYOUT * count)
    for digit, place in enumerate(at for at, mark in enumerate(LAYOUT) if mark == ord("x")):
        text[place :: len(LAYOUT)] = digits[digit::32]
    return text.decode().split()


def in_key_order(olds: Collection[str], as_numbers: bool) -> list[str]:
    # On SQLite an integer column may hold text.
    with suppress(ValueError):
        if as_numbers:
            return sorted(olds, key=int)
    return sorted(olds)


def choose_targets(
    stored: Stored, earlier: Ids, ordered: Collection[str] = (), integers: Collection[str] = ()
) -> Ids:
    """A UUID for every stored ID, of version 7 in the `ordered` families.

    Those that an earlier plan chose are kept.
    """
    ids: Ids = {}
    for family, olds in stored.items():
        version = 7 if family in ordered else 4
        in_order = in_key_order(olds, version == 7 and family in integers)
        ids[family] = dict(zip(in_order, new_uuids(len(olds), version), strict=True))
    taken: set[str] = set()
    recased = []
    for family, targets in ids.items():
        kept = {o: n for o, n in earlier.get(family, {}).items() if o in targets and is_uuid(n)}
        for old in [old for old in targets if len(old) == UUID_LENGTH]:
            if is_uuid(old):
                kept[old] = old
            elif old not in kept and is_uuid(old.lower()):
                recased.append((targets, old))
        targets.update(kept)
        taken.update(kept.values())
    # Two rows may differ by letter case alone, and then only one can keep the value.
    for targets, old in recased:
        if (lower := old.lower()) not in taken:
            taken.add(lower)
            targets[old] = lower
    return ids


def check_targets(profile: Profile, ids: Ids, stored: Stored, issues: Groups) -> None:
    for name in ids.keys() - stored.keys():
        issues.add("unexpected mapping family", "ids", name)
    for name in stored.keys() - ids.keys():
        issues.add("missing mapping family", "ids", name)
    present = [name for name in stored if name in ids]
    uses = Counter(new for name in present for new in ids[name].values())
    for name in present:
        location = f"{name}.{profile.families[name].column}"
        for old in stored[name]:
            if old not in ids[name]:
                issues.add("missing mapping key", location, old)
        for old, new in ids[name].items():
            if old not in stored[name]:
                issues.add("unexpected mapping key", location, old, new)
            if not is_uuid(new):
                issues.add("invalid UUID", location, old, new)
            if old != new and is_uuid(old):
                issues.add("existing UUID must be preserved", location, old, new)
            if uses[new] > 1:
                issues.add("duplicate target UUID", location, old, new)


def changing(ids: dict[str, str]) -> dict[str, str]:
    """Not a copy, where all of them change: there may be millions."""
    if "" in ids or any(map(operator.eq, ids, ids.values())):
        return {old: new for old, new in ids.items() if old and old != new}
    return ids


class Retired:
    """The IDs whose target differs from them. In a revert, which goes `backwards`, the UUIDs."""

    def __init__(
        self, profile: Profile, ids: Ids, integers: Collection[str] = (), backwards: bool = False
    ) -> None:
        self.integers, self.backwards = integers, backwards
        self.by_family = {family: changing(ids.get(family, {})) for family in profile.families}
        self.family_of_key = profile.family_of_key
        self.by_key = {key: self.by_family[name] for key, name in self.family_of_key.items()}

    @cached_property
    def needs_escapes(self) -> bool:
        """Whether a target does, in JSON."""
        targets = chain(*(ids.values() for ids in self.by_family.values()))
        return self.backwards and bool(re.search(r'["\\\x00-\x1f]', "".join(targets)))

    @cached_property
    def _finder(self) -> tuple[BytesAhoCorasick, list[int]]:
        """An automaton of the IDs' tails, and the IDs' lengths in bytes."""
        tails, lengths = set(), set()
        # An integer is a substring of too much else.
        texts = (ids for name, ids in self.by_family.items() if name not in self.integers)
        for raw in map(str.encode, chain(*texts)):
            tails.add(raw[-TAIL_BYTES:])
            lengths.add(len(raw))
        return BytesAhoCorasick(tails), sorted(lengths)

    def found_in(self, text: str) -> list[str]:
        """Every one that is a substring, of any family, overlapping or not."""
        raw, (automaton, lengths) = text.encode(errors="surrogatepass"), self._finder
        if not (matches := automaton.find_matches_as_indexes(raw, overlapping=True)):
            return []
        candidates = {
            raw[end - length : end].decode(errors="surrogateescape")
            for _, _, end in matches
            for length in lengths
            if length <= end
        }
        return sorted(filter(self.targets_of, candidates))

    def targets_of(self, old: str) -> set[str]:
        return {targets[old] for targets in self.by_family.values() if old in targets}
