"""gpuwatch's figures over those of a bare timed loop, taken in turns."""

import runpy
import time
from statistics import median

import numpy as np

import gpuwatch
from tests.bench.report import row, spread
from tests.support.sessions import WORKLOADS, step

ROUNDS = 3
# The step, how many calls make whole cycles of it, and the error allowed.
CASES = (
    ("nap", 200, 0.01),
    ("slow_first_call", 300, 0.02),
    ("long_tail", 500, 0.02),
    ("several_seconds", 2, 0.02),
)


def bare_loop(name, calls):
    function = runpy.run_path(str(WORKLOADS / "steps.py"))[name]
    function()
    clock, times = time.monotonic_ns, []
    began = clock()
    for _ in range(calls):
        start = clock()
        function()
        times.append(clock() - start)
    steps_per_s = calls * 1e9 / (clock() - began)
    p50_ms, p99_ms = np.quantile(times, [0.5, 0.99], method="inverted_cdf") / 1e6
    return {"steps_per_s": steps_per_s, "p50_ms": p50_ms, "p99_ms": p99_ms}


def main():
    for name, calls, allowed in CASES:
        ratios = {"p50_ms": [], "steps_per_s": [], **({"p99_ms": []} if "tail" in name else {})}
        for _ in range(ROUNDS):
            bare = bare_loop(name, calls)
            point = gpuwatch.sweep(step(name), workers=1, repeats=1).series[0].points[0]
            for figure, found in ratios.items():
                found.append(getattr(point, figure) / bare[figure])
        for figure, found in ratios.items():
            limit = allowed if figure == "p50_ms" else 0.02
            met = abs(median(found) - 1) <= limit
            row(f"{name}: {figure} / bare loop", spread(found, 4), f"within {limit:.0%}", met)
