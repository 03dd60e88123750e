"""`manage.py`, in a process that sends itself a signal when a job reaches a named point.

    python -m tests.support.faulty SIGKILL copy move_tenant acme --to two

A point is a step, `journal-<kind>` (just after that entry is written), `rows` (in mid-copy), or in
a live move `paused` (just before the switch) and `switched` (just after it).
"""

import os
import signal
import sys

import django
from django.core.management import execute_from_command_line


def main():
    number, point, *command = sys.argv[1:]
    django.setup()
    from tenancy.jobs.run import Run
    from tenancy.moves.live import Cutover
    from tenancy.moves.move import Move

    pending = {point}

    def hook(method, name_of, owner=Run):
        original = getattr(owner, method)

        def hooked(run, *arguments):
            original(run, *arguments)
            if (name := name_of(*arguments)) in pending:
                pending.remove(name)
                os.kill(os.getpid(), signal.Signals[number])

        setattr(owner, method, hooked)

    hook("step", lambda name, _: name)
    hook("record", lambda _, kind, *rest: f"journal-{kind}")
    hook("tick", lambda tables: any(table.state != "waiting" for table in tables) and "rows")
    hook("reach", lambda: "paused", Cutover)
    hook("switch", lambda _: "switched", Move)
    execute_from_command_line(["manage.py", *command])


if __name__ == "__main__":
    main()
