import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.analysis.table_answer import answer_from_table
from gpuwatch.records.results import Point, Result
from gpuwatch.store.csv_tables import write_scaling_csv
from tests.support.events import series_of
from tests.support.sessions import step

SDM91 = "users,jobs\n1,64.9\n18,995.9\n36,1652.4\n72,1853.2\n108,1828.9\n144,1775.0\n216,1702.2\n"
PERF_ANALYZER = """\
Concurrency,Inferences/Second,Client Send,p50 latency,p99 latency
4,310.2,20,12500,18000
1,100.2,20,9900,12000
8,402.7,21,19000,33000
2,190.4,20,10300,13500
"""
SERIES_KEYS = (
    "series workload params mode device load python intra_op share_weights start_method "
    "background gil unit compile_s points usl best_workers limit"
)
POINT_KEYS = (
    "workers status steps seconds steps_per_s items_per_s items_per_s_low items_per_s_high mean_ms "
    "p50_ms p90_ms p99_ms max_ms speedup efficiency errors cpu_pct memory_mib gpu_util_pct "
    "gpu_mem_mib gpu_power_w joules_per_step"
)


def fit(*arguments, table="", status=0, **environment):
    done = subprocess.run(
        [sys.executable, "-m", "gpuwatch", "fit", *arguments],
        input=table,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | environment,
    )
    assert done.returncode == status, done.stderr
    return done


def known(record):
    return {name: value for name, value in record.items() if value is not None}


def test_json_has_the_published_fit_and_null_for_what_the_table_cannot_tell():
    result = json.loads(fit("-", "--json", table=SDM91).stdout)
    (series,) = result.pop("series")
    assert result == {"format": 1, "session": None, "environment": {}}
    assert list(series) == SERIES_KEYS.split()
    assert list(known(series)) == ["series", "points", "usl", "best_workers"]
    assert " ".join(series["points"][0]).startswith(POINT_KEYS)
    assert known(series["points"][0]) == {
        "workers": 1, "status": "ok", "items_per_s": 64.9, "speedup": 1, "efficiency": 1,
    }  # fmt: skip
    published = {"rate": 89.9952, "contention": 0.0277285, "coherency": 0.0001044}
    assert series["usl"] == pytest.approx(published, rel=1e-3)
    assert series["best_workers"] == 72


def test_perf_analyzers_table_under_a_latency_limit_in_a_c_locale():
    c_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    text = fit("-", "--max-p99", "30ms", table=PERF_ANALYZER, **c_locale).stdout
    assert "Best with p99 within 30.0 ms: 4 workers, 310 inferences/s." in text
    assert " 4 310 3.10x 77% 12.5 18.0 ok, best" in " ".join(text.split())
    assert "inferences/s by workers" in text
    assert text.isascii()
    assert not set("\\?\x1b") & set(text)


def test_our_own_scaling_csv_gives_the_answer_of_its_series():
    # Only its interval ties 2 workers with 4, which are 10% faster.
    points = tuple(
        Point(workers=n, items_per_s=x, items_per_s_low=x - 30, items_per_s_high=x + 30, visits=3)
        for n, x in [(1, 100.0), (2, 190.0), (4, 210.0), (8, 200.0)]
    )
    failed = Point(workers=16, status="failed", error="=café, 'x'")
    threads = series_of({}, workload="né.py:step", params={"n": 1}, points=(*points, failed))
    paced = replace(threads, series=2, load="rate=100", points=points)
    answers = tuple(answer_from_table(each, None) for each in (threads, paced))
    assert [each.best_workers for each in answers] == [2, 1]
    with Path("scaling.csv").open("w", encoding="utf-8", newline="") as file:
        write_scaling_csv(file, answers)
    assert json.loads(fit("scaling.csv", "--json").stdout) == Result(series=answers).to_dict()


def test_a_real_sweeps_export_can_be_fitted():
    (measured,) = gpuwatch.sweep(step("nap"), workers=[1, 2], seconds=0.3, repeats=1).series
    one, two = measured.points
    # A second thread adds so little memory that the reading may fall.
    two = replace(two, crowded=True, memory_mib=one.memory_mib - 1, memory_per_worker_mib=-1.0)
    with Path("scaling.csv").open("w", encoding="utf-8", newline="") as file:
        write_scaling_csv(file, [replace(measured, points=(one, two))])
    (series,) = json.loads(fit("scaling.csv", "--json").stdout)["series"]
    assert series["points"][1]["crowded"] is True
    assert series["points"][1]["memory_per_worker_mib"] == pytest.approx(-1, abs=0.001)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["missing.csv"], "missing.csv"), (["-", "--workers-column", "user"], "Did you mean 'users'")],
)
def test_bad_input_gives_status_2_and_one_line(arguments, message):
    done = fit(*arguments, "--json", table=SDM91, status=2)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert done.stdout == ""
