import html
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import pytest

from gpuwatch.records.results import Limit
from tests.report_picture import browse, chromium
from tests.support.events import STARTED, record
from tests.support.recordings import command, failed, line_of, record_sweep, steady

RELEASED = Path(__file__).parents[1] / "data/format-1.gpuwatch"
HOSTILE = "<script>x()</script>\"'&lt;$\\frac$ #010001 日本{{7*7}}"


class Page(HTMLParser):
    def __init__(self, *sessions):
        super().__init__()
        assert command("report", *sessions, "-o", "page.html") == 0
        self.source = Path("page.html").read_text()
        self.tags, self.attributes = set(), []
        self.feed(self.source)
        self.text = words(self.source.partition("<body>")[2])

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def part(self, title):
        found = re.search(rf"<h2>{title}.*?</(figure|section)>", self.source, re.DOTALL)
        return words(found[0].replace("<t", " <t"))


def words(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def hostile_session():
    point = steady(1, 100, phases_ms={HOSTILE: 4.0}, time_split={"running": 1.0})
    limit = Limit(kind="lock", evidence=HOSTILE, advice="\x1b[2J\udce9" + "long" * 99)
    series = line_of(point, failed(2, HOSTILE), unit=HOSTILE, params={"a": "$x_$<b>"}, limit=limit)
    other = replace(series, series=2, params={"a": "$y^$"})
    typed = ("gpuwatch", "sweep", HOSTILE)
    return record_sweep(
        "<i>.gpuwatch", series, other, environment={HOSTILE: HOSTILE}, command=typed
    )


def test_a_released_session_has_its_answer_first_and_needs_nothing_else():
    page = Page(shutil.copy(RELEASED, "."))

    order = [
        "Best with p99 within 50.0 ms: 4 threads, 780 tokens/s.", "Throughput, tokens/s",
        "Latency distribution", "Split of time", "Timeline", "GPU and CPU busy", "773–788",
        "gpu0_nameStand-in GPU",
        "gpuwatch sweep serve.py:reply -w 1-5 --seconds 0.5 --repeats 2 --max-p99 50ms --json",
    ]  # fmt: skip
    places = [page.text.index(text) for text in order]
    assert places == sorted(places)
    assert re.search("9[89]% 9[89]% 9[89]% 9[89]%", page.part("Split of time"))  # it sleeps
    assert "4 workers" in page.part("Latency distribution")
    assert not re.search(r"https?:|@import|url\((?!#)", page.source)
    assert not re.search(r"<(?!style)[^>]*(fill|stroke): #", page.source)  # all follow the theme
    ids = [value for name, value in page.attributes if name == "id"]
    links = {value for name, value in page.attributes if name.endswith(("href", "src"))}
    assert len(ids) == len(set(ids))
    assert links <= {"data:,", *(f"#{each}" for each in ids)}
    assert Path("page.html").stat().st_mode & 0o777 == 0o600


def test_users_text_stays_text_whatever_their_matplotlib_settings():
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        page = Page(hostile_session())
    assert not page.tags & {"script", "b", "i"}
    assert "\x1b" not in page.source
    assert f"{HOSTILE}/s" in page.part("Timeline")
    assert "a=$x_$<b>" in page.part("Split of time")
    for title in ("Phases", "Scaling", "Environment"):
        assert HOSTILE in page.part(title)


def test_several_sessions_share_the_charts():
    split = {"running": 0.25, "gil": 0.6, "communication": 0.15}
    Path("b").mkdir()
    old = line_of(steady(1, 100, time_split=split, phases_ms={"load": 2.0, "run": 7.0}))
    sessions = (
        record_sweep("s.gpuwatch", old, environment={"torch_version": "2.11"}),
        record_sweep("b/s.gpuwatch", line_of(steady(1, 200)), ended=False),
    )
    page = Page(*sessions, sessions[0])

    assert "b/s (1 worker) wins: 2.00× the throughput of" in page.text
    assert re.search(r"● \S+/s ◆ b/s", page.part("Throughput"))
    assert "25% 60% 15%" in page.part("Split of time")
    assert "20% 70% 10%" in page.part("Phases")
    assert "+100%" in page.part("From ")
    assert "torch_version 2.11 n/a" in page.part("Environment")
    assert page.text.count("Timeline of") == 2
    assert page.text.count("unfinished") == 1


def test_series_in_different_units_are_drawn_as_steps_and_many_points_are_thinned():
    many = line_of(*(steady(count, 10.0 * min(count, 7)) for count in range(1, 21)))
    page = Page(record_sweep("s", many, line_of(steady(1, 5), number=2, unit="images")))
    assert "Throughput, steps/s" in page.text
    assert " 7 workers" in page.part("Latency distribution")
    assert "It shows 9 of 21 points." in page.part("Latency distribution")


def test_a_session_that_measured_nothing_says_so():
    assert "Nothing was measured." in Page(record([STARTED])).text
    assert "At 1 worker: out of memory" in Page(record_sweep("s", line_of(failed(1)))).text


def test_it_replaces_no_other_file_and_finds_a_name_if_given_none(capfd):
    session = record([STARTED])
    Path("theirs.html").write_text("<!doctype html>")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for path in before:
        assert command("report", session, "-o", path) == 2
        assert "is not a report from gpuwatch" in capfd.readouterr().err
    assert command("report", "theirs.html", "-o", "new.html") == 2
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert command("report", session) == 0
    (page,) = Path().glob("gpuwatch-*.html")
    assert page.name in capfd.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(not chromium(), reason="needs chromium on PATH")
def test_in_a_browser_it_fits_a_phone_and_follows_the_theme():
    source = html.escape(Page(shutil.copy(RELEASED, "."), hostile_session()).source)
    Path("phone.html").write_text(f"""<meta charset="utf-8">
        <iframe width="360" srcdoc="{source}" onload="
            const page = this.contentDocument, charts = [...page.querySelectorAll('svg')];
            document.title = JSON.stringify({{
                width: page.documentElement.scrollWidth,
                charts: charts.filter(each => each.clientWidth > 280).length,
                ink: getComputedStyle(page.querySelector('svg text')).fill,
            }})"></iframe>""")
    for scheme, ink in ((0, "rgb(133, 144, 162)"), (1, "rgb(96, 106, 123)")):
        flag = f"--blink-settings=preferredColorScheme={scheme}"
        seen = browse(Path("phone.html"), flag, "--dump-dom").stdout
        assert json.loads(re.search("<title>(.*?)</title>", seen)[1]) == {
            "width": 360, "charts": 7, "ink": ink,
        }  # fmt: skip


def test_a_point_that_failed_late_is_told_from_one_that_measured_nothing():
    series = line_of(steady(1, 100), steady(2, 200, status="failed", error="late"), failed(4))
    legend = Page(record_sweep("s", series)).part("Throughput")
    assert re.search("✕ ?failed after a time ?┊ ?failed", legend)
