"""Which line of a TOML text a key is on. The standard parser does not say."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from typing import Any

# Keys and positions in arrays, from the top of the document.
Route = tuple[str | int, ...]

TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[\[\]{}\n]""",
    re.DOTALL,
)


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Each header or assignment of a valid document, with its first line."""
    depth, start, line = 0, 0, 1
    for token in TOKEN.finditer(text := f"{text}\n"):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "\n" and not depth:
            statement = text[start : token.end()]
            yield line, statement
            start, line = token.end(), line + statement.count("\n")


def routes(value: Any, route: Route) -> Iterator[Route]:
    yield route
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from routes(inner, (*route, key))


def index(text: str) -> dict[Route, int]:
    lines: dict[Route, int] = {}
    lengths: Counter[Route] = Counter()
    table: Route = ()
    for line, statement in statements(text):
        parsed: Any = tomllib.loads(statement)
        if statement.lstrip().startswith("["):
            table = ()
            while parsed and isinstance(parsed, dict):
                [(key, parsed)] = parsed.items()
                table = (*table, key)
                lines.setdefault(table, line)
                lengths[table] += isinstance(parsed, list)
                if lengths[table]:
                    table = (*table, lengths[table] - 1)
            lines[table] = line
            continue
        position = 0
        for route in routes(parsed, table):
            # Within a value of several lines, keys come in the order of the text.
            if route != table and isinstance(key := route[-1], str):
                found = re.compile(rf"{re.escape(key)}[\"']?\s*[=.]").search(statement, position)
                line += statement.count("\n", position, found.start()) if found else 0
                position = found.start() if found else position
            lines.setdefault(route, line)
    return lines


def place(lines: dict[Route, int], route: Route) -> str:
    """A key that is not written is placed at the table that lacks it."""
    name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in route)
    line = next((lines[route[:n]] for n in range(len(route), 0, -1) if route[:n] in lines), 1)
    return f"line {line}, `{name[1:]}`" if route else f"line {line}"
