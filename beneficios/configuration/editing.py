"""Every edit: the console's, the API's, an import and a restore. Each is all or nothing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from django.db import transaction
from msgspec.structs import asdict, replace

from beneficios.configuration import revisions, tables
from beneficios.configuration.changes import Change, summarise
from beneficios.configuration.tables import Contents, Stored, label
from beneficios.errors import (
    InvalidConfiguration,
    Problem,
    RecordConflict,
    RecordNotFound,
    unreadable,
)
from beneficios.models import Revision
from beneficios.models.records import TABLES
from beneficios.rules.records import LINKS, SECTIONS, SINGULAR, Benefit, Record, fold
from beneficios.rules.validation import parse_record, suggestion
from tenancy.engines.verification import some
from tenancy.models import Tenant

# What becomes of the stored records that an edit does not mention.
Unlisted = Literal["keep", "deactivate", "delete"]
MOST_RECORDS = 20_000
SUGGESTIONS = 20


@dataclass
class Entry:
    """A record as somebody wrote it, and how to point at its parts in an error."""

    section: str
    values: Mapping[str, Any]
    where: str = ""
    columns: Mapping[str, str] = field(default_factory=dict)
    # Whether a field that it lacks keeps its stored value, rather than taking its default.
    partial: bool = False
    # Found while it was read, in fields that `values` therefore lacks.
    problems: list[Problem] = field(default_factory=list)
    # By field, the currency that an amount was written with, as in "USD 50".
    currencies: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return fold(str(self.values.get("code") or ""))

    def problem(self, name: str, message: str) -> Problem:
        return Problem(self.where, self.columns.get(name, name), message)


@contextmanager
def _locked(tenant: Tenant) -> Iterator[Contents]:
    with transaction.atomic():
        revisions.lock_program(tenant.pk)
        yield tables.read(tenant.pk)


def preview(tenant: Tenant, entries: Sequence[Entry], unlisted: Unlisted) -> list[Change]:
    return _plan(tables.read(tenant.pk), entries, unlisted)


def apply(
    tenant: Tenant, entries: Sequence[Entry], unlisted: Unlisted, actor: str, title: str
) -> list[Change]:
    with _locked(tenant) as contents:
        changes = _plan(contents, entries, unlisted)
        _write(tenant, contents, changes, actor, f"{title}: {summarise(changes)}")
    return changes


def entries_of(revision: Revision) -> list[Entry]:
    configuration = revisions.unpack(revision.document)
    return [
        Entry(section, msgspec.to_builtins(record), label(section, record.code))
        for section in SECTIONS
        for record in configuration.section(section)
    ]


def restore(revision: Revision, actor: str = "") -> list[Change]:
    """History only grows: the old content becomes a new version."""
    title = f"Restored version {revision.version}"
    return apply(revision.tenant, entries_of(revision), "delete", actor, title)


def find(contents: Contents, section: str, code: str) -> Stored:
    if stored := contents[section].get(fold(code)):
        return stored
    raise RecordNotFound(f"there is no {label(section, code)}.")


def save(tenant: Tenant, entry: Entry, actor: str = "", replacing: str | None = None) -> Record:
    """Add a record, or overwrite the one whose code is `replacing`, perhaps under a new code."""
    with _locked(tenant) as contents:
        rows = contents[entry.section]
        old = None if replacing is None else find(contents, entry.section, replacing)
        if old and entry.partial:
            entry.values = {"code": old.values["code"], **entry.values}
        if entry.key in rows and rows[entry.key] is not old:
            taken = label(entry.section, rows[entry.key].values["code"])
            raise RecordConflict(f"{taken} already exists. Edit it, or choose another code.")
        if old:
            rows[entry.key] = rows.pop(fold(old.values["code"]))
        changes = _plan(contents, [entry], "keep")
        _write(tenant, contents, changes, actor, summarise(changes))
    record = changes[0].after if changes else old and old.record
    assert record
    return record


def delete(tenant: Tenant, section: str, code: str, actor: str = "") -> None:
    with _locked(tenant) as contents:
        stored = find(contents, section, code)
        users = [
            row.values["code"]
            for row in contents["benefits"].values()
            for name, target in LINKS.items()
            if target == section and fold(code) in map(fold, row.values.get(name, ()))
        ]
        if users:
            raise RecordConflict(
                f"{label(section, code)} is listed by {some(users)}. Take it off those benefits "
                "first, and mind that a benefit with an empty list has no restriction."
            )
        changes = [_change(section, stored, None)]
        _require_effect(contents, changes)
        _write(tenant, contents, changes, actor, summarise(changes))


def _change(section: str, stored: Stored | None, after: Record | None) -> Change:
    repairs = stored.values["code"] if stored and not stored.record else ""
    return Change(section, stored.record if stored else None, after, repairs)


def _plan(contents: Contents, entries: Sequence[Entry], unlisted: Unlisted) -> list[Change]:
    wanted = _parse(contents, entries)
    changes = []
    for section, rows in contents.items():
        records: dict[str, Record | None] = dict(wanted[section])
        for key in sorted(rows.keys() - records.keys()):
            record = rows[key].record
            if unlisted == "delete":
                records[key] = None
            elif unlisted == "deactivate" and isinstance(record, Benefit):
                records[key] = replace(record, active=False)
        if unlisted != "delete" and len(rows.keys() | records.keys()) > MOST_RECORDS:
            raise unreadable(f"A tenant can have at most {MOST_RECORDS:,} {section}.")
        planned = (_change(section, rows.get(key), after) for key, after in records.items())
        changes += [each for each in planned if each.repairs or each.before != each.after]
    _require_effect(contents, changes)
    return changes


def _require_effect(contents: Contents, changes: Iterable[Change]) -> None:
    """Beside a broken row an edit would be saved and not served, so only a repair is let in."""
    if (problems := tables.problems_of(contents)) and not any(each.repairs for each in changes):
        first = Problem("", "", "Rows changed outside Xolo are not valid. Mend them first:")
        raise InvalidConfiguration([first, *problems])


def _parse(contents: Contents, entries: Sequence[Entry]) -> dict[str, dict[str, Record]]:
    # Even an entry with problems can be named by another, which is then not at fault.
    codes = {
        section: {key: row.values["code"].strip() for key, row in rows.items()}
        for section, rows in contents.items()
    }
    for entry in entries:
        codes[entry.section][entry.key] = str(entry.values.get("code")).strip()
    wanted: dict[str, dict[str, Record]] = {section: {} for section in SECTIONS}
    seen: dict[tuple[str, str], Entry] = {}
    problems: list[Problem] = []
    for entry in entries:
        problems += entry.problems
        first = seen.setdefault((entry.section, entry.key), entry)
        if entry.key and first is not entry:
            problems.append(entry.problem("code", f"repeats the code of {first.where}."))
        stored = contents[entry.section].get(entry.key)
        values = {**stored.values, **entry.values} if stored and entry.partial else entry.values
        try:
            record = parse_record(SECTIONS[entry.section], values)
        except InvalidConfiguration as error:
            # With a cell unread, what else seems wrong may only follow from that.
            if not entry.problems:
                problems += [entry.problem(each.field, each.message) for each in error.problems]
            continue
        if isinstance(record, Benefit):
            record = _linked(record, entry, codes, problems)
            problems += [
                entry.problem(name, f"is in {code}, and the benefit is in {record.currency}.")
                for name, code in entry.currencies.items()
                if code != record.currency
            ]
        wanted[entry.section][entry.key] = record
    if problems:
        raise InvalidConfiguration(problems)
    return wanted


def _linked(
    benefit: Benefit, entry: Entry, codes: dict[str, dict[str, str]], problems: list[Problem]
) -> Benefit:
    """With each linked code spelt as its own record spells it."""
    values = asdict(benefit)
    for name, section in LINKS.items():
        known = codes[section]
        for code in values[name]:
            if fold(code) not in known:
                close = len(problems) < SUGGESTIONS and suggestion(code, list(known.values()))
                advice = close or f" Add the {SINGULAR[section]} first."
                problems.append(entry.problem(name, f"there is no {label(section, code)}.{advice}"))
        values[name] = tuple(known.get(fold(code), code) for code in values[name])
    return Benefit(**values)


def _write(
    tenant: Tenant, contents: Contents, changes: Sequence[Change], actor: str, summary: str
) -> None:
    revisions.publish_on_commit(tenant.pk, actor, summary)
    for section in SECTIONS:
        records = [each.after for each in changes if each.section == section and each.after]
        tables.write(tenant.pk, contents, section, records)
    # Benefits first, because what they list cannot go before they do.
    for section in reversed(SECTIONS):
        deleted = (each for each in changes if each.section == section and not each.after)
        ids = [contents[section][fold(each.code)].pk for each in deleted]
        for start in range(0, len(ids), tables.BATCH):
            TABLES[section].objects.filter(pk__in=ids[start : start + tables.BATCH]).delete()
