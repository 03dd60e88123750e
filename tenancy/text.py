"""Text for a terminal. Commands that run without Django use it too."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def printable(text: str) -> str:
    """A table's name is the tenant's text, and must not drive the operator's terminal."""
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text)


@contextmanager
def reader_may_leave() -> Iterator[None]:
    """Around a command, whose output may go to `head`. SIGPIPE would kill it in mid-move."""
    try:
        yield
    except BrokenPipeError:
        sys.exit(1)
    finally:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except BrokenPipeError:
                # Python flushes again as it exits, and would complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
