import csv
import io
import json
import math
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.errors import UsageError
from gpuwatch.records.results import SETTING_NAMES, Point, Series
from gpuwatch.store.scaling_table import read_scaling_table

CLEAN = [(1, 100, 12.5), (2, 1900, 1500)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("scaling") / "table.csv"

    def read(text, **options):
        path.write_text(text, encoding="utf-8")
        return read_scaling_table(path, **options)

    return read


def figures(series):
    (only,) = series
    return [(point.workers, point.items_per_s, point.p99_ms) for point in only.points]


@pytest.mark.parametrize(
    "text",
    [
        "workers,throughput,p99 (ms)\n1,100,12.5\n2,1900,1500\n",
        "P99_US;QPS;NumThreads\n1500000;1900;2\n12500;100;1\n",
        "Clients\tReq/s\tlatency p99 [s]\n1\t100\t0,0125\n2\t1900\t1,5\n",
        "users,rps,99%\n1 user,100 req/s,12.5 ms\n2 users,1.9k req/s,1.5 s\n",
        "procs,tokens/min,p99 µs,p99.9 µs\n1,6000,12500,9\n2,114000,1500000,9\n",
        "n,threads,ops/sec,errors/s,p99ms\n1,1,100,0,12.5\n2,1,1900,3,1500\n",
        "| workers | rate | p99 ms |\n|---|---:|---|\n| 1 | 100 | 12.5 |\n| 2 | 1,900 | 1500 |\n",
        "workers  items per second  p99 (ms)\n1  100  12.5 ms\n2  1900  1.5 s\n",
        ",hands,widgets,p99_ms\n0,1,100,12.5\n1,2,1900,1500\n",
        "workers,rate,p99_ms\n1,100,12.5\n2,1900,1500\n1,100,12.5\n1,100,12.5\n",
        "workers,rate,p99_ms\n1,90,12\n2,1900,1500\n1,110,13\n",
    ],
)
def test_peoples_tables_give_the_clean_result(read, text):
    series = read(text)
    assert figures(series) == CLEAN
    assert all(point.items_per_s_low is None for point in series[0].points)


def test_perf_analyzer_is_read_in_microseconds_and_in_any_order(read):
    notes = []
    (series,) = read(
        "Concurrency,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,"
        "Server Compute Input,Server Compute Infer,Server Compute Output,Client Recv,"
        "p50 latency,p90 latency,p95 latency,p99 latency\n"
        "4,128.2,270,1600,13600,230,11700,18,1,29000,36500,39200,44800\n"
        "2,133.5,230,1900,1150,190,11300,17,0,15800,19500,21700,24700\n",
        on_note=notes.append,
    )
    assert series.points == (
        Point(workers=2, items_per_s=133.5, p50_ms=15.8, p90_ms=19.5, p99_ms=24.7),
        Point(workers=4, items_per_s=128.2, p50_ms=29, p90_ms=36.5, p99_ms=44.8),
    )
    assert (series.unit, notes) == ("inferences", [])


@pytest.mark.parametrize(
    "text", ["a,b\n1,10\n2,19\n", "a,b\n10,1\n19.5,2\n", "1,10\n2,19\n", "rps,b\n10,1\n19,2\n"]
)
def test_of_two_unfamiliar_columns_the_whole_one_is_the_count_or_else_the_first(read, text):
    assert [workers for workers, _, _ in figures(read(text))] == [1, 2]


def test_options_settle_doubts(read):
    text = "a,b,c (s)\n100,1,0.0125\n1900,2,1.5\n"
    assert figures(read(text, workers_column="B", throughput_column="a", p99_column="3")) == CLEAN


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("workers,rps,p99\n1,10,5\n", "'p99' has no unit, so it was read as ms"),
        ("workers,rps,latency_ms\n1,10,5\n", "Took 'latency_ms' as the p99"),
        ("workers,rps,p95_ms\n1,10,5\n", "--p99-column can put 'p95_ms'"),
        ("a,b\n1,10\n", "Took 'a' as the worker count and 'b' as the throughput"),
        ("workers,rps\n1,10\n2,n/a\n", "Left out line 3: no throughput"),
        ("workers,rps\n1,10\n1,12\n", "Averaged"),
        ("workers;rps\n1;980\n2;1.850\n", "Read '1.850' under 'rps' as 1850"),
    ],
)
def test_each_assumption_is_told(read, text, note):
    notes = []
    read(text, on_note=notes.append)
    assert [note in told for told in notes] == [True]


def test_three_differing_repeats_give_an_interval(read):
    (point,) = read("workers,rps\n1,90\n1,100\n1,110\n")[0].points
    assert (point.items_per_s, point.visits) == (100, 3)
    assert (point.items_per_s_low, point.items_per_s_high) == pytest.approx((75.16, 124.84), 1e-4)


