"""A further `gemma` process worker, from key to running: forked from a template, and spawned."""

import time
from statistics import median

from tests.bench.report import row, spread
from tests.support.sessions import Running

ROUNDS = 3
ADDITIONS = 3


def _until_running(run, count, began):
    run.until_states(*["running"] * count)
    return time.monotonic() - began


def _session(method, round_number):
    """The seconds to the first worker and to each further one, and the MiB that one adds."""
    began, further_s = time.monotonic(), []
    with Running("gemma", mode="process", start_method=method) as run:
        first_s = _until_running(run, 1, began)
        alone = run.until_point(1)
        for number in range(ADDITIONS):
            # Keys come at any moment of the engine's tick.
            time.sleep((number * ROUNDS + round_number) / (ADDITIONS * ROUNDS))
            began = time.monotonic()
            run.do("add", 1)
            further_s.append(_until_running(run, 2, began))
            pair = run.until_point(2)
            run.do("add", -1)
            run.until_states("running")
    assert run.result.series[0].start_method == method
    return first_s, further_s, pair.memory_mib - alone.memory_mib


def main():
    sessions = {"spawn": [], "preload": []}
    for round_number in range(ROUNDS):
        for method, found in sessions.items():
            found.append(_session(method, round_number))
    further_s = {}
    for method, found in sessions.items():
        first_s, each_s, added_mib = zip(*found, strict=True)
        further_s[method] = [seconds for each in each_s for seconds in each]
        target = ("under 1", max(further_s[method]) < 1) if method == "preload" else ()
        row(f"{method}: a further worker, key to running, s", spread(further_s[method], 2), *target)
        row(f"{method}: the first worker, s", spread(first_s, 2))
        row(f"{method}: the second worker's memory, MiB", spread(added_mib, 0))
    ratio = median(further_s["spawn"]) / median(further_s["preload"])
    row("spawn over preload", f"{ratio:.1f}x")
