"""The limit that each step of tests/workloads/limits.py must be given."""

import os
from typing import NamedTuple

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
QUOTA_CORES = 0.5  # for the cases that need a quota

FEW = (1, 2, 4)
MANY = (1, 2, 4, 8)
PAST_THE_CORES = (1, CORES, 2 * CORES)
FAR_PAST_THE_CORES = (*PAST_THE_CORES, 4 * CORES)


class Case(NamedTuple):
    name: str
    mode: str
    intra_op: int
    needs_quota: bool
    counts: tuple[int, ...]
    expected: str


CASES = (
    Case("python_loop", "thread", 1, False, FEW, "gil"),
    Case("regex", "thread", 1, False, (1, 2), "gil"),
    Case("json_round_trip", "thread", 1, False, MANY, "gil"),
    Case("big_integers", "thread", 1, False, (4, 8), "gil"),
    Case("small_numpy_ops", "thread", 1, False, FEW, "gil"),
    Case("small_torch_ops", "thread", 1, False, MANY, "gil"),
    Case("half_sleep_half_python", "thread", 1, False, MANY, "gil"),
    Case("mostly_python_some_hashing", "thread", 1, False, MANY, "gil"),
    Case("sha256", "thread", 1, False, FAR_PAST_THE_CORES, "cpu"),
    Case("compress", "thread", 1, False, PAST_THE_CORES, "cpu"),
    Case("numpy_matmul", "thread", 1, False, PAST_THE_CORES, "cpu"),
    Case("numpy_sort", "thread", 1, False, PAST_THE_CORES, "cpu"),
    Case("matmul_with_some_python", "thread", 1, False, FAR_PAST_THE_CORES, "cpu"),
    Case("half_sleep_half_hashing", "thread", 1, False, FAR_PAST_THE_CORES, "cpu"),
    Case("hashing_in_a_helper", "thread", 1, False, PAST_THE_CORES, "cpu"),
    Case("python_loop", "process", 1, False, PAST_THE_CORES, "cpu"),
    Case("locked_hashing", "process", 1, False, PAST_THE_CORES, "cpu"),  # a lock in each process
    Case("sha256", "thread", 1, True, FEW, "cpu"),
    Case("python_loop", "process", 1, True, (1, 2), "cpu"),
    Case("torch_matmul", "process", CORES, False, (1, 2), "cpu"),
    Case("torch_matmul", "thread", CORES, False, FEW, "cpu"),
    Case("locked_hashing", "thread", 1, False, FEW, "lock"),
    Case("locked_matmul", "thread", 1, False, (1, 2), "lock"),
    Case("locked_sleep", "thread", 1, False, FEW, "lock"),
    Case("lock_with_timeout", "thread", 1, False, FEW, "lock"),
    Case("semaphore_of_two", "thread", 1, False, MANY, "lock"),
    Case("connection_pool", "thread", 1, False, FEW, "lock"),
    Case("flock_hashing", "thread", 1, False, FEW, "lock"),
    Case("flock_hashing", "process", 1, False, FEW, "lock"),
    Case("lockf_sleep", "process", 1, False, FEW, "lock"),
    Case("sleep", "thread", 1, False, (1, 4, 16), "none"),
    Case("sleep", "process", 1, False, FEW, "none"),
    Case("event_timeout", "thread", 1, False, MANY, "none"),
    Case("queue_timeout", "thread", 1, False, FEW, "none"),
    Case("select_timeout", "thread", 1, False, FEW, "none"),
    Case("sleep_in_a_helper", "thread", 1, False, FEW, "none"),
    Case("sleep_with_a_brief_lock", "thread", 1, False, MANY, "none"),
)
