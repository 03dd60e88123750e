"""Xolo's commands as real processes, on the test's own control database."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.servers import free_port, wait_for

ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, command, environment, cwd=ROOT):
        self._out, self._err = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        self.popen = subprocess.Popen(
            [str(word) for word in command],
            env=environment,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,
        )
        self.pid = self.popen.pid

    @staticmethod
    def _read(file):
        return os.pread(file.fileno(), 1 << 26, 0).decode()

    @property
    def stdout(self):
        return self._read(self._out)

    @property
    def stderr(self):
        return self._read(self._err)

    def json(self):
        return json.loads(self.stdout)

    def wait(self, status=0):
        ended = self.popen.wait(120)
        assert ended == status, f"exit {ended}\n{self.stdout}\n{self.stderr}"
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        """The process and all that it started."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()


class Xolo:
    """`xolo("tenants", "list")` runs a command to its end. Keywords are environment variables."""

    def __init__(self):
        self.environment = dict(os.environ) | {"DJANGO_SETTINGS_MODULE": "xolo.settings"}
        self.started = []

    def spawn(self, *command, cwd=ROOT, **environment):
        self.started.append(Process(command, self.environment | environment, cwd))
        return self.started[-1]

    def start(self, *arguments, **environment):
        return self.spawn(sys.executable, "manage.py", *arguments, **environment)

    def __call__(self, *arguments, status=0, **environment):
        return self.start(*arguments, **environment).wait(status)

    def serve(self, *arguments, **environment):
        """Returns once the web server answers, with its address as `url`."""
        bind = f"127.0.0.1:{free_port()}"
        options = arguments or ("--workers", "1", "--job-workers", "1")
        return self._listening(self.start("serve", "--bind", bind, *options, **environment), bind)

    def web(self, **environment):
        """One web process, with no Celery beside it."""
        bind = f"127.0.0.1:{free_port()}"
        gunicorn = ("-m", "gunicorn", "--config", "python:xolo.gunicorn", "--bind", bind)
        return self._listening(self.spawn(sys.executable, *gunicorn, **environment), bind)

    def _listening(self, process, bind):
        process.url = f"http://{bind}"

        def answers():
            assert process.popen.poll() is None, process.stderr
            with suppress(OSError), urllib.request.urlopen(f"{process.url}/healthz", timeout=5):
                return True

        wait_for(answers, 60)
        return process

    def close(self):
        for process in self.started:
            if process.popen.returncode is None:
                process.kill()


def faulty(xolo, name, point, *command, **environment):
    return xolo.spawn(
        sys.executable, "-m", "tests.support.faulty", name, point, *command, **environment
    )


def stopped_at(xolo, point, *command, **environment):
    process = faulty(xolo, "SIGSTOP", point, *command, **environment)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), process.stderr
    return process
