from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpuwatch.render.fitting import shortened
from gpuwatch.render.lines import Span, width_of


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("ab 日", max_size=40), st.integers(-2, 20), st.integers(0, 4))
@example("          an indented cause", 5, 1)
def test_any_text_is_shortened_to_its_room(text, width, most_rows):
    rows = shortened((Span(text),), width, most_rows)
    assert len(rows) <= most_rows
    assert all(width_of(row) <= max(3, width) for row in rows)
