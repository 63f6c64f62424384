from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.analysis.tally import Tally
from gpuwatch.analysis.windows import Window
from gpuwatch.records.evidence import Evidence, MachineUsage, ThreadUsage
from gpuwatch.records.results import Series
from gpuwatch.render.lines import plain
from gpuwatch.render.remarks import remarks

SPIKY = """
import time
loading = b"x" * (400 << 20)
del loading
def step():
    b"x" * (100 << 20)
    time.sleep(0.2)
"""


def test_the_peak_has_a_steps_spike_and_not_that_of_the_loading():
    Path("spiky.py").write_text(SPIKY)
    (point,) = gpuwatch.sweep("spiky.py:step", workers=1, seconds=1, repeats=1).series[0].points
    assert 100 < point.peak_memory_mib < 300


@pytest.mark.parametrize(("busy_s", "crowded"), [(10.5, False), (19, True), (None, None)])
def test_a_single_point_says_when_other_programs_were_in_its_way(busy_s, crowded):
    evidence = Evidence(
        seconds=10,
        threads=ThreadUsage(observed_s=10, running_s=10),
        machine=MachineUsage(seconds=10, busy_s=busy_s, cores=2),
        host_cpu_s=10,
    )
    point = Tally(work=Window(seconds=10, steps=50, items=50), evidence=evidence).point(1)

    said = "".join(map(plain, remarks(Series(series=1, points=(point,)))))
    assert point.crowded is crowded
    assert ("Other programs took up to 0.9 cores at 1 worker" in said) == bool(crowded)
