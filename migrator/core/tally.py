"""The IDs that a column holds."""

from collections.abc import Iterator
from itertools import chain, filterfalse
from operator import itemgetter

from migrator.core.findings import quote
from migrator.core.history import History
from migrator.core.mapping import Retired, is_hex, is_uuid
from migrator.core.serialized.scan import is_utf8
from migrator.errors import NotVerified, Refused
from migrator.stores.base import Store
from migrator.stores.catalog import Link

# IDs are short, and a round trip for each thousand would take longer than reading them.
PAGE_IDS = 20_000


def tally(store: Store, link: Link) -> Iterator[tuple[str, int]]:
    """Each ID that the link holds, and in how many rows."""
    is_text = link.column.kind not in ("integer", "uuid") or not store.is_typed
    value = store.bytewise.format("value") if is_text else "value"
    groups = f"SELECT {value} AS id, count(*) AS n FROM {link.values} GROUP BY 1"
    query = f"SELECT CAST(id AS text), n FROM ({groups}) AS tally"
    start = len(link.prefix)
    for page in store.pages(query, PAGE_IDS):
        yield from (((value or "")[start:], rows) for value, rows in page)


def count_values(store: Store, link: Link) -> int:
    return int(store.rows(f"SELECT count(value) FROM {link.values}")[0][0])


def stored_ids(store: Store, key: Link) -> dict[str, None]:
    """In their stored order, which is nearly sorted, and so is quick to sort."""
    pages = store.pages(f"SELECT {key.column.text} FROM {key.table.sql}", PAGE_IDS)
    ids = dict.fromkeys(map(itemgetter(0), chain.from_iterable(pages)))
    if "" in ids or None in ids:
        raise Refused(f"{key} is empty in a row. Give that row an ID, on a copy first, and retry.")
    if damaged := [value for value in filterfalse(str.isascii, ids) if not is_utf8(value)]:
        raise Refused(f"{key} holds {quote(damaged[0])}, which is not UTF-8. Repair it and retry.")
    return ids


def count_rows(store: Store, history: History) -> dict[str, int]:
    tables = sorted(history.catalog.tables.items())
    return {name: store.count(table) for name, table in tables if table.readable}


def verify(store: Store, links: list[Link], retired: Retired) -> None:
    for link in links:
        for value, _ in tally(store, link):
            if value in retired.by_family[link.family]:
                problem = f"the retired ID {quote(value)}"
            elif link.kind == "key" and not (is_hex if link.form == "hex" else is_uuid)(value):
                problem = f"{quote(value)}, which is not a UUID"
            else:
                continue
            raise NotVerified(
                f"{link} holds {problem}. If an old binary wrote it, stop that binary, then "
                "correct the value with the mapping from `export`."
            )
