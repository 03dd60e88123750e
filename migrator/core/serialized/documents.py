"""IDs inside JSON. A document is never parsed and written back: only an ID's bytes are replaced."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from migrator.core.mapping import Retired
from migrator.core.serialized.edits import MAX_DEPTH, Examined
from migrator.errors import Unparsable
from migrator.profiles import Graph

STRING = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
# In valid JSON, the rest is numbers, literals and white space.
TOKEN = re.compile(rf"({STRING})(\s*+:)?|[\[\]{{}},]")
# An unfinished string runs to the end, so that no quote is scanned twice.
BRACKET = re.compile(rf"{STRING}?|([\[{{])|([\]}}])", re.DOTALL)

check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


def require_shallow(text: str) -> None:
    depth = 0
    for bracket in BRACKET.finditer(text):
        depth += bool(bracket[1]) - bool(bracket[2])
        if depth > MAX_DEPTH:
            raise Unparsable(f"invalid JSON: nested deeper than the limit of {MAX_DEPTH} levels")


def no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def require_json(text: str) -> None:
    if len(text) > MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        require_shallow(text)
    try:
        check_syntax(text)
    except UnicodeError as error:
        raise Unparsable("invalid JSON: not UTF-8 text") from error
    except msgspec.DecodeError:
        # The standard parser has the last word: half a surrogate pair, escaped, is valid JSON.
        try:
            json.loads(text, parse_int=str, parse_constant=no_constant)
        except ValueError as error:
            raise Unparsable(f"invalid JSON: {error}") from error


def unquote(literal: str) -> str:
    return str(json.loads(literal)) if "\\" in literal else literal[1:-1]


@dataclass(slots=True)
class Container:
    # The key that the container itself stands under, through any arrays.
    parent_key: str
    # The key of the member being read. An array's items inherit the array's.
    key: str
    # The item being read, or None in an object.
    index: int | None
    in_topology: bool
    member_in_topology: bool


def strings(text: str, graph: Graph) -> Iterator[tuple[re.Match[str], list[Container]]]:
    """Each string value outside the topology, with the containers around it."""
    inner = Container("", "", None, False, False)
    path = [inner]
    for token in TOKEN.finditer(text):
        if token.lastindex == 2:
            inner.key = unquote(token[1])
            inner.member_in_topology = inner.in_topology or (
                inner.key in graph.topology_keys and inner.parent_key in graph.topology_parents
            )
        elif token.lastindex:
            if not inner.member_in_topology:
                yield token, path
        elif token[0] == ",":
            if inner.index is not None:
                inner.index += 1
        elif token[0] in "[{":
            skipped = inner.member_in_topology
            index = 0 if token[0] == "[" else None
            path.append(inner := Container(inner.key, inner.key, index, skipped, skipped))
        else:
            path.pop()
            inner = path[-1]


def pointer(path: list[Container]) -> str:
    steps = (each.key if each.index is None else str(each.index) for each in path[1:])
    return "".join("/" + step.replace("~", "~0").replace("/", "~1") for step in steps)


class Documents:
    """With `graph`, a retired ID that no rule explains blocks. Without, it raises a notice."""

    def __init__(self, retired: Retired, graph: Graph | None = None) -> None:
        self.retired, self.graph = retired, graph or Graph()
        self.strict = graph is not None
        keys = "|".join(map(re.escape, retired.by_key)) or "(?!)"
        self._split = re.compile(rf'("({keys})"\s*:\s*")([^"]*)').split

    def shortcut(self, text: str) -> str | None:
        """The new text, if it takes no walk to be sure of it. Almost every event is like that."""
        require_json(text)
        # With no escapes, every quote opens or closes a string, and every string is as it reads.
        if "\\" in text or self.retired.needs_escapes:
            return None
        if not self.strict:
            pieces = self._split(text)
            for at in range(2, len(pieces), 4):
                old = pieces[at + 1]
                pieces[at + 1] = self.retired.by_key[pieces[at]].get(old, old)
                pieces[at] = ""
            text = "".join(pieces)
        return None if self.retired.found_in(text) else text

    def examine(self, text: str) -> Examined:
        require_json(text)
        found, retired = Examined(text), self.retired
        for token, path in strings(text, self.graph):
            key, value = path[-1].key, unquote(token[1])
            if key in retired.by_key and value in retired.by_key[key]:
                found.edits.append((*token.span(1), retired.by_key[key][value]))
                found.recognised.append((key, value))
            elif not retired.found_in(value):
                continue
            elif key in self.graph.value_keys and (targets := retired.targets_of(value)):
                if len(targets) == 1:
                    found.edits.append((*token.span(1), targets.pop()))
                else:
                    found.problems.append(f"ambiguous ID at {pointer(path)}")
            elif self.strict:
                found.problems.append(f"opaque legacy reference at {pointer(path)}")
            elif key not in retired.by_key:
                found.unmapped.append((key, value))
        return found
