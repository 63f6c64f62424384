"""How a command ends early, until it has handlers of its own."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def ending_tidily() -> Iterator[None]:
    """A signal unwinds it, which removes a half-written file. A closed pipe ends it quietly."""

    def leave(number: int, _: object) -> None:
        sys.exit(128 + number)

    heeded = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) is signal.SIG_DFL]
    for number in heeded:
        signal.signal(number, leave)
    try:
        yield
    except BrokenPipeError:  # Typer would exit with 1, which scripts take for a regression
        os._exit(128 + signal.SIGPIPE)  # a normal exit would try to flush again
    finally:
        for number in heeded:
            if signal.getsignal(number) is leave:
                signal.signal(number, signal.SIG_DFL)
