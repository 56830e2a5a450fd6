"""Tells the user of long work, and of problems, on standard error."""

import sys
from contextlib import suppress


def say(message: str) -> None:
    # One write, so that the lines of several ranks do not mix. A closed stream fails no build.
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(f"opwheel: {message}\n")
        sys.stderr.flush()
