"""Plans 200 layers for 1,024 GPUs."""

import time
from statistics import median

from gpuwatch.analysis.plan_costs import Network
from gpuwatch.analysis.planner import make_plan
from tests.bench.report import row, spread
from tests.support.dashboard import run_piped
from tests.support.profiles import deep_profile, read

ALL_OPS = ("prefill", "decode", "forward", "backward", "optimizer")
RUNS = 5


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def command(*arguments):
    done = run_piped("plan", *arguments)
    assert done.returncode == 0, done.stderr


def main():
    profile = read(deep_profile(ops=ALL_OPS))
    whole = ("profile.csv", "--gpus", "1024", "--global-batch", "1024")
    runs = [
        (
            seconds(lambda: make_plan(profile, 1024, 1024, 2, Network(266, 40))),
            seconds(lambda: command(*whole)),
            seconds(lambda: command("--help")),
        )
        for _ in range(RUNS)
    ]
    planning, commands, starts = zip(*runs, strict=True)
    target = "under 1 s"
    row("planning 200 layers for 1,024 GPUs, s", spread(planning), target, median(planning) < 1)
    row("the whole command on 11,000 rows, s", spread(commands), target, median(commands) < 1)
    ratios = [each / start for each, start in zip(commands, starts, strict=True)]
    row("the whole command against `plan --help`", spread(ratios, 1))
