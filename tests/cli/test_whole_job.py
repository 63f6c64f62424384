"""The main job, as a user does it: in a real pty, with the real pynvml on the stand-in driver."""

import re
from datetime import datetime
from pathlib import Path

import pytest

from gpuwatch.records.events import EnvironmentRead, SessionEnded
from tests.support.dashboard import Dashboard, read_csv
from tests.support.nvml import StandInDriver
from tests.support.sessions import recorded, recorded_steps, step


def has_point(screen, mode, workers):
    return re.search(rf"[●◆] {mode} +{workers} +\d", screen.text)


def test_workers_are_added_in_both_modes_and_the_session_is_exported(tmp_path):
    driver = StandInDriver(tmp_path / "driver")
    driver.set(util=37, mem_used=2048, power=123_000)
    arguments = ("run", step("nap"), "--csv", "live.csv", "--session", "job.gpuwatch")
    with Dashboard(*arguments, env=driver.env) as screen:
        screen.see("1 worker", "1 running", "Stand-in GPU", "37%", "2.0 of 80 GiB", "123 of 700 W")
        screen.type("2")
        screen.wait_for(lambda: has_point(screen, "thread", 1))
        screen.type("+", "=", "]", "-", "[")
        screen.see("2 workers")
        screen.wait_for(lambda: has_point(screen, "thread", 2))
        driver.set(util=81)
        screen.type("m")
        screen.wait_for(lambda: has_point(screen, "process", 2))
        screen.type("w3\r")  # at once, ahead of the dialog
        screen.wait_for(lambda: has_point(screen, "process", 3))
        screen.see("Best: 3 processes", "GPU busy", "Efficiency", "Memory")
        screen.type("1")
        screen.see("3 running", "● thread", "◆ process", "ideal", "→3")
        screen.type("e")
        screen.see("Exported to", "-scaling.csv")
        screen.type("q")
        assert screen.until_exit() == 0
        assert "Best: 2 threads" in screen.printed, screen.printed
        assert str(tmp_path / "job.gpuwatch") in screen.printed

    scaling_path, rows_path = sorted(Path().glob("gpuwatch-*.csv"))
    points = {(row["mode"], row["workers"]): row for row in read_csv(scaling_path)}
    assert {("thread", "1"), ("thread", "2"), ("process", "2"), ("process", "3")} <= set(points)
    assert all(float(point["p50_ms"]) >= 20 for point in points.values())
    assert {row["gpu_util_pct"] for key, row in points.items() if key[0] == "process"} <= {
        "81.0",
        "",
    }

    exported, live = read_csv(rows_path), read_csv("live.csv")
    assert exported == live[: len(exported)]
    times = [datetime.fromisoformat(row["time"]) for row in live]
    assert times == sorted(times)
    assert {(row["gpu"], row["gpu_mem_mib"]) for row in live if row["gpu"]} == {("0", "2048.0")}
    assert {"37.0", "81.0"} <= {row["gpu_util_pct"] for row in live}
    steps = sum(each.count for n in (1, 2) for each in recorded_steps("job.gpuwatch", n).values())
    assert sum(int(row["steps"]) for row in live) == steps
    assert recorded("job.gpuwatch", EnvironmentRead)[0].environment["gpu0_name"] == "Stand-in GPU"
    assert recorded("job.gpuwatch", SessionEnded)


def test_with_no_arguments_gemma_runs_and_the_main_process_never_loads_torch():
    with Dashboard(cols=80, rows=24, env={"CUDA_VISIBLE_DEVICES": ""}) as screen:
        screen.see("gemma · thread · cpu", "1 running", "Running on the CPU", "tokens/s", "now")
        if (maps := Path(f"/proc/{screen.process.pid}/maps")).exists():
            assert "libtorch" not in maps.read_text()
        screen.type("ctrl+c")
        assert screen.until_exit() == 0

    assert len(list(Path("data/gpuwatch/sessions").glob("*-gemma.gpuwatch"))) == 1


def test_the_first_frame_does_not_wait_for_the_workloads_imports():
    Path("slow.py").write_text("import time\ntime.sleep(600)\n")
    with Dashboard("run", "slow.py:step") as screen:
        screen.see("starting", "loading for")
        screen.type("q")
        assert screen.until_exit() == 0


def test_a_failure_shows_as_text_and_output_stays_in_the_log():
    Path("mine.py").write_text(
        "def step():\n"
        "    print('\\x1b[2J\\x1b]0;title\\x07[bold]chatter[/]')\n"
        "    raise ValueError('bad [/data/x] \\x1b[31mshape')\n"
    )
    with Dashboard("run", "mine.py:step", cols=80, rows=24) as screen:
        screen.see("failed", "ValueError: bad [/data/x] shape", "1 worker failed")
        assert b"chatter" not in screen.raw
        screen.type("5")
        screen.see("[bold]chatter[/]", "line 3, in step")
        assert b"title" not in screen.raw
        screen.type("1", "-")
        screen.see("0 workers", "Press + to add a worker.")


@pytest.mark.parametrize("how", ["option", "locale"])
def test_ascii_alone_is_drawn(how):
    arguments = ["--ascii"] if how == "option" else []
    env = {"PYTHONIOENCODING": "ascii"} if how == "locale" else {}
    with Dashboard("run", step("nap"), *arguments, env=env) as screen:
        screen.see("1 running", "o thread")
        screen.type("o")
        screen.see("Choose a workload")
        screen.type("ctrl+c")
        assert screen.until_exit() == 0
        assert screen.raw.isascii()
        assert b"\\u" not in screen.raw


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pyloop", "-p", "iteration=5"], "Did you mean 'iterations'?"),
        ([step("nap"), "-d", "cuda"], "Cannot use --device cuda:0"),
    ],
)
def test_what_only_a_host_can_refuse_ends_with_its_message(arguments, message):
    env = {"CUDA_VISIBLE_DEVICES": ""}
    with Dashboard("run", *arguments, "--session", "s.gpuwatch", env=env) as screen:
        assert screen.until_exit() == 2
        assert message in screen.printed
        assert b"Traceback" not in screen.raw
    assert not Path("s.gpuwatch").exists()
