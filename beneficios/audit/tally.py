"""A web process's counters, in a file mapped into its memory, so that they outlive even a kill.

A process holds a lock on its file. Once it has gone and the ledger knows how its run ended, the
next process takes the file over and counts on, so totals never fall and files do not pile up.
"""

import fcntl
import itertools
import mmap
import os
import secrets
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from beneficios.files import replace_file

# The upper bounds of the latency histogram, in microseconds.
BUCKETS = (100, 250, 500, 1_000, 2_500, 5_000, 10_000, 20_000, 50_000, 250_000)

# Cells of the current run. RUN is its id, or 0 in a file that is free.
RUN, NUMBERED, SHIPPED, DROPPED, CLAIMED = range(5)
# Cells that add up over every run.
QUEUED, LOST, LATENCY_US, FIRST_BUCKET = range(5, 9)
CELLS = FIRST_BUCKET + len(BUCKETS) + 1


class Run(NamedTuple):
    id: int
    numbered: int
    shipped: int
    dropped: int


class Tally:
    def __init__(self, path: Path) -> None:
        """Raises BlockingIOError if a living process has the file."""
        self._versions = path.with_suffix(".versions")
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Written out, because a write to a hole in a mapped file kills on a full disk.
            size = os.fstat(self._descriptor).st_size
            os.pwrite(self._descriptor, bytes(max(0, 8 * CELLS - size)), size)
            self._memory = mmap.mmap(self._descriptor, 8 * CELLS)
        except OSError:
            os.close(self._descriptor)
            raise
        self.cells = memoryview(self._memory).cast("q")
        self._versions.unlink(missing_ok=True)

    @classmethod
    def begin_run(cls, folder: Path) -> Self:
        for number in itertools.count():
            with suppress(BlockingIOError):
                tally = cls(folder / f"{number}.tally")
                if not tally.owes_a_report:
                    tally.end_run()
                    # 53 bits, which every JSON reader keeps exactly.
                    tally.cells[RUN] = secrets.randbits(53) | 1
                    return tally
                tally.close()
        raise AssertionError

    @classmethod
    def abandoned(cls, folder: Path) -> Iterator[Self]:
        for path in folder.glob("*.tally"):
            with suppress(BlockingIOError), closing(cls(path)) as tally:
                if tally.cells[RUN]:
                    yield tally

    @property
    def owes_a_report(self) -> bool:
        return bool(self.cells[RUN])

    @property
    def run(self) -> Run:
        # Shipped is read first, so that it is never ahead of numbered.
        shipped = self.cells[SHIPPED]
        return Run(self.cells[RUN], self.cells[NUMBERED], shipped, self.cells[DROPPED])

    def end_run(self) -> None:
        for cell in range(RUN, QUEUED):
            self.cells[cell] = 0

    def serves(self, versions: dict[str, int]) -> None:
        with suppress(OSError):
            replace_file(self._versions, msgspec.json.encode(versions))

    def close(self) -> None:
        self.cells.release()
        self._memory.close()
        os.close(self._descriptor)


class HostTotals(NamedTuple):
    cells: list[int]
    in_queues: int
    # For each tenant, the oldest version that a living process serves.
    versions: dict[str, int]


def host_totals(folder: Path) -> HostTotals:
    totals, in_queues = [0] * CELLS, 0
    versions: dict[str, int] = {}
    for path in folder.glob("*.tally"):
        with path.open("rb") as file:
            cells = memoryview(file.read(8 * CELLS).ljust(8 * CELLS, b"\0")).cast("q")
            totals = [total + cell for total, cell in zip(totals, cells, strict=True)]
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                continue
        with suppress(FileNotFoundError):
            served = msgspec.json.decode(path.with_suffix(".versions").read_bytes())
            in_queues += cells[NUMBERED] - cells[SHIPPED]
            for slug, version in served.items():
                versions[slug] = min(version, versions.get(slug, version))
    return HostTotals(totals, in_queues, versions)
