from decimal import Decimal

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuwatch.store.number_cells import as_csv, fixed_point


@settings(deadline=None, database=None)
@given(
    st.lists(st.integers(-1, 10**15), min_size=1, max_size=5),
    st.sampled_from([1, 1000]),
    st.sampled_from([0, 6, 9]),
)
def test_numbers_are_written_exactly_and_unknown_is_empty(values, unit, decimals):
    column = np.array(values) * unit
    lines = as_csv([fixed_point(column, decimals)] * 2).decode().split("\r\n")[:-1]
    for line, value in zip(lines, column.tolist(), strict=True):
        cell, again = line.split(",")
        assert cell == again
        assert cell == "" if value < 0 else Decimal(cell) == Decimal(value).scaleb(-decimals)
        assert cell == "" or f"{Decimal(cell):f}" == cell
