"""IDs inside alert queries."""

import re
from functools import cache

from migrator.core.findings import quote
from migrator.core.mapping import Retired
from migrator.core.serialized import eventql
from migrator.core.serialized.edits import Examined

# What could make a pattern match a whole text, yet not that text as one line among others.
TIED_TO_WHOLE_TEXT = re.compile(r"\\[Az]|\(\?\w*-")


class Queries:
    def __init__(self, retired: Retired) -> None:
        self.retired = retired
        self._as_lines = cache(self._join)
        self._first_affected = cache(self._compare)

    def shortcut(self, text: str) -> None:
        """Every query is parsed."""

    def _spelled_out(self, pattern: str, family: str) -> list[str]:
        return [
            old for old in self.retired.found_in(pattern) if old in self.retired.by_family[family]
        ]

    def _join(self, family: str) -> bytes:
        return "\n".join(map("\n".join, self.retired.by_family[family].items())).encode()

    def _compare(self, pattern: str, family: str) -> str | None:
        """An ID that the pattern matches either before the conversion or after it, not both."""
        # One search rules out the patterns that match no ID, however many IDs there are.
        if not TIED_TO_WHOLE_TEXT.search(pattern) and not eventql.compiled(f"(?m){pattern}").search(
            self._as_lines(family)
        ):
            return None
        search = eventql.compiled(pattern).search
        for old, new in self.retired.by_family[family].items():
            if (search(old.encode()) is None) != (search(new.encode()) is None):
                return old
        return None

    def examine(self, text: str) -> Examined:
        found = Examined(text, eventql.literal)
        for test in eventql.parse(text):
            if not (family := self.retired.family_of_key.get(test.name)):
                continue
            if not test.is_regexp:
                if target := self.retired.by_family[family].get(test.value):
                    found.edits.append((*test.span, target))
                    found.recognised.append((test.name, test.value))
            elif spelled := self._spelled_out(test.value, family):
                for old in spelled:
                    found.problems.append(f"regexp on {test.name} contains legacy ID {quote(old)}")
                    found.recognised.append((test.name, old))
            elif affected := self._first_affected(test.value, family):
                found.problems.append(
                    f"regexp on {test.name} matches different IDs after the conversion: "
                    f"{quote(test.value)} treats {quote(affected)} and its UUID differently"
                )
        return found
