"""Where the IDs are in one database: the profile's columns, and those that foreign keys add."""

from dataclasses import dataclass, replace
from typing import Literal

from migrator.core.mapping import UUID_LENGTH
from migrator.errors import Refused
from migrator.profiles import Family, Form, Format, Profile, Reference, Serialized
from migrator.profiles.lines import Route
from migrator.stores.base import Store
from migrator.stores.catalog import Catalog, Column, ForeignKey, Link, Table

UNDECIDED = "undecided candidate"


@dataclass(frozen=True)
class SerializedColumn:
    table: Table
    column: Column
    row_id: Column
    format: Format
    # The family of each key's IDs.
    keys: dict[str, str]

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
        self.profile, self.catalog = profile, catalog
        self.keys = {name: self._key(name, family) for name, family in profile.families.items()}
        self.integers = {name for name, key in self.keys.items() if key.column.kind == "integer"}
        # Otherwise only values change, and a column that cannot hold a UUID is an obstacle.
        self.reshapes = bool(self.integers) or any(
            each.type or each.keep_old for each in profile.families.values()
        )
        self.links = [*self.keys.values()]
        self.serialized: list[SerializedColumn] = []
        self.undecided: list[str] = []
        # Each `where`, with its table and its place in the profile.
        self.conditions: list[tuple[Table, str, Route]] = []
        for route, each in profile.entries():
            if each.decision == "undecided":
                self.undecided.append(
                    f"{UNDECIDED}: {each}: {each.evidence or 'it is in the profile'}; set "
                    f'{profile.place(*route, "decision")} to "convert" or "dismiss"'
                )
            elif each.decision == "convert":
                for table, column in self._find(each.tables, each.column, route):
                    if isinstance(each, Reference):
                        self._add_reference(table, column, each, route)
                    else:
                        self._add_serialized(table, column, each, route)
        self._follow_foreign_keys()
        self.reshapes |= any(link.column.array for link in self.links)

    def _mistake(self, route: Route, cause: str) -> Refused:
        return Refused(
            f"the profile does not fit the database: {self.profile.place(*route)}: {cause}."
        )

    def _key(self, name: str, family: Family) -> Link:
        route = "families", name
        if not (found := self._find((family.table,), family.column, route, table_field="table")):
            raise Refused(
                f"the database has no {family.table}.{family.column}, so it is not a store "
                "that can be planned. Check that it is the right one. A new, empty database "
                "needs no plan: run `apply -writers-stopped`."
            )
        [(table, column)] = found
        is_native = self.catalog.has_uuid_type and column.kind in ("integer", "uuid")
        form = self._checked(family.type, route) or ("uuid" if is_native else "text")
        return Link(table, column, name, "key", form=form)

    def _checked(self, form: Form | None, route: Route) -> Form | None:
        if form == "uuid" and not self.catalog.has_uuid_type:
            raise self._mistake((*route, "type"), 'SQLite has no such type; use "text" or "hex"')
        return form

    def _add_reference(self, table: Table, column: Column, of: Reference, route: Route) -> None:
        key, shared = self.keys[of.family], bool(of.where or of.prefix)
        # Other rows hold something else, or the application treats these IDs as text already.
        is_text = shared or (key.form == "uuid" and column.kind == "text" != key.column.kind)
        form = self._checked(of.type, route) or ("text" if is_text else key.form)
        if of.prefix and (column.array or form == "uuid"):
            raise self._mistake((*route, "prefix"), "an array or a `uuid` cannot have one")
        if self.reshapes:
            table, column = self.catalog.origin(table, column)
        kind: Literal["historical", "mandatory"] = "historical" if of.historical else "mandatory"
        link = Link(table, column, of.family, kind, of.where, of.prefix, form)
        for other in self.links_of(table, column):
            if other.condition == link.condition and other.family == link.family:
                return
            if other.condition == link.condition or not (other.condition and link.condition):
                cause = (
                    f"{link} holds IDs of {other.family} already; give each entry its own `where`"
                )
                raise self._mistake((*route, "column"), cause)
        self.links.append(link)
        self.conditions += [(table, of.where, route)] if of.where else []

    def _add_serialized(self, table: Table, column: Column, of: Serialized, route: Route) -> None:
        # Only this format reads numbers.
        kind = "json" if self.integers and of.format != "eventql" else of.format
        for _, row_id in self._find((table.name,), of.row_id, route, column_field="row_id"):
            known = [
                each for each in self.serialized if (each.table, each.column) == (table, column)
            ]
            if not known:
                known = [SerializedColumn(table, column, row_id, kind, self.profile.family_of_key)]
                self.serialized += known
            if of.key and known[0].keys.setdefault(of.key, of.family) != of.family:
                raise self._mistake((*route, "key"), "another entry gives it to another family")

    def _find(
        self,
        tables: tuple[str, ...],
        name: str,
        route: Route,
        table_field: str = "tables",
        column_field: str = "column",
    ) -> list[tuple[Table, Column]]:
        found = []
        for each in tables:
            if (table := self.catalog.table(each)) and (column := self.catalog.column(table, name)):
                found.append((table, column))
            elif not self.profile.skip_missing:
                place = self.profile.place(*route, column_field if table else table_field)
                raise Refused(
                    f"the profile names {each}.{name} at {place}, and the database does not have "
                    "it. Correct the profile, or check that this is the right database."
                )
        return found

    def require_sound(self, store: Store) -> None:
        """What only a database that is about to be converted can say of the profile."""
        for table, where, route in self.conditions if self.profile.text else ():
            if cause := store.problem_with(f"SELECT 1 FROM {table.sql} WHERE ({where})"):
                raise self._mistake((*route, "where"), cause)
        for name, family in self.profile.families.items():
            if family.keep_old and self.catalog.column(self.keys[name].table, family.keep_old):
                cause = "the table has such a column already; choose another name"
                raise self._mistake(("families", name, "keep_old"), cause)

    def links_of(self, table: Table, column: Column) -> list[Link]:
        if self.reshapes:
            table, column = self.catalog.origin(table, column)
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
                        self.links += [self._inherited(link, key, column) for link in parents]

    def _inherited(self, link: Link, key: ForeignKey, column: Column) -> Link:
        link = inherited(link, key, column)
        if not self.reshapes:
            return link
        # A type is the same in every partition, even if only some of them declare the key.
        table, column = self.catalog.origin(key.child, column)
        return replace(link, table=table, column=column)

    def is_vouched_for(self, link: Link) -> bool:
        """Whether a foreign key proves that each of its values is in the family's table."""
        key = self.keys[link.family]
        return not link.condition and any(
            each.enforced
            and (each.child, each.parent) == (link.table, key.table)
            and each.pairs == ((link.column, key.column),)
            and link.table not in self.catalog.parents.values()
            for each in self.catalog.foreign_keys
        )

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
            fits = column.holds_text and (column.max_length or needed) >= needed
            if not (fits or self.reshapes):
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
