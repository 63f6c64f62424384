import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gpuwatch.store import rice
from gpuwatch.store.blocks import pack, unpack
from tests.support.events import steps_taking

SHAPES = st.tuples(st.integers(5, 9), st.integers(1, 6))


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(arrays(np.int64, SHAPES) | arrays(np.int64, SHAPES, elements=st.integers(-9, 9)))
def test_any_columns_come_back_exactly(columns):
    assert rice.decode(rice.encode(columns[None])[0], *columns.shape).tolist() == columns.tolist()


def test_the_layout_is_the_documented_one():
    columns = np.array([[7, 1], [300, 0], [10, 13], [0, 0], [1, 1], [9, 12]])
    header = [14, 216, 4, 0, 2, 1, 0, 0, 1, 0, 20, 2, 0, 0, 1, 0, 2, 1, 2, 1, 1]
    assert list(rice.encode(columns[None])[0][5:]) == [*header, 0b00_1_0001_0]
    assert rice.decode(rice.encode(columns[None])[0], 6, 2).tolist() == columns.tolist()


def test_a_phase_that_fills_the_rest_of_the_step_is_nearly_free_and_damage_is_noticed():
    first, second = np.random.default_rng(0).integers(0, 4096, (2, 1000))
    one = pack({1: steps_taking(first + second + 1, a=first)})[1]
    both = pack({1: steps_taking(first + second + 1, a=first, b=second)})[1]
    assert len(both.packed) - len(one.packed) < 10
    assert unpack(both).durations["b"].tolist() == second.tolist()
    with pytest.raises(ValueError, match="fails its check"):
        rice.decode(both.packed[:-1] + b"\xff", 7, 1000)
