"""Which columns need another type to hold UUIDs, and what becomes of their defaults."""

import re
from collections import defaultdict

from migrator.core.inventory import Inventory
from migrator.core.mapping import UUID_LENGTH
from migrator.core.plan import Ids
from migrator.stores.catalog import Column, Form, Link, Table, literal
from migrator.stores.shapes import Retype

CONSTANT = re.compile(r"\(?(?:(-?\d+)|'((?:[^']|'')*)')\)?(?:::[\w ]+(?:\[\])?)?")
NO_VALUE = re.compile(r"|NULL(::.*)?|nextval\(.*", re.IGNORECASE)
EMPTY_ARRAY = re.compile(r"('\{\}'|ARRAY\[\])::.*")


def new_form(column: Column, links: list[Link], integers: set[str]) -> Form | None:
    forms = {link.form for link in links}
    form = forms.pop() if len(forms) == 1 else "text"
    if column.generated or column.kind == "uuid":
        return None
    if form == "uuid" or column.kind == "integer":
        return form
    if column.kind == "text":
        needed = max(len(link.prefix) for link in links) + (32 if form == "hex" else UUID_LENGTH)
        return form if (column.max_length or needed) < needed else None
    # On SQLite, where such a column would take a UUID of digits alone for a number.
    return form if form == "hex" or any(link.family in integers for link in links) else None


def constant_of(default: str) -> str | None:
    found = CONSTANT.fullmatch(default)
    return (found[1] or found[2].replace("''", "'")) if found else None


def new_default(link: Link, form: Form, ids: Ids) -> str | None:
    """None if there is no telling what it should be."""
    default = link.column.default
    if NO_VALUE.fullmatch(default):
        return ""
    if link.column.array:
        return "'{}'" if EMPTY_ARRAY.fullmatch(default) else None
    if (old := constant_of(default)) is None:
        return default if link.column.kind == "text" and form != "uuid" else None
    if not link.condition and (new := ids.get(link.family, {}).get(old)):
        return literal(new.replace("-", "") if form == "hex" else new)
    return None if form == "uuid" else literal(old)


def has_stale_default(link: Link, ids: Ids) -> bool:
    """Whether a text column that is wide enough would still go on making old IDs."""
    column = link.column
    if column.kind != "text" or column.generated or link.condition:
        return False
    if link.kind == "key":
        return "nextval(" in column.default
    return constant_of(column.default) in ids.get(link.family, {})


def retypes(inventory: Inventory, ids: Ids, issues: list[str]) -> dict[Table, dict[Column, Retype]]:
    found: dict[Table, dict[Column, Retype]] = defaultdict(dict)
    for table, column in dict.fromkeys((link.table, link.column) for link in inventory.links):
        links = inventory.links_of(table, column)
        link, form = links[0], new_form(column, links, inventory.integers)
        form = form or (link.form if has_stale_default(link, ids) else None)
        family = inventory.profile.families[link.family]
        keep_old = family.keep_old if link.kind == "key" else ""
        if not form:
            if keep_old:
                found[table][column] = Retype(None, keep_old=keep_old)
        elif link.kind == "key":
            found[table][column] = Retype(form, family.version, keep_old=keep_old)
        else:
            if (default := new_default(link, form, ids)) is None:
                issues.append(
                    f"default: {link}: {column.default} is not the ID of a row, so it has no UUID; "
                    "drop the default"
                )
            found[table][column] = Retype(form, default=default or "")
    return found
