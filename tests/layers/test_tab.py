"""What the Layers tab says at each stage of a profile."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpuwatch.records.layers import LayerProfile
from gpuwatch.render.lines import plain, width_of
from gpuwatch.ui.layers_tab import LayersPanel
from tests.layers.test_profile import PROFILE


@pytest.mark.parametrize(
    ("profile", "said"),
    [
        (None, "Press l"),
        (LayerProfile("gpt2", doing="loading the model"), "0%  loading the model"),
        (LayerProfile("hf", error="No [/model]."), "No [/model]."),
        (replace(PROFILE, done=1, total=4, doing="batch 2"), "25%  batch 2"),
        (replace(PROFILE, done=1, total=4), "stopped early"),
        (replace(PROFILE, error="It crashed."), "It crashed."),
        (PROFILE, "block.0 ×4"),
    ],
)
def test_the_tab_says_where_the_profile_stands(profile, said):
    lines = LayersPanel().draw(SimpleNamespace(layers=profile, replayed=False), 80, 18)

    assert said in "\n".join(map(plain, lines))
    assert {width_of(line) for line in lines} == {80}
