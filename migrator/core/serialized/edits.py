"""What examining one stored text found."""

from dataclasses import dataclass, field

MAX_DEPTH = 256


@dataclass
class Examined:
    text: str
    # The span of each quoted ID, and its UUID. Every other character stays as stored.
    edits: list[tuple[int, int, str]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # Keys and values: retired IDs under a recognised key, and mentions of them under any other.
    recognised: list[tuple[str, str]] = field(default_factory=list)
    unmapped: list[tuple[str, str]] = field(default_factory=list)

    def rewritten(self) -> str:
        pieces, position = [], 0
        for start, end, target in self.edits:
            pieces += [self.text[position:start], f'"{target}"']
            position = end
        return "".join([*pieces, self.text[position:]])
