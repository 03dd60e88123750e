"""What differs between two configurations, for previews and for the history."""

from typing import Any, NamedTuple

import msgspec

from beneficios.rules.records import SECTIONS, SINGULAR, Configuration, Record, fold


class Difference(NamedTuple):
    field: str
    before: object
    after: object


class Change(NamedTuple):
    section: str
    before: Record | None
    after: Record | None
    # It overwrites or deletes a row that was not a sound record, and so has no `before`.
    repairs: str = ""

    @property
    def action(self) -> str:
        if not self.after:
            return "deleted"
        if not self.before:
            return "repaired" if self.repairs else "added"
        switched_off = self.differences == [("active", True, False)]
        return "deactivated" if switched_off else "updated"

    @property
    def record(self) -> str:
        return SINGULAR[self.section]

    @property
    def code(self) -> str:
        record = self.after or self.before
        return record.code if record else self.repairs

    @property
    def differences(self) -> list[Difference]:
        before, after = _values(self.before), _values(self.after)
        return [
            Difference(name, before.get(name), after.get(name))
            for name in SECTIONS[self.section].__struct_fields__
            if before.get(name) != after.get(name)
        ]

    def as_dict(self) -> dict[str, object]:
        fields = {name: {"from": before, "to": after} for name, before, after in self.differences}
        document: dict[str, object] = msgspec.to_builtins(
            {"action": self.action, "record": self.record, "code": self.code, "fields": fields}
        )
        return document


def _values(record: Record | None) -> dict[str, Any]:
    return msgspec.structs.asdict(record) if record else {}


def compare(before: Configuration, after: Configuration) -> list[Change]:
    changes = []
    for section in SECTIONS:
        old, new = (
            {fold(record.code): record for record in side.section(section)}
            for side in (before, after)
        )
        changes += [
            Change(section, old.get(key), new.get(key))
            for key in sorted(old.keys() | new.keys())
            if old.get(key) != new.get(key)
        ]
    return changes


def summarise(changes: list[Change]) -> str:
    if len(changes) == 1:
        return f'{changes[0].action.capitalize()} {changes[0].record} "{changes[0].code}".'
    actions = [change.action for change in changes]
    counts = (f"{actions.count(action):,} {action}" for action in dict.fromkeys(actions))
    return f"{', '.join(counts)}." if changes else "No changes."
