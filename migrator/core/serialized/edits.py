"""What examining one stored text found."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

MAX_DEPTH = 256


def json_string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


@dataclass
class Examined:
    text: str
    # Writes an edit's ID as a literal.
    spell: Callable[[str], str] = json_string
    # The span of each quoted ID, and its UUID. Every other character stays as stored.
    edits: list[tuple[int, int, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Keys and values: retired IDs under a recognised key, and mentions of them under any other.
    recognised: list[tuple[str, str]] = field(default_factory=list)
    unmapped: list[tuple[str, str]] = field(default_factory=list)
    # Keys and values: what a declared key holds that is no row's ID.
    unknown: list[tuple[str, str]] = field(default_factory=list)
    # Whether an ID is a string where its key's others are numbers, or the reverse.
    mixed: bool = False

    @property
    def loses_spelling(self) -> bool:
        return self.mixed or any("\\" in self.text[start:end] for start, end, _ in self.edits)

    def rewritten(self) -> str:
        pieces, position = [], 0
        for start, end, target in self.edits:
            pieces += [self.text[position:start], self.spell(target)]
            position = end
        return "".join([*pieces, self.text[position:]])
