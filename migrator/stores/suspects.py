"""Reading SQL that no engine checks for types, for signs that it takes an ID for a number."""

import re

NOISE = re.compile(r"--[^\n]*|/\*.*?\*/|[\"`\[\]]", re.DOTALL)
INTEGER = r"(?:(?:big|small)?int(?:eger|[248])?|numeric|decimal)\b"
TEXT = r"(?:text|varchar|character|char)\b"


def mentions(sql: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", NOISE.sub("", sql), re.IGNORECASE))


def declares(sql: str, kind: str) -> bool:
    pattern = TEXT if kind == "text" else INTEGER
    return bool(re.search(rf"\b{pattern}", NOISE.sub("", sql), re.IGNORECASE))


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
