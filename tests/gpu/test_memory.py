"""A card's memory: shared, used up, and given back."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.tools import nvidia_smi, until_settled, workload
from tests.support.sessions import Running, eventually, is_alive

pytestmark = pytest.mark.gpu

HOLD_MIB = 1024


def test_threads_share_one_copy_of_the_weights_and_get_the_right_logits():
    with Running(workload("checked_gemma"), 4, device="cuda:0") as run:
        assert until_settled(run, 4) == {}
        run.until_point(4)
        assert until_settled(run, 4) == {}
    allocated = sorted(int(path.read_text()) for path in Path().glob("allocated-*"))
    # A worker that steps takes a cuBLAS workspace, so compare the two that were set up first.
    assert allocated[1] - allocated[0] < allocated[0] / 2


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_out_of_memory_fails_that_worker_alone(mode):
    with Running(workload("second_is_greedy"), 3, device="cuda:0", mode=mode) as run:
        causes = until_settled(run, 3)
        assert list(causes) == [2]
        assert "out of memory" in causes[2]
        run.do("set_count", 2)
        assert run.until_point(2).steps > 0


@pytest.mark.parametrize(("mode", "hosts"), [("thread", 1), ("process", 2)])
def test_nothing_is_left_on_the_card_after_kill_9(card, mode, hosts):
    def added_mib():
        return nvidia_smi(card, "memory.used") - before_mib

    def host_pids():
        return [int(path.name.removeprefix("host-")) for path in Path().glob("host-*")]

    before_mib = nvidia_smi(card, "memory.used")
    command = [sys.executable, "-m", "gpuwatch", "sweep", workload("spin"), "-m", mode]
    command += f"-d cuda:0 -w 2 -p hold_mib={HOLD_MIB} --seconds 600 --session s.gpuwatch".split()
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=env) as process:
        try:
            pids = eventually(host_pids, lambda found: len(found) == hosts)
            eventually(added_mib, lambda mib: mib >= 2 * HOLD_MIB)
        finally:
            process.kill()
    eventually(lambda: [pid for pid in pids if is_alive(pid)], lambda alive: not alive, 30)
    eventually(added_mib, lambda mib: mib < 128, 30)
