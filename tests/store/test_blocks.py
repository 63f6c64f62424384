import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.records.steps import DEVICE, UNKNOWN_NS, Steps
from gpuwatch.store.blocks import pack, unpack
from tests.support.events import steps_taking

YEAR_NS = 365 * 86_400 * 10**9
LEAST_NS = [0, 39_999, 40_000, 400_000, 4_000_000, 10**11]


def packed_and_back(steps):
    return unpack(pack({1: steps})[1])


@st.composite
def any_steps(draw):
    count = draw(st.integers(1, 12))

    def column(values):
        return np.array(draw(st.lists(values, min_size=count, max_size=count)))

    took = column(st.integers(least := draw(st.sampled_from(LEAST_NS)), 2 * least + 9))
    end = draw(st.integers(0, YEAR_NS)) + np.cumsum(took + column(st.integers(0, 10**10)))
    ordinal = np.cumsum(column(st.integers(1, 10**6))) - 1
    names = draw(st.lists(st.text(max_size=4) | st.just(DEVICE), max_size=3, unique=True))
    durations = {name: column(st.integers(UNKNOWN_NS, 10**10)) for name in names}
    items, warm = column(st.floats(0, 1e300)), column(st.booleans())
    return Steps(count + draw(st.integers(0, 99)), ordinal, end - took, end, items, warm, durations)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(any_steps())
def test_steps_come_back_with_their_times_within_a_fortieth_of_a_percent(steps):
    back = packed_and_back(steps)
    assert back.count == steps.count
    for name in ("ordinal", "items", "warm"):
        assert getattr(back, name).tolist() == getattr(steps, name).tolist()
    took = steps.end_ns - steps.start_ns
    assert (abs(back.end_ns - back.start_ns - took) <= took * 2.5e-4).all()
    assert (abs(back.end_ns - steps.end_ns) <= 500).all()
    assert list(back.durations) == list(steps.durations)
    for name, column in steps.durations.items():
        assert ((back.durations[name] == UNKNOWN_NS) == (column == UNKNOWN_NS)).all()
        assert (abs(back.durations[name] - column) <= 500).all()


def test_short_steps_are_exact_and_an_unknown_duration_is_not_zero():
    back = packed_and_back(steps_taking([123, 457, 999_999], device_ns=[0, UNKNOWN_NS, 7]))
    assert back.end_ns.tolist() == [123, 580, 1_000_579]
    assert back.durations["device_ns"].tolist() == [0, UNKNOWN_NS, 7]


def test_a_sample_keeps_the_count_and_says_which_steps_it_holds():
    back = packed_and_back(steps_taking(range(1, 1001)).sample(50))
    assert (back.count, len(back), back.sampled, back.total_items) == (1000, 50, True, 1000)
    assert (back.end_ns - back.start_ns == back.ordinal + 1).all()


def test_workers_packed_together_get_the_blocks_that_they_would_alone():
    chance = np.random.default_rng(0)
    by_worker = {}
    for worker in range(40):
        took = chance.integers(1, 9, chance.choice([3, 4, 2000])) * 10 ** chance.integers(1, 9)
        phases = {"a": took // 3, "b": took - took // 3} if worker % 3 else {}
        by_worker[worker] = steps_taking(took, **phases)
    assert list(pack(by_worker).items()) == [(w, pack({w: s})[w]) for w, s in by_worker.items()]
