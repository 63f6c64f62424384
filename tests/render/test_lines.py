import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from gpuwatch.render.lines import Span, clean, crop, pad, plain, to_ascii, width_of, wrap

repeatable = settings(derandomize=True, deadline=None, database=None)
PIECES = [*"ab, é日😀⣿●─µ", "e\u0301", "❤\ufe0f", "👩\u200d💻", "word"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
lines = st.lists(st.builds(Span, texts, st.sampled_from(["text", "bad"])), max_size=4).map(tuple)


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("\x1b[1;31mred\x1b[0m\x1b[2J", "red"),
        ("\x1b]0;title\x07a\x1b]8;;x\x1b\\b", "ab"),
        ("a\tb\r\nc\x9b\u202ed\udce9", "a   b  c  d "),
        ("[/data/x] é 日本", "[/data/x] é 日本"),
    ],
)
def test_clean(text, cleaned):
    assert clean(text) == cleaned


@repeatable
@given(st.text(st.sampled_from("\x1b[]m0\\\x07\n\udc80") | st.characters()))
def test_clean_leaves_no_control_character(text):
    assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, clean(text)))


@repeatable
@given(lines, st.integers(0, 30))
def test_crop_and_pad_keep_to_the_width(line, width):
    cropped = crop(line, width)
    assert width_of(cropped) <= width
    assert width_of(pad(line, width)) == width
    if width_of(line) <= width:
        assert cropped == line
    elif width:
        assert plain(cropped).endswith("…")


@repeatable
@given(lines, st.integers(2, 30))
def test_wrap_keeps_to_the_width_and_loses_only_spaces(line, width):
    def inked(spans):
        return [(each, ink) for text, ink in spans for each in text if each != " "]

    rows = wrap(line, width)
    assert max(map(width_of, rows)) <= width
    assert inked(span for row in rows for span in row) == inked(line)


def test_wrap_keeps_a_comma_of_another_ink_with_its_word():
    rows = wrap((Span("Best: 2 threads", "good"), Span(", 10/s")), 15)
    assert [plain(row).strip() for row in rows] == ["Best: 2", "threads, 10/s"]


@repeatable
@given(texts | st.text().map(clean))
def test_ascii_has_the_same_width(text):
    converted = to_ascii(text)
    assert converted.isascii()
    assert len(converted) == cell_len(text)


def test_ascii_stays_readable_and_tells_the_series_apart():
    assert to_ascii("café 2× 5 µs ╭─╮ 日") == "cafe 2x 5 us +-+ ??"
    assert len(set(to_ascii("●◆▲■▼★○◇△□▽☆"))) == 12
