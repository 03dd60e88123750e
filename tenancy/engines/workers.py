"""Running tasks over a few sessions at once, while the job's own thread stays responsive."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

Worker = TypeVar("Worker")
Task = TypeVar("Task")

TICK_SECONDS = 0.1


class Crew:
    def __init__(self, threads: int, tick: Callable[[], None]) -> None:
        self._executor = ThreadPoolExecutor(threads, thread_name_prefix="xolo-copy")
        self._tick = tick
        self._started: list[Future[None]] = []

    def start(
        self,
        workers: Sequence[Worker],
        tasks: Iterable[Task],
        perform: Callable[[Worker, Task], Any],
    ) -> list[Future[None]]:
        """A free worker takes the next task. A task never uses the control database."""
        waiting = deque(tasks)

        def work(worker: Worker) -> None:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                perform(worker, task)

        running = [self._executor.submit(work, worker) for worker in workers[: len(waiting)]]
        self._started = [future for future in self._started if not future.done()] + running
        return running

    @property
    def is_busy(self) -> bool:
        return not all(future.done() for future in self._started)

    def finish(self, running: list[Future[None]]) -> None:
        pending = set(running)
        while pending:
            done, pending = wait(pending, TICK_SECONDS, FIRST_EXCEPTION)
            for future in done:
                future.result()
            self._tick()

    def run(
        self,
        workers: Sequence[Worker],
        tasks: Iterable[Task],
        perform: Callable[[Worker, Task], Any],
    ) -> None:
        self.finish(self.start(workers, tasks, perform))

    def close(self) -> None:
        self._executor.shutdown()
