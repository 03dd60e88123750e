"""Lets one page at a time compete with payments for the interpreter.

Several threads that render pages pass it among themselves, and a payment seldom gets it. They
finish no sooner for running together, since only one can run Python at any moment.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A request that takes longer is probably waiting for something, and the next may start.
TURN_SECONDS = 0.5
# With no payment for this long, nobody takes turns.
QUIET_SECONDS = 2


class Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._ends_at = self._last_payment = -math.inf

    def note_payment(self) -> None:
        self._last_payment = time.monotonic()

    @contextmanager
    def take(self) -> Iterator[None]:
        with self._changed:
            while (now := time.monotonic()) < min(
                self._ends_at, self._last_payment + QUIET_SECONDS
            ):
                self._changed.wait(self._ends_at - now)
            self._ends_at = own_end = now + TURN_SECONDS
        try:
            yield
        finally:
            with self._changed:
                if self._ends_at == own_end:
                    self._ends_at = -math.inf
                    self._changed.notify()
