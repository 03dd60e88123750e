"""The conversion done plainly: a diagnosis pass, pages of 1,000, one UPDATE for each reference.

It has the migrator's own connections, settings, query parser and substring finder, and a page
cache that holds the whole SQLite file. What differs is the method.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from migrator.core.history import History
from migrator.core.inventory import Inventory, SerializedColumn
from migrator.core.mapping import Retired, choose_targets
from migrator.core.plan import Plan
from migrator.core.serialized.queries import Queries
from migrator.profiles import Profile, load_profile
from migrator.stores import dsn
from migrator.stores.base import Store
from migrator.stores.catalog import Link
from migrator.stores.change import IDS


class Baseline:
    def __init__(self, store: Store, profile: Profile) -> None:
        self.store, self.graph = store, profile.graph
        self.history = History(store, profile)
        self.inventory = Inventory(profile, self.history.catalog)
        stored = {
            family: [id for (id,) in store.rows(f"SELECT id FROM {key.table.sql}")]
            for family, key in self.inventory.keys.items()
        }
        self.plan = Plan(ids=choose_targets(stored, {}))
        self.retired = Retired(profile, self.plan.ids)
        self.queries = Queries(self.retired)

    def walk(self, value: Any, key: str, parent: str, is_graph: bool) -> Any:
        if isinstance(value, dict):
            topology = self.graph.topology_keys if key in self.graph.topology_parents else ()
            return {
                name: item if name in topology else self.walk(item, name, key, is_graph)
                for name, item in value.items()
            }
        if isinstance(value, list):
            return [self.walk(item, key, parent, is_graph) for item in value]
        if not isinstance(value, str):
            return value
        if key in self.retired.by_key and value in self.retired.by_key[key]:
            return self.retired.by_key[key][value]
        if is_graph and key == "value" and (targets := self.retired.targets_of(value)):
            return targets.pop()
        if self.retired.found_in(value):
            sys.exit("The workload is meant to have no issue and no notice.")
        return value

    def pages(self, source: SerializedColumn) -> Iterator[list[tuple[str, str]]]:
        """The rows that change, with their new text."""
        select, last = f"SELECT id, {source.column.sql} FROM {source.table.sql}", ""
        while page := self.store.rows(f"{select} WHERE id > '{last}' ORDER BY id LIMIT 1000"):
            last, changes = page[-1][0], []
            for row, text in page:
                if source.format == "eventql":
                    changes.append((row, self.queries.examine(text).rewritten()))
                    continue
                old = json.loads(text)
                if (new := self.walk(old, "", "", source.format == "graph")) != old:
                    changes.append((row, json.dumps(new, separators=(",", ":"), sort_keys=True)))
            yield changes

    def matches(self, link: Link) -> str:
        value = link.old_id if link.prefix else link.column.sql
        return (
            f"{link.condition or 'true'} AND xolo_family = '{link.family}' AND xolo_old = {value}"
        )

    def diagnose(self) -> None:
        for link in self.inventory.links:
            if link.kind == "mandatory" and self.store.rows(
                f"SELECT 1 FROM {link.table.sql} WHERE {link.condition or 'true'} "
                f"AND {link.column.sql} <> '' "
                f"AND NOT EXISTS (SELECT 1 FROM {IDS} WHERE {self.matches(link)})"
            ):
                sys.exit(f"{link} has an orphan.")
        for source in self.inventory.serialized:
            for _ in self.pages(source):
                pass

    def rewrite(self) -> None:
        store = self.store
        store.run("CREATE TEMP TABLE page (row_id text PRIMARY KEY, new text)")
        for source in self.inventory.serialized:
            for changes in filter(None, self.pages(source)):
                store.insert("page", ["row_id", "new"], changes)
                bounds = f"id BETWEEN '{changes[0][0]}' AND '{changes[-1][0]}'"
                store.run(
                    f"UPDATE {source.table.sql} SET {source.column.sql} = new FROM page "
                    f"WHERE id = row_id AND {bounds}"
                )
                store.run("TRUNCATE page" if store.engine == "postgres" else "DELETE FROM page")
        for link in reversed(self.inventory.links):
            store.run(
                f"UPDATE {link.table.sql} SET {link.column.sql} = '{link.prefix}' || xolo_new "
                f"FROM {IDS} WHERE {self.matches(link)}"
            )

    def apply(self) -> None:
        store, inventory = self.store, self.inventory
        counts = list(map(store.count, inventory.tables))
        store.load_targets(self.retired.by_family)
        self.diagnose()
        with store.without_foreign_keys(inventory.foreign_keys):
            self.rewrite()
        for link in inventory.links:
            if store.rows(f"SELECT 1 FROM {IDS}, {link.table.sql} WHERE {self.matches(link)}"):
                sys.exit(f"{link} holds a retired ID.")
        if counts != list(map(store.count, inventory.tables)):
            sys.exit("A row count changed.")
        self.history.checkpoints.add(self.plan, None, inventory.links[0].table)
        self.history.write_markers()
        store.commit()


if __name__ == "__main__":
    with closing(dsn.open_store(os.environ[dsn.VARIABLE])) as opened, opened.writing():
        if opened.engine == "sqlite":
            opened.run("PRAGMA cache_size = -1000000")
        Baseline(opened, load_profile()).apply()
