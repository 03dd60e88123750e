"""The configuration's tables, read and written as records."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.db import connection, models
from django.db.models.functions import Cast

from beneficios.errors import InvalidConfiguration, Problem
from beneficios.models.records import LINK_TABLES, TABLES, RecordRow
from beneficios.rules.records import LINKS, SECTIONS, SINGULAR, Configuration, Record, fold
from beneficios.rules.validation import fields_of, parse_record

BATCH = 200
# SQLite lets such a column hold any text, and Django reads text that is no date as an empty date.
LOOSELY_TYPED = (models.DateField, models.TimeField, models.DecimalField)


@dataclass
class Stored:
    """A row. It has a record, or else problems: SQL and the ORM can write anything."""

    pk: int
    values: dict[str, Any]
    record: Record | None = None
    problems: list[Problem] = field(default_factory=list)


# Section, then folded code.
Contents = dict[str, dict[str, Stored]]


def columns(section: str) -> list[str]:
    return [name for name in fields_of(SECTIONS[section]) if name not in LINKS]


def label(section: str, code: str) -> str:
    return f'{SINGULAR[section]} "{code}"'


def read(tenant_id: int) -> Contents:
    rows = {section: _rows(section, tenant_id) for section in SECTIONS}
    for name, table in LINK_TABLES.items():
        links = table.objects.filter(benefit__tenant_id=tenant_id)
        for benefit_id, target_id in links.values_list("benefit_id", "target_id"):
            if (benefit := rows["benefits"].get(benefit_id)) is None:
                continue
            if target := rows[LINKS[name]].get(target_id):
                benefit.values.setdefault(name, []).append(target.values["code"].strip())
            else:
                where = label("benefits", benefit.values["code"])
                benefit.problems.append(Problem(where, name, "is linked to another tenant's row."))
    return {section: _by_code(section, rows[section].values()) for section in SECTIONS}


def _rows(section: str, tenant_id: int) -> dict[int, Stored]:
    table, names = TABLES[section], columns(section)
    selected = [
        Cast(name, models.TextField())
        if connection.vendor == "sqlite" and isinstance(table._meta.get_field(name), LOOSELY_TYPED)
        else name
        for name in names
    ]
    return {
        pk: Stored(pk, dict(zip(names, values, strict=True)))
        for pk, *values in table.objects.filter(tenant_id=tenant_id).values_list("pk", *selected)
    }


def _by_code(section: str, rows: Iterable[Stored]) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    for row in rows:
        key, where = fold(row.values["code"]), label(section, row.values["code"])
        if key in found:
            row.problems.append(Problem(where, "code", "is the code of another row too."))
            key = f"{key}/{row.pk}"
        if not row.problems:
            try:
                row.record = parse_record(SECTIONS[section], row.values, where)
            except InvalidConfiguration as error:
                row.problems += error.problems
        found[key] = row
    return dict(sorted(found.items()))


def problems_of(contents: Contents) -> list[Problem]:
    rows = (row for section in contents.values() for row in section.values())
    return [problem for row in rows for problem in row.problems]


def as_configuration(contents: Contents) -> Configuration:
    if problems := problems_of(contents):
        raise InvalidConfiguration(problems)
    sections: dict[str, Any] = {
        section: tuple(row.record for row in rows.values()) for section, rows in contents.items()
    }
    return Configuration(**sections)


def write(tenant_id: int, contents: Contents, section: str, records: Iterable[Record]) -> None:
    """Add or overwrite by code, and keep `contents` in step. It sends no signal."""
    table, stored = TABLES[section], contents[section]
    added, rewritten = [], []
    links: defaultdict[str, list[tuple[RecordRow, str]]] = defaultdict(list)
    for record in records:
        values = {name: _column_value(name, getattr(record, name)) for name in columns(section)}
        row = table(tenant_id=tenant_id, **values)
        if known := stored.get(fold(record.code)):
            row.pk = known.pk
            rewritten.append(row)
        else:
            added.append(row)
        for name in LINKS:
            links[name] += [(row, code) for code in getattr(record, name, ())]
    table.objects.bulk_create(added, BATCH)
    table.objects.bulk_create(
        rewritten,
        BATCH,
        update_conflicts=True,
        unique_fields=["id"],
        update_fields=columns(section),
    )
    stored.update((fold(row.code), Stored(row.pk, {"code": row.code})) for row in added)
    if section != "benefits":
        return
    for name, link_table in LINK_TABLES.items():
        for start in range(0, len(rewritten), BATCH):
            link_table.objects.filter(benefit__in=rewritten[start : start + BATCH]).delete()
        targets = contents[LINKS[name]]
        made: Any = link_table
        link_table.objects.bulk_create(
            (
                made(benefit_id=row.pk, target_id=targets[fold(code)].pk)
                for row, code in links[name]
            ),
            BATCH,
        )


def _column_value(name: str, value: object) -> object:
    if isinstance(value, tuple):
        return list(msgspec.to_builtins(value))
    return "" if name == "period" and value is None else value
