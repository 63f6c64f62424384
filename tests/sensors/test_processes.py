import contextlib
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from gpuwatch.sensors import process_tree
from gpuwatch.sensors.processes import HostMeter
from tests.support.sessions import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's PSS and clocks")

# Evaluates each line that it is sent, and prints the result.
HOST = """
import os, signal, sys, threading, time
kept = []

def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass

def allocate(mib):
    kept.append(b"x" * (mib << 20))

def in_child(job):
    done, tell = os.pipe()
    if (pid := os.fork()) == 0:
        job()
        os.write(tell, b".")
        signal.pause()
    os.read(done, 1)
    return pid

def in_thread(job):
    done = threading.Event()
    thread = threading.Thread(target=lambda: (job(), done.set(), time.sleep(999)), daemon=True)
    thread.start()
    done.wait()
    return thread.native_id

def end(pid):
    os.kill(pid, signal.SIGKILL)
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass

for line in sys.stdin:
    print(eval(line), flush=True)
"""


class Host(subprocess.Popen):
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        super().__init__([sys.executable, "-S", "-c", HOST], start_new_session=True, **pipes)

    def do(self, expression):
        print(expression, file=self.stdin, flush=True)
        return self.stdout.readline().strip()


@pytest.fixture
def host():
    with Host() as process:
        process.do("None")
        yield process
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def meter(host):
    """A meter that reads only when it is asked to."""
    with contextlib.closing(HostMeter(interval_s=1000)) as meter:
        meter.watch(host.pid)
        yield meter


@pytest.fixture
def refreshed_mib(meter, host):
    def read():
        since = time.monotonic()
        meter.refresh()
        return eventually(lambda: meter.memory_mib(host.pid, since=since))

    return read


def test_cpu_time_of_a_host_covers_its_threads(meter, host):
    before = meter.cpu_seconds(host.pid)
    host.do("in_thread(lambda: burn(0.1))")
    host.do("in_thread(lambda: burn(0.3))")
    assert meter.cpu_seconds(host.pid) - before == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("on_child_exit", ["SIG_DFL", "SIG_IGN"], ids=["reaped", "ignored"])
def test_a_child_counts_once_before_and_after_it_ends(meter, host, refreshed_mib, on_child_exit):
    host.do(f"signal.signal(signal.SIGCHLD, signal.{on_child_exit})")
    readings = [meter.cpu_seconds(host.pid)]
    child = host.do("in_child(lambda: burn(0.3))")
    refreshed_mib()
    readings.append(meter.cpu_seconds(host.pid))
    host.do(f"end({child})")
    readings.append(meter.cpu_seconds(host.pid))
    refreshed_mib()
    readings.append(meter.cpu_seconds(host.pid))
    host.do("burn(0.2)")
    readings.append(meter.cpu_seconds(host.pid))
    assert readings == sorted(readings)
    used = [reading - readings[0] for reading in readings]
    assert used == pytest.approx([0, 0.3, 0.3, 0.3, 0.5], abs=0.08)


def test_a_child_that_came_and_went_unseen_counts(meter, host, refreshed_mib):
    refreshed_mib()
    before = meter.cpu_seconds(host.pid)
    host.do("end(in_child(lambda: burn(0.3)))")
    refreshed_mib()
    assert meter.cpu_seconds(host.pid) - before == pytest.approx(0.3, abs=0.08)


def test_memory_covers_descendants_and_counts_shared_pages_once(host, refreshed_mib):
    before = refreshed_mib()
    host.do("allocate(64)")
    assert refreshed_mib() - before == pytest.approx(64, abs=8)
    host.do("in_thread(lambda: in_child(lambda: in_child(lambda: allocate(32))))")
    assert refreshed_mib() - before == pytest.approx(96, abs=12)


def test_the_peak_is_the_same_during_a_spike_and_after_it(meter, host, refreshed_mib):
    meter.restart_peak(host.pid)
    before = refreshed_mib()
    host.do("allocate(64)")
    assert meter.peak_mib(host.pid) - before == pytest.approx(64, abs=8)
    refreshed_mib()
    host.do("kept.clear()")
    assert meter.peak_mib(host.pid) - before == pytest.approx(64, abs=8)


def test_a_reading_older_than_asked_for_is_withheld(meter, host, refreshed_mib):
    mib = refreshed_mib()
    assert meter.memory_mib(host.pid, since=time.monotonic()) is None
    assert meter.memory_mib(host.pid) == pytest.approx(mib, abs=5)


def test_a_host_that_has_ended_has_no_figures(meter, host, refreshed_mib):
    refreshed_mib()
    host.kill()
    eventually(lambda: psutil.Process(host.pid).status() == psutil.STATUS_ZOMBIE)
    meter.refresh()
    eventually(lambda: meter.memory_mib(host.pid) is None)
    host.wait()
    assert meter.cpu_seconds(host.pid) is None
    meter.forget(host.pid)
    meter.watch(host.pid)
    assert meter.cpu_seconds(host.pid) is None


def test_a_forgotten_host_has_no_figures(meter, host, refreshed_mib):
    refreshed_mib()
    meter.forget(host.pid)
    assert (meter.cpu_seconds(host.pid), meter.memory_mib(host.pid)) == (None, None)


def test_unasked_readings_are_as_rare_as_they_are_costly(host, monkeypatch):
    cost_s, read_at = 0.002, []

    def costly_read(_):
        end = time.thread_time() + cost_s
        while time.thread_time() < end:
            pass
        read_at.append(time.monotonic())

    monkeypatch.setattr(process_tree.ProcessTree, "read_memory", costly_read)
    with contextlib.closing(HostMeter(interval_s=0.01)) as meter:
        meter.watch(host.pid)
        eventually(lambda: len(read_at) >= 3)
    assert 2 * cost_s / (read_at[2] - read_at[0]) < 0.005
