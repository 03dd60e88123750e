"""Old IDs and their UUIDs: choosing them, checking them, and finding the old ones in text."""

import re
import uuid
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property
from itertools import chain

from ahocorasick_rs import BytesAhoCorasick

from migrator.core.findings import Groups
from migrator.core.plan import Ids
from migrator.profiles import Profile

is_uuid = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}").fullmatch

# An automaton of whole IDs takes some 40 bytes of memory for each of their bytes.
TAIL_BYTES = 7

# The IDs that each family's table holds.
Stored = Mapping[str, Collection[str]]


def choose_targets(stored: Stored, earlier: Ids) -> Ids:
    """A UUID for every stored ID. Those that an earlier plan chose are kept."""
    ids = {
        family: {
            old: old if is_uuid(old) else earlier.get(family, {}).get(old, "")
            for old in sorted(olds)
        }
        for family, olds in stored.items()
    }
    taken = {new for targets in ids.values() for new in targets.values()}
    for targets in ids.values():
        for old, new in targets.items():
            if is_uuid(new):
                continue
            # Two rows may differ by letter case alone, and then only one can keep the value.
            if is_uuid(lower := old.lower()) and lower not in taken:
                taken.add(lower)
                targets[old] = lower
            else:
                targets[old] = str(uuid.uuid4())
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


class Retired:
    """The IDs whose target differs from them."""

    def __init__(self, profile: Profile, ids: Ids) -> None:
        self.by_family = {
            family: {old: new for old, new in ids.get(family, {}).items() if old and old != new}
            for family in profile.families
        }
        self.family_of_key = profile.family_of_key
        self.by_key = {key: self.by_family[name] for key, name in self.family_of_key.items()}

    @cached_property
    def _finder(self) -> tuple[BytesAhoCorasick, list[int]]:
        """An automaton of the IDs' tails, and the IDs' lengths in bytes."""
        tails, lengths = set(), set()
        for raw in map(str.encode, chain(*self.by_family.values())):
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
