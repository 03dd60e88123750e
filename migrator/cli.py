"""What each command does. With a DSN it needs no Django, no control database and no XOLO_HOME."""

import json
import os
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from typing import Any

from migrator import arguments
from migrator.core import diagnosis
from migrator.core.conversion import Conversion
from migrator.core.discovery import discover
from migrator.core.export import mapping_csv
from migrator.core.findings import Blocked, Report
from migrator.core.observer import Observer, Outcome
from migrator.core.plan import Plan, already_exists, drafts_path, read_plan, save_files, save_plan
from migrator.core.reversal import Reversal
from migrator.errors import MigratorError, Refused
from migrator.profiles import load_profile, read_profile
from migrator.stores import dsn
from migrator.stores.base import Store
from tenancy.errors import Cancelled, XoloError
from tenancy.text import printable, reader_may_leave

AUTO_MIGRATE = "XOLO_STORAGE_AUTO_MIGRATE"
WARNING = (
    "WARNING migrating at start-up. Every older server, replica and worker must be stopped: "
    "rolling upgrades are not supported, and the migration lock does not stop an old binary. "
    f"Set {AUTO_MIGRATE}=false to migrate by hand."
)
PROGRESS_SECONDS = 2
SIGNALS = (signal.SIGINT, signal.SIGTERM)


def say(text: str) -> None:
    # A terminal that has gone away must not stop a conversion.
    with suppress(OSError):
        print(printable(text), file=sys.stderr, flush=True)


def show(document: object) -> None:
    print(json.dumps(document, indent=2))


class Progress(Observer):
    def __init__(self, quiet: bool = False) -> None:
        self._started = self._shown = time.monotonic()
        self._quiet = quiet

    def _say(self, text: str) -> None:
        self._shown = time.monotonic()
        say(f"{self._shown - self._started:6.1f}s  {text}")

    def step(self, name: str, message: str) -> None:
        if not self._quiet:
            self._say(f"{name}: {message}")

    def progress(self, name: str, done: int, total: int) -> None:
        if time.monotonic() - self._shown > PROGRESS_SECONDS:
            self._say(f"  {name}: {done:,} of {total:,} rows.")

    def notice(self, line: str) -> None:
        self._say(f"INFO {line}")

    def committing(self, outcome: Outcome) -> None:
        self.step("commit", "Committing.")
        # From here a cancellation could only leave the operator unsure of how it ended.
        handle_signals(dict.fromkeys(SIGNALS, signal.SIG_IGN))


class Target(ABC):
    """The database that a command is about."""

    def __init__(self, options: Namespace) -> None:
        self.profile_text = read_profile(options.profile) if options.profile else ""
        self.profile = load_profile(self.profile_text)

    @abstractmethod
    def open(self) -> AbstractContextManager[Store]:
        """For reading."""

    @abstractmethod
    def apply(self, plan: Plan | None, dry_run: bool) -> tuple[dict[str, Any], str]:
        """Returns the document and the sentence that say how it went."""

    @abstractmethod
    def revert(self, digest: str, dry_run: bool) -> tuple[dict[str, Any], str]:
        """The same. With a digest, only if that is the latest conversion's plan."""

    def diagnose(self, plan: Plan | None) -> tuple[Plan, Report]:
        with self.open() as store:
            return diagnosis.diagnose(store, self.profile, plan, Progress(quiet=True))

    def applied_plan(self) -> Plan:
        with self.open() as store:
            return diagnosis.applied_plan(store, self.profile)

    def check_history(self) -> None:
        with self.open() as store:
            diagnosis.check_history(store, self.profile)


class Dsn(Target):
    def open(self, if_missing: dsn.IfMissing = "refuse") -> AbstractContextManager[Store]:
        return closing(dsn.open_store(os.environ.get(dsn.VARIABLE, ""), if_missing))

    def apply(self, plan: Plan | None, dry_run: bool) -> tuple[dict[str, Any], str]:
        if_missing: dsn.IfMissing = "pretend" if dry_run else "create"
        with self.open("refuse" if plan or not self.profile.schema else if_missing) as store:
            conversion = Conversion(store, self.profile, plan, Progress(), dry_run, may_create=True)
            outcome = conversion.apply()
        return outcome.as_dict(), outcome.summary

    def revert(self, digest: str, dry_run: bool) -> tuple[dict[str, Any], str]:
        with self.open() as store:
            outcome = Reversal(
                store, self.profile, None, Progress(), dry_run, digest=digest
            ).apply()
        return outcome.as_dict(), outcome.summary


