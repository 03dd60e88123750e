"""Issues and notices, in the report's line formats, in memory that does not grow with them."""

import sqlite3
from dataclasses import dataclass, field
from typing import Any

from migrator.core.plan import Override, Plan
from migrator.errors import MigratorError
from tenancy.engines.verification import some

EXAMPLES = 5
MAX_LINES = 1000
BATCH = 5000
ESCAPES = dict(zip('"\\\a\b\f\n\r\t\v', '"\\abfnrtv', strict=True))


def escape(character: str) -> str:
    code = ord(character)
    if character in ESCAPES:
        return "\\" + ESCAPES[character]
    if character.isprintable():
        return character
    if code < 0x80:
        return f"\\x{code:02x}"
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def quote(value: str) -> str:
    return '"' + "".join(map(escape, value)) + '"'


def one_line(text: str) -> str:
    return "".join(each if each.isprintable() else escape(each) for each in text)


class Groups:
    """Distinct values by heading. They go to a temporary file: every event may add one."""

    def __init__(self) -> None:
        self._waiting: set[tuple[str, bytes, str | None]] = set()
        self._file = sqlite3.connect("")
        self._file.execute("CREATE TABLE seen (heading, value, target, UNIQUE (heading, value))")

    def add(self, category: str, location: str, value: str, target: str | None = None) -> None:
        raw = value.encode(errors="surrogatepass")
        self._waiting.add((f"{category}: {location}", raw, target and quote(target)))
        if len(self._waiting) >= BATCH:
            self._flush()

    def _flush(self) -> None:
        try:
            self._file.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?)", self._waiting)
        except sqlite3.OperationalError as error:
            raise MigratorError(
                f"cannot keep the diagnostics in a temporary file: {error}. Make room, or set "
                "TMPDIR to a folder that has some."
            ) from error
        self._waiting.clear()

    def _line(self, heading: str, count: int) -> str:
        first = self._file.execute(
            "SELECT value, target FROM seen WHERE heading = ? ORDER BY value LIMIT ?",
            [heading, EXAMPLES],
        )
        examples = ", ".join(
            quote(value.decode(errors="surrogatepass"))
            + ("" if target is None else " -> " + (target or '""'))
            for value, target in first
        )
        omitted = f"; {count - EXAMPLES} omitted" if count > EXAMPLES else ""
        return f"{heading}: {count} distinct values; examples: {examples}{omitted}"

    def lines(self) -> list[str]:
        self._flush()
        groups = self._file.execute("SELECT heading, count(*) FROM seen GROUP BY 1 ORDER BY 1")
        lines = [self._line(*group) for group in groups.fetchmany(MAX_LINES)]
        if more := sum(1 for _ in groups):
            lines.append(f"too many groups: {more} more are not listed")
        return lines

    def close(self) -> None:
        self._file.close()


@dataclass
class Report:
    artifact_sha256: str
    counts: dict[str, int]
    issues: list[str] = field(default_factory=list)
    applied: bool = False
    notices: list[str] = field(default_factory=list)
    # For the rows that block: `before` as stored, `after` with all that could be rewritten.
    drafts: list[Override] = field(default_factory=list)

    def as_dict(self) -> dict[str, Any]:
        return {
            "artifact_sha256": self.artifact_sha256,
            "counts": self.counts,
            "issues": self.issues,
            "applied": self.applied,
        } | ({"notices": self.notices} if self.notices else {})


class Blocked(MigratorError):
    code = "MIGRATOR_BLOCKED"

    def __init__(self, plan: Plan, report: Report) -> None:
        super().__init__(
            f"nothing was changed, because of these issues: {some(report.issues, 3, ' | ')}. Keep "
            "the writers stopped; make a plan, resolve its issues, diagnose it, and apply it."
        )
        self.plan, self.report = plan, report


class Findings:
    def __init__(self) -> None:
        self.issues, self.notices = Groups(), Groups()
        self.issue_lines: list[str] = []
        self.notice_lines: list[str] = []
        self._row_lines: list[str] = []
        self._unlisted = 0
        self._drafts: list[Override] = []

    @property
    def rows_are_blocked(self) -> bool:
        return bool(self._row_lines)

    def block_row(self, lines: list[str], draft: Override | None = None) -> None:
        room = MAX_LINES - len(self._row_lines)
        if draft and room:
            self._drafts.append(draft)
        self._row_lines += map(one_line, lines[:room])
        self._unlisted += len(lines[room:])

    def report(self, digest: str, counts: dict[str, int]) -> Report:
        issues = [*self.issues.lines(), *self.issue_lines, *self._row_lines]
        if self._unlisted:
            issues.append(
                f"too many problems: {self._unlisted + MAX_LINES} in serialized values, of which "
                f"{self._unlisted} are not listed; resolve these and diagnose again"
            )
        notices = [*self.notices.lines(), *self.notice_lines]
        return Report(digest, counts, sorted(issues), False, sorted(notices), self._drafts)

    def close(self) -> None:
        self.issues.close()
        self.notices.close()
