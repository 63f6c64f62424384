import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gpuwatch.cli.plan import plan as plan_command
from gpuwatch.errors import UsageError
from gpuwatch.records.plans import load_plan
from tests.support.profiles import SMALL, small_plan

FOUR = ("--gpus", "4", "--global-batch", "4")
SLOW = ("--bandwidth", "1", "--latency", "100")


def plan(*arguments, profile=SMALL, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "gpuwatch", "plan", "-", *arguments],
        input=profile,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == status, done.stderr
    return done


def test_json_is_all_of_stdout_and_is_what_gets_saved():
    done = plan(*FOUR, "--json", "-o", "plan.json", profile=SMALL + "Total,,,,,9,,,\n")

    result = json.loads(done.stdout)
    assert done.stdout == Path("plan.json").read_text()
    assert done.stderr == "Note: Left out line 17: not a measurement.\n"
    options = ("format", "gpus", "global_batch", "limit", "bandwidth_gb_per_s", "latency_us")
    assert [result[name] for name in options] == [1, 4, 4, 2, 266, 40]
    assert result["data_parallel"]["iteration_ms"] == pytest.approx(12 + 13.5 / 266 + 0.08)
    page = (Path(__file__).parents[2] / "docs/planning.md").read_text()
    fields = {*result, *result["plan"], *result["plan"]["layers"][0]}
    assert fields <= set(re.findall(r"`(\w+)`", page))


def test_through_a_pipe_in_ascii_with_both_files():
    done = plan(*FOUR, *SLOW, "--ascii", "-o", "my plan.json", "--dot", "plan.dot")

    assert done.stdout.isascii()
    assert "\x1b" not in done.stdout
    assert re.search(r"GPUs 1-3 +#+-+#+\.+ +48% busy", done.stdout)
    assert "gpuwatch sweep burst -m rank -w 4 -p 'plan=my plan.json'" in done.stdout
    assert load_plan("my plan.json") == small_plan()
    assert plan(*FOUR, *SLOW, "--dot", "-").stdout == Path("plan.dot").read_text(encoding="utf-8")


def test_a_refusal_prints_one_sentence_and_writes_nothing():
    done = plan("--gpus", "4", "--global-batch", "64", "-o", "plan.json", status=2)

    assert done.stderr.startswith("gpuwatch: A global batch of 64 is outside the profile")
    assert (done.stdout, list(Path().iterdir())) == ("", [])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("gpus", 0),
        ("global_batch", -1),
        ("global_batch", 10**400),
        ("limit", float("nan")),
        ("limit", float("inf")),
        ("bandwidth", 0),
        ("latency", -1),
    ],
    ids=range(7),
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(UsageError, match=f"^--{name.replace('_', '-')} "):
        plan_command(Path("profile.csv"), **{"gpus": 4, "global_batch": 4, name: value})
