import json
import resource
import subprocess
from pathlib import Path

import pandas as pd

from gpuwatch.records.events import Second
from gpuwatch.store.overview import read_overview
from tests.support.dashboard import GPUWATCH
from tests.support.sessions import eventually, recorded, step


def test_when_files_can_grow_no_more_the_sweep_still_answers_and_both_stay_whole():
    rows = Path("rows.csv")
    files = ["--session", "s", "--csv", rows]
    arguments = ["sweep", step("nap"), "-w", "2", "--seconds", "5", "--repeats", "1", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*GPUWATCH, *arguments, *files], **pipes) as running:
        eventually(lambda: rows.exists() and rows.stat().st_size and recorded("s", Second))
        limit = rows.stat().st_size + 50  # inside the next row, and inside the session's first page
        resource.prlimit(running.pid, resource.RLIMIT_FSIZE, (limit, limit))
        printed, warned = running.communicate()

    assert running.returncode == 0
    assert json.loads(printed)["series"][0]["points"][0]["seconds"] >= 5
    assert " ".join(warned.split()).count("has stopped") == 2
    assert rows.read_bytes().endswith(b"\r\n")
    assert set(pd.read_csv(rows).start_method) == {"spawn"}
    assert recorded("s", Second)
    assert not read_overview(Path("s")).ended