def do_discover(target: Target, options: Namespace) -> int:
    if os.path.lexists(options.out):
        raise already_exists(options.out)
    with target.open() as store:
        profile = discover(store, options.table)
    save_files({options.out: profile.text.encode()})
    entries = [each for _, each in profile.entries()]
    declared = [str(each) for each in entries if not each.evidence]
    candidates = [f"{each}: {each.evidence}" for each in entries if each.evidence]
    show({"families": [*profile.families], "references": declared, "candidates": candidates})
    say(f"Saved the profile as {options.out}. Give it to the other commands with --profile.")
    if candidates:
        say('First set the `decision` of each candidate in it to "convert" or "dismiss".')
    return 0


def do_diagnose(target: Target, options: Namespace) -> int:
    _, report = target.diagnose(options.plan and read_plan(options.plan))
    show(report.as_dict())
    if report.issues:
        say(f"migrate: {len(report.issues)} of the report's lines block the conversion.")
    return 1 if report.issues else 0


def do_plan(target: Target, options: Namespace) -> int:
    # Saving checks again. This spares the wait for a diagnosis.
    if os.path.lexists(options.out):
        raise already_exists(options.out)
    plan, report = target.diagnose(None)
    save_plan(options.out, plan, report.drafts)
    show(report.as_dict())
    say(f"Saved the plan as {options.out}. Keep it: a retry must use the same one.")
    if report.issues:
        say(f"{len(report.issues)} of the report's lines block it.")
    if report.drafts:
        say(
            f"{drafts_path(options.out)} has a draft override for each row that needs one. "
            "Correct each `after`, and copy the list into the plan."
        )
    return 0


def require_stopped(options: Namespace) -> None:
    if not options.writers_stopped:
        raise Refused(
            f"{options.action} needs -writers-stopped. Stop every server, replica and worker that "
            "writes to the database, take a backup, and confirm both with that flag."
        )


def do_revert(target: Target, options: Namespace) -> int:
    require_stopped(options)
    digest = read_plan(options.plan).digest if options.plan else ""
    return conclude(*target.revert(digest, options.dry_run))


def do_apply(target: Target, options: Namespace) -> int:
    require_stopped(options)
    return conclude(*target.apply(options.plan and read_plan(options.plan), options.dry_run))


def conclude(document: dict[str, Any], summary: str) -> int:
    show(document)
    say(summary)
    return 0


def do_export(target: Target, options: Namespace) -> int:
    plan = read_plan(options.plan) if options.plan else target.applied_plan()
    if options.json:
        show(plan.ids)
        return 0
    text, escaped = mapping_csv(plan, options.verbatim)
    sys.stdout.buffer.write(text.encode())
    if escaped:
        say(
            f"{escaped} IDs have an apostrophe put before them, so that no spreadsheet runs them "
            "as formulas. For a program, export with --verbatim."
        )
    return 0


def do_startup(target: Target, options: Namespace) -> int:
    try:
        automatic = arguments.boolean(os.environ.get(AUTO_MIGRATE) or "true")
    except ValueError:
        raise MigratorError(f"{AUTO_MIGRATE} must be true or false.") from None
    try:
        target.check_history()
    except XoloError:
        if not automatic:
            raise
    else:
        return conclude(Outcome("unchanged").as_dict(), "The store is up to date.")
    say(WARNING)
    return conclude(*target.apply(None, dry_run=False))


ACTIONS = {
    "discover": do_discover,
    "diagnose": do_diagnose,
    "plan": do_plan,
    "apply": do_apply,
    "revert": do_revert,
    "export": do_export,
    "startup": do_startup,
}


def handle_signals(handlers: dict[signal.Signals, Any]) -> dict[signal.Signals, Any]:
    """Returns the handlers that were there."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number, handler in handlers.items()}


def run(kind: Callable[[Namespace], Target], options: Namespace) -> int:
    earlier = handle_signals(dict.fromkeys(SIGNALS, signal.default_int_handler))
    try:
        try:
            return ACTIONS[options.action](kind(options), options)
        except KeyboardInterrupt:
            raise Cancelled("it was cancelled. Nothing was changed.") from None
    except XoloError as error:
        document = error.report.as_dict() if isinstance(error, Blocked) else {}
        if options.json:
            document["error"] = {"code": error.code, "message": error.message}
        if document:
            show(document)
        say(f"migrate: {error.message}")
        return 1
    finally:
        handle_signals(earlier)


@reader_may_leave()
def run_unless_tenant(program: str, argv: list[str]) -> None:
    """Exits, unless the command names a tenant and so needs the control database."""
    parser = ArgumentParser(program, description=arguments.DESCRIPTION, add_help=False)
    parser.add_argument("-h", "-help", "--help", action="help", help="show this and exit")
    arguments.add_arguments(parser)
    options = parser.parse_args(argv)
    if options.tenant is None:
        sys.exit(run(Dsn, options))
