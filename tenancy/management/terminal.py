"""A job's progress on standard error: bars on a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from django.core.management.base import OutputWrapper

from tenancy.engines.base import TableProgress
from tenancy.jobs.run import Watcher
from tenancy.models import LogEntry
from tenancy.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

PLAIN_PROGRESS_SECONDS = 5


class Terminal(Watcher):
    def __init__(self, stream: OutputWrapper) -> None:
        self._stream = stream
        self._started = self._reported = time.monotonic()
        self._bars: dict[str, TaskID] = {}
        self._display = self._start_display() if stream.isatty() else None

    @staticmethod
    def _start_display() -> "Progress":
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.completed:,.0f} rows"),
            console=Console(file=sys.stderr),
            transient=True,
        )
        display.start()
        return display

    def _print(self, text: str) -> None:
        line = f"{time.monotonic() - self._started:6.1f}s  {printable(text)}"
        if self._display:
            self._display.console.print(line, markup=False, highlight=False, emoji=False)
        else:
            self._stream.write(line, style_func=str)

    def logged(self, entry: LogEntry) -> None:
        # The command itself prints how the job ended.
        if not entry.data.get("outcome"):
            step = entry.data.get("step")
            self._print(f"{step}: {entry.message}" if step else f"  {entry.message}")

    def progressed(self, tables: Collection[TableProgress]) -> None:
        copying = {table.name: table for table in tables if table.state == "copying"}
        if self._display:
            for name in self._bars.keys() - copying.keys():
                self._display.remove_task(self._bars.pop(name))
            for name, table in copying.items():
                if name not in self._bars:
                    self._bars[name] = self._display.add_task(
                        printable(name), total=table.estimate or None
                    )
                self._display.update(self._bars[name], completed=table.rows)
        elif time.monotonic() - self._reported > PLAIN_PROGRESS_SECONDS:
            self._reported = time.monotonic()
            for table in copying.values():
                about = f" of about {table.estimate:,}" if table.estimate else ""
                self._print(f"  Copying {table.name}: {table.rows:,}{about} rows.")

    def close(self) -> None:
        if self._display:
            self._display.stop()
