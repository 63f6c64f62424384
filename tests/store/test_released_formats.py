"""A file of each released format opens whole. These files are never made again.

format-1.gpuwatch is a sweep of a 20 ms sleep on the stand-in driver, whose fifth worker fails.
format-1.json is what that sweep printed.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

from gpuwatch.records.events import EnvironmentRead, Logged, Second, SeriesChanged
from gpuwatch.records.results import Result
from gpuwatch.store.reader import read_events
from tests.support.sessions import recorded, recorded_steps

DATA = Path(__file__).parents[1] / "data"


def holds(found, printed):
    """Later releases may add fields."""
    if isinstance(printed, dict):
        return all(holds(found[key], value) for key, value in printed.items())
    if isinstance(printed, list):
        return len(found) == len(printed) and all(map(holds, found, printed))
    return found == printed


def test_format_1():
    path = Path(shutil.copy(DATA / "format-1.gpuwatch", "."))

    assert Counter(type(event).__name__ for event in read_events(path)) == {
        "SessionStarted": 1, "EnvironmentRead": 1, "Asked": 10, "Roster": 23, "WorkerPlaced": 8,
        "Second": 13, "SeriesChanged": 16, "SweepProgress": 10, "Logged": 5, "SessionEnded": 1,
    }  # fmt: skip
    result = Result(
        session=path.name,
        environment=recorded(path, EnvironmentRead)[0].environment,
        series=(recorded(path, SeriesChanged)[-1].series,),
    )
    assert holds(result.to_dict(), json.loads((DATA / "format-1.json").read_text()))
    seconds, steps = recorded(path, Second), recorded_steps(path).values()
    assert sum(row.steps for each in seconds for row in each.rows) == sum(map(len, steps)) == 1485
    assert {card.util_pct for each in seconds for card in each.gpus.gpus} == {40}
    assert any("prêt" in each.text for each in recorded(path, Logged))
    for each in steps:
        assert set(each.items) == {4}
        assert each.durations["phase:decode"].min() >= 20e6
        assert (each.durations["phase:decode"] <= each.latency_ns + 2000).all()
