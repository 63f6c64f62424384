import codecs
import io
import json
import os
import resource
import shutil
import signal
import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport, MachineReading
from gpuwatch.store.exports import TABLES, export_table
from tests.support.dashboard import GPUWATCH, run_piped
from tests.support.events import STARTED, changed, record, row, second, series_of, steps_taking
from tests.support.recordings import command

RELEASED = Path(__file__).parents[1] / "data/format-1.gpuwatch"


@pytest.fixture
def session():
    return Path(shutil.copy(RELEASED, "s.gpuwatch"))


def exported(table, *seconds):
    path = record([STARTED, changed(series_of({1: 1.0})), *seconds])
    assert command("export", path, "--table", table, "-o", "out.csv") == 0
    return pd.read_csv("out.csv")


def long_session(seconds, name="long.gpuwatch"):
    steps = {1: steps_taking([200_000] * 5000)}
    body = (second(at + 1.0, row(), steps=steps) for at in range(seconds))
    return record([STARTED, changed(series_of({})), *body], Path(name))


def test_the_four_tables_load_in_pandas_and_agree(session, capfd):
    tables = {}
    for name in TABLES:
        assert command("export", session, "--table", name) == 0
        tables[name] = pd.read_csv(io.StringIO(capfd.readouterr().out))
    rows, points, steps, devices = tables.values()

    assert dict(steps.groupby("worker").size()) == {
        worker: count for worker, count in rows.groupby("worker").steps.sum().items() if count
    }
    assert len(steps) == 1485
    assert list(points.status) == ["ok"] * 4 + ["failed"]
    assert steps.latency_ms.median() == pytest.approx(points.p50_ms.median(), rel=0.01)
    assert np.allclose(1000 * (steps.end_s - steps.start_s), steps.latency_ms)
    assert steps.phase_decode_ms.between(20, steps.latency_ms + 0.002).all()
    assert (steps.warm.dtype, steps.sampled.dtype) == (bool, bool)
    assert (len(devices), set(devices.gpu_util_pct)) == (13, {40})
    assert session.read_bytes() == RELEASED.read_bytes()


def test_a_step_has_its_queue_its_rank_and_a_column_for_each_phase():
    first = steps_taking([1500, 2_000_001], queue_ns=[500, -1], **{"phase:=é,x": [7, -1]})
    later = steps_taking([3000], from_ns=36_000 * 10**9, warm=False, **{"phase:b": [0]})
    table = exported(
        "steps", second(1.0, row(rank=0), steps={1: first}), second(2.0, row(2), steps={2: later})
    )
    known = [dict(each.dropna()) for _, each in table.iterrows()]
    usual = {"series": 1, "workers": 1, "sampled": False, "weight": 1, "items": 1}
    of_first = usual | {"worker": 1, "rank": 0, "warm": True}
    assert known == [
        of_first | {"step": 1, "start_s": 0, "end_s": 1.5e-6, "latency_ms": 0.002}
        | {"queue_ms": 0.0005, "phase_=é,x_ms": 7e-6},
        of_first | {"step": 2, "start_s": 1.5e-6, "end_s": 0.002001501, "latency_ms": 2.000001},
        usual | {"worker": 2, "warm": False, "step": 1, "start_s": 36_000, "end_s": 36_000.000003}
        | {"latency_ms": 0.003, "phase_b_ms": 0},
    ]  # fmt: skip


def test_sampled_rows_are_marked_and_their_weights_give_the_exact_count():
    steps = {1: steps_taking([100] * 12_345).sample(5000), 2: steps_taking([100] * 7)}
    table = exported("steps", second(1.0, row(1), row(2), steps=steps)).groupby("worker")
    assert list(table.size()) == [5000, 7]
    assert list(table.sampled.mean()) == [1, 0]
    assert list(table.weight.sum()) == pytest.approx([12_345, 7], rel=1e-12)


def test_devices_have_a_row_for_each_card_or_else_one_for_the_machine():
    busy = GpuReading(0, name="=x", energy_j=123_456_789.125, processes=(GpuProcess(7, "é"),))
    machine = MachineReading(cores=2, cpu_pct=150.0, core_pct=(50, 100))
    cards = GpuReport((busy, GpuReading(3, status="stale")))
    table = exported("devices", second(1.0, gpus=cards, machine=machine), second(2.0))
    assert list(table.gpu.fillna(-1)) == [0, 3, -1]
    assert list(table.gpu_status[:2]) == ["ok", "stale"]
    assert table.gpu_util_pct.isna().all()
    assert (table.gpu_name[0], table.gpu_energy_j[0]) == ("'=x", 123_456_789.125)
    assert json.loads(table.gpu_processes[0])[0]["name"] == "é"
    assert (table.cpu_pct[1], json.loads(table.core_pct[1])) == (150, [50, 100])


