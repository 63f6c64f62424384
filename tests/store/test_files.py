import errno
import tempfile
from pathlib import Path

import pytest

from gpuwatch.errors import UsageError
from gpuwatch.store import dashboard_export, names
from gpuwatch.store.csv_tables import SESSION_COLUMNS, SessionCsv
from gpuwatch.store.dashboard_export import export_csvs
from gpuwatch.store.files import RunFiles
from tests.support.events import STARTED, changed, record, row, second, series_of

SESSION, CSV = Path("s.gpuwatch"), Path("rows.csv")
SERIES = series_of({1: 10.0}, workload="café\udce9")
EVENTS = [STARTED, changed(SERIES), second(1.0, row())]


def contents():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _all_in_one_second(monkeypatch):
    monkeypatch.setattr(names, "_stamp", lambda: "T")


@pytest.mark.parametrize(
    ("session", "csv", "message"),
    [
        (Path("theirs"), CSV, "--session: theirs exists"),
        (Path("folder"), None, "--session: folder exists"),
        (Path("missing/s"), CSV, "--session: cannot write missing/s"),
        (SESSION, Path("theirs"), "--csv: theirs exists, and is not a session CSV"),
        (SESSION, Path("missing/rows.csv"), "--csv: cannot write missing/rows.csv"),
        (SESSION, Path("folder"), "--csv: cannot write folder"),
        (SESSION, Path("folder/../s.gpuwatch"), "both name"),
    ],
)
def test_a_refusal_leaves_things_as_they_were(session, csv, message):
    Path("theirs").write_text("time,value\n")
    Path("folder").mkdir()
    with pytest.raises(UsageError, match=message):
        RunFiles("gemma", session, csv)
    assert contents() == {"theirs": b"time,value\n"}


def test_an_earlier_csv_is_replaced_only_once_rows_come():
    earlier = ",".join(SESSION_COLUMNS) + "\n" + "old\n" * 500
    CSV.write_text(earlier)
    table = SessionCsv(RunFiles("gemma", SESSION, CSV).csv)
    table.write([*EVENTS[:2], second(0.7)])
    assert CSV.read_text() == earlier
    table.write(EVENTS[2:])
    header, only = CSV.read_text(encoding="utf-8").splitlines()
    table.close()
    assert header == ",".join(SESSION_COLUMNS)
    assert ",café\\udce9," in only


def test_discard_leaves_nothing():
    made = RunFiles("gemma", None, CSV)
    record(EVENTS, made.session)
    made.discard()
    assert contents() == {}


def test_an_empty_file_is_taken_made_private_and_given_back_empty():
    SESSION.touch()
    SESSION.chmod(0o644)
    made = RunFiles("gemma", SESSION, None)
    assert record(EVENTS, made.session).stat().st_mode & 0o777 == 0o600
    made.discard()
    assert contents() == {str(SESSION): b""}


def test_each_session_gets_a_private_file_of_its_own():
    paths = [RunFiles("../my dir/net.py:step", None, None).session for _ in range(2)]
    assert [path.name for path in paths] == ["T-net-step.gpuwatch", "T-net-step-2.gpuwatch"]
    assert record(EVENTS, paths[0]).stat().st_mode & 0o777 == 0o600


def test_an_unwritable_data_folder_falls_back_on_the_temporary_one(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda _: tmp_path / "file")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Path("file").touch()
    made = RunFiles("gemma", None, None)
    assert made.session == tmp_path / "T-gemma.gpuwatch"
    assert "--session" in made.warning


def test_export_overwrites_nothing():
    session = record(EVENTS)
    Path("gpuwatch-T-scaling.csv").write_text("theirs")
    Path("gpuwatch-T-2.csv").symlink_to("nowhere")
    before = contents()
    paths = export_csvs(session, [SERIES], Path())
    assert list(map(str, paths)) == ["gpuwatch-T-3.csv", "gpuwatch-T-3-scaling.csv"]
    assert [path.read_bytes().count(b"\n") for path in paths] == [2, 2]
    assert before.items() <= contents().items()


def test_the_points_are_exported_though_the_recording_is_lost():
    with pytest.raises(UsageError, match=r"Only gpuwatch-T-scaling\.csv was written"):
        export_csvs(SESSION, [SERIES], Path())
    assert list(contents()) == ["gpuwatch-T-scaling.csv"]


def test_a_full_disk_leaves_no_half_table(monkeypatch):
    def fill_up(*_, **__):
        yield from EVENTS
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(dashboard_export, "read_events", fill_up)
    with pytest.raises(UsageError, match="No space left"):
        export_csvs(SESSION, [SERIES], Path())
    assert not Path("gpuwatch-T.csv").exists()
