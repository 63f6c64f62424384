import subprocess
import sys

import pytest
from scipy import stats

from gpuwatch.analysis.intervals import interval, relative_error, student_t
from gpuwatch.records.results import Point


def test_three_visits_give_the_textbook_interval():
    assert interval(100, [90, 100, 110]) == pytest.approx((75.159, 124.841), abs=1e-3)


def test_the_interval_lies_around_the_pooled_figure_not_the_mean_of_the_visits():
    assert interval(102, [90, 100, 110]) == pytest.approx((77.159, 126.841), abs=1e-3)


@pytest.mark.parametrize("visits", [[], [100]])
def test_a_single_visit_has_no_interval(visits):
    assert interval(100, visits) is None


def test_the_low_end_stops_at_zero_and_the_error_can_still_be_recovered():
    low, high = interval(10, [5, 15])
    assert low == 0
    point = Point(workers=1, items_per_s=10, items_per_s_high=high, visits=2)
    assert relative_error(point) == pytest.approx(0.5)


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 5, 9, 29, 999])
def test_student_t_agrees_with_scipy(freedom):
    assert student_t(0.975, freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.002)
    assert student_t(0.998, freedom) == pytest.approx(stats.t.ppf(0.998, freedom), rel=0.02)


def test_answering_never_imports_scipy():
    script = (
        "import sys; from gpuwatch.analysis import answer, intervals, search, usl;"
        "intervals.interval(2, [1, 2, 3]); usl.fit_usl([1, 2, 3, 4], [1, 2, 2, 2]);"
        "sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
