"""Keeps a few processes running until it is told to stop."""

import signal
import subprocess
import time
from collections.abc import Callable, Mapping

from tenancy.errors import XoloError

# A process that dies this soon is misconfigured, and starting it again would not help.
STARTUP_SECONDS = 10


class ServiceFailed(XoloError):
    code = "XOLO_SERVICE_FAILED"


def supervise(
    commands: Mapping[str, list[str]],
    environment: Mapping[str, str],
    say: Callable[[str], None],
    slowest: str,
) -> None:
    """The process named `slowest` is stopped first, and the others serve until it has ended."""
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: signals.append(received))

    def start(name: str) -> tuple[subprocess.Popen[bytes], float]:
        return subprocess.Popen(commands[name], env=environment), time.monotonic()

    running = {name: start(name) for name in commands}
    try:
        while True:
            time.sleep(0.2)
            for name, (process, started) in running.items():
                ended = process.poll() is not None
                if signals:
                    return
                if not ended:
                    continue
                if process.returncode > 0 and time.monotonic() - started < STARTUP_SECONDS:
                    raise ServiceFailed(f"the {name} could not start. Its own error is above.")
                say(f"The {name} ended with status {process.returncode}. Starting it again.")
                running[name] = start(name)
    finally:
        say("Stopping once the running jobs end, a move on hold too. `jobs list` shows them.")
        first, _ = running[slowest]
        first.terminate()
        first.wait()
        for process, _ in running.values():
            process.terminate()
        for process, _ in running.values():
            process.wait()
