import html
import re

import pytest
from markdown_it import MarkdownIt

from gpuwatch.render.markdown import scaling_markdown
from tests.support.recordings import failed, line_of, steady


def drawn(*series):
    return MarkdownIt().enable(["table", "strikethrough"]).render(scaling_markdown(series, None))


def cells(page):
    rows = (re.findall(r"<t[hd].*?>(.*?)</t[hd]>", row) for row in page.split("<tr>")[1:])
    return [[html.unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in rows]


def test_the_table_and_then_the_answer():
    page = drawn(line_of(steady(1, 100), steady(2, 190)))
    header, _, best = cells(page)
    assert dict(zip(header, best, strict=True)) == {
        "series": "thread", "workers": "2", "tokens/s": "190", "95% interval": "185–195",
        "steps/s": "190", "speed-up": "1.90×", "efficiency": "95%", "p50 ms": "10.5",
        "p99 ms": "10.5", "status": "ok, best",
    }  # fmt: skip
    assert page.endswith("<p><strong>Best: 2 threads</strong>, 190 tokens/s.</p>\n")


@pytest.mark.parametrize(
    "text",
    ["a|b", "<img src=x>", "*a* _b_ ~~c~~", "[a](b)", "`a", "a\\|b", "&amp;", "$x$", "- a", "1. a",
     "@octocat|`x", "#12", "www.example.org"],
)  # fmt: skip
def test_users_text_stays_text(text):
    named = line_of(steady(1, 100), failed(2, f"{text}\nagain"), workload=text, unit=text)
    page = drawn(named, line_of(steady(1, 50), number=2, unit=text))
    header, first, second, _ = cells(page)
    assert (header[2], first[0], second[-1]) == (f"{text}/s", text, f"failed: {text} again")
    tags = {"table", "thead", "tbody", "tr", "th", "td", "p", "strong", "code"}
    assert set(re.findall(r"<(\w+)", page)) <= tags
    assert "**" not in page
    assert not re.search(r"@\w|#\d|www\.", re.sub("<code>.*?</code>", "", page))


def test_with_no_points_it_says_so():
    assert scaling_markdown([line_of()], None) == "Nothing was measured.\n"
