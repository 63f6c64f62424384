import contextlib
import math
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gpuwatch.engine.options import (
    Load,
    find_python,
    parse_count,
    parse_counts,
    parse_devices,
    parse_duration_ms,
    parse_load,
    parse_modes,
)
from gpuwatch.engine.request import SweepPlan, read_request
from gpuwatch.errors import UsageError

WORDS = [*"019,-:=. \x1c²٣", "rate=", "auto", "cuda", "thread", "ms", "s", "nan", "inf", "e999"]


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_count, " 1024 ", 1024),
        (parse_counts, "4, 1,2,4", (1, 2, 4)),
        (parse_counts, "8,3-1", (1, 2, 3, 8)),
        (parse_counts, "Auto", None),
        (parse_modes, "Process, thread,process", ("process", "thread")),
        (parse_devices, "CUDA, cuda:1", ("cuda:0", "cuda:1")),
        (parse_devices, "cpu:0,mps", ("cpu", "mps")),
        (parse_load, "rounds", Load("rounds")),
        (parse_load, "Rate = 2.5/s", Load("rate", 2.5)),
        (parse_duration_ms, "30", 30),
        (parse_duration_ms, "30 MS", 30),
        (parse_duration_ms, "0.5s", 500),
        (parse_duration_ms, "250µs", 0.25),
    ],
)
def test_known_answers(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("parse", "texts", "remedy"),
    [
        (parse_count, ["0", "1025", "-1", "1.5", "", "9" * 5000], "from 1 to 1024"),
        (parse_counts, ["1,,2", "1-", "0-4", "1-999999999", "auto,2"], "Write 1,2,4"),
        (parse_modes, ["threads", "process,thred"], "Did you mean 'thread'"),
        (parse_devices, ["", "cuda:", "cuda:-1", "auto,cpu", "0"], "Write auto, cpu"),
        (parse_load, ["rate", "rate=0", "rate=nan", "rate=inf"], "such as rate=50"),
        (parse_load, ["round", "rounds=2"], "Did you mean 'rounds'"),
        (parse_duration_ms, ["0", "-1ms", "nan", "1e308s", "ms", "1min"], "like 30ms"),
        (find_python, ["", "no-such-python", "~nobody-here/python", "x" * 5000], "no program"),
    ],
)
def test_refusals_give_the_remedy(parse, texts, remedy):
    for text in texts:
        with pytest.raises(UsageError, match=remedy):
            parse(text)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.text() | st.lists(st.sampled_from(WORDS), max_size=4).map("".join))
@example("\x1c1")
def test_any_text_gives_a_sound_value_or_a_usage_error(text):
    for parse, is_sound in [
        (parse_count, lambda count: 1 <= count <= 1024),
        (parse_counts, lambda counts: counts is None or 1 <= counts[0] <= counts[-1] <= 1024),
        (parse_modes, lambda modes: set(modes) <= {"thread", "process"}),
        (parse_devices, lambda devices: parse_devices(",".join(devices)) == devices),
        (parse_load, lambda load: parse_load(str(load)).kind == load.kind),
        (parse_duration_ms, lambda value_ms: 0 < value_ms < math.inf),
    ]:
        with contextlib.suppress(UsageError):
            assert is_sound(parse(text))


def test_an_environments_folder_gives_its_interpreter_with_the_link_kept(tmp_path):
    Path("env/bin").mkdir(parents=True)
    Path("env/bin/python").symlink_to(Path(sys.executable).resolve())
    assert find_python("env") == str(tmp_path / "env/bin/python")


@pytest.mark.parametrize(("says", "message"), [("3 9", "is Python 3.9"), ("hi", "did not answer")])
def test_an_old_python_and_another_program_are_refused(says, message):
    Path("program").write_text(f"#!/bin/sh\necho {says}\n")
    Path("program").chmod(0o700)
    with pytest.raises(UsageError, match=message):
        find_python("./program")


def test_a_request_has_a_recipe_for_each_mode():
    request = read_request("pkg.mod:step", mode="thread,process", params=["a=1"], max_p99="1s")
    assert [recipe.mode for recipe in request.recipes] == ["thread", "process"]
    assert (request.recipes[1].params, request.max_p99_ms) == ((("a", "1"),), 1000)


@pytest.mark.parametrize("options", [{"seconds": 0}, {"seconds": math.nan}, {"repeats": 0}])
def test_a_plan_that_measures_nothing_is_refused(options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))} cannot be"):
        SweepPlan(**options)
