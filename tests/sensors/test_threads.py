import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gpuwatch.records.evidence import ThreadUsage
from gpuwatch.sensors import scheduler, threads
from gpuwatch.sensors.load import machine_usage
from gpuwatch.sensors.threads import ThreadWatcher
from gpuwatch.sensors.waits import classify_wait

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

ROOT = Path(__file__).parents[2]
HOST = """
import json, sys, threading
import limits
from gpuwatch.host.gil import gil_span

def work():
    ready.wait()
    while True:
        getattr(limits, sys.argv[1])()

ready = threading.Event()
workers = [threading.Thread(target=work, daemon=True) for _ in range(int(sys.argv[2]))]
for worker in workers:
    worker.start()
announcement = json.dumps([[worker.native_id for worker in workers], gil_span()])
ready.set()
print(announcement, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def watcher():
    with contextlib.closing(ThreadWatcher()) as watcher:
        watcher.set_eager(True)
        yield watcher


@pytest.fixture
def start(watcher, tmp_path):
    """Starts a process whose threads repeat a step, and watches them."""
    hosts = []
    path = os.pathsep.join([str(ROOT / "app"), str(ROOT / "tests" / "workloads")])

    def start(step, count):
        host = subprocess.Popen(
            [sys.executable, "-c", HOST, step, str(count)],
            env={**os.environ, "PYTHONPATH": path, "GPUWATCH_TEST_LOCKS": str(tmp_path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        hosts.append(host)
        tids, span = json.loads(host.stdout.readline())
        for tid in tids:
            watcher.watch(host.pid, tid, span and tuple(span))
        return host, tids

    yield start
    for host in hosts:
        with host:
            host.kill()


def usage_once(watcher, tids, condition):
    deadline = time.monotonic() + 30
    while not condition(usage := sum(map(watcher.usage, tids), ThreadUsage())):
        assert time.monotonic() < deadline, usage
        time.sleep(0.02)
    return usage


@pytest.mark.parametrize(
    ("step", "hosts", "count", "wait"),
    [
        ("python_loop", 1, 4, "gil"),
        ("locked_sleep", 1, 6, "lock"),
        ("connection_pool", 1, 6, "lock"),
        ("flock_hashing", 1, 4, "lock"),
        ("lockf_sleep", 5, 1, "lock"),
        ("event_timeout", 1, 4, "timed"),
        ("sleep", 1, 4, "other"),
        ("select_timeout", 1, 4, "other"),
    ],
)
def test_the_dominant_wait(watcher, start, step, hosts, count, wait):
    tids = [tid for _ in range(hosts) for tid in start(step, count)[1]]
    before = sum(map(watcher.usage, tids), ThreadUsage())
    usage = usage_once(watcher, tids, lambda now: (now - before).blocked_samples >= 100) - before
    assert getattr(usage, f"{wait}_samples") > usage.blocked_samples / 2


def test_counters_start_at_zero_and_tell_work_from_sleep(watcher, start):
    _, sleeping = start("sleep", 2)
    _, working = start("sha256", 1)
    assert watcher.usage(working[0]).observed_s < 10
    work = usage_once(watcher, working, lambda usage: usage.running_s > 0.3)
    rest = usage_once(watcher, sleeping, lambda usage: usage.voluntary_switches > 40)
    assert work.split().running + work.split().core > 0.6
    assert rest.split().running < 0.2
    assert work.shared_gil_s == 0
    assert rest.shared_gil_s == pytest.approx(rest.observed_s)


def test_an_ended_thread_keeps_its_counters_until_forgotten(watcher, start):
    host, (tid,) = start("sleep", 1)
    alive = usage_once(watcher, [tid], lambda usage: usage.voluntary_switches > 2)
    host.kill()
    host.wait()
    assert watcher.usage(tid).running_s == alive.running_s > 0
    watcher.forget(tid)
    assert watcher.usage(tid) == ThreadUsage()
    watcher.watch(host.pid, tid, None)
    assert watcher.usage(tid) == ThreadUsage()


@pytest.mark.parametrize("readable", [("stat", "status"), ()])
def test_a_sandbox_leaves_cpu_times(watcher, start, monkeypatch, readable):
    read = scheduler.read_task_file
    for module in (scheduler, threads):
        monkeypatch.setattr(
            module, "read_task_file", lambda *file: read(*file) if file[2] in readable else b""
        )
    _, tids = start("python_loop", 2)
    usage = usage_once(watcher, tids, lambda usage: usage.running_s > 0.1)
    assert usage.untracked_s == usage.observed_s
    assert (usage.split().gil, usage.split().lock) == (None, None)
    assert (usage.voluntary_switches > 0) == bool(readable)


def test_many_threads_cost_no_more_than_the_budget(watcher, start):
    _, tids = start("event_timeout", 64)
    clock = time.pthread_getcpuclockid(watcher._sampler.ident)
    cpu_s, started = time.clock_gettime(clock), time.monotonic()
    usage_once(watcher, tids[:8], lambda usage: usage.samples >= 80)
    assert (time.clock_gettime(clock) - cpu_s) / (time.monotonic() - started) < 0.05


@pytest.mark.parametrize(
    ("machine", "line", "wait"),
    [
        ("x86_64", b"running\n", "runnable"),
        ("x86_64", b"-1 0x7ffc 0x7f12\n", "other"),
        ("x86_64", b"202 0x1000 0x89 0x0 0x7ffc 0x0 0x0 0x1 0x2\n", "gil"),
        ("x86_64", b"202 0x1098 0x89 0x0 0x0 0x0 0x0 0x1 0x2\n", "lock"),
        ("x86_64", b"72 0x3 0x1 0x0 0x0 0x0 0x0 0x1 0x2\n", "other"),
        ("aarch64", b"98 0x1028 0x80 0x0 0x0 0x0 0x0 0x1 0x2\n", "gil"),
        ("aarch64", b"98 0x9000 0x80 0x0 0x7ffc 0x0 0x0 0x1 0x2\n", "timed"),
        ("aarch64", b"25 0x3 0x26 0x7ffc 0x0 0x0 0x0 0x1 0x2\n", "lock"),
        ("aarch64", b"192 0x3 0x7ffc 0x1 0x0 0x0 0x0 0x1 0x2\n", "lock"),
        ("aarch64", b"73 0x3 0x1 0x0 0x0 0x0 0x0 0x1 0x2\n", "other"),  # flock's number on x86_64
        ("s390x", b"running\n", None),
        ("x86_64", b"", None),
        ("x86_64", b"202 nonsense", None),
    ],
)
def test_classify_wait(machine, line, wait):
    assert classify_wait(line, (0x1000, 0x1098), machine) == wait


def test_machine_usage_counts_our_own_work():
    before, until = machine_usage(), time.thread_time() + 0.2
    while time.thread_time() < until:
        pass
    used = machine_usage() - before
    assert used.cores == len(os.sched_getaffinity(0))
    assert 0.1 < used.busy_s < used.cores * (used.seconds + 0.1)
