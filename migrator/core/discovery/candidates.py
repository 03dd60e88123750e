"""References that no constraint declares. Each is proposed with its evidence, and never assumed."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from msgspec.structs import replace

from migrator.core.discovery.naming import (
    ANYTHING,
    TYPE_WORDS,
    Likely,
    names_table,
    nouns,
    stem,
    words,
)
from migrator.core.findings import quote
from migrator.core.inventory import Inventory
from migrator.core.serialized.documents import require_json
from migrator.core.serialized.keyed import ROOT, is_integer, scalars, value_of
from migrator.core.serialized.scan import is_utf8
from migrator.core.tally import tally
from migrator.errors import Unparsable
from migrator.profiles import Reference, Serialized
from migrator.stores.base import Store
from migrator.stores.catalog import Column, Link, Table, literal

SAMPLE_ROWS = 5000
MAX_TYPES = 200
# A text ID this long is no coincidence, whatever the name that it is under.
DISTINCTIVE = 8
OTHER_NUMBERS = ("numeric", "real", "double precision")


class Sampler:
    def __init__(self, store: Store, inventory: Inventory) -> None:
        self.store, self.inventory, self.catalog = store, inventory, inventory.catalog
        self.references: list[Reference] = []
        self.serialized: list[Serialized] = []
        self.unread: list[str] = []
        self.ids = {
            name: {value for value, _ in tally(store, key)} - {""}
            for name, key in inventory.keys.items()
        }
        self.likely = {
            name: cache(
                Likely(name, [each.column.name for each in inventory.links if each.family == name])
            )
            for name in inventory.keys
        }
        self._declared = {
            self.catalog.origin(key.child, column): (key.parent, target)
            for key in self.catalog.foreign_keys
            for column, target in key.pairs
        }

    def examine(self, table: Table) -> None:
        if not table.readable:
            self.unread.append(table.name)
            return
        if table.name == self.inventory.profile.checkpoint_table:
            return
        columns = [
            each
            for each in table.columns.values()
            if self.catalog.origin(table, each)[0] is table
            and (table, each) not in self._declared
            and not (each.generated or self.inventory.links_of(table, each))
            # On SQLite, a column of any type may hold anything.
            and (
                each.kind in ("integer", "text", "json")
                or each.type in OTHER_NUMBERS
                or not self.catalog.has_uuid_type
            )
        ]
        texts = self._texts(table, [each for each in columns if each.kind != "integer"])
        for column in columns:
            sample = texts.get(column, set())
            is_json = column.kind == "json" or any(text[:1] in "{[" for text in sample if text)
            if is_json and not column.array:
                self._examine_json(table, column, sample)
            if column.kind != "json":
                self._examine_column(table, column, sample)

    def _texts(self, table: Table, columns: list[Column]) -> dict[Column, set[str]]:
        """From rows spread over the whole table."""
        if not columns:
            return {}
        spread = self.store.one_in.format(self.store.count(table) // SAMPLE_ROWS + 1)
        query = f"SELECT {', '.join(each.text for each in columns)} FROM {table.sql} WHERE {spread}"
        found: dict[Column, set[str]] = defaultdict(set)
        for page in self.store.pages(query):
            for column, values in zip(columns, zip(*page, strict=True), strict=True):
                found[column].update(filter(None, values))
        return found

    def _values(self, table: Table, column: Column, where: str = "", limit: int = 0) -> set[str]:
        held = Link(table, column, "", "historical", where).values
        query = f"SELECT DISTINCT CAST(value AS text) FROM {held} WHERE value IS NOT NULL"
        rows = self.store.rows(f"{query} LIMIT {limit or SAMPLE_ROWS}")
        return {value for (value,) in rows if value and is_utf8(value)}

    def _evidence(self, family: str, values: set[str]) -> str:
        if not values:
            return "it holds no value yet"
        matching = sorted(values & self.ids[family])
        examples = f", such as {', '.join(map(quote, matching[:3]))}" if matching else ""
        return f"{len(matching)} of {len(values)} sampled values are IDs of {family}{examples}"

    def _is_distinctive(self, family: str, values: Iterable[str]) -> bool:
        ids = self.ids[family]
        return any(v in ids and len(v) >= DISTINCTIVE and not is_integer(v) for v in values)

    def _propose(self, link: Link, reason: str, values: set[str]) -> None:
        self.references.append(
            Reference(
                (link.table.name,),
                link.column.name,
                link.family,
                link.where,
                # Nothing deletes such a row along with the one that it points at.
                historical=bool(link.where or values - self.ids[link.family]),
                decision="undecided",
                evidence=f"{reason}: {self._evidence(link.family, values)}",
            )
        )

    def _examine_column(self, table: Table, column: Column, sample: set[str]) -> None:
        if self._examine_pair(table, column):
            return
        for family, likely in self.likely.items():
            named = likely(column.name) or (
                family == table.name and stem(column.name) == ("parent",)
            )
            if not (named or column.array or self._is_distinctive(family, sample)):
                continue
            values = self._values(table, column) | (set() if column.array else sample)
            link = Link(table, column, family, "historical")
            if named and (not values or values & self.ids[family]):
                self._propose(link, "its name", values)
            elif self._is_distinctive(family, values):
                self._propose(link, "its values", values)

    def _type_column(self, table: Table, column: Column) -> Column | None:
        if not (start := stem(column.name)) or column.array or table.primary_key == (column.name,):
            return None
        for other in table.columns.values():
            name = stem(other.name) if (table, other) in self._declared else words(other.name)
            is_typed = name[:-1] == start and name[-1] in TYPE_WORDS
            if other != column and (is_typed or (name == start and other.kind == "text")):
                return other
        # As `table_name` beside `record_id`, or Django's `content_type_id` beside `object_id`. A
        # table may have several pairs, and then each has a prefix of its own.
        ranks: dict[Column, tuple[int, bool, int]] = {}
        for other in table.columns.values():
            parent, _ = self._declared.get((table, other), (table, other))
            is_django = parent.name.endswith("django_content_type") and parent is not table
            name = words(other.name)
            shared = len(set(start) & set(name))
            is_type = is_django or (other.kind == "text" and not TYPE_WORDS.isdisjoint(name))
            if other != column and is_type and (start[-1] in ANYTHING or (is_django and shared)):
                ranks[other] = shared, is_django, -len(name)
        return max(ranks, key=ranks.__getitem__, default=None)

    def _types(self, table: Table, column: Column) -> dict[str, str]:
        """Each value of a type column, with the name that it stands for."""
        values = self._values(table, column, limit=MAX_TYPES + 1)
        if len(values) > MAX_TYPES:
            return {}
        labels = {value: value for value in values}
        parent, key = self._declared.get((table, column), (None, column))
        if parent and parent.readable:
            texts = [each.text for each in parent.columns.values() if each.kind == "text"]
            query = f"SELECT {', '.join([key.text, *texts[:2]])} FROM {parent.sql}"
            for value, *parts in self.store.rows(f"{query} LIMIT {SAMPLE_ROWS}"):
                if value in labels and any(parts):
                    labels[value] = ".".join(filter(None, parts))
        return labels

    def _examine_pair(self, table: Table, column: Column) -> bool:
        """Whether it is the ID of a type-and-ID pair."""
        if not (kind := self._type_column(table, column)):
            return False
        types = self._types(table, kind)
        known = {
            value
            for value, label in types.items()
            if any(names_table(label, other) for other in self.catalog.tables)
        }
        # `order_id` beside `order_type` is no pair, and `country_id` beside `country` even less.
        if not known and (
            words(kind.name) == stem(column.name)
            or any(likely(column.name) for likely in self.likely.values())
            or any(names_table("_".join(stem(column.name)), each) for each in self.catalog.tables)
        ):
            return False
        # `customer_type` may be a kind of customer that happens to have a table too.
        namesakes = [name for name in self.ids if names_table("_".join(stem(column.name)), name)]
        for value, label in [*sorted(types.items()), ("", "")] if types else ():
            is_number = kind.kind == "integer" and is_integer(value)
            where = f"{kind.sql} = {value if is_number else literal(value)}"
            where = where if value else f"coalesce({kind.text}, '') = ''"
            named = [family for family in self.ids if names_table(label, family)]
            if value in known and not (named or namesakes):
                continue
            values = self._values(table, column, where)
            # A type that names no table may be anything, so only the values can rule it out.
            fitting = [
                name
                for name, ids in self.ids.items()
                if len(values & ids) * 2 > (0 if name in namesakes else len(values))
                or self._is_distinctive(name, values)
            ]
            for family in named or fitting:
                link = Link(table, column, family, "historical", where)
                self._propose(link, f"its type, in {kind.name}, is {quote(label)}", values)
        return bool(types)

    def _examine_json(self, table: Table, column: Column, sample: set[str]) -> None:
        documents = set(sample)
        # A key that few rows have would escape the sample.
        for noun in {min(nouns(family), key=lambda n: (len(n), n)) for family in self.ids}:
            pattern = literal(f"%{noun.removesuffix('y')}%")
            where = f"lower({column.text}) LIKE {pattern}"
            query = f"SELECT {column.text} FROM {table.sql} WHERE {where} LIMIT {SAMPLE_ROWS}"
            documents.update(text for page in self.store.pages(query) for (text,) in page)
        held: dict[tuple[str, str], set[str]] = defaultdict(set)
        for text in documents:
            try:
                require_json(text)
            except Unparsable:
                continue
            for parent, key, token in scalars(text):
                if key.lower() in ("id", "ids", "pk"):
                    owner = column.name if parent == ROOT else parent
                    held[f"{parent}.{key}", f"{owner}_id"].add(value_of(token[1]))
                else:
                    held[key, column.name if key == ROOT else key].add(value_of(token[1]))
        row_id = (*table.primary_key, *table.columns)[0]
        for (key, name), values in sorted(held.items()):
            for family, likely in self.likely.items():
                named = likely(name) and values & self.ids[family]
                if key and is_utf8(key) and (named or self._is_distinctive(family, values)):
                    evidence = f"a key in JSON: {self._evidence(family, values)}"
                    entry = Serialized((table.name,), column.name, "json", row_id, key, family)
                    self.serialized.append(replace(entry, decision="undecided", evidence=evidence))