@pytest.mark.parametrize("table", TABLES)
def test_a_table_with_no_rows_loads_with_or_without_excels_mark(table):
    path = record([STARTED])
    for flags in ([], ["--excel"]):  # the second replaces the first
        assert command("export", path, "--table", table, "-o", "out.csv", *flags) == 0
        assert Path("out.csv").read_bytes().startswith(codecs.BOM_UTF8) == bool(flags)
        assert tuple(pd.read_csv("out.csv").columns) == TABLES[table]


def test_stdout_is_utf_8_in_any_locale():
    path = record([STARTED, changed(series_of({1: 1.0}, workload="café 日本"))])
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = run_piped("export", path, "--table", "scaling", "--excel", env=ascii_only)
    assert done.stdout.startswith("\ufeffseries,")
    assert ",café 日本," in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "s.gpuwatch"], "s.gpuwatch exists, and is not a table from gpuwatch"),
        (["-o", "link"], "link exists"),
        (["-o", "theirs.csv"], "theirs.csv exists"),
        (["-o", "annotated.csv"], "annotated.csv exists"),
        (["-o", "starting.gpuwatch"], "starting.gpuwatch exists"),
        (["-o", "missing/out.csv"], "Cannot write missing/out.csv: No such file"),
        (["-o", "."], "Cannot write .: Is a directory"),
        (["-o", "/dev/full"], "No space left"),
        (["--table", "step", "-o", "out.csv"], "Did you mean 'steps'?"),
    ],
)
def test_a_refusal_changes_nothing(session, capfd, arguments, message):
    Path("link").symlink_to(session)
    Path("theirs.csv").write_text("time,value\n")
    Path("annotated.csv").write_text(",".join(TABLES["scaling"]) + ",my notes\n")
    Path("starting.gpuwatch").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert command("export", session, *arguments) == 2
    assert message in capfd.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_file_that_is_no_session_gives_no_output(capfd):
    Path("notes").write_text("not a database, but long enough to be taken for one\n" * 9)
    assert command("export", "notes", "--excel") == 2
    printed = capfd.readouterr()
    assert (printed.out, "not a gpuwatch session" in printed.err) == ("", True)


def test_a_new_file_is_private_and_a_replaced_one_keeps_its_mode_and_its_links(session):
    command("export", session, "-o", "out.csv")
    assert Path("out.csv").stat().st_mode & 0o777 == 0o600
    Path("out.csv").chmod(0o644)
    Path("link").symlink_to("out.csv")
    command("export", session, "--table", "steps", "-o", "link")
    assert (Path("out.csv").stat().st_mode & 0o777, len(pd.read_csv("out.csv"))) == (0o644, 1485)


def test_running_out_of_room_keeps_the_earlier_export(session):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command("export", session, "--table", "scaling", "-o", "out.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    done = run_piped("export", session, "--table", "steps", "-o", "out.csv", preexec_fn=limit)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "File too large" in done.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_signal_leaves_no_half_table(session, monkeypatch):
    def interrupted(file, *_):
        file.write(b"half")
        assert callable(signal.getsignal(signal.SIGTERM))  # or it would end the tests
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("gpuwatch.store.exports.write_steps_csv", interrupted)
    assert command("export", session, "--table", "steps", "-o", "out.csv") == 128 + signal.SIGTERM
    assert list(Path().iterdir()) == [session]


def test_a_closed_pipe_ends_it_quietly():
    arguments = [*GPUWATCH, "export", long_session(9), "--table", "steps"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        assert running.stdout.readline().startswith(b"series,")
        running.stdout.close()
        assert (running.stderr.read(), running.wait()) == (b"", 128 + signal.SIGPIPE)


def test_ten_times_the_steps_take_no_more_memory():
    def peak_bytes(path):
        tracemalloc.start()
        try:
            export_table(path, "steps", Path(os.devnull))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(long_session(90)) < 1.3 * peak_bytes(long_session(9, "short"))


def test_fit_reads_the_scaling_table_and_points_to_it_from_the_others(session, capfd):
    for table in TABLES:
        command("export", session, "--table", table, "--excel", "-o", "out.csv")
        status, printed = command("fit", "out.csv"), capfd.readouterr()
        if table == "scaling":
            assert (status, "Best: 4 threads" in printed.out) == (0, True)
        else:
            assert (status, "export SESSION --table scaling" in printed.err) == (2, True)


def test_the_session_table_has_each_ranks_phases():
    rows = [replace(row(rank + 1), rank=rank, phases_ms={"é": 1 / 3}) for rank in range(2)]
    table = exported("session", second(1.0, *rows))
    assert list(table["rank"]) == [0, 1]
    assert json.loads(table.phases_ms[0]) == {"é": 0.3333333}
