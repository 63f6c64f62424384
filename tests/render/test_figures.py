import math
import sys

import pytest

from gpuwatch.figures import clock, counted, duration, figure, memory, percent


@pytest.mark.parametrize(
    ("show", "value", "text"),
    [
        (figure, 0, "0"), (figure, 1, "1.00"), (figure, 18.64, "18.6"), (figure, -18.64, "-18.6"),
        (figure, 9.996, "10.0"), (figure, 99.96, "100"), (figure, 999.4, "999"),
        (figure, 999.5, "1,000"), (figure, 1236, "1,240"), (figure, 9994, "9,990"),
        (figure, 9995, "10.0k"), (figure, 12_440, "12.4k"), (figure, 999_500, "1.00M"),
        (figure, 3.1e9, "3.10G"), (figure, 0.00025, "0.000250"), (figure, 2.5e-7, "2.50e-07"),
        (figure, 9.996e20, "1.00e+21"), (figure, sys.float_info.max, "1.80e+308"),
        (duration, 999.4, "999 ms"), (duration, 999.5, "1.00 s"), (duration, 0.1, "0.100 ms"),
        (duration, 0.025, "25.0 µs"), (duration, 0, "0 ms"),
        (memory, 999, "999 MiB"), (memory, 81_920, "80.0 GiB"),
        (percent, 0, "0%"), (percent, -0.2, "0%"), (percent, 199.6, "200%"),
        (clock, 59.9, "00:59"), (clock, 134, "02:14"), (clock, 3601, "1:00:01"),
    ],
)  # fmt: skip
def test_known_values(show, value, text):
    assert show(value) == text


@pytest.mark.parametrize("show", [figure, duration, memory, percent])
def test_unknown_is_never_a_number(show):
    assert {show(value) for value in (None, math.nan, math.inf, -math.inf)} == {"n/a"}


def test_plurals():
    assert counted(1, "process") == "1 process"
    assert counted(2, "process") == "2 processes"
    assert counted(0, "worker") == "0 workers"
