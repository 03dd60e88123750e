"""IDs under declared keys of any JSON document, as numbers or strings, and nowhere else."""

import re
from collections.abc import Iterator, Mapping

from migrator.core.mapping import Retired, is_uuid
from migrator.core.serialized.documents import STRING, require_json, unquote
from migrator.core.serialized.edits import Examined, json_string

# The key of the document itself, for a column that holds one ID or a list of them.
ROOT = "$"
TOKEN = re.compile(rf"({STRING}|-?\d[\d.eE+-]*+)(\s*+:)?|[{{}}]")
is_integer = re.compile(r"-?(0|[1-9][0-9]*)").fullmatch


def scalars(text: str) -> Iterator[tuple[str, str, re.Match[str]]]:
    """Each string or number of a valid document, after its parent's key and its own.

    An array's items have the array's key.
    """
    keys = ["", ROOT]
    for token in TOKEN.finditer(text):
        if token.lastindex == 2:
            keys[-1] = unquote(token[1])
        elif token.lastindex:
            yield keys[-2], keys[-1], token
        elif token[0] == "{":
            keys.append("")
        else:
            keys.pop()


def value_of(literal: str) -> str:
    return unquote(literal) if literal[0] == '"' else literal


class Keyed:
    def __init__(self, retired: Retired, keys: Mapping[str, str], numbers: dict[str, bool]) -> None:
        """`numbers` says which keys' IDs are numbers. A conversion fills it in for its revert."""
        self.retired, self.families, self.numbers = retired, keys, numbers
        self._signs = {"\\", *(key.rpartition(".")[2] for key in keys), *keys}
        self._signs |= {""} if ROOT in keys else set()

    def shortcut(self, text: str) -> str | None:
        return None if any(sign in text for sign in self._signs) else text

    def examine(self, text: str) -> Examined:
        require_json(text)
        found, retired = Examined(text, spell=str), self.retired
        for parent, key, token in scalars(text):
            key = path if (path := f"{parent}.{key}") in self.families else key
            if not (family := self.families.get(key)):
                continue
            old, is_number = value_of(token[1]), token[1][0] != '"'
            if not (new := retired.by_family[family].get(old)):
                if old and not retired.backwards and not is_uuid(old):
                    found.unknown.append((key, old))
                continue
            if retired.backwards:
                is_number = self.numbers.get(key, family in retired.integers)
                literal = new if is_number and is_integer(new) else json_string(new)
            else:
                found.mixed |= self.numbers.setdefault(key, is_number) != is_number
                literal = f'"{new}"'
            found.edits.append((*token.span(1), literal))
            found.recognised.append((key, old))
        return found
