"""Small steps whose scaling limit is known. None of them imports gpuwatch."""

import contextlib
import fcntl
import functools
import hashlib
import json
import os
import queue
import re
import select
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

LOCK_FOLDER_VARIABLE = "GPUWATCH_TEST_LOCKS"

_BLOCK = os.urandom(1 << 20)
_TEXT = "the quick brown fox, 1234, jumps over lazy.dog@example.org " * 400
_DOCUMENT = [{"id": index, "tags": ["a", "b"], "score": index / 7} for index in range(500)]
_building = threading.Lock()
_own = threading.local()


def _once(build):
    """Build on first use, in one thread. Later calls take no lock, which would be a limit."""
    built = []

    @functools.wraps(build)
    def get():
        if not built:
            with _building:
                if not built:
                    built.append(build())
        return built[0]

    return get


@_once
def _arrays():
    for library in ("OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    import numpy as np

    random = np.random.default_rng(0).random
    return {"small": random(64), "square": random((320, 320)), "long": random(200_000)}


@_once
def _tensors():
    import torch

    return {"small": torch.rand(16, 16), "square": torch.rand(448, 448)}


def _count(rounds):
    total = 0
    for number in range(rounds):
        total += number * number % 7
    return total


# The GIL


def python_loop():
    _count(50_000)


def regex():
    re.findall(r"[\w.]+@[\w.]+", _TEXT)


def json_round_trip():
    json.loads(json.dumps(_DOCUMENT))


def big_integers():
    pow(3, 40_000)


def small_numpy_ops():
    values = _arrays()["small"]
    for _ in range(500):
        (values * 2 + 1).sum()


def small_torch_ops():
    values = _tensors()["small"]
    for _ in range(200):
        (values @ values).relu().sum()


def half_sleep_half_python():
    time.sleep(0.004)
    _count(60_000)


def mostly_python_some_hashing():
    _count(100_000)
    hashlib.sha256(_BLOCK[: 1 << 18]).digest()


# The cores


def sha256():
    hashlib.sha256(_BLOCK).digest()


def compress():
    zlib.compress(_BLOCK[: 1 << 17])


def numpy_matmul():
    square = _arrays()["square"]
    square @ square


def numpy_sort():
    _arrays()["long"].copy().sort()


def torch_matmul():
    square = _tensors()["square"]
    square @ square


def matmul_with_some_python():
    for _ in range(3):
        torch_matmul()
        _count(1_000)


def half_sleep_half_hashing():
    time.sleep(0.003)
    hashlib.pbkdf2_hmac("sha256", b"word", b"salt", 15_000)


def hashing_in_a_helper():
    """The worker waits on a futex all the time, but for a thread of its own."""
    _helper().submit(hashlib.pbkdf2_hmac, "sha256", b"word", b"salt", 15_000).result()


def _helper():
    if not hasattr(_own, "helper"):
        _own.helper = ThreadPoolExecutor(1)
    return _own.helper


# Locks

_lock = threading.Lock()
_reentrant_lock = threading.RLock()
_two_at_a_time = threading.Semaphore(2)
_connections = queue.Queue()
_connections.put("the only connection")


def locked_hashing():
    with _lock:
        sha256()


def locked_matmul():
    with _lock:
        numpy_matmul()


def locked_sleep():
    with _reentrant_lock, _reentrant_lock:
        time.sleep(0.004)


def lock_with_timeout():
    if _lock.acquire(timeout=60):
        time.sleep(0.004)
        _lock.release()


def semaphore_of_two():
    with _two_at_a_time:
        time.sleep(0.005)


def connection_pool():
    connection = _connections.get()
    time.sleep(0.004)
    _connections.put(connection)


@contextlib.contextmanager
def _file_locked(take):
    folder = Path(os.environ.get(LOCK_FOLDER_VARIABLE) or tempfile.gettempdir())
    with (folder / f"gpuwatch-test-{os.getuid()}-{take.__name__}.lock").open("a") as file:
        take(file, fcntl.LOCK_EX)
        yield


def flock_hashing():
    with _file_locked(fcntl.flock):
        compress()


def lockf_sleep():
    """A POSIX record lock belongs to a process, so this holds back processes alone."""
    with _file_locked(fcntl.lockf):
        time.sleep(0.004)


# No limit

_never_set = threading.Event()


def sleep():
    time.sleep(0.01)


def event_timeout():
    _never_set.wait(0.01)


def queue_timeout():
    with contextlib.suppress(queue.Empty):
        queue.Queue().get(timeout=0.01)


def select_timeout():
    select.select([], [], [], 0.01)


def sleep_in_a_helper():
    _helper().submit(time.sleep, 0.01).result()


def sleep_with_a_brief_lock():
    with _lock:
        _count(200)
    time.sleep(0.01)
