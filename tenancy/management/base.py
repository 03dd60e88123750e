"""What the commands share: output, errors, passwords from the environment, and running a job."""

import getpass
import json
import os
import signal
import sys
import threading
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

from django.core.management.base import BaseCommand
from django.db import DatabaseError, InterfaceError

from tenancy.errors import InvalidInput, XoloError
from tenancy.jobs import queue
from tenancy.management.terminal import Terminal
from tenancy.models import Job
from tenancy.models.log import acting_as
from tenancy.text import printable, reader_may_leave


class Failure(XoloError):
    """Ends a command with exit 1. `document` is what --json prints beside the error."""

    def __init__(self, code: str, message: str, document: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.code, self.document = code, document or {}


Subcommand = Callable[[str, str], ArgumentParser]


def taking(subcommand: Subcommand, argument: str, **options: Any) -> Subcommand:
    """For the subcommands that start with the same argument, such as a slug."""

    def add(name: str, summary: str) -> ArgumentParser:
        added = subcommand(name, summary)
        added.add_argument(argument, **options)
        return added

    return add


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_background(parser: ArgumentParser) -> None:
    parser.add_argument("--background", action="store_true", help="leave the job to a worker")


def add_password_env(parser: ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--password-env",
        metavar="VAR",
        required=required,
        help="the environment variable that holds the password",
    )


def password_from(variable: str | None) -> str | None:
    if variable is None:
        return None
    if not os.environ.get(variable):
        # The name is not repeated: a common slip is to type the password itself here.
        raise InvalidInput(
            "the variable named by --password-env is empty or not exported. "
            "Give the variable's name, not the password."
        )
    return os.environ[variable]


def table(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    cells = [[name.upper() for name in columns]]
    cells += [
        ["-" if row[name] in (None, "") else str(row[name]) for name in columns] for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


@contextmanager
def cancel_on_signals(cancel: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C, `kill` and a closed terminal all roll back. A second one does not cut that short."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if in_main_thread else ()
    # Under nohup a hang-up is ignored, and stays so.
    before = {
        number: signal.signal(number, lambda *_: cancel())
        for number in numbers
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class XoloCommand(BaseCommand):
    """A subcommand `name` is handled by the method `do_name`."""

    # The checks import every URL and admin page, which doubles the time to start.
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        "--force-color", "--no-color", "--pythonpath", "--settings",
        "--traceback", "--verbosity", "--version",
    }  # fmt: skip
    json = False

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> Any:
        # Abbreviated, --password would be taken for --password-env, and --drop for --drop-source.
        return super().create_parser(prog_name, subcommand, allow_abbrev=False, **kwargs)

    def subcommands(self, parser: ArgumentParser) -> Subcommand:
        actions = parser.add_subparsers(dest="action", required=True)

        def add(name: str, summary: str) -> ArgumentParser:
            added = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
            add_json(added)
            return added

        return add

    @reader_may_leave()
    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
        except XoloError as error:
            self.fail(error)
        except (DatabaseError, InterfaceError) as error:
            cause = " ".join(str(error).split())
            self.fail(
                Failure(
                    "TENANCY_CONTROL_DATABASE_ERROR",
                    f"the control database failed: {cause}. If it is new, run `migrate`. "
                    "If a job was running, `recover` settles it once the database is back.",
                )
            )

    def fail(self, error: XoloError) -> None:
        if self.json:
            document = error.document if isinstance(error, Failure) else {}
            self.show(document | {"error": {"code": error.code, "message": error.message}}, "")
        self.stderr.write(printable(str(error)))
        sys.exit(1)

    def handle(self, *args: Any, **options: Any) -> None:
        self.json = options.get("json", False)
        with acting_as(self.actor):
            getattr(self, f"do_{options.get('action', 'command')}")(**options)

    @property
    def actor(self) -> str:
        try:
            return f"cli:{getpass.getuser()}"
        except (KeyError, OSError):
            # A container may run under a number that has no name.
            return f"cli:{os.getuid()}"

    def say(self, text: str) -> None:
        # A terminal that has gone away must not stop a drain.
        with suppress(OSError):
            self.stderr.write(printable(text), style_func=str)

    def show(self, document: object, text: str) -> None:
        # The work is done, and the exit status must say how it went.
        with suppress(BrokenPipeError):
            self.stdout.write(json.dumps(document, indent=2) if self.json else printable(text))

    def show_table(
        self, rows: Sequence[dict[str, Any]], columns: Sequence[str], empty: str
    ) -> None:
        self.show(rows, table(rows, columns) if rows else empty)

    def show_outcome(self, document: dict[str, object], text: str, error: XoloError | None) -> None:
        """For a result that is worth printing even when the command fails."""
        if not (error and self.json):
            self.show(document, text)
        if error:
            raise Failure(error.code, error.message, document)

    def show_fields(self, document: dict[str, object]) -> None:
        shown = {name: value for name, value in document.items() if value not in (None, "", {})}
        self.show(document, "\n".join(f"{name}: {value}" for name, value in shown.items()))

    def run_inline(self, request: Callable[[], Job]) -> Job:
        """Shows its progress, and raises `Failure` unless it succeeds."""
        with closing(Terminal(self.stderr)) as terminal:
            job = queue.inline(request, terminal, cancel_on_signals)
        if job.state != Job.State.SUCCEEDED:
            raise Failure(job.error_code, f"{job.error}\n{job.advice}".strip(), job.as_dict())
        return job

    def run_job(self, request: Callable[[], Job], background: bool = False) -> None:
        if background:
            job = queue.in_background(request)
            self.show(job.as_dict(), f"Queued {job}. Follow it with `jobs show {job.pk}`.")
            return
        job = self.run_inline(request)
        if job.advice:
            self.say(job.advice)
        self.show(job.as_dict(), job.summary)
