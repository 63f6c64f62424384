"""How soon a dead or stalled rank is named, and the limit that a chatty group is given."""

import os
import signal
import time
from pathlib import Path

import gpuwatch
from tests.bench.report import row
from tests.engine.test_ranks import TRAIN, causes, pids, until_group
from tests.support.sessions import Running, step

MISHAPS = {
    "killed": lambda: os.kill(pids(2)[1], signal.SIGKILL),
    "stopped": lambda: os.kill(pids(2)[1], signal.SIGSTOP),
    "hung": lambda: Path("hang").touch(),
}


def main():
    for name, mishap in MISHAPS.items():
        with Running(TRAIN, 2, mode="rank") as run:
            until_group(run, 2)
            began = time.monotonic()
            mishap()
            named = causes(run)[1].startswith("Rank 1 ")
            seconds = time.monotonic() - began
        row(f"a {name} rank is named in, s", f"{seconds:.1f}", "within 15", named and seconds <= 15)
    Path("hang").unlink()
    for what, workload, params in (
        ("a large sum", step("chatty", "ranks.py"), {}),
        ("a slow last rank", TRAIN, {"ms": 4, "last_rank_ms": 20}),
    ):
        result = gpuwatch.sweep(workload, workers=[1, 2], mode="rank", params=params, repeats=1)
        kind = result.series[0].limit.kind
        row(f"the limit of {what}", kind, "communication", kind == "communication")
