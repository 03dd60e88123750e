"""What one job leaves for the next in the same process: idle sessions, and what it has learnt."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Any, Protocol

MOST_FACTS = 64


class Closeable(Protocol):
    def close(self) -> None: ...


class Spares:
    """Safe to share between threads."""

    def __init__(self, for_many_jobs: bool = False) -> None:
        # Whether a fact that takes work to establish is likely to be used again.
        self.for_many_jobs = for_many_jobs
        self._lock = threading.Lock()
        self._idle: defaultdict[Hashable, list[Closeable]] = defaultdict(list)
        self._facts: OrderedDict[Hashable, Any] = OrderedDict()

    def take(self, key: Hashable) -> Any:
        with self._lock:
            return self._idle[key].pop() if self._idle[key] else None

    def give(self, key: Hashable, idle: Closeable) -> None:
        with self._lock:
            self._idle[key].append(idle)

    def recall(self, key: Hashable) -> Any:
        with self._lock:
            if key in self._facts:
                self._facts.move_to_end(key)
            return self._facts.get(key)

    def remember(self, key: Hashable, fact: Any) -> None:
        with self._lock:
            self._facts[key] = fact
            if len(self._facts) > MOST_FACTS:
                self._facts.popitem(last=False)

    def close(self) -> None:
        """Closes the idle sessions. It can go on being used."""
        with self._lock:
            closing = [each for idle in self._idle.values() for each in idle]
            self._idle.clear()
        for each in closing:
            each.close()
