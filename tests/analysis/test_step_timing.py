import pytest

from gpuwatch.analysis.step_timing import Timing, judge_timing


@pytest.mark.parametrize(
    ("timed_ms", "expected"),
    [
        ([50.1] * 8, Timing("right", 50, 50.1)),
        ([90, 300, 75, 51, 64, 1000, 58, 80], Timing("right", 50, 51)),
        ([0.02] * 7 + [50], Timing("short", 50, 0.02)),
        ([48] * 8, Timing("short", 50, 48)),
        ([60, 61, 55, 70, 90, 56, 57, 58], Timing("long", 50, 55)),
        ([20] + [50.2] * 7, Timing("right", 50, 50.2)),
        ([50] * 7, None),
    ],
    ids=["quiet", "busy", "only launches", "slow clock", "always late", "clock set", "too few"],
)
def test_judge_timing(timed_ms, expected):
    assert judge_timing([(50, each) for each in timed_ms]) == expected
