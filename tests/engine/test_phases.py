import json
from pathlib import Path

import gpuwatch
from gpuwatch.render.lines import plain
from gpuwatch.render.phases import phase_split
from tests.support.dashboard import read_csv
from tests.support.sessions import Running, step


def test_phases_reach_the_point_and_the_csv():
    workload = step("uneven", "decorated.py")
    result = gpuwatch.sweep(workload, workers=2, seconds=1, repeats=1, csv="rows.csv")

    (point,) = result.series[0].points
    row = next(each for each in read_csv(Path("rows.csv")) if int(each["steps"]))
    for phases_ms, step_ms in (
        (point.phases_ms, point.mean_ms),
        (json.loads(row["phases_ms"]), float(row["mean_ms"])),
    ):
        assert list(phases_ms) == ["read", "write"]
        assert phases_ms["read"] >= 2
        assert phases_ms["write"] >= 8
        assert sum(phases_ms.values()) <= step_ms * 1.001


def test_phases_past_the_limit_are_not_dropped_in_silence():
    with Running(step("many_phases", "decorated.py")) as run:
        assert list(run.until_point(1).phases_ms) == [f"part {number}" for number in range(8)]
        (warning,) = run.session.snapshot().problems

    assert "first 8 phase names" in warning.text


def test_the_split_names_the_rest_and_draws_no_bar_for_nested_phases():
    assert plain(phase_split({"a": 5, "b": 3}, 10, 10)) == (
        "■■■■■▪▪▪■■  a 5.00 ms 50%  b 3.00 ms 30%  the rest 2.00 ms 20%"
    )
    assert plain(phase_split({"all": 10, "part": 4}, 10, 10)) == (
        "all 10.0 ms 100%  part 4.00 ms 40%"
    )
