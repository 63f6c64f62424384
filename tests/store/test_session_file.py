import sqlite3
import typing
from contextlib import closing
from dataclasses import fields, replace
from pathlib import Path

import pytest

from gpuwatch.errors import UsageError
from gpuwatch.records import events
from gpuwatch.records.evidence import TimeSplit
from gpuwatch.records.layers import Cell, Layer, LayerProfile, Size
from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport, MachineReading, NodeReading
from gpuwatch.records.results import Limit, Point, Usl
from gpuwatch.store import schema
from gpuwatch.store.blocks import Block
from gpuwatch.store.reader import read_events
from gpuwatch.store.writer import MAX_OUTPUT_CHARACTERS, SessionWriter
from tests.support.events import STARTED, changed, record, row, second, series_of, steps_taking


def filled(kind, text, **given):
    """A record whose fields all differ from their defaults, and from each other."""
    values = {}
    for at, each in enumerate(fields(kind), 2):
        by_type = {"int": at, "float": at + 0.25, "bool": True, "str": f"{text}{at}"}
        by_type["Mapping[str, float]"] = {text: at + 0.5}
        name = each.type.removesuffix(" | None")
        values[each.name] = given[each.name] if each.name in given else by_type[name]
    return kind(**values)


def whole_session(text="plain"):
    point = filled(Point, text, workers=2, status="noisy")
    settings = {"workload": text, "params": {text: text, "n": 1}, "gil": False}
    first = series_of({}, points=(point,), **settings)
    later = replace(
        first,
        points=(Point(workers=1), replace(point, sampled=False)),
        usl=Usl(rate=2.0, contention=0.0, coherency=0.5),
        limit=Limit(kind="gil", evidence=text, advice=text),
        best_workers=2,
    )
    split = TimeSplit(running=0.5, core=0.125, gil=None, device=0.25, lock=0.0, other=0.125)
    split = replace(split, communication=0.0)
    card = filled(GpuReading, text, status="stale", processes=(filled(GpuProcess, text),))
    measured = second(
        5.0,
        filled(events.WorkerRow, text, worker=1, state="warming", split=split),
        row(2),
        machine=filled(MachineReading, text, core_pct=(0.0, 100.0)),
        gpus=GpuReport((GpuReading(0), card), text, text),
        gpu=2,
        steps={1: steps_taking([5, 7])},
    )
    nodes = (
        NodeReading(text, measured.machine, measured.gpus),
        NodeReading("second", MachineReading(4), GpuReport((GpuReading(0, "GPU-2"),))),
    )
    status = filled(events.WorkerStatus, text, state="failed")
    cell = Cell(text, "forward", Size(1, 2, 3), mean_ms=1.5)
    profile = LayerProfile(text, layers=(Layer(text, text, 8),), cells=(cell,), notes=(text,))
    return [
        replace(STARTED, command=(text,), max_p99_ms=30.0),
        events.EnvironmentRead(environment={text: [text, None]}),
        filled(events.Asked, text, elapsed_s=1.0),
        filled(events.WorkerPlaced, text, elapsed_s=2.0),
        changed(first, 3.0),
        events.Roster(elapsed_s=4.0, series=1, workers=(status,)),
        measured,
        events.Logged(elapsed_s=6.0, source=text, level="output", text=text),
        changed(later, 7.0),
        filled(events.SweepProgress, text, elapsed_s=8.0),
        changed(replace(later, usl=None, limit=None, device="cpu"), 9.0),
        filled(events.BackgroundRan, text, elapsed_s=9.25, state="running"),
        filled(events.Traced, text, elapsed_s=9.5, operators=(filled(events.Operator, text),)),
        events.LayersProfiled(elapsed_s=9.75, profile=profile),
        replace(measured, elapsed_s=9.9, nodes=nodes),
        filled(events.Visited, text, elapsed_s=9.95),
        events.SessionEnded(elapsed_s=10.0),
    ]


def altered(statement):
    path = record(whole_session())
    with closing(sqlite3.connect(path)) as database:
        database.executescript(statement)
    return path


def assert_refused_and_untouched(path, message):
    def folder():
        return {each: each.read_bytes() for each in Path().iterdir()}

    before = folder()
    with pytest.raises(UsageError, match=message):
        list(read_events(path))
    assert folder() == before


