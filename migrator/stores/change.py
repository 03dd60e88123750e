"""Everything that changes in one table, as SQL, so that each of its rows is written once."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from migrator.stores.catalog import Column, Link, Table, literal
from migrator.stores.shapes import Former, Retype

IDS = "uuid_recovery_ids"
CHANGES = "uuid_recovery_changes"
# Below this, or below a fifth of the rows, updating the indexes beats building them again.
BULK_ROWS = 2000

# Given a relation and a condition on it, the SQL for the `xolo_new` of the row that meets it.
Lookup = Callable[[str, Callable[[str], str]], str]


def by_subquery(relation: str, condition: Callable[[str], str]) -> str:
    return f"(SELECT xolo_new FROM {relation} AS found WHERE {condition('found')})"


class Joins:
    """The lookup that lets a planner hash, where a statement has a FROM clause to put it in."""

    def __init__(self) -> None:
        self.sql = ""
        self._count = 0

    def __call__(self, relation: str, condition: Callable[[str], str]) -> str:
        self._count += 1
        alias = f"found_{self._count}"
        self.sql += f" LEFT JOIN {relation} AS {alias} ON {condition(alias)}"
        return f"{alias}.xolo_new"


@dataclass
class Change:
    table: Table
    # Only those with something to rewrite.
    links: list[Link] = field(default_factory=list)
    # The temporary table that holds each serialized column's new texts.
    staged: dict[Column, str] = field(default_factory=dict)
    # How many values change, by column.
    values: dict[Column, int] = field(default_factory=lambda: defaultdict(int))
    # The keys under which each JSON column's integers become UUIDs.
    integer_keys: dict[Column, list[str]] = field(default_factory=dict)
    retypes: dict[Column, Retype] = field(default_factory=dict)
    # The columns that a revert gives their former type.
    restores: dict[Column, Former] = field(default_factory=dict)

    @property
    def alters_schema(self) -> bool:
        return bool(self.retypes or self.restores)

    def is_bulk(self, rows: int) -> bool:
        return max(self.values.values()) >= max(BULK_ROWS, rows / 5)

    def candidates(self, ids: str, lookup: Lookup) -> dict[Column, list[str]]:
        """For each column, expressions that give its new text, or NULL if it keeps the old."""
        found = defaultdict(list)
        for link in self.links:
            found[link.column].append(target(link, ids, lookup))
        for column, staging in self.staged.items():
            found[column].append(
                lookup(staging, lambda alias: f"{alias}.xolo_row = {self.table.locator}")
            )
        return found


def target(link: Link, ids: str, lookup: Lookup) -> str:
    family = literal(link.mapping)
    new = lookup(ids, lambda at: f"{at}.xolo_family = {family} AND {at}.xolo_old = {link.old_id}")
    if link.prefix:
        new = f"{literal(link.prefix)} || {new}"
    return f"CASE WHEN {link.condition} THEN {new} END" if link.condition else new


def any_changes(candidates: dict[Column, list[str]]) -> str:
    return " OR ".join(f"({each}) IS NOT NULL" for found in candidates.values() for each in found)
