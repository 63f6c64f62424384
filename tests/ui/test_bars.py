"""The lines above and below the tabs."""

from dataclasses import replace

import pytest

from gpuwatch.records.layers import LayerProfile
from gpuwatch.records.snapshot import Snapshot, WorkerView
from gpuwatch.render.lines import plain, width_of
from gpuwatch.replay import NOTHING_ASKED
from gpuwatch.ui.bars import AnswerBar, KeyBar, TabBar, TopBar

IDLE = Snapshot(asked=NOTHING_ASKED)


def text(bar, snapshot, width, height=1):
    lines = bar.draw(snapshot, width, height)
    assert max(map(width_of, lines)) <= width
    return " ".join(" ".join(map(plain, lines)).split())


def test_on_a_narrow_screen_only_the_open_tab_has_its_name():
    assert text(TabBar(), IDLE, 40) == "1 Live 2 3 4 5"
    assert TabBar().draw(IDLE, 10, 1)
    assert text(TabBar(), IDLE, 48) == "1 Live 2 Scaling 3 Devices 4 Layers 5 Log"


def test_a_trace_shows_on_every_tab():
    worker = WorkerView(worker=1, state="warming", note="tracing", age_s=3.0)
    assert text(TabBar(), replace(IDLE, workers=(worker,)), 80).endswith("tracing for 3 s")


@pytest.mark.parametrize("width", range(12, 60))
def test_an_answer_that_is_cut_ends_with_a_whole_word(width):
    whole, cut = text(AnswerBar(), IDLE, 200), text(AnswerBar(), IDLE, width)
    assert cut.endswith("…")
    assert whole.startswith(f"{cut[:-1]} ")


def test_space_is_not_offered_while_the_layers_are_timed():
    paused = replace(IDLE, asked=replace(NOTHING_ASKED, paused=True))
    timing = replace(paused, layers=LayerProfile("gpt2", doing="loading the model"))
    assert text(AnswerBar(), paused, 80) == "Paused. Press space to go on."
    assert text(AnswerBar(), timing, 80).endswith("Press l to stop that.")
    assert "go on" not in text(KeyBar(), timing, 200)


def test_on_a_narrow_screen_the_mode_goes_whole():
    asked = replace(NOTHING_ASKED, workload="serve.py:serve", mode="thread", series=1, workers=2)
    paused = Snapshot(asked=replace(asked, paused=True))
    assert text(TopBar(), paused, 40) == "serve.py:serve paused 2 workers"