def test_different_experiments_become_series_and_are_not_averaged(read):
    series = read("mode,workers,rps\nthread,1,10\nthread,2,11\nprocess,1,9\nprocess,2,18\n")
    assert [(line.series, line.mode, line.points[1].items_per_s) for line in series] == [
        (1, "thread", 11),
        (2, "process", 18),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n", "'a', 'b', 'c'. Choose with --workers-column and --throughput-column"),
        ("workers,read/s,write/s\n1,2,3\n", "'read/s', 'write/s'. Choose with --throughput-column"),
        ("workers,seconds\n1,20\n2,11\n", "cannot tell the throughput"),
        ("workers,rps\n0,10\n", "line 2: '0' under 'workers' is not a whole number of 1 or more"),
        ("workers,rps\n1,10\n2.5,10\n", "line 3: '2.5' under 'workers' is not a whole number"),
        ("workers,rps\n1,10\n,10\n", "line 3: '' under 'workers' is not a count"),
        ("workers,rps\n1,0\n", "no throughput above 0"),
        ("workers,rps\n1,inf\n2,inf\n4,9\n", "line 2: 'inf' under 'rps' is not a number"),
        ("workers,rps,p99_ms\n1,5,NaN\n2,9,NaN\n", "line 2: 'NaN' under 'p99_ms' is not a number"),
        ("workers,rate\n1,5 tok/s\n2,9 img/s\n", "line 3: '9 img/s' under 'rate' is not in tokens"),
        ("workers,rps,p99\n1,5,2 s\n2,9,30\n", "line 3: '30' under 'p99' has no unit"),
        ("elapsed_s,series,workers,worker,items_per_s\n1,1,2,1,50\n", "Give the scaling CSV"),
    ],
)
def test_doubts_and_bad_values_are_refused(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


MEASURED = Point(
    workers=1, status="noisy", steps=1300, seconds=6.012, steps_per_s=216.25, items_per_s=1730.0,
    items_per_s_low=1700.5, items_per_s_high=1759.5, p99_ms=5.125, max_ms=7.5, errors=0, visits=3,
    sampled=False,
)  # fmt: skip
THREADS = Series(
    series=1, workload="gemma", params={"batch": 8, "prompt": "a;b"}, mode="thread", device="cpu",
    load="rate=50", python="3.11.9", intra_op=1, share_weights=False, start_method="spawn",
    unit="tokens", points=(MEASURED, replace(MEASURED, workers=2, status="overload")),
)  # fmt: skip
PROCESSES = replace(
    THREADS,
    series=3,
    mode="process",
    points=(MEASURED, Point(workers=2, status="failed", error="-9: killed,\nout of memory")),
)


def exported(*series, delimiter=",", decimal_mark="."):
    def cell(value):
        if isinstance(value, bool | dict):
            return json.dumps(value)
        if isinstance(value, float):
            return str(value).replace(".", decimal_mark)
        return f"'{value}" if isinstance(value, str) and value.startswith("-") else value

    rows = [
        {"series": line.series}
        | asdict(point)
        | {name: getattr(line, name) for name in ("unit", "compile_s", *SETTING_NAMES)}
        for line in series
        for point in line.points
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerows([rows[0].keys(), *(map(cell, row.values()) for row in rows)])
    return text.getvalue()


@pytest.mark.parametrize("style", [{}, {"delimiter": ";", "decimal_mark": ","}])
def test_gpuwatchs_own_table_comes_back_as_it_was(read, style):
    assert read(exported(THREADS, PROCESSES, **style)) == (THREADS, PROCESSES)


def test_phases_splits_and_flags_come_back_too(read):
    remarks = {
        "phases_ms": {"é, x": 1.5}, "time_split": {"running": 1.0}, "throttled": True,
        "foreign_gpu_processes": 2, "straggler_rank": 0, "peak_memory_mib": 10.5,
    }  # fmt: skip
    points = tuple(replace(point, **remarks) for point in THREADS.points)
    series = replace(THREADS, points=points, compile_s=2.5)
    assert read(exported(series)) == (series,)


def test_two_exports_pasted_together_stay_apart(read):
    series = read(exported(THREADS) + exported(replace(PROCESSES, series=1)))
    assert series == (THREADS, replace(PROCESSES, series=2))


def test_options_apply_to_gpuwatchs_own_table(read):
    (series,) = read(exported(THREADS), throughput_column="steps_per_s", p99_column="max_ms")
    assert series.points[0] == replace(
        MEASURED, items_per_s=216.25, items_per_s_low=None, items_per_s_high=None, p99_ms=7.5
    )


NAMES = ["workers", "rps", "p99", "series", "status", "items_per_s", "params", "a", "", "#"]
CELLS = ["1", "2", "4", "8", "2.5", "1,234", "0", "-1", "1e308", "nan", "5 ms", "", "ok", '"', "{}"]


@settings(derandomize=True, max_examples=250, deadline=None, database=None)
@given(
    header=st.lists(st.sampled_from(NAMES), max_size=5),
    rows=st.lists(st.lists(st.sampled_from(CELLS) | st.text(max_size=3), max_size=4), max_size=5),
    delimiter=st.sampled_from(",;\t "),
)
def test_any_text_gives_sound_points_or_a_usage_error(read, header, rows, delimiter):
    try:
        series = read("\n".join(delimiter.join(row) for row in (header, *rows)))
    except UsageError:
        return
    for line in series:
        counts = [point.workers for point in line.points]
        assert counts == sorted(set(counts))
        assert counts[0] >= 1
        assert all(0 <= (point.items_per_s or 0) < math.inf for point in line.points)
