from gpuwatch.engine.absences import Absences


def found(gaps_s):
    """The positions of the gaps between ticks that count as absences."""
    absences, now_ns, positions = Absences(0), 0, []
    for at, gap_s in enumerate(gaps_s):
        now_ns += int(gap_s * 1e9)
        positions += [at] * absences.ends_one(now_ns)
    return positions


def test_each_stop_is_noticed_even_soon_after_a_long_one():
    assert found([1, 1, 3600, 0.25, 0.25, 5, 0.25]) == [2, 5]


def test_an_overloaded_machine_is_soon_measured_all_the_same():
    assert found([0.25, *[7, 0.1] * 50]) == [1, 3]
