import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.records.results import Point
from gpuwatch.render.axes import XAxis, value_axis, workers_axis
from gpuwatch.render.chart import Chart, Marker, Trace, draw_chart
from gpuwatch.render.lines import plain, width_of
from gpuwatch.render.scaling_charts import throughput_chart, throughput_unit
from tests.support.events import series_of

AXIS = XAxis(0, 10, ((0, "0"), (5, "5"), (10, "10")))


def value_of(label):
    if label[-1] in "kMGTPE":
        return float(label[:-1]) * 1000 ** ("kMGTPE".index(label[-1]) + 1)
    return float(label.replace(",", ""))


def cells(chart, width, height):
    """What is drawn right of the axis, by row and column."""
    rows = [plain(line[2:]) for line in draw_chart(chart, width, height)]
    return {(y, x): each for y, row in enumerate(rows) for x, each in enumerate(row) if each != " "}


@pytest.mark.parametrize("rows", [2, 3, 5, 8, 11, 14, 15, 21, 28, 41, 58, 200])
def test_the_axis_reaches_what_is_needed_and_its_labels_are_true(rows):
    for needed in (1250, 12_500, 999.5, *(10 ** (at / 7) for at in range(-60, 160))):
        top, labels = value_axis(needed, rows)
        assert needed * (1 - 1e-9) <= top <= 1.6 * needed
        assert labels[0] == "0"
        assert len(labels) > 1
        for row, label in labels.items():
            assert value_of(label) == pytest.approx(top * row / (rows - 1), rel=1e-9, abs=0)


@pytest.mark.parametrize("needed", [0, -1, math.nan, math.inf])
def test_an_axis_with_nothing_to_show_goes_to_one(needed):
    assert value_axis(needed, 11)[0] == pytest.approx(1)


def test_the_workers_axis_stays_put_up_to_a_power_of_two():
    assert [workers_axis([n]).high for n in (1, 4, 5, 8, 9, 216)] == [4, 4, 8, 8, 16, 256]
    assert workers_axis([64]).share(8) == pytest.approx(0.5)


def test_a_known_point_is_in_the_known_cell_beside_its_labels():
    chart = Chart(AXIS, 100, markers=(Marker(5, 60, "●", "text"), Marker(10, 100, "◆", "text")))
    lines = [plain(line) for line in draw_chart(chart, 26, 12)]
    assert lines[0] == " 100┤                    ◆"
    assert lines[4] == "  60┤          ●          "
    assert lines[11] == "     0         5        10"


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.integers(0, 997), st.integers(0, 997), st.integers(12, 200), st.integers(4, 60))
def test_a_marker_lies_where_its_line_does(across, up, width, height):
    x, y = 10 * across / 997, 100 * up / 997  # a prime, so never on the edge between two cells
    dot = cells(Chart(AXIS, 100, traces=(Trace(((x, y),), "text"),)), width, height)
    marker = cells(Chart(AXIS, 100, markers=(Marker(x, y, "●", "text"),)), width, height)
    assert len(marker) == 1
    assert dot.keys() == marker.keys()


def test_an_unknown_value_breaks_the_line():
    trace = Trace(((0, 50), (2, 50), (5, None), (8, 50), (10, 50)), "text")
    drawn = cells(Chart(AXIS, 100, traces=(trace,)), 26, 12)
    assert set(drawn) == {(5, column) for column in (*range(5), *range(16, 21))}


def test_a_chart_fills_its_room_exactly_or_is_left_out():
    chart = throughput_chart([series_of({1: 10.0, 2: 19.0, 40: 12_500.0}, best_workers=40)])
    for width, height in [(11, 3), (37, 9), (200, 60)]:
        assert list(map(width_of, draw_chart(chart, width, height))) == [width] * height
    assert draw_chart(chart, 5, 20) == draw_chart(chart, 80, 2) == []


def test_series_are_drawn_in_steps_only_where_their_units_differ():
    points = (Point(workers=1, items_per_s=80.0, steps_per_s=10.0),)
    plain_step = series_of({}, unit="steps", points=points)
    both = [plain_step, series_of({}, 2, points=points)]
    assert [marker.y for marker in throughput_chart([plain_step]).markers] == [80]
    assert [marker.y for marker in throughput_chart(both).markers] == [10, 10]
    assert throughput_unit(both) == "steps/s"


def test_a_failed_point_is_drawn_at_what_it_measured_and_never_at_zero():
    points = (
        Point(workers=1, items_per_s=100.0),
        Point(workers=2, status="failed", items_per_s=400.0),
        Point(workers=4, status="failed"),
    )
    chart = throughput_chart([series_of({}, points=points)])
    assert [(each.y, each.symbol) for each in chart.markers] == [(100, "●"), (400, "×")]
    assert chart.top >= 400
    assert chart.marks == ((4, "failed"),)


def test_a_chart_drawn_before_leaves_nothing_on_the_next():
    def chart(y, markers=()):
        return Chart(AXIS, 10, (Trace(((0, y), (10, y)), "good"),), markers)

    first = draw_chart(chart(5), 40, 12)
    assert draw_chart(chart(5, (Marker(5, 5, "●", "good"),)), 40, 12) != first
    assert draw_chart(chart(5.3), 40, 12) != first  # by one dot
    assert draw_chart(chart(5), 40, 12) == first


def test_a_limit_is_dashed_at_its_height_in_no_colour_of_a_series():
    line = draw_chart(Chart(AXIS, 100, limit=60), 26, 12)[4]
    assert plain(line) == "  60┤" + "⠒ " * 10 + "⠒"
    assert {span.ink for span in line[2:]} == {"text"}
    assert not cells(Chart(AXIS, 100, limit=500, x_labels=False), 26, 12)


def test_the_labels_of_marks_never_touch_and_the_newest_in_a_column_wins():
    marks = ((0, "→2"), (1.5, "process"), (6, "rank"), (6, "thread"))
    assert plain(draw_chart(Chart(AXIS, 100, marks=marks), 26, 12)[0][2:]) == (
        "┊→2┊process ┊thread  "
    )


def test_a_crowded_workers_axis_is_labelled_evenly():
    labels = plain(draw_chart(Chart(workers_axis([20]), 1), 56, 5)[-1]).split()
    assert [each for each in labels if int(each) % 2] == ["1"]
