"""Reading SQL that no engine checks for types, for signs that it takes an ID for a number."""

import re
from collections.abc import Collection, Iterator

from migrator.stores.change import Change

NOISE = re.compile(r"--[^\n]*|/\*.*?\*/|[\"`\[\]]", re.DOTALL)
INTEGER = r"(?:(?:big|small)?int(?:eger|[248])?|numeric|decimal)\b"
TEXT = r"(?:text|varchar|character|char)\b"


def mentions(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", NOISE.sub("", sql), re.IGNORECASE))


def declares(sql: str, kind: str) -> bool:
    pattern = TEXT if kind == "text" else INTEGER
    return bool(re.search(rf"\b{pattern}", NOISE.sub("", sql), re.IGNORECASE))


def casts_from_json(kind: str, name: str, sql: str, changes: Collection[Change]) -> Iterator[str]:
    """Such a cast suits any document's type, so it goes wrong only when it meets a UUID."""
    cast = rf"\}}?'(?:::text)?[\s)]*(?:::|AS\s)\s*{INTEGER}"
    for change in changes:
        for column, keys in change.integer_keys.items():
            ends = "|".join(re.escape(key.rpartition(".")[2]) for key in keys)
            pattern = rf"(?<!\w)(?:{ends}){cast}"
            if keys and mentions(sql, column.name) and re.search(pattern, NOISE.sub("", sql), re.I):
                yield takes_for_a_number(kind, name, f"{change.table.name}.{column.name}")


def takes_for_a_number(kind: str, name: str, place: str) -> str:
    return f"{kind}: {name}: it seems to take {place} for a number; review it"


def calculates_with(sql: str, column: str) -> bool:
    """A test of the sign alone does not count: a UUID passes it where it is allowed at all."""
    name = rf"(?<!\w)(?:\w+\.)?{re.escape(column)}(?!\w)"
    uses = [
        rf"{name}\s*(?:[-+*/%]|(?:=|<>|!=|<=?|BETWEEN|IN\s*\()\s*-?\d|>=?\s*[1-9])",
        rf"[-+*/%]\s*{name}",
        rf"\b(?:sum|avg|total|abs|max|min)\s*\(\s*{name}",
        rf"{name}\s*(?:::|\sAS\s)\s*{INTEGER}",
    ]
    return bool(re.search("|".join(uses), NOISE.sub("", sql), re.IGNORECASE))
