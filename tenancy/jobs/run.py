"""One process's attempt at a job: its steps, log, journal, progress and connections."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection

from tenancy.engines.base import Engine, EntryKind, Supervisor, TableProgress
from tenancy.engines.spares import Spares
from tenancy.errors import Cancelled, EngineError, LeaseLost, XoloError, describe
from tenancy.jobs.lease import Lease
from tenancy.models import Job, JournalEntry, LogEntry, Server, Tenant
from tenancy.models.jobs import new_token

SAVE_PROGRESS_SECONDS = 0.5

logger = logging.getLogger(__name__)


class Watcher:
    """Whoever is looking at a job from the process that runs it."""

    def logged(self, entry: LogEntry) -> None:
        pass

    def progressed(self, tables: Collection[TableProgress]) -> None:
        pass


class Run(Supervisor):
    spares: Spares

    def __init__(
        self, job: Job, lease: Lease, operation: str, watcher: Watcher, spares: Spares
    ) -> None:
        self.job, self.lease, self.operation, self.watcher = job, lease, operation, watcher
        self.spares = spares
        self.token, self.attempt = job.token, new_token()
        self.settling = self._past_return = False
        self.cancelled = threading.Event()
        self._engines: dict[str, Engine] = {}
        self._servers: dict[str, Server] = {}
        self._unreachable: dict[str, EngineError] = {}
        self._reported_tables: set[str] = set()
        self._progress_saved = 0.0

    @property
    def tenant(self) -> Tenant:
        return Tenant.objects.select_related("server").get(held_by=self.job)

    # Connections

    def engine(self, server: Server) -> Engine:
        if server.name in self._unreachable:
            raise self._unreachable[server.name]
        if server.name not in self._engines:
            engine = self._engines[server.name] = server.open(self)
            self._servers[server.name] = server
            if self.settling:
                try:
                    engine.end_earlier_sessions()
                except EngineError as error:
                    self._unreachable[server.name] = error
                    raise
        return self._engines[server.name]

    def interrupt(self) -> None:
        for engine in list(self._engines.values()):
            engine.interrupt()

    def close(self) -> None:
        while self._engines:
            self._engines.popitem()[1].close()

    def check(self) -> None:
        self.lease.check()

    def record(self, server: str, kind: EntryKind, name: str, identity: int | None = None) -> None:
        entry = JournalEntry(
            job=self.job, server=self._servers[server], kind=kind, name=name, identity=identity
        )
        with self.lease.transaction():
            JournalEntry.objects.bulk_create(
                [entry],
                update_conflicts=True,
                unique_fields=["job", "server", "kind", "name"],
                update_fields=["identity"],
            )

    # Going forward

    def cancel(self) -> None:
        """From any thread or a signal handler. Too late once the job has committed or failed."""
        if not (self.settling or self._past_return):
            self.cancelled.set()
            self.interrupt()

    def stop_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise Cancelled("it was cancelled.")

    def stop_if_asked(self) -> None:
        """Also for a cancellation that the heartbeat has not seen yet."""
        if self.lease.is_cancelled():
            self.cancelled.set()
        self.stop_if_cancelled()

    def sleep(self, seconds: float) -> None:
        self.cancelled.wait(seconds)
        self.stop_if_cancelled()

    def step(self, name: str, message: str) -> None:
        if not (self.settling or self._past_return):
            self.stop_if_cancelled()
        self.job.step = name
        self._write([self.line(message, "step", step=name)], durable=False, step=name)

    @contextmanager
    def commit(self, **changes: Any) -> Iterator[None]:
        """The point of no return, together with the block's own changes."""
        self._past_return = True
        with self.lease.transaction(committed=True, **changes):
            self.stop_if_asked()
            yield

    @contextmanager
    def cancellable(self) -> Iterator[None]:
        """For work after the commit that only reads, and that Ctrl-C may therefore cut short."""
        self._past_return = False
        try:
            yield
        finally:
            self._past_return = True

    # Settling

    def forget_sessions(self) -> None:
        """After a failure, any server may have hung. Only a new connection would time out."""
        self.interrupt()
        self.spares.close()

    def begin_settling(self) -> None:
        """Start afresh from what the control database says, as another process would have to."""
        self.settling = True
        self.close()
        self.attempt = new_token()
        # If the commit's answer was lost with the connection, only the row knows how it went.
        connection.close_if_unusable_or_obsolete()
        self.lease.check()
        self.job.refresh_from_db()

    def attempt_step(self, name: str, message: str, action: Callable[[], None]) -> bool:
        """Run a step unless it is done. A failure is logged and left for recovery to try again."""
        earlier = self.job.settling.get(name)
        if earlier == "":
            return True
        lines, cause = [], ""
        try:
            if earlier is None:
                self.step(name, message)
            action()
        except LeaseLost:
            raise
        except Exception as error:
            if not isinstance(error, XoloError | DatabaseError):
                logger.exception("Step %s of %s failed", name, self.job)
            connection.close_if_unusable_or_obsolete()
            cause = describe(error)
        # Recovery comes back every few seconds, and the same failure is worth one line.
        if cause and cause != earlier:
            lines.append(self.line(f"Step {name} failed: {cause}", name, LogEntry.Level.ERROR))
        elif earlier and not cause:
            lines.append(self.line(f"Step {name} has now succeeded.", name))
        self.job.settling[name] = cause
        self._write(lines, settling=self.job.settling)
        return not cause

    # The log

    def line(
        self, message: str, suffix: str = "", level: str = LogEntry.Level.INFO, **data: Any
    ) -> LogEntry:
        return LogEntry(
            tenant_slug=self.job.tenant_slug,
            job=self.job,
            actor=self.job.actor,
            level=level,
            operation=f"{self.operation}.{suffix}" if suffix else self.operation,
            message=message,
            data=data,
        )

    def log(self, line: LogEntry, **changes: Any) -> None:
        self._write([line], **changes)

    def warn(self, message: str) -> None:
        self.log(self.line(message, "note", LogEntry.Level.WARNING))

    def tick(self, tables: Collection[TableProgress]) -> None:
        self.stop_if_cancelled()
        self._tell(self.watcher.progressed, tables)
        # One reading of the states: other threads keep changing them.
        progress = [dict(vars(table)) for table in tables] if self._worth_saving(tables) else []
        if not progress:
            return
        copied = [
            table
            for table in progress
            if table["state"] == "copied" and table["name"] not in self._reported_tables
        ]
        self._reported_tables.update(table["name"] for table in copied)
        self._progress_saved = time.monotonic()
        lines = [
            self.line(
                f"Copied {each['name']}: {each['rows']:,} rows.",
                "table",
                table=each["name"],
                rows=each["rows"],
            )
            for each in copied
        ]
        self._write(lines, durable=False, progress=progress)

    def _worth_saving(self, tables: Collection[TableProgress]) -> bool:
        if len(self._reported_tables) == len(tables):
            return False
        due = time.monotonic() - self._progress_saved > SAVE_PROGRESS_SECONDS
        return due or all(table.state == "copied" for table in tables)

    def _write(self, lines: list[LogEntry], durable: bool = True, **changes: Any) -> None:
        self.lease.log(lines, changes, durable)
        for line in lines:
            line.emit()
            self._tell(self.watcher.logged, line)

    @staticmethod
    def _tell(listener: Callable[[Any], None], news: Any) -> None:
        # A terminal that has gone away must not stop a move, still less its rollback.
        with suppress(OSError):
            listener(news)
