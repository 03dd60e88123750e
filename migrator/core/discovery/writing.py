"""A discovered profile as commented TOML, for a person to review."""

import json
import re

from migrator.core.discovery.candidates import Sampler
from migrator.core.findings import one_line
from migrator.core.inventory import Inventory
from migrator.profiles import Family, Reference, Serialized
from migrator.stores.catalog import Link

OPENING = """\
# Written by `migrate_uuid discover`. Review it, then give it to `diagnose`, `plan` and `apply`
# with --profile. docs/uuid-any-schema.md explains every field."""
DECLARED = "# Declared by foreign keys. Any that is added later is followed too."
CANDIDATES = """\
# Candidates: no constraint declares these, but the data suggests them. Change each `decision` to
# "convert" or "dismiss". One that is left undecided blocks the conversion."""
POSTGRES_TYPES = '"uuid", the native type, or "text"'
SQLITE_TYPES = '"text", with hyphens, or "hex", the 32 digits of Django\'s UUIDField'


def toml(value: object) -> str:
    # JSON's strings are TOML's, but for one control character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def comment(text: str) -> str:
    return f"# {one_line(text)}"


def family_table(name: str, family: Family, types: str) -> str:
    kept = f"keep_old = {toml(family.keep_old)}" if family.keep_old else '# keep_old = "old_id"'
    return "\n".join(
        [
            f"[families.{name if re.fullmatch('[A-Za-z0-9_]+', name) else toml(name)}]",
            f"table = {toml(family.table)}",
            f"column = {toml(family.column)}",
            f"type = {toml(family.type)}  # {types}",
            f"version = {family.version}  # 4 is random; 7 sorts in the order of the old keys",
            f"{kept}  # a new column for the old IDs, to redirect old URLs",
        ]
    )


def declared(link: Link, inventory: Inventory) -> str:
    origin = inventory.catalog.origin
    parents = {
        f"{key.parent.name}.{target.name}"
        for key in inventory.foreign_keys
        for column, target in key.pairs
        if origin(key.child, column) == (link.table, link.column)
    }
    reference = Reference((link.table.name,), link.column.name, link.family)
    return comment(f"Points at {', '.join(sorted(parents))}.") + f"\n{entry(reference)}"


def entry(of: Reference | Serialized) -> str:
    fields: dict[str, object] = {"tables": of.tables, "column": of.column, "family": of.family}
    if isinstance(of, Reference):
        name = "references"
        fields |= {"where": of.where, "historical": of.historical}
    else:
        name = "serialized"
        fields |= {"format": of.format, "key": of.key, "row_id": of.row_id}
    if of.evidence:
        fields |= {"evidence": of.evidence, "decision": of.decision}
    lines = [f"{key} = {toml(value)}" for key, value in fields.items() if value]
    return "\n".join([f"[[{name}]]", *lines])


def profile_toml(inventory: Inventory, sampler: Sampler) -> str:
    types = POSTGRES_TYPES if inventory.catalog.has_uuid_type else SQLITE_TYPES
    parts = [OPENING]
    parts += [family_table(*each, types) for each in inventory.profile.families.items()]
    if links := [link for link in inventory.links if link.kind != "key"]:
        parts += [DECLARED, *(declared(link, inventory) for link in links)]
    if candidates := [entry(each) for each in sampler.references + sampler.serialized]:
        parts += [CANDIDATES, *candidates]
    else:
        parts.append("# The samples showed no reference beyond those that are declared.")
    if sampler.unread:
        parts.append(comment(f"Not sampled, for lack of rights: {', '.join(sampler.unread)}."))
    return "\n\n".join(parts) + "\n"
