"""Whoever is following a diagnosis or a conversion. Any method may raise, to stop it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from migrator.core.findings import Report
from migrator.core.plan import Plan


@dataclass
class Outcome:
    result: Literal["converted", "created", "migrated", "unchanged", "reverted"]
    dry_run: bool = False
    plan: Plan | None = None
    report: Report | None = None
    markers: list[str] = field(default_factory=list)
    # How many values changed, by `table.column`.
    changed: dict[str, int] = field(default_factory=dict)
    # The digest of what the checkpoint holds for a revert.
    seal: str = ""

    @property
    def summary(self) -> str:
        columns = f"{sum(self.changed.values()):,} values in {len(self.changed)} columns"
        if self.result == "unchanged":
            return "The database is already converted, so nothing was changed."
        done, rehearsed = {
            "converted": (f"Converted {columns}.", f"convert {columns}"),
            "reverted": (f"Reverted {columns}.", f"revert {columns}"),
            "created": (
                "The database was empty: a new schema was created, and nothing was converted.",
                "create a new schema in this empty database, and convert nothing",
            ),
            "migrated": ("Ran the pending migrations; no ID changed.", "run pending migrations"),
        }[self.result]
        return f"Dry run, rolled back. It would {rehearsed}." if self.dry_run else done

    def as_dict(self) -> dict[str, Any]:
        return {
            "applied": self.dry_run
            if self.result == "reverted"
            else self.result == "unchanged" or not self.dry_run,
            "result": self.result,
            "dry_run": self.dry_run,
            "artifact_sha256": self.plan and self.plan.digest,
            "markers": self.markers,
            "changed": self.changed,
        }


class Observer:
    def step(self, name: str, message: str) -> None:
        pass

    def progress(self, name: str, done: int, total: int) -> None:
        pass

    def notice(self, line: str) -> None:
        pass

    def committing(self, outcome: Outcome) -> None:
        """The last moment at which raising leaves the database as it was."""
