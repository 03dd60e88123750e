"""`xolo-migrate`, in a process that sends itself a signal at a named point.

    python -m tests.migrator.faulty SIGKILL verify apply -writers-stopped

A point is a step, `before-commit` or `after-commit`.
"""

import os
import signal
import sys

from migrator import cli
from migrator.core.conversion import Conversion
from xolo.cli import run


def main():
    number, point, *command = sys.argv[1:]
    pending = {point}

    def reach(name):
        if name in pending:
            pending.remove(name)
            os.kill(os.getpid(), signal.Signals[number])

    def hook(owner, method, before=lambda *_: None, after=lambda *_: None):
        original = getattr(owner, method)

        def hooked(self, *arguments):
            reach(before(*arguments))
            result = original(self, *arguments)
            reach(after(*arguments))
            return result

        setattr(owner, method, hooked)

    hook(Conversion, "_commit", lambda: "before-commit", lambda: "after-commit")
    hook(cli.Progress, "step", after=lambda name, _: name)
    if "--tenant" in command:
        import django

        django.setup()
        from tenancy.jobs.run import Run

        hook(Run, "step", after=lambda name, _: name)
    run(["xolo", "migrate_uuid", *command])


if __name__ == "__main__":
    main()
