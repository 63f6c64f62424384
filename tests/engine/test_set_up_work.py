"""Compiling, notes and refusals while a worker sets up."""

from pathlib import Path

import pytest

import gpuwatch
from tests.support.dashboard import run_piped
from tests.support.sessions import Running, step


def test_a_worker_compiles_while_its_siblings_stand_still_and_the_time_is_apart():
    with Running(step("compiles_alone", "decorated.py")) as run:
        run.until(lambda now: [worker.note for worker in now.workers] == ["fetching [/b]"])
        Path("fetched").touch()
        run.until_states("compiling")
        Path("compiled-0").touch()
        run.until_point(1)
        run.do("add", 1)
        run.until_states("paused", "compiling")
        Path("compiled-1").touch()
        run.until_point(2)

    assert not Path("disturbed").exists()
    assert run.result.series[0].compile_s >= 0.3
    assert [point.workers for point in run.result.series[0].points] == [1, 2]


@pytest.mark.slow
def test_twelve_threads_compile_a_users_function_once():
    result = gpuwatch.sweep(step("step", "compiled.py"), workers=12, seconds=0.5, repeats=1)

    (series,) = result.series
    assert Path("compilations").read_text() == "+"
    assert series.points[0].errors == 0
    assert series.compile_s >= 0.5


def test_a_refused_size_is_said_once_and_leaves_no_session():
    done = run_piped("sweep", step("refuses", "decorated.py"), "-p", "size=9", "--session", "s")

    assert done.returncode == 2
    assert done.stderr.endswith("gpuwatch: 9 does not fit. Give less.\n")
    assert (done.stdout + done.stderr).count("does not fit") == 1
    assert not Path("s").exists()


@pytest.mark.parametrize("sizes", [[1, 9], [9, 1]])
def test_one_refused_alternative_does_not_spoil_the_others(sizes):
    workload, options = step("refuses", "decorated.py"), {"seconds": 0.2, "repeats": 1}
    result = gpuwatch.sweep(workload, workers=[1, 2], params={"size": sizes}, **options)

    errors = {each.params["size"]: [p.error for p in each.points] for each in result.series}
    assert errors == {1: [None, None], 9: ["9 does not fit. Give less."]}
