"""Past each limit in the manual comes a refusal, under a cap on memory and CPU time."""

import itertools
import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from gpuwatch.errors import UsageError
from gpuwatch.records.events import Logged
from gpuwatch.records.plans import MAX_LAYERS, load_plan
from gpuwatch.store.writer import MAX_OUTPUT_CHARACTERS
from gpuwatch_workloads.support.sharding import read_sharding
from tests.support.dashboard import run_piped
from tests.support.profiles import HEADER, small_plan
from tests.support.sessions import recorded

CPU_S, MEMORY_BYTES = 20, 400 << 20
TO_1000 = ",".join(map(str, range(2, 1001)))
TO_40 = ",".join(map(str, range(1, 41)))
PLAN = ("--gpus", "1", "--global-batch", "1")


def cap():
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def capped(*arguments):
    # OpenBLAS reserves a buffer for each core.
    return run_piped(*arguments, preexec_fn=cap, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})


def assert_refused(done, limit):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    assert limit in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def profile_of(layers):
    return HEADER + "".join(f"block.{n},forward+backward,1,8,1,1,1,9,9\n" for n in range(layers))


@pytest.mark.parametrize(
    ("arguments", "limit"),
    [
        (("run", "pyloop", "-w", "1025"), "1 to 1024"),
        (("sweep", "pyloop", "-w", "1-999999999"), "1 to 1024"),
        (("sweep", "pyloop", "-p", f"iterations={TO_1000}"), "999 series, and the limit is 64"),
        (("sweep", "pyloop", "-m", "thread,process", "-p", f"iterations={TO_40}"), "80 series"),
        (("layers", "gpt2", "--batch", TO_1000, "--seq-len", TO_1000), "limit of 1,024"),
        (("fit", "/dev/zero"), "limit of 20 MB"),
    ],
    ids=["workers", "counts", "series", "series in two modes", "layer sizes", "an endless table"],
)
def test_a_request_past_a_limit_is_refused(arguments, limit):
    assert_refused(capped(*arguments), limit)
    assert not [*Path().rglob("*.gpuwatch")]


TABLES = {
    "100,000 lines": lambda: "1,2\n" * 4_000_000,
    "1,000 columns": lambda: "12," * 60_000,
    "200,000 for a table": lambda: "12," * 6_000_000,
    "2,000,000 cells": lambda: ("12," * 999 + "\n") * 6000,
    "256 for a fit": lambda: (
        "model,workers,rps\n"
        + "".join(f"m{n},{w},5\n" for n, w in itertools.product(range(257), (1, 2)))
    ),
    "10,000 for a fit": lambda: "workers,rps\n" + "".join(f"{n + 1},5\n" for n in range(10_001)),
}


@pytest.mark.slow
@pytest.mark.parametrize("limit", TABLES)
def test_a_table_past_a_limit_is_refused(limit):
    Path("table.csv").write_text(TABLES[limit]())
    assert_refused(capped("fit", "table.csv"), f"over the limit of {limit}")


def test_a_profile_of_too_many_layers_is_refused():
    Path("profile.csv").write_text(profile_of(MAX_LAYERS + 1))
    assert_refused(capped("plan", "profile.csv", *PLAN), "limit of 10,000 for a plan")


@pytest.mark.slow
def test_the_largest_plan_that_can_be_made_can_be_loaded():
    Path("plan.json").write_text(small_plan(profile_of(MAX_LAYERS), gpus=1, batch=1).to_json())
    assert len(load_plan("plan.json").plan.layers) == MAX_LAYERS


@pytest.mark.parametrize(
    ("read", "limit"), [(load_plan, "limit of 10 MB"), (read_sharding, "limit of 64 KiB")]
)
def test_a_huge_plan_or_rules_file_is_not_read_whole(read, limit):
    Path("huge").touch()
    os.truncate("huge", 1 << 40)  # a hole, which takes no disk
    with pytest.raises(UsageError, match=limit):
        read("huge")


def test_a_rule_of_thousands_of_parts_is_refused():
    """Python's TOML reader takes memory by the square of their number."""
    Path("rules.toml").write_text("a." * 32_000 + "a = 1")
    program = f"from {read_sharding.__module__} import read_sharding; read_sharding('rules.toml')"
    done = subprocess.run(
        [sys.executable, "-c", program], preexec_fn=cap, capture_output=True, text=True
    )
    assert "limit of 1,000 characters" in done.stderr.splitlines()[-1]


@pytest.mark.slow
@pytest.mark.parametrize("text", ["'x' * 200 + '\\n'", "'\\n' * 9999", "'x' * 99999"])
def test_a_flood_of_output_is_measured_in_bounded_memory_and_disk(text):
    Path("flood.py").write_text(f"def step():\n    print({text}, end='')\n")
    arguments = ("-w", "1", "--seconds", "3", "--repeats", "1", "--session", "s.gpuwatch")

    done = capped("sweep", "flood.py:step", *arguments)

    assert done.returncode == 0, done.stderr
    lines = [each.text for each in recorded("s.gpuwatch", Logged)]
    assert 0 < sum(map(len, lines)) < MAX_OUTPUT_CHARACTERS
    assert max(len(line) for text in lines for line in text.split("\n")) <= 1003
