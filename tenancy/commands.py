"""Running a command that the settings name: without a shell, and without Xolo's own variables."""

import os
import shlex
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from urllib.parse import quote

from tenancy.engines.base import Login

OUTPUT_SHOWN = 1500


def inherited(*hidden: str) -> dict[str, str]:
    # Xolo's own variables hold its keys.
    return {k: v for k, v in os.environ.items() if not k.startswith(("XOLO_", *hidden))}


def run_command(
    command: str, environment: Mapping[str, str], login: Login, wait: Callable[[float], None]
) -> str:
    """Returns how it failed, or "". `wait` sleeps, and raises to end the command.

    A TimeoutError is a failure like any other, and comes back with the command's output.
    """
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            process = subprocess.Popen(
                shlex.split(command),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except (OSError, ValueError, IndexError) as error:
            return f"cannot start: {error}."
        try:
            while process.poll() is None:
                wait(0.02)
            failure = f"ended with status {process.returncode}:"
        except TimeoutError as error:
            failure = str(error)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if not process.returncode:
            return ""
        output.seek(0)
        # PostgreSQL could not store a NUL in the log.
        printed = output.read().replace("\0", " ")
    for secret in (login.password, quote(login.password, safe="")) if login.password else ():
        printed = printed.replace(secret, "***")
    return f"{failure}\n{printed[-OUTPUT_SHOWN:].strip()}"
