"""An `auto` sweep of a 10 ms step that saturates at 16 workers."""

import json
import time

from tests.bench.report import row
from tests.support.dashboard import run_piped
from tests.support.sessions import step

PERF_ANALYZER_S_PER_POINT = 15  # the least that its defaults allow: three windows of 5 s


def main():
    for _ in range(3):
        began = time.monotonic()
        done = run_piped("sweep", step("saturating", "decorated.py"), "--json")
        seconds = time.monotonic() - began
        (series,) = json.loads(done.stdout)["series"]
        counts = [point["workers"] for point in series["points"]]
        answer = (series["best_workers"], series["limit"]["kind"])
        share = seconds / (PERF_ANALYZER_S_PER_POINT * len(counts))
        found = f"{seconds:.0f} s, {share:.2f} of 15 s a point"
        row(f"{counts} gives {answer}", found, "16, within 45 s", seconds <= 45 and answer[0] == 16)
