"""Where the IDs are in one database: the profile's columns, and those that foreign keys add."""

from dataclasses import dataclass, replace

from migrator.errors import Refused
from migrator.profiles import Format, Profile
from migrator.stores.catalog import Catalog, Column, ForeignKey, Link, Table

UUID_LENGTH = 36


@dataclass(frozen=True)
class SerializedColumn:
    table: Table
    column: Column
    row_id: Column
    format: Format

    def __str__(self) -> str:
        return f"{self.table.name}.{self.column.name}"


def inherited(link: Link, key: ForeignKey, column: Column) -> Link:
    """The link that `column` has because the foreign key ties it to `link`'s."""
    kind = "mandatory" if link.kind == "key" else link.kind
    where = ""
    if link.where:
        matches = (f"{to.sql} = {key.child.sql}.{source.sql}" for source, to in key.pairs)
        tests = " AND ".join([*matches, f"({link.where})"])
        where = f"EXISTS (SELECT 1 FROM {key.parent.sql} WHERE {tests})"
    return replace(link, table=key.child, column=column, kind=kind, where=where)


class Inventory:
    def __init__(self, profile: Profile, catalog: Catalog) -> None:
        self.catalog, self._skip_missing = catalog, profile.skip_missing
        self.keys: dict[str, Link] = {}
        for name, family in profile.families.items():
            if not (found := self._find((family.table,), family.column)):
                raise Refused(
                    f"the database has no {family.table}.{family.column}, so it is not a store "
                    "that can be planned. Check that it is the right one. A new, empty database "
                    "needs no plan: run `apply -writers-stopped`."
                )
            self.keys[name] = Link(*found[0], name, "key")
        self.links = [*self.keys.values()] + [
            Link(
                *place,
                each.family,
                "historical" if each.historical else "mandatory",
                each.where,
                each.prefix,
            )
            for each in profile.references
            for place in self._find(each.tables, each.column)
        ]
        self.serialized = [
            SerializedColumn(table, column, row_id, each.format)
            for each in profile.serialized
            for table, column in self._find(each.tables, each.column)
            for _, row_id in self._find((table.name,), each.row_id)
        ]
        self._follow_foreign_keys()

    def _find(self, tables: tuple[str, ...], name: str) -> list[tuple[Table, Column]]:
        found = []
        for each in tables:
            if (table := self.catalog.table(each)) and (column := self.catalog.column(table, name)):
                found.append((table, column))
            elif not self._skip_missing:
                raise Refused(
                    f"the profile names {each}.{name}, which the database does not have. "
                    "Correct the profile, or check that this is the right database."
                )
        return found

    def links_of(self, table: Table, column: Column) -> list[Link]:
        return [link for link in self.links if link.table is table and link.column == column]

    def _follow_foreign_keys(self) -> None:
        """Through chains too: a link that is added may be the parent of another."""
        known = 0
        while known < len(self.links):
            known = len(self.links)
            for key in self.catalog.foreign_keys:
                for column, target in key.pairs:
                    if not self.links_of(key.child, column):
                        parents = self.links_of(key.parent, target)
                        self.links += [inherited(link, key, column) for link in parents]

    @property
    def foreign_keys(self) -> list[ForeignKey]:
        """Those over a column that may change."""
        return [
            key
            for key in self.catalog.foreign_keys
            if any(self.links_of(key.child, column) for column, _ in key.pairs)
        ]

    @property
    def tables(self) -> list[Table]:
        """Latest first: a condition that a child inherits reads its parent's old values."""
        tables = [each.table for each in self.links] + [each.table for each in self.serialized]
        return list(dict.fromkeys(tables))[::-1]

    def obstacles(self, changing: list[Link]) -> list[str]:
        """What in the schema keeps these links from taking UUIDs, as issue lines."""
        lines = set()
        for link in changing:
            column, needed = link.column, len(link.prefix) + UUID_LENGTH
            if not column.holds_text or (column.max_length or needed) < needed:
                size = f"({column.max_length})" if column.max_length else ""
                lines.add(
                    f"column type: {link}: {column.type}{size} cannot hold a UUID; make it text"
                )
        for key in self.foreign_keys:
            for column, target in key.pairs:
                ours = {link.family for link in self.links_of(key.child, column)}
                theirs = {link.family for link in self.links_of(key.parent, target)}
                if ours.isdisjoint(theirs) and any(
                    (link.table, link.column) in ((key.child, column), (key.parent, target))
                    for link in changing
                ):
                    lines.add(
                        f"foreign key: {key.child.name}.{column.name}: it points at "
                        f"{key.parent.name}.{target.name}, which would not get the same UUIDs; "
                        "drop the key, or declare both columns in a profile"
                    )
        return sorted(lines)
