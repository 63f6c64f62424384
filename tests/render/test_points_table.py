import re

import pytest

from gpuwatch.records.results import Point
from gpuwatch.render.lines import plain, width_of
from gpuwatch.render.names import series_names
from gpuwatch.render.points_table import points_table
from tests.support.events import series_of

FULL = Point(
    workers=2, items_per_s=1236.0, items_per_s_low=1200.0, items_per_s_high=1270.0, steps=12_345,
    steps_per_s=206.0, speedup=1.9, efficiency=0.95, p50_ms=9.5, p99_ms=12.0, cpu_pct=190.0,
    memory_mib=2048.0,
)  # fmt: skip


def table(all_series, width):
    header, rows = points_table(all_series, width)
    return [re.split(r"\s{2,}", plain(line).strip()) for line in (header, *rows)]


@pytest.mark.parametrize(
    ("first", "other", "names"),
    [
        ({}, {"mode": "process"}, ["thread", "process"]),
        ({"params": {"a": 1, "b": True}}, {"params": {"a": 1, "b": False}}, ["b=true", "b=false"]),
        ({"python": "3.11.2"}, {"python": "3.14.0t"}, ["Python 3.11.2", "Python 3.14.0t"]),
        (
            {"workload": "gemma", "params": {"n": 1}},
            {"workload": "/a/b.py:\x1b[2Jstep", "params": {"n": 2}},
            ["gemma", "b.py:step"],
        ),
        ({}, {}, ["thread #1", "thread #2"]),
        (
            {"params": {"model": "/data/checkpoints/of/last/week/small.pt"}},
            {"params": {"model": "/data/checkpoints/of/last/week/large.pt"}},
            ["model=/dat…of/last/week/small.pt", "model=/dat…of/last/week/large.pt"],
        ),
    ],
)
def test_series_are_named_by_what_differs(first, other, names):
    both = [series_of({}, 1, **first), series_of({}, 2, **other)]
    assert list(series_names(both).values()) == names


def test_a_wide_table_has_all_that_is_known_and_nothing_else():
    assert dict(zip(*table([series_of({}, points=(FULL,))], 200), strict=True)) == {
        "series": "● thread", "workers": "2", "tokens/s": "1,240", "95% interval": "1,200–1,270",
        "steps/s": "206", "speed-up": "1.90×", "efficiency": "95%", "p50 ms": "9.50",
        "p99 ms": "12.0", "CPU": "190%", "memory": "2.00 GiB", "steps": "12,345", "status": "ok",
    }  # fmt: skip


@pytest.mark.parametrize("width", [40, 50, 60, 76, 100])
def test_a_narrow_table_fits_and_keeps_the_throughput_and_the_status(width):
    points = (Point(workers=1, status="failed", error="It broke. " * 20), FULL)
    both = [
        series_of(
            {}, n, params={"a": "x" * 40 + str(n), "b": n}, points=points, unit="日本語の単語"
        )
        for n in (1, 2)
    ]
    header, rows = points_table(both, width)
    assert max(map(width_of, (header, *rows))) <= width
    titles, *_, last = table(both, width)
    assert (titles[2], last[2], last[-1]) == ("日本語の単語/s", "1,240", "ok")


def test_where_units_differ_each_figure_has_its_own():
    failed = Point(workers=2, status="failed")
    both = [series_of({1: 5.0}), series_of({}, 2, unit="images", points=(FULL, failed))]
    rates = [cells[2] for cells in table(both, 80)]
    assert rates == ["throughput", "5.00 tokens/s", "1,240 images/s", "n/a"]


def test_remarks_on_a_point_are_parted_by_commas():
    point = Point(workers=1, items_per_s=1.0, foreign_gpu_processes=1, crowded=True)
    assert table([series_of({}, points=(point,))], 100)[1][-1] == "ok, GPU shared, busy machine"