@pytest.mark.parametrize("text", ["é日本😀", "caf\udce9", '\'); DROP "x"\\\n', "a\0b", "007"])
def test_every_kind_of_event_comes_back_equal(text):
    written = whole_session(text)
    assert set(map(type, written)) == set(typing.get_args(events.Event))
    back = list(read_events(record(written, Path("a b?#%20.gpuwatch"))))
    assert back == written
    assert back[6].steps[1].end_ns.tolist() == [5, 12]


@pytest.mark.parametrize(
    ("kind", "table", "pattern", "elsewhere"),
    [
        (Point, "points", "{}", ""),
        (Usl, "answers", "usl_{}", ""),
        (Limit, "answers", "limit_{}", ""),
        (events.Second, "seconds", "{}", "rows machine gpus nodes steps"),
        (MachineReading, "machine_readings", "{}", ""),
        (GpuReport, "machine_readings", "gpu_{}", "gpus"),
        (GpuReading, "gpu_readings", "{}", "index uuid name"),
        (events.WorkerRow, "worker_rows", "{}", "split"),
        (TimeSplit, "worker_rows", "{}_permille", ""),
        (Block, "step_blocks", "{}", ""),
    ],
)
def test_every_field_has_its_column(kind, table, pattern, elsewhere):
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(schema.TABLES)
        columns = {each[1] for each in database.execute(f"PRAGMA table_info({table})")}
    names = {each.name for each in fields(kind)} - set(elsewhere.split())
    assert set(map(pattern.format, names)) <= columns


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA application_id = 7", "not a gpuwatch session"),
        ("PRAGMA user_version = 2", "format 2, from a newer gpuwatch"),
        ("UPDATE step_blocks SET packed = x'00ff'", "is damaged"),
        ("UPDATE step_blocks SET kept = 9", "is damaged"),
        ("UPDATE events SET json = '{'", "is damaged"),
        ("UPDATE events SET json = '{}'", "is damaged"),
        ("DELETE FROM machine_readings", "is damaged"),
        ("DROP TABLE points", "is damaged"),
    ],
)
def test_foreign_newer_and_damaged_databases_are_refused(statement, message):
    assert_refused_and_untouched(altered(statement), message)


def test_other_files_are_refused():
    path = record(whole_session())
    whole = path.read_bytes()
    for content, message in [
        (whole[: len(whole) // 2], "is damaged"),
        (b"workers,rate\n1,2\n" * 20, "not a gpuwatch session"),
        (b"", "not a gpuwatch session"),
    ]:
        path.write_bytes(content)
        assert_refused_and_untouched(path, message)
    assert_refused_and_untouched(Path("missing"), "no session file missing")


def test_another_programs_unfinished_log_is_left_for_that_program():
    with closing(sqlite3.connect("live")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")
        for suffix in ("", "-wal"):
            Path(f"killed{suffix}").write_bytes(Path(f"live{suffix}").read_bytes())
    assert_refused_and_untouched(Path("killed"), "not a gpuwatch session")


def test_what_a_later_version_adds_is_passed_over():
    path = altered(
        "INSERT INTO events VALUES (99, 11, 'unheard of', '{}'); ALTER TABLE points ADD peak_mib;"
        "UPDATE answers SET settings_json = json_set(settings_json, '$.nodes', 2)"
    )
    assert list(read_events(path)) == whole_session()


def test_reading_a_live_session_gives_no_rows_of_a_series_that_it_has_not_given():
    with closing(SessionWriter(Path("live"))) as writer:
        writer.write([changed(series_of({})), *(second(at, row()) for at in range(1, 300))])
        reading = read_events(Path("live"))
        next(reading), next(reading)
        writer.write([changed(series_of({}, 2), 300), second(301, row(), series=2)])
        assert [each.series for each in reading] == [1] * 298


def test_a_flood_of_empty_lines_is_cut_off_but_errors_are_kept():
    line = events.Logged(elapsed_s=1.0, source="host 1", level="output", text="")
    nearly_all = replace(line, text="x" * (MAX_OUTPUT_CHARACTERS - 1000))
    error = replace(line, level="error", text="boom")
    back = list(read_events(record([nearly_all, *[line] * 500, error])))
    assert len(back) < 50
    assert [each.text for each in back[-2:]] == ["[later output is not recorded]", "boom"]
