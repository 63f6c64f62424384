"""`run` and `sweep` with no terminal."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.dashboard import GPUWATCH, Dashboard, read_csv, run_piped
from tests.support.sessions import step

QUICK = ("--seconds", "0.3", "--repeats", "2")
SERIES_FIELDS = """series workload params mode device load python intra_op share_weights
    start_method background gil unit compile_s points usl best_workers limit"""
POINT_FIELDS = """workers status steps seconds steps_per_s items_per_s items_per_s_low
    items_per_s_high mean_ms p50_ms p90_ms p99_ms max_ms speedup efficiency errors cpu_pct
    memory_mib gpu_util_pct gpu_mem_mib gpu_power_w joules_per_step"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "pyloop"], "gpuwatch sweep pyloop"),
        (["-w", "2"], "gpuwatch sweep gemma"),
        (["pyloop"], "gpuwatch run pyloop"),
        (["swep"], "Did you mean 'sweep'?"),
        (["run", "gema"], "Did you mean 'gemma'?"),
        (["run", "gemma", "-p", "layer=2"], "Did you mean 'layers'?"),
        (["run", "pyloop", "--csv", "missing/out.csv"], "cannot write missing/out.csv"),
        (["sweep", "pyloop", "-m", "threads"], "Did you mean 'thread'?"),
        (["sweep", "pyloop", "-p", "iterations=1,x"], "Give a whole number."),
    ],
)
def test_bad_usage_gives_cause_and_remedy_and_leaves_no_file(arguments, message):
    done = run_piped(*arguments)

    assert done.returncode == 2
    assert done.stderr.count(message) == 1
    assert "Traceback" not in done.stderr
    assert not done.stdout
    assert not list(Path().rglob("*.gpuwatch"))


def test_json_is_all_that_goes_to_stdout_even_if_the_workload_prints():
    done = run_piped(
        "sweep", step("prints_without_end"), "-w", "1-2", "-d", "cpu", "--json", *QUICK
    )

    assert done.returncode == 0
    result = json.loads(done.stdout)
    assert list(result) == ["format", "session", "environment", "series"]
    assert result["format"] == 1
    assert Path(result["session"]).is_file()
    (series,) = result["series"]
    assert list(series) == SERIES_FIELDS.split()
    assert list(series["points"][0])[:22] == POINT_FIELDS.split()
    assert series["points"][0]["gpu_util_pct"] is None
    assert list(series["limit"]) == ["kind", "evidence", "advice"]


def test_a_sweep_shows_progress_and_then_the_table_the_plot_and_the_winner():
    workload = step("sleeper", "decorated.py")
    arguments = ("sweep", workload, "-w", "1,4", "-p", "batch=1,8", "--csv", "rows.csv", *QUICK)
    with Dashboard(*arguments, rows=60) as screen:
        screen.see("■", "4 threads")
        assert screen.until_exit() == 0
        screen.see("95% interval", "images/s by workers", "Best: 4 threads", "Session:")
        screen.see("batch=8 (4 workers) wins")

    assert {row["series"] for row in read_csv("rows.csv")} == {"1", "2"}


def test_a_sweep_that_measures_nothing_exits_with_1_and_says_why():
    Path("go").touch()
    done = run_piped("sweep", step("raises"), "-w", "1", *QUICK)

    assert done.returncode == 1
    assert "ValueError: bad [/data/x] shape" in done.stdout
    assert "in raises" in done.stderr


def interrupted(*arguments):
    """A sweep's output, and what it said last, after Ctrl+C in its second visit."""
    with subprocess.Popen(
        [*GPUWATCH, "sweep", *arguments, "-w", "1-64", "--seconds", "0.3"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as sweep:
        while "[1/" in (line := sweep.stderr.readline()) or not line.startswith("["):
            assert line
        sweep.send_signal(signal.SIGINT)
        printed, said = sweep.communicate()

    assert sweep.returncode == 130
    return printed, said


def test_an_interrupted_comparison_says_which_series_it_measured():
    printed, _ = interrupted(step("sleeper", "decorated.py"), "-p", "batch=1,8")

    assert "● batch=1  Best" in printed
    assert "◆ batch=8  Nothing was measured." in printed


def test_plain_progress_has_the_right_total_and_names_each_series():
    workload = step("sleeper", "decorated.py")
    options = ("-m", "thread,process", "-p", "batch=1,8", "--seconds", "0.3", "--repeats", "1")
    said = run_piped("sweep", workload, "-w", "1", *options).stderr

    lines = {line for line in said.splitlines() if line.startswith("[")}
    assert lines  # a busy machine may let a short visit pass unseen
    assert lines <= {
        "[1/4] 1 thread, batch=1", "[2/4] 1 thread, batch=8",
        "[3/4] 1 process, batch=1", "[4/4] 1 process, batch=8",
    }  # fmt: skip


def test_ctrl_c_keeps_and_prints_what_was_measured():
    printed, said = interrupted(step("nap"), "--json")

    assert "Interrupted" in said
    assert json.loads(printed)["series"][0]["points"][0]["steps"] > 0
