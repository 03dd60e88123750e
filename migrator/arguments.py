"""The command line of `xolo-migrate` and `manage.py migrate_uuid`. Flags take one dash or two."""

from argparse import ArgumentParser
from configparser import ConfigParser
from pathlib import Path
from typing import Any

DESCRIPTION = (
    "Convert a database's identifiers to UUIDs, offline. The database is the one in "
    "XOLO_STORAGE_DATABASE_DSN, or a tenant's."
)


def boolean(text: str) -> bool:
    if text.lower() not in ConfigParser.BOOLEAN_STATES:
        raise ValueError(text)
    return ConfigParser.BOOLEAN_STATES[text.lower()]


def flag(parser: ArgumentParser, name: str, summary: str, **options: Any) -> None:
    parser.add_argument(f"-{name}", f"--{name}", help=summary, **options)


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)

    def action(name: str, summary: str) -> ArgumentParser:
        added = actions.add_parser(
            name, help=summary, description=summary, add_help=False, allow_abbrev=False
        )
        added.add_argument("-h", "-help", "--help", action="help", help="show this and exit")
        flag(added, "tenant", "a tenant's database, in place of the DSN", metavar="SLUG")
        flag(added, "profile", "in place of the built-in profile", metavar="FILE", type=Path)
        flag(added, "json", "print one JSON document, for an error too", action="store_true")
        flag(
            added,
            "writers-stopped",
            "every server and worker is stopped, and there is a backup; for `apply` and `revert`",
            nargs="?",
            const=True,
            type=boolean,
            metavar="true",
        )
        return added

    discover = action("discover", "Write a profile for these tables' keys. Changes nothing.")
    flag(discover, "table", "repeat it for more", metavar="NAME", action="append", required=True)
    flag(discover, "out", "the new file", metavar="FILE", type=Path, required=True)

    diagnose = action("diagnose", "Report what would block the conversion. Changes nothing.")
    flag(diagnose, "plan", "check this plan", metavar="FILE", type=Path)

    plan = action("plan", "Save a mapping, and draft overrides beside it. Changes nothing.")
    flag(plan, "out", "the new file", metavar="FILE", type=Path, required=True)

    apply = action("apply", "Convert the database, in one transaction.")
    flag(apply, "plan", "apply this plan, and not a new one", metavar="FILE", type=Path)
    flag(apply, "dry-run", "do everything, then roll back", action="store_true")

    revert = action("revert", "Undo the latest conversion, in one transaction.")
    flag(revert, "plan", "refuse unless it is this plan's", metavar="FILE", type=Path)
    flag(revert, "dry-run", "do everything, then roll back", action="store_true")

    export = action("export", "Print the applied mapping as CSV.")
    flag(export, "plan", "print this plan's mapping instead", metavar="FILE", type=Path)
    flag(export, "verbatim", "do not escape IDs that look like formulas", action="store_true")

    action("startup", "Migrate the store or check its history, as XOLO_STORAGE_AUTO_MIGRATE says.")
