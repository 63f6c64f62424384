"""How much of a whole step of `gpt2` its layers, timed alone, account for."""

import asyncio
import json

from gpuwatch.analysis.layer_sums import Breakdown
from gpuwatch.engine.layers import profile_layers
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import read_request
from gpuwatch.records.layers import TRAINING_OPS, WHOLE
from tests.bench.report import row, spread
from tests.support.dashboard import run_piped

RUNS = 3
TOLERANCE = 0.15


def breakdowns():
    reaper = Reaper()
    try:
        (recipe,) = read_request("gpt2").recipes
        profile = asyncio.run(profile_layers(recipe, reaper, lambda _: None))
    finally:
        reaper.close()
    return {size.batch: Breakdown(profile, size) for size in profile.sizes}


def workload_step_ms(batch):
    arguments = ["-w", "1", "-p", f"batch={batch}", "--seconds", "2", "--repeats", "2", "--json"]
    (series,) = json.loads(run_piped("sweep", "gpt2", *arguments).stdout)["series"]
    return series["points"][0]["mean_ms"]


def report(what, ratios):
    met = all(abs(each - 1) <= TOLERANCE for each in ratios)
    row(what, spread(ratios, 2), "0.85 to 1.15", met)


def main():
    runs, against_workload = [], []
    for _ in range(RUNS):
        runs.append(breakdowns())
        largest = max(runs[-1])
        layers_ms = runs[-1][largest].layers_ms(TRAINING_OPS)
        against_workload.append(layers_ms / workload_step_ms(largest))
    for batch in runs[0]:
        sizes = [run[batch] for run in runs]
        ratios = [
            each.layers_ms(TRAINING_OPS) / each.time_ms(WHOLE, TRAINING_OPS) for each in sizes
        ]
        report(f"layers over the whole step, batch {batch}", ratios)
    report(f"layers over a sweep's step just after, batch {largest}", against_workload)
