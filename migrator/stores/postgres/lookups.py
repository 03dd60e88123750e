"""Finding a row's new value from within ALTER TABLE, whose expressions can have no subquery."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import count

from migrator.stores.base import Targets
from migrator.stores.catalog import Link, Table, literal
from migrator.stores.change import by_subquery, target
from migrator.stores.postgres.catalog import TREE, Session, names
from migrator.stores.postgres.rewrite import TARGETS, load_targets

# The server holds the arrays once for each partition, at about 40 bytes for each ID.
MAX_IDS_IN_ARRAYS = 8_000_000
MAX_SPREAD = 3
# A passing column, for the place that a row had when its new values were worked out.
PIN = "uuid_recovery_place"
GAP = "00000000-0000-0000-0000-000000000000"
CANONICAL = re.compile(r"[0-9a-f-]{36}").fullmatch
FUNCTIONS = f"""
    CREATE FUNCTION pg_temp.xolo_target(text, text) RETURNS text STABLE STRICT LANGUAGE plpgsql AS
    'BEGIN RETURN (SELECT xolo_new FROM {TARGETS} WHERE xolo_family = $1 AND xolo_old = $2); END';
    CREATE FUNCTION pg_temp.xolo_targets(text, text[]) RETURNS text[] STABLE STRICT LANGUAGE sql AS
    'SELECT ARRAY(SELECT coalesce(pg_temp.xolo_target($1, id), id)
                  FROM unnest($2) WITH ORDINALITY AS ids (id, place) ORDER BY place)'"""


class Lookups:
    def __init__(self, session: Session, targets: Targets, pinned: Collection[Table]) -> None:
        self.session, self.targets, self.pinned = session, targets, pinned
        self._loaded: set[str] = set()
        # For each mapping, an expression of the old value, `$1`.
        self._arrays: dict[str, str] = {}
        self._numbers = count()

    def _name(self) -> str:
        return f"pg_temp.uuid_recovery_lookup_{next(self._numbers)}"

    def load(self, links: Collection[Link]) -> None:
        missing = {link.mapping for link in links} - self._loaded
        if missing or not self._loaded:
            load_targets(self.session, {name: self.targets[name] for name in missing})
            if not self._loaded:
                self.session.execute(FUNCTIONS)
        self._loaded |= {"", *missing}

    def by_index(self, link: Link) -> str:
        """As text, or NULL for a value that stays."""
        self.load([link])
        mapping, column = literal(link.mapping), link.column.sql
        if link.column.array:
            return f"pg_temp.xolo_targets({mapping}, {column}::text[])::text"
        return f'pg_temp.xolo_target({mapping}, {column}::text COLLATE "default")'

    def staged(self, table: Table, staging: str) -> str:
        function = self._name()
        [(kind,)] = self.session.execute(
            "SELECT atttypid::regtype::text FROM pg_attribute "
            "WHERE attrelid = $1::text::regclass AND attname = 'xolo_row'",
            [staging],
        )
        self.session.execute(
            f"""CREATE INDEX ON {staging} (xolo_row); ANALYZE {staging} (xolo_row);
                CREATE FUNCTION {function}({kind}) RETURNS text STABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN (SELECT xolo_new FROM {staging} WHERE xolo_row = $1); END'"""
        )
        # The expression is read again for each partition, under that one's name.
        locator = table.locator.replace(f"{table.sql}.", "")
        return f"{function}({locator.replace('ctid', PIN) if table in self.pinned else locator})"

    def conditional(self, link: Link) -> str:
        """Worked out now, while everything that the condition reads is as it was."""
        self.load([link])
        staging, table = self._name(), link.table
        new = self.by_index(link) if link.column.array else target(link, TARGETS, by_subquery)
        self.session.execute(
            f"CREATE TABLE {staging} (xolo_row, xolo_new) AS SELECT {table.locator}, {new} "
            f"FROM {table.sql} WHERE {link.condition}"
        )
        return self.staged(table, staging)

    def by_array(self, link: Link) -> str | None:
        """From an integer to a `uuid` or back, ten times faster than by index, where it fits."""
        ids, column = self.targets[link.mapping], link.column
        [(copies,)] = self.session.execute(f"{TREE} SELECT count(*) FROM tree", names([link.table]))
        if not ids or column.array or len(ids) * copies > MAX_IDS_IN_ARRAYS:
            return None
        if link.mapping not in self._arrays:
            build = self._from_integers if column.kind == "integer" else self._from_uuids
            self._arrays[link.mapping] = build(ids)
        return self._arrays[link.mapping].replace("$1", column.sql) or None

    def _from_integers(self, ids: Mapping[str, str]) -> str:
        try:
            numbers = list(map(int, ids))
        except ValueError:
            return ""
        first = min(numbers)
        if (span := max(numbers) - first + 1) > MAX_SPREAD * len(ids):
            olds = sorted(ids, key=int)
            return self._bisection("bigint", olds, "uuid", map(ids.__getitem__, olds))
        # A sequence's keys are close enough to be the subscripts. A NULL would slow those down.
        slots = [GAP] * span
        for number, new in zip(numbers, ids.values(), strict=True):
            slots[number - first] = new
        return f"nullif({self._constant('uuid', slots)}[$1::bigint - ({first}) + 1], '{GAP}')"

    def _from_uuids(self, ids: Mapping[str, str]) -> str:
        olds = sorted(filter(CANONICAL, ids))
        return self._bisection("uuid", olds, "bigint", map(ids.__getitem__, olds))

    def _bisection(self, old_type: str, olds: list[str], new_type: str, news: Iterable[str]) -> str:
        keys, values = self._constant(old_type, olds), self._constant(new_type, news)
        place = f"width_bucket($1::{old_type}, {keys})"
        return f"CASE WHEN {keys}[{place}] = $1::{old_type} THEN {values}[{place}] END"

    def _constant(self, kind: str, values: Iterable[str]) -> str:
        """The planner calls an immutable function once, and keeps its array in memory."""
        name = self._name()
        self.session.execute(
            f"""CREATE TABLE {name} (items {kind}[]);
                ALTER TABLE {name} ALTER items SET STORAGE EXTERNAL;
                CREATE FUNCTION {name}() RETURNS {kind}[] IMMUTABLE LANGUAGE sql
                AS 'SELECT items FROM {name}'"""
        )
        self.session.execute(f"INSERT INTO {name} VALUES ($1)", [f"{{{','.join(values)}}}"])
        return f"({name}())"
