import re

import pytest

from gpuwatch.analysis.plan_costs import Network
from gpuwatch.analysis.planner import make_plan
from gpuwatch.render.lines import plain, to_ascii, width_of
from gpuwatch.render.plan_dot import plan_dot
from gpuwatch.render.plan_summary import plan_summary
from gpuwatch.render.plan_timeline import timeline
from gpuwatch.render.plan_words import caveats
from tests.support.profiles import HEADER, SMALL, deep_profile, read, small_plan


def text_of(saved, width=160):
    return "\n".join(" ".join(plain(line).split()) for line in plan_summary(saved, width))


def test_the_table_totals_and_answer_hold_the_figures():
    text = text_of(small_plan())

    assert text.startswith("A prediction, not a measurement\n4 GPUs · global batch 4 · length 128")
    assert "\nhead 1 4 6.00 3.20 0 9.20 1.53 17.1 11.4\n" in text
    assert "\nPlan 17.8 ms 225 43.6 ms 39%\nData parallel 25.7 ms 156 103 ms 0%\n" in text
    assert "0.693× the time of data parallelism, on 0.424× the GPU time" in text


def test_the_timeline_draws_both_plans_to_one_scale():
    # 257 cells of 0.1 ms, between a margin of 15 and a share of 10.
    lines = [plain(line) for line in timeline(small_plan(), 282)]
    rows = {line[:15].strip(): (line[15:272].rstrip(), line[272:].strip()) for line in lines}

    start = "█" * 40 + "━" * 16 + "█" * 30
    assert rows["GPU 0"] == (start + "━" * 32 + "█" * 60, "100% busy")
    assert rows["GPUs 1–3"] == (start + "·" * 92, "48% busy")
    assert rows["GPUs 0–3"] == (start + "█" * 50 + "━" * 121, "100% busy")
    assert rows["Plan"][0].index("┌head") == 86
    assert rows[""][0].index("└10 ms") == 100


def test_200_layers_on_1024_gpus_fit_a_screen():
    saved = make_plan(read(deep_profile()), 1024, 1024, 2, Network(266, 40))

    for width in (60, 80, 200):
        lines = plan_summary(saved, width)
        assert max(map(width_of, lines)) <= width
        assert len(lines) <= 50
        assert not any("?" in to_ascii(plain(line)) for line in lines)
    counts = re.findall(r"^block\.\d+(?: to block\.\d+)? (\d+) ", text_of(saved), re.MULTILINE)
    assert sum(map(int, counts)) == 200
    # Each sync is far shorter than a cell, and together they still take their share.
    (row,) = (text for line in timeline(saved, 100) if "GPUs 0–1023" in (text := plain(line)))
    sync_ms = sum(layer.sync_ms for layer in saved.data_parallel.layers)
    share = sync_ms / saved.data_parallel.iteration_ms
    assert row.count("━") == pytest.approx(share * (row.count("━") + row.count("█")), abs=1)


@pytest.mark.parametrize("ms", ["0", "1e-20", "1e20"])
@pytest.mark.parametrize("param_bytes", [0, 1000])
def test_extreme_times_are_drawn(ms, param_bytes):
    rows = "".join(f"a,forward+backward,{batch},,,{ms},,{param_bytes},0\n" for batch in (1, 4))
    saved = small_plan(HEADER + rows)

    assert "Predicted: " in text_of(saved, 30)
    assert "layer_0" in plan_dot(saved)


def test_a_layers_name_stays_text():
    saved = small_plan(SMALL.replace("head", '"[/b] ""x""\n\\N &lt; \u202e\\"'))

    assert '\n[/b] "x" \\N &lt; \\ 1 4' in text_of(saved)
    assert r'layer_2 [label="[/b] \"x\" \\N &amp;lt;  \\\n9.20 ms, amp' in plan_dot(saved)


def test_the_drawing_groups_layers_by_width_and_marks_transfers():
    drawing = plan_dot(small_plan())

    assert re.findall(r'label="(\d GPUs?)"|(layer_\d) \[label="\w', drawing) == [
        ("4 GPUs", ""), ("", "layer_0"), ("", "layer_1"), ("1 GPU", ""), ("", "layer_2"),
    ]  # fmt: skip
    assert 'layer_0 -> layer_1;\n  layer_1 -> layer_2 [label="  transfer 3.20 ms"' in drawing


def test_gpus_that_cannot_be_used_and_uneven_shares_are_pointed_out():
    unused, uneven = caveats(small_plan(gpus=8, batch=3))

    assert "at most 2 of the 8 GPUs" in unused
    assert "3 does not divide evenly among 2 GPUs" in uneven
    assert caveats(small_plan()) == []
