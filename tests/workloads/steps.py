"""Plain steps with known behaviour. Like a user's file, it does not import gpuwatch."""

import collections
import ctypes
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_calls = collections.defaultdict(itertools.count)
_lock = threading.Lock()


def _call_number():
    return next(_calls[threading.current_thread().name])


def _told_to():
    """The first worker to see the file `go` takes it."""
    try:
        Path("go").unlink()
    except FileNotFoundError:
        time.sleep(0.01)
        return False
    return True


def nap():
    time.sleep(0.02)


def empty():
    pass


def spin():
    sum(number * number for number in range(20_000))


def slow_first_call():
    time.sleep(0.01 if _call_number() else 1.5)


def long_tail():
    time.sleep(0.1 if _call_number() % 25 == 24 else 0.01)


def several_seconds():
    time.sleep(3)


def counted():
    """Leaves a byte for each step, to compare with what was recorded."""
    with Path("steps-taken").open("ab") as file:
        file.write(b".")
    time.sleep(0.005)


def greedy_lock():
    """Whoever gets the lock first keeps it."""
    if not _call_number():
        _lock.acquire()
    time.sleep(0.01)


def raises():
    if _told_to():
        raise ValueError("bad [/data/x] \x1b[31mshape")


def exits():
    if _told_to():
        sys.exit(3)


def exits_hard():
    if _told_to():
        os._exit(4)


def aborts():
    if _told_to():
        os.abort()


def is_killed():
    if _told_to():
        os.kill(os.getpid(), signal.SIGKILL)


def hangs():
    if _told_to():
        threading.Event().wait()


def loops_for_ever():
    if _told_to():
        while True:
            pass


def computes_in_c_for_ever():
    if _told_to():
        import hashlib

        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)


def holds_the_gil_for_ever():
    if _told_to():
        ctypes.PyDLL(None).sleep(3600)


def prints_without_end():
    print("\x1b[2J[bold]chatter " + "x" * 200)


def has_children():
    """Starts three: in its group, in a session of its own, and with no environment either."""
    if not _call_number():
        command = [sys.executable, "-c", "import time; time.sleep(600)"]
        options = [{}, {"start_new_session": True}, {"start_new_session": True, "env": {}}]
        pids = [subprocess.Popen(command, **each).pid for each in options]
        with Path("children").open("a") as file:
            file.write("".join(f"{pid}\n" for pid in pids))
    holds_the_gil_for_ever()


if __name__ == "__main__":
    raise SystemExit("the main block ran")
