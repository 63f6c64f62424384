import math

from gpuwatch.render.dots import draw_strokes
from gpuwatch.render.raster import Stroke, rasterize


def test_leaving_out_the_middles_of_level_stretches_changes_no_dot():
    heights = [1.1] * 8 + [3.6, math.nan, math.nan, math.nan] + [0.4] * 6 + [2.1, 2.1]
    strokes = [Stroke(list(enumerate(heights)), "good")]
    assert draw_strokes(strokes, 20, 5) == rasterize(strokes, 20, 5)


def test_an_area_reaches_from_the_baseline_to_its_points_and_stays_on_the_canvas():
    tops = [(0, 0), (0.6, 1.1), (1.1, 1.1), (2, math.nan), (1e9, 1e9)]
    cells = draw_strokes([Stroke(tops, "gpu", joined=False, filled=True)], 4, 3)
    assert ["".join(character for character, _ in row) for row in cells] == ["   ⡄", " ⣶ ⡇", "⠐⠛ ⠃"]
