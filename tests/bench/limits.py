"""Each case of limit_cases.py, and gemma, through a real sweep."""

import contextlib
import json
import os
from pathlib import Path

from tests.bench.limit_cases import CASES, FEW, PAST_THE_CORES, QUOTA_CORES, Case
from tests.bench.report import row
from tests.support.dashboard import run_piped
from tests.support.sessions import step

PERIOD_US = 100_000
GEMMA = (
    Case("gemma", "thread", 1, False, FEW, "gil"),
    Case("gemma", "process", 1, False, PAST_THE_CORES, "cpu"),
)


@contextlib.contextmanager
def quota_group():
    """A cgroup of our own with a CPU quota, which takes root. Gives the file that joins it."""
    version_1 = Path("/sys/fs/cgroup/cpu")
    group = (version_1 if version_1.is_dir() else version_1.parent) / f"gpuwatch-{os.getpid()}"
    group.mkdir()
    try:
        quota_us = round(QUOTA_CORES * PERIOD_US)
        if version_1.is_dir():
            (group / "cpu.cfs_quota_us").write_text(str(quota_us))
        else:
            (group / "cpu.max").write_text(f"{quota_us} {PERIOD_US}")
        yield group / "cgroup.procs"
    finally:
        group.rmdir()


def verdict(case):
    workload = "gemma" if case.name == "gemma" else step(case.name, "limits.py")
    counts = ",".join(map(str, case.counts))
    arguments = ("-m", case.mode, "-w", counts, "--intra-op", str(case.intra_op), "--repeats", "1")
    with quota_group() if case.needs_quota else contextlib.nullcontext() as members:
        join = members and (lambda: members.write_text(str(os.getpid())))
        done = run_piped("sweep", workload, *arguments, "-d", "cpu", "--json", preexec_fn=join)
    return json.loads(done.stdout)["series"][0]["limit"]


def main():
    os.environ["GPUWATCH_TEST_LOCKS"] = str(Path.cwd())
    outcomes = []
    for case in (*CASES, *GEMMA):
        what = f"{case.name}, {case.mode}{', quota' * case.needs_quota}"
        try:
            limit = verdict(case)
        except OSError as error:
            row(what, f"not run: {error.strerror}")
            continue
        right = limit["kind"] == case.expected
        outcomes.append("right" if right else "unknown" if limit["kind"] == "unknown" else "wrong")
        row(what, limit["kind"], case.expected, right)
        if not right:
            print(f"    {limit['evidence']}")
    row("in all", ", ".join(f"{outcomes.count(n)} {n}" for n in ("right", "unknown", "wrong")))
