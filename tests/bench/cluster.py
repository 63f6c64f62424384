"""A 20 ms step on a real two-node Ray cluster, against the same on this machine, in turns."""

import os
import secrets
import socket
import time
from pathlib import Path
from statistics import median

import gpuwatch
from tests.bench.report import row, spread
from tests.cluster.conftest import TwoNodes
from tests.support.dashboard import run_piped

ROUNDS = 3
FIGURES = ("p50_ms", "mean_ms", "p99_ms", "steps_per_s")


def point(**options):
    options |= {"workers": 3, "mode": "process", "device": "cpu", "seconds": 8, "repeats": 1}
    return gpuwatch.sweep("nap.py:step", **options).series[0].points[0]


def refusal_s(address, **variables):
    began = time.monotonic()
    done = run_piped("sweep", "pyloop", "--ray", address, env=os.environ | variables)
    assert done.returncode == 2, done.stderr
    return time.monotonic() - began


def main():
    Path("nap.py").write_text("import time\ndef step():\n    time.sleep(0.02)\n")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    nodes = TwoNodes(Path.cwd())
    try:
        pairs = [(point(ray=nodes.address), point()) for _ in range(ROUNDS)]
        wrong_token_s = refusal_s(nodes.address, RAY_AUTH_TOKEN="0" * 64)
    finally:
        nodes.close()
    for name in FIGURES:
        ratios = [getattr(there, name) / getattr(here, name) for there, here in pairs]
        met = abs(median(ratios) - 1) <= 0.02
        row(f"{name} on the cluster / on this machine", spread(ratios, 4), "within 2%", met)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent_s = refusal_s(f"127.0.0.1:{silent.getsockname()[1]}")
    for what, seconds in (("a wrong token", wrong_token_s), ("a port that is silent", silent_s)):
        row(f"{what} is explained in, s", f"{seconds:.1f}", "within 15", seconds <= 15)
