"""A web process's end of the audit. `put` never waits, whatever is down."""

import logging
import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db import connection

from beneficios.audit import batches, broker, ledger
from beneficios.audit.batches import Row
from beneficios.audit.losses import log_loss, log_remainder
from beneficios.audit.tally import (
    BUCKETS,
    CLAIMED,
    DROPPED,
    FIRST_BUCKET,
    LATENCY_US,
    LOST,
    NUMBERED,
    QUEUED,
    RUN,
    SHIPPED,
    Run,
    Tally,
)
from beneficios.conf import conf
from beneficios.models import AuditLoss

SHIP_SECONDS = 0.5
BATCH_ROWS = 1000
BATCH_BYTES = 2_000_000
# A row is under 1 KB as a rule, but a queue full of the largest requests would take gigabytes.
QUEUE_BYTES_PER_ROW = 8192
BATCHES_PER_BACKLOG_CHECK = 50

logger = logging.getLogger(__name__)


class BrokerFull(Exception):
    pass


class Outbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tally = Tally.begin_run(folder)
        self._size = conf.AUDIT_QUEUE_SIZE
        self._free_bytes = max(self._size * QUEUE_BYTES_PER_ROW, BATCH_BYTES)
        self._hurry_at = min(BATCH_ROWS, self._size // 4 + 1)
        self._rows: deque[Row] = deque()
        # Taken from the queue, and still counted in it until the broker has it.
        self._batch: list[Row] = []
        self._broker: Any = None
        self._unchecked_batches = 0
        self._reported: Run | None = None
        self._lock = threading.Lock()
        self._hurry, self._stopping = threading.Event(), threading.Event()
        # Two threads, so that a hung database does not stop the shipping, nor the reverse.
        self._threads = [
            threading.Thread(target=self._keep_shipping, name="xolo-audit", daemon=True),
            threading.Thread(target=self._keep_books, name="xolo-ledger", daemon=True),
        ]

    def start(self) -> None:
        # Celery takes a while to import, and must not do so in competition with requests.
        self._broker = broker.celery_app().connection_for_write()
        self._broker.transport, broker.celery_app().amqp
        for thread in self._threads:
            thread.start()

    def stop(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._stopping.set()
        self._hurry.set()
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if left := self.tally.run.numbered - self.tally.run.shipped:
            detail = "The process stopped while the broker and the control database were both out."
            log_loss(AuditLoss.Reason.VANISHED, left, detail)

    def put(self, row: Row) -> None:
        cells, size = self.tally.cells, len(row.request) + len(row.answer)
        with self._lock:
            cells[FIRST_BUCKET + bisect_left(BUCKETS, row.latency_us)] += 1
            cells[LATENCY_US] += row.latency_us
            waiting = cells[NUMBERED] - cells[SHIPPED]
            if waiting >= self._size or size > self._free_bytes:
                cells[DROPPED] += 1
                cells[LOST] += 1
                return
            cells[NUMBERED] = row.number = cells[NUMBERED] + 1
            cells[QUEUED] += 1
            self._free_bytes -= size
            self._rows.append(row)
        if waiting == self._hurry_at:
            self._hurry.set()

    # Shipping

    def _keep_shipping(self) -> None:
        logged, failing = 0, False
        while not self._stopping.is_set():
            self._hurry.wait(SHIP_SECONDS)
            self._hurry.clear()
            try:
                self._ship(self._to_broker)
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning("Audit rows wait in this process: %s", error)
                failing = True
                self._reconnect()
            dropped = self.tally.cells[DROPPED]
            log_loss(AuditLoss.Reason.QUEUE_FULL, dropped - logged)
            log_remainder()
            logged = dropped
        self._flush(skip_broker=failing)

    def _flush(self, skip_broker: bool) -> None:
        if not skip_broker:
            with suppress(Exception):
                self._ship(self._to_broker)
        try:
            # Whatever the broker would not take goes straight to where the consumer would put it.
            self._ship(lambda rows: ledger.receive(self.tally.cells[RUN], rows))
            self._report(self.tally.run)
        except Exception as error:
            logger.warning("Cannot close this process's audit accounts: %s", error)
        connection.close()
        self._reconnect()

    def _ship(self, hand_over: Callable[[list[Row]], None]) -> None:
        """What is queued now. Under load the queue is never empty, and batches would be tiny."""
        cells = self.tally.cells
        last = cells[NUMBERED]
        while cells[SHIPPED] < last and (self._batch or self._rows):
            size = sum(len(row.request) + len(row.answer) for row in self._batch)
            while self._rows and len(self._batch) < BATCH_ROWS and size < BATCH_BYTES:
                self._batch.append(row := self._rows.popleft())
                size += len(row.request) + len(row.answer)
            hand_over(self._batch)
            with self._lock:
                cells[SHIPPED] = self._batch[-1].number
                self._free_bytes += size
            self._batch = []

    def _to_broker(self, rows: list[Row]) -> None:
        if self._unchecked_batches <= 0:
            room = conf.AUDIT_BROKER_BATCHES - broker.backlog(self._broker)
            if room <= 0:
                raise BrokerFull("the broker holds its limit of batches. Is the consumer running?")
            self._unchecked_batches = min(room, BATCHES_PER_BACKLOG_CHECK)
        broker.send(self._broker, self.tally.cells[RUN], batches.pack(rows))
        self._unchecked_batches -= 1

    def _reconnect(self) -> None:
        with suppress(Exception):
            self._broker.release()
        self._broker = self._broker.clone()

    # Accounts

    def _keep_books(self) -> None:
        failing = False
        while True:
            try:
                for tally in Tally.abandoned(self.folder):
                    # What it had not shipped has left with it.
                    self._report(tally.run._replace(shipped=tally.run.numbered))
                    self._count_losses(tally)
                    tally.end_run()
                self._report(self.tally.run)
                ledger.claim_losses(self.tally.cells[RUN])
                self._count_losses(self.tally)
                failing = False
            except Exception as error:
                if not failing:
                    logger.warning("Cannot bring the audit's accounts up to date: %s", error)
                failing = True
                connection.close()
            if self._stopping.wait(ledger.report_seconds()):
                break
        connection.close()

    def _report(self, run: Run) -> None:
        # Rows still queued are reported again and again: silence means that the host has gone.
        if (run.numbered or run.dropped) and (run != self._reported or run.shipped < run.numbered):
            ledger.report(run)
            self._reported = run

    def _count_losses(self, tally: Tally) -> None:
        claimed = ledger.claimed_by(tally.cells[RUN])
        with self._lock:
            tally.cells[LOST] += max(0, claimed - tally.cells[CLAIMED])
            tally.cells[CLAIMED] = claimed
