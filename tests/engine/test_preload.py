"""`--start-method preload`, with small stand-ins for the libraries that take long to import."""

import json
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

import psutil
import pytest

import gpuwatch
from gpuwatch.engine import auto_counts, headroom, hosts, preloading, template
from gpuwatch.records.events import Logged
from tests.support.fake_cuda import FakeCuda
from tests.support.sessions import Running, eventually, is_alive, recorded, step

PRELOAD = {"mode": "process", "start_method": "preload"}
LIBRARY = """
import os
IMPORTED_BY = os.getpid()
SETTING = os.environ.get("SETTING")
"""
WORKLOAD = """
import importlib.util, json, os, random, time
from pathlib import Path

import gpuwatch
import neighbour

os.environ["SETTING"] = os.environ.get("SETTING", "") + "on"
IMPORTED_BY = os.getpid()


@gpuwatch.workload()
def job(worker: gpuwatch.Worker):
    importlib.util.find_spec("only_looked_for")
    import library

    facts = {
        "pid": os.getpid(), "library": library.IMPORTED_BY, "file": IMPORTED_BY,
        "neighbour": neighbour.IMPORTED_BY, "settings": [library.SETTING, os.environ["SETTING"]],
        "session": os.getsid(0), "group": os.getpgid(0), "variables": sorted(os.environ),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "drawn": getattr(library, "draw", random.random)(),
    }
    Path(f"{worker.index}.json").write_text(json.dumps(facts))
    print("hello from", worker.index)

    def step():
        time.sleep(0.02)
        if (order := Path(f"do-{worker.index}")).exists():
            code = order.read_text()
            order.unlink()
            exec(code)

    return step
"""
# It leaves its session and its parent, and never calls exec: only its mark tells whose it is.
START_A_DAEMON = """
if not os.fork():
    os.setsid()
    if pid := os.fork():
        Path(f"daemon-{worker.index}").write_text(str(pid))
    else:
        time.sleep(300)
    os._exit(0)
"""
# A thread that Python knows nothing of, as in an OpenMP pool.
NATIVE_THREAD = """
import ctypes
libc = ctypes.CDLL(None)
libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.pause, None)
"""
DRIVER = """
static int started;
int cuInit(int flags) { started = 1; return 0; }
int cuDeviceGetCount(int *count) { return started ? 0 : 3; }
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    Path("site-packages").mkdir()
    library_does("")
    Path("site-packages/only_looked_for.py").write_text("open('imported', 'w').close()")
    Path("neighbour.py").write_text(LIBRARY)
    Path("job.py").write_text(WORKLOAD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    monkeypatch.setattr(preloading, "_QUIET_S", 60.0)  # on a busy machine, a host can seem quiet


def library_does(code):
    Path("site-packages/library.py").write_text(LIBRARY + code)


def facts(index):
    return json.loads(Path(f"{index}.json").read_text())


def order(index, code):
    Path("order").write_text(code)
    Path("order").rename(f"do-{index}")


def daemon_of(index):
    order(index, START_A_DAEMON)
    file = Path(f"daemon-{index}")
    return int(eventually(lambda: file.exists() and file.read_text()))


def warnings(path):
    return [each.text for each in recorded(path, Logged) if each.level == "warning"]


def run_workers(count, workload="job.py:job", **options):
    with Running(workload, count, **PRELOAD | options) as run:
        run.until_point(count)
    return run.result.series[0], warnings(run.path)


def test_further_workers_share_the_libraries_and_are_otherwise_as_a_spawned_one():
    library_does("from numpy.random import random as draw")
    fds_before = psutil.Process().num_fds()
    with Running("job.py:job", 3, **PRELOAD, intra_op=2) as run:  # OpenBLAS then has a pool
        run.until_point(3)
        run.until(
            lambda shot: ("worker 3", "hello from 2") in [(e.source, e.text) for e in shot.log]
        )
        first, second, third = everyone = [facts(index) for index in range(3)]
        family = [each.pid for each in psutil.Process(second["pid"]).parent().children()]

    assert (run.result.series[0].start_method, warnings(run.path)) == ("preload", [])
    assert first["library"] == first["pid"]
    assert second["library"] == third["library"] not in [each["pid"] for each in everyone]
    for each in everyone:
        assert each["file"] == each["neighbour"] == each["session"] == each["group"] == each["pid"]
        assert each["settings"] == ["on", "on"]
        assert each["variables"] == first["variables"]
        assert each["descriptors"] == first["descriptors"]
    assert len({each["drawn"] for each in everyone}) == 3
    assert not Path("imported").exists()
    eventually(lambda: not any(map(is_alive, family)))
    assert psutil.Process().num_fds() <= fds_before


def test_an_installed_workload_is_still_imported_by_each_host_of_another_python(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    Path("job.py").rename("site-packages/job.py")
    series, _ = run_workers(2, "job:job", pythons=[str(tmp_path / "bare/bin/python")])

    assert series.start_method == "preload"
    assert facts(1)["file"] == facts(1)["pid"] != facts(1)["library"]


def assert_spawned_since(why):
    series, said = run_workers(3)
    assert series.start_method == "spawn"
    assert len(said) == 1
    assert f"spawned, not preloaded: importing 'library' {why}" in said[0]
    assert facts(2)["library"] == facts(2)["pid"]


@pytest.mark.parametrize(
    ("code", "why"), [(NATIVE_THREAD, "started 1 thread"), ("file = open('job.py')", "left /")]
)
def test_an_unsafe_import_is_named_once_and_workers_are_spawned(code, why):
    library_does(code)
    assert_spawned_since(why)


def test_the_workload_s_own_copy_of_a_library_is_never_swapped_for_the_installed_one():
    Path("site-packages/neighbour.py").write_text(LIBRARY)
    library_does("import neighbour")
    series, said = run_workers(2)

    assert series.start_method == "spawn"
    assert "the installed 'neighbour'" in said[0]
    assert facts(1)["neighbour"] == facts(1)["pid"]


def test_a_module_that_a_library_generates_is_not_the_workload_s_own():
    library_does(
        "import sys, tempfile\n"
        "sys.path.append(tempfile.mkdtemp(dir=os.getcwd()))\n"
        "open(sys.path[-1] + '/generated.py', 'w').close()\n"
        "import generated"
    )
    assert run_workers(2)[0].start_method == "preload"


def test_cuda_that_torch_initialised_is_unsafe(tmp_path, monkeypatch):
    fake = FakeCuda(tmp_path / "cuda.log").env
    monkeypatch.setenv("FAKE_CUDA", fake["FAKE_CUDA"])
    monkeypatch.setenv("PYTHONPATH", fake["PYTHONPATH"], prepend=os.pathsep)
    library_does("import torch; torch.cuda.init()")
    assert_spawned_since("initialised CUDA")


@pytest.mark.slow
def test_the_driver_may_be_loaded_but_not_initialised():
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    build = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "driver.so", "-xc", "-"]
    subprocess.run(build, input=DRIVER, text=True, check=True)
    library_does("import ctypes; driver = ctypes.CDLL('./driver.so')")
    assert run_workers(2)[0].start_method == "preload"
    library_does("import ctypes; ctypes.CDLL('./driver.so').cuInit(0)")
    assert_spawned_since("initialised CUDA")


def test_safety_is_checked_again_at_each_fork():
    library_does(
        "import signal, sys, threading\n"
        "def start(*_):\n"
        "    threading.Thread(target=threading.Event().wait).start()\n"
        "    open('started', 'w').close()\n"
        "if 'template' in sys.orig_argv: signal.signal(signal.SIGUSR1, start)"
    )
    with Running("job.py:job", 2, **PRELOAD) as run:
        run.until_states("running", "running")
        os.kill(facts(1)["library"], signal.SIGUSR1)
        eventually(Path("started").exists)
        run.do("add", 1)
        run.until_point(3)

    assert facts(2)["library"] == facts(2)["pid"]
    assert run.result.series[0].start_method == "spawn"
    assert "started 1 thread" in warnings(run.path)[0]


def test_a_fork_ends_with_its_cause_and_its_own_family_alone(monkeypatch):
    with Running("job.py:job", 4, **PRELOAD) as run:
        run.until_states(*["running"] * 4)
        spared, doomed = daemon_of(1), daemon_of(2)
        order(2, "os.abort()")
        run.until_states("running", "running", "running", "failed")
        eventually(lambda: not is_alive(doomed))
        monkeypatch.setattr(hosts, "oom_kills", lambda: -1)
        order(3, "os.kill(os.getpid(), 9)")
        workers = run.until_states("running", "running", "failed", "failed").workers
        assert "aborted (SIGABRT)" in workers[2].cause
        assert "Killed for lack of memory" in workers[3].cause
        assert is_alive(spared)
        run.do("retry_failed")
        run.until_states(*["running"] * 4)

    assert facts(3)["library"] == facts(1)["library"]


@pytest.mark.parametrize(
    ("mishap", "why", "cause"),
    [
        ("killed", "has ended", "exited with status 4"),
        ("stopped", "does not answer", "exited with status 4"),
        ("keeper killed", "has ended", "The process has ended."),
    ],
)
def test_forks_outlive_the_template_and_later_workers_are_spawned(mishap, why, cause, monkeypatch):
    with Running("job.py:job", 2, **PRELOAD) as run:
        run.until_states("running", "running")
        pid = facts(1)["library"]
        victim = psutil.Process(pid).ppid() if mishap == "keeper killed" else pid
        os.kill(victim, signal.SIGSTOP if mishap == "stopped" else signal.SIGKILL)
        if mishap == "stopped":
            monkeypatch.setattr(template, "_FORK_PATIENCE_S", 0.1)
        else:
            eventually(lambda: not psutil.pid_exists(victim) and not is_alive(pid))
        run.do("add", 1)
        run.until_point(3)
        order(1, "os._exit(4)")
        assert cause in run.until_states("running", "failed", "running").workers[1].cause
        assert not is_alive(pid)

    assert run.result.series[0].start_method == "spawn"
    assert warnings(run.path) == [f"Workers are spawned, not preloaded: the template {why}."]


def test_forks_go_on_when_the_first_worker_dies_in_an_import():
    library_does("import sys\nif 'template' not in sys.orig_argv: os.abort()")
    with Running("job.py:job", 2, **PRELOAD) as run:
        run.until_states("failed", "running")
    assert facts(1)["library"] != facts(1)["pid"]


def test_set_ups_that_wait_for_each_other_are_not_held_up(monkeypatch):
    monkeypatch.setattr(preloading, "_QUIET_S", 0.2)
    library_does(
        "import glob, time\n"
        "def draw():\n"
        "    open(f'{os.getpid()}.here', 'w').close()\n"
        "    while len(glob.glob('*.here')) < 2: time.sleep(0.01)"
    )
    assert run_workers(2)[0].start_method == "preload"


def test_nothing_outlives_a_kill_of_gpuwatch():
    options = ["-m", "process", "--start-method", "preload", "-w", "2", "--seconds", "300"]
    command = [sys.executable, "-m", "gpuwatch", "sweep", "job.py:job", *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            family = [daemon_of(1)]
            family += [each.pid for each in psutil.Process(process.pid).children(recursive=True)]
            order(1, "import ctypes; ctypes.PyDLL(None).pause()")  # with the GIL held
            eventually(lambda: not Path("do-1").exists())
        finally:
            process.kill()
    assert {facts(1)["pid"], facts(1)["library"]} < set(family)
    eventually(lambda: not any(map(is_alive, family)))


def test_a_point_waits_for_the_template_and_counts_its_memory_once():
    library_does(
        "import sys, time\n"
        "if 'template' in sys.orig_argv:\n"
        "    ballast = b'x' * (200 << 20)\n"
        "    while not os.path.exists('go'): time.sleep(0.01)"
    )
    with Running("job.py:job", **PRELOAD) as run:
        since_s = run.until_states("running").elapsed_s
        assert not run.until(lambda shot: shot.elapsed_s > since_s + 3).current.points
        Path("go").touch()
        alone = run.until_point(1)
        run.do("add", 2)
        three = run.until_point(3)

    assert 200 < alone.memory_mib < three.memory_mib < 330


def test_an_automatic_sweep_does_not_take_the_template_for_a_worker(monkeypatch):
    library_does("ballast = b'x' * (200 << 20)")
    monkeypatch.setattr(headroom, "free_ram_mib", lambda: 300.0)
    monkeypatch.setattr(
        auto_counts,
        "next_count",
        lambda points, ceiling, **_: 2 if len(points) < 2 <= ceiling else None,
    )
    result = gpuwatch.sweep("job.py:job", seconds=0.3, repeats=1, **PRELOAD)
    assert [point.workers for point in result.series[0].points if point.steps] == [1, 2]


def test_a_background_job_runs_beside_forks():
    series, said = run_workers(2, background=step("nap"))
    assert (series.start_method, said) == ("preload", [])
    assert facts(1)["library"] != facts(1)["pid"]


def test_threads_ignore_it_with_a_warning():
    result = gpuwatch.sweep(
        step("nap"), workers=[1], start_method="preload", seconds=0.3, repeats=1
    )
    assert result.series[0].start_method == "spawn"
    assert warnings(result.session) == [
        "--start-method preload is for processes. Add --mode process."
    ]


def test_threads_beside_preloaded_processes_bring_no_warning():
    series, said = run_workers(1, step("nap"), mode="thread,process")
    assert (series.mode, said) == ("thread", [])


def test_a_fork_needs_no_room_for_the_libraries_that_it_inherits(monkeypatch):
    library_does("ballast = b'x' * (200 << 20)")
    with Running("job.py:job", **PRELOAD) as run:
        run.until_point(1)
        monkeypatch.setattr(headroom, "free_ram_mib", lambda: 150.0)
        run.do("add", 2)
        run.until_states("running", "running", "running")
        monkeypatch.setattr(headroom, "free_ram_mib", lambda: 1.0)
        run.do("add", 1)
        workers = run.until_states("running", "running", "running", "failed").workers

    assert "1.00 MiB is free" in workers[3].cause
