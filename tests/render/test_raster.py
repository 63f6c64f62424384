"""plotext aborts the process on bad input, so the guard is tried in a process of its own."""

import os
import subprocess
import sys

PROGRAM = """
import math, resource
from hypothesis import HealthCheck, example, given, settings, strategies as st
from gpuwatch.render.axes import workers_axis
from gpuwatch.render.chart import Chart, Marker, Trace, draw_chart
from gpuwatch.render.lines import width_of
from gpuwatch.render.raster import MAX_CELLS, Stroke, rasterize

resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
repeatable = settings(
    derandomize=True, deadline=None, database=None, max_examples=60,
    suppress_health_check=list(HealthCheck),
)
values = st.sampled_from([math.nan, math.inf, -math.inf, 1e300, -1e300, 5e-324]) | st.floats(-9, 99)
paths = st.lists(st.tuples(values, values), max_size=6).map(tuple)
inks, sizes = st.sampled_from(["text", "bad"]), st.integers(-2, 60)
wild = [Stroke([(0, 0), (1e300, -1e300), (math.nan, 1), (5, 1e18)], "text", filled=True)]

@repeatable
@given(st.lists(st.builds(Stroke, paths, inks, st.booleans(), st.booleans())), sizes, sizes)
@example(wild, 10**9, 3)
@example(wild, 3, 10**9)
def raster(strokes, columns, rows):
    columns_drawn, rows_drawn = (min(max(each, 0), MAX_CELLS) for each in (columns, rows))
    assert [*map(len, rasterize(strokes, columns, rows))] == [columns_drawn] * rows_drawn

@repeatable
@given(paths, st.sampled_from(["line", "dotted", "area"]), values, st.integers(1, 512), sizes)
def chart(path, style, top, workers, width):
    markers = tuple(Marker(x, y, "o", "text", "best") for x, y in path)
    marks = tuple((x, "日本") for x, _ in path)
    drawn = Chart(workers_axis([workers]), top, (Trace(path, "text", style),), markers, marks)
    assert all(width_of(line) == width for line in draw_chart(drawn, width, 9))

raster()
chart()
print("survived")
"""


def test_no_value_or_size_takes_the_process_down():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
    )
    assert (done.returncode, done.stdout) == (0, "survived\n"), done.stderr
