"""How a command ends early, until it has handlers of its own."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import signal
import sys
from collections.abc import Iterator

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STDOUT, _STDERR = 1, 2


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
    except OSError as error:
        _end_if_output_is_lost(error)
        raise
    except SystemExit as ending:
        # Typer and Rich turn a closed pipe into status 1, which scripts take for a regression.
        _end_if_output_is_lost(ending.__context__)
        raise
    finally:
        for number in heeded:
            if signal.getsignal(number) is leave:
                signal.signal(number, signal.SIG_DFL)


def _end_if_output_is_lost(error: BaseException | None) -> None:
    """With `os._exit`, since a normal exit would try to flush again."""
    if not isinstance(error, OSError) or error.filename:
        return
    if error.errno == errno.EPIPE:
        os._exit(128 + signal.SIGPIPE)
    if error.errno == errno.EIO and _has_hung_up():
        os._exit(128 + signal.SIGHUP)
    if error.errno in _NO_ROOM:
        text = f"Cannot write the output: {error.strerror}. Free some space, or send it elsewhere."
        with contextlib.suppress(OSError):
            os.write(_STDERR, f"gpuwatch: {text}\n".encode())
        os._exit(2)


def _has_hung_up() -> bool:
    poll = select.poll()
    for fd in (_STDOUT, _STDERR):
        poll.register(fd, 0)
    return any(events & select.POLLHUP for _, events in poll.poll(0))
