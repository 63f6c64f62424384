import csv
import io
import json
import math

import pytest

from gpuwatch.records.readings import GpuReading, GpuReport
from gpuwatch.records.results import Point
from gpuwatch.store.csv_tables import SessionCsv, write_scaling_csv
from tests.support.events import STARTED, changed, row, second, series_of

SETTINGS = "workload,params,mode,device,load,python,intra_op,share_weights,start_method,background"


def session_rows(series, *seconds):
    file = io.StringIO(newline="")
    SessionCsv(file).write([STARTED, changed(series), *seconds])
    return list(csv.DictReader(io.StringIO(file.getvalue(), newline="")))


def scaling_rows(*series):
    file = io.StringIO(newline="")
    write_scaling_csv(file, series)
    return list(csv.DictReader(io.StringIO(file.getvalue(), newline="")))


def test_the_session_csv_has_the_promised_columns():
    (only,) = session_rows(series_of({}), second(1.0, row()))
    assert ",".join(only) == (
        "time,elapsed_s,series,workers,worker,state,steps,steps_per_s,items_per_s,unit,mean_ms,"
        "p50_ms,p99_ms,max_ms,errors,cpu_pct,memory_mib,gpu,gpu_util_pct,gpu_mem_mib,gpu_power_w,"
        + SETTINGS
        + ",phases_ms,rank,node"
    )


def test_the_scaling_csv_starts_with_the_promised_columns():
    rows = scaling_rows(series_of({1: 10.0, 2: 19.0}), series_of({1: 7.5}, 2))
    assert ",".join(rows[0]).startswith(
        "series,workers,status,steps,seconds,steps_per_s,items_per_s,items_per_s_low,"
        "items_per_s_high,mean_ms,p50_ms,p90_ms,p99_ms,max_ms,speedup,efficiency,errors,cpu_pct,"
        f"memory_mib,gpu_util_pct,gpu_mem_mib,gpu_power_w,joules_per_step,unit,{SETTINGS},error"
    )
    assert [(each["series"], each["workers"], each["items_per_s"]) for each in rows] == [
        ("1", "1", "10.0"), ("1", "2", "19.0"), ("2", "1", "7.5"),
    ]  # fmt: skip


def test_a_row_has_its_time_its_rates_and_its_own_card():
    cards = GpuReport((GpuReading(0, util_pct=0.0), GpuReading(1, util_pct=90.0)))
    rows = row(1, items=60.0, gpu=0), row(2, gpu=1), row(3)
    first, *others = session_rows(
        series_of({}, share_weights=False), second(61.5, *rows, seconds=0.5, gpus=cards)
    )
    assert {name: cell for name, cell in first.items() if cell} == {
        "time": "2025-03-01T12:01:01.500Z", "elapsed_s": "61.500", "series": "1", "workers": "3",
        "worker": "1", "state": "running", "steps": "10", "steps_per_s": "20.0",
        "items_per_s": "120.0", "unit": "tokens", "errors": "0", "gpu": "0", "gpu_util_pct": "0.0",
        "mode": "thread", "share_weights": "false",
    }  # fmt: skip
    assert [each["gpu_util_pct"] for each in others] == ["90.0", ""]


def test_what_cannot_be_worked_out_is_empty():
    (only,) = session_rows(series_of({}), second(1.0, row(cpu_pct=math.nan), seconds=0.0))
    assert only["steps_per_s"] == only["items_per_s"] == only["cpu_pct"] == ""


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", "\t=1", "\r=1", "\n=1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    point = Point(workers=1, error=text, speedup=-1.0)
    series = series_of({}, workload=text, unit=text, points=(point,))
    (scaling,), (session,) = scaling_rows(series), session_rows(series, second(1.0, row()))
    assert {scaling["error"], scaling["unit"], session["workload"]} == {f"'{text}"}
    assert scaling["speedup"] == "-1.0"


def test_accents_quotes_and_line_breaks_survive():
    params = {"prompt": 'café, "日本"\n', "n": 2}
    (only,) = scaling_rows(series_of({1: 1.0}, workload='é,"x"\ny', params=params))
    assert only["workload"] == 'é,"x"\ny'
    assert json.loads(only["params"]) == params
    assert "café" in only["params"]
