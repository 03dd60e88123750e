"""Writing a profile for a schema: from its catalogue, and from samples of its data."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from migrator.core.discovery.candidates import Sampler
from migrator.core.discovery.writing import profile_toml
from migrator.core.inventory import Inventory
from migrator.core.observer import Observer
from migrator.errors import Refused
from migrator.profiles import Family, Form, Profile, load_profile
from migrator.stores.base import Store
from migrator.stores.catalog import Catalog, Column, Table


def find_table(catalog: Catalog, name: str) -> Table:
    table = catalog.table(name) or catalog.table(name.removeprefix("public."))
    if not table:
        known = {each.lower(): each for each in catalog.tables}
        alike = [known[each] for each in get_close_matches(name.lower(), known)]
        advice = f"Did you mean {' or '.join(alike)}?" if alike else "Check the name."
        raise Refused(f"the database has no table {name}. {advice}")
    if not table.readable:
        raise Refused(f"this role cannot read all of {name}. Connect as its owner.")
    if parent := catalog.parents.get(table):
        raise Refused(f"{name} has its columns from {parent.name}. Name that table instead.")
    return table


def key_of(catalog: Catalog, table: Table, others: list[Table]) -> Column | None:
    """None if the table shares the key of one of the others, and so follows it."""
    borrowed = {
        column.name: key.parent
        for key in catalog.foreign_keys
        if key.child is table and key.parent is not table
        for column, _ in key.pairs
    }
    own = [name for name in table.primary_key if name not in borrowed]
    if len(table.primary_key) == 1 and not own:
        if (parent := borrowed[table.primary_key[0]]) in others:
            return None
        raise Refused(f"{table.name} shares the key of {parent.name}. Name that table instead.")
    if len(own) > 1:
        own = [name for name in own if name.lower() in ("id", f"{table.name.lower()}_id")]
    if len(own) != 1:
        raise Refused(
            f"{table.name} has no primary key with one column of its own. Write its family by "
            "hand, with the `column` that holds its IDs."
        )
    column = table.columns[own[0]]
    if column.kind == "uuid" or column.type.lower() == "char(32)":
        raise Refused(f"{table.name}.{column.name} holds UUIDs already.")
    if column.array or (column.kind not in ("integer", "text") and catalog.has_uuid_type):
        raise Refused(f"{table.name}.{column.name} is {column.type}, not an integer or text.")
    return column


def best_form(catalog: Catalog, key: Column) -> Form:
    if catalog.has_uuid_type:
        return "uuid" if key.kind == "integer" else "text"
    return "hex" if key.kind == "integer" and catalog.table("django_migrations") else "text"


def discover(
    store: Store,
    names: Sequence[str],
    observer: Observer | None = None,
    choices: Mapping[str, object] | None = None,
) -> Profile:
    """Reads one snapshot and writes nothing. `choices` are fields to give every family."""
    observer = observer or Observer()
    with store.reading():
        catalog = store.catalog()
        tables = list(dict.fromkeys(find_table(catalog, name) for name in names))
        families = {
            table.name: replace(
                Family(table.name, key.name, type=best_form(catalog, key)), **(choices or {})
            )
            for table in tables
            if (key := key_of(catalog, table, tables))
        }
        if not families:
            raise Refused("name at least one table that has a key of its own.")
        inventory = Inventory(Profile(families), catalog)
        observer.step("sample", "Sampling the data for references that nothing declares.")
        sampler = Sampler(store, inventory)
        for table in catalog.tables.values():
            sampler.examine(table)
    return load_profile(profile_toml(inventory, sampler))
