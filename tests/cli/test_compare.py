import json
import re

import pytest

from tests.support.recordings import command, failed, line_of, point_of, record_sweep, steady


@pytest.fixture(autouse=True)
def _sessions():
    old = line_of(steady(1, 100), steady(2, 200), steady(3, 300))
    record_sweep("old", old, environment={"torch_version": "2.11", "cpu_cores": 2})
    new = line_of(steady(1, 100), steady(2, 180), steady(4, 300), number=2, python="3.13.1")
    extra = line_of(steady(1, 9), mode="process")
    record_sweep("new", extra, new, environment={"torch_version": "2.13", "cpu_cores": 2})


def test_it_shows_each_difference_and_what_was_not_compared(capfd):
    assert command("compare", "old", "new") == 0
    printed = capfd.readouterr().out
    assert re.search(r"1 +100 +100 +\+0\.0% +-\d\.\d% to \+\d\.\d% +within noise", printed)
    assert re.search(r"2 +200 +180 +-10\.0% +-1\d\.\d% to -\d\.\d% +slower", printed)
    for text in (
        "torch_version: 2.11 → 2.13",
        "in spite of python: 3.12.3 → 3.13.1",
        "counts only in the old session: 3.",
        "Only in the new session: process",
        "Of 2 points: 1 within noise, 1 slower.",
    ):
        assert text in printed
    assert "cpu_cores" not in printed


@pytest.mark.parametrize(
    ("old", "new", "limit", "status"),
    [("old", "new", "5%", 1), ("old", "new", "5", 1), ("old", "new", "11%", 0),
     ("new", "old", "5%", 0), ("old", "old", "0", 0)],
)  # fmt: skip
def test_the_exit_status(capfd, old, new, limit, status):
    assert command("compare", old, new, "--fail-over", limit, "--ascii") == status
    printed = capfd.readouterr().out
    assert printed.isascii()
    assert ("1 regression beyond" if status else "No regression beyond") in printed


def test_json(capfd):
    assert command("compare", "old", "new", "--fail-over", "5%", "--json") == 1
    found = json.loads(capfd.readouterr().out)
    point = found["points"][1]
    assert (found["regressions"], found["only_old"], found["only_new"]) == (1, [], [1])
    assert (point["old_series"], point["new_series"], point["workers"]) == (1, 2, 2)
    assert point["items_per_s"]["change_pct"] == pytest.approx(-10)
    assert found["environment"] == {"torch_version": {"old": "2.11", "new": "2.13"}}


def test_a_point_that_now_fails_is_a_regression_and_its_error_stays_text(capfd):
    record_sweep("broken", line_of(failed(1, "no [/data] \x1b[2Jhere")), ended=False)
    assert command("compare", "old", "broken", "--fail-over", "50%") == 1
    printed = capfd.readouterr()
    assert "fails with: no [/data] here" in printed.out
    assert "broken is unfinished" in printed.err


def test_it_says_when_the_noise_is_unknown_or_could_hide_much(capfd):
    record_sweep("once", line_of(point_of(1, 100)))
    record_sweep("rough", line_of(point_of(1, 70, 100, 130)))
    for name, text in (("once", "the noise is unknown"), ("rough", "noise could hide a loss")):
        assert command("compare", name, name, "--fail-over", "5%") == 0
        assert text in capfd.readouterr().out


@pytest.mark.parametrize(
    ("series", "limit", "message"),
    [
        ([line_of(steady(1, 9), mode="rank")], "5%", "The nearest differ in mode: thread → rank"),
        ([line_of(steady(8, 9))], "5%", "Sweep again with -w 1,2,3"),
        (
            [line_of(steady(1, 9), workload="gemma", params={"batch": 1})],
            "5%",
            "differ in workload: serve.py:reply → gemma. Repeat",
        ),
        ([], "0.3", "could mean 0.3% or 30%"),
        ([], "5%", "other has no points"),
        *(([], limit, "Write a percentage") for limit in ("0.05", "-5%", "nan", "five", "")),
    ],
)
def test_a_gate_that_can_judge_nothing_does_not_pass(capfd, series, limit, message):
    record_sweep("other", *series)
    assert command("compare", "old", "other", f"--fail-over={limit}") == 2
    assert message in capfd.readouterr().err
