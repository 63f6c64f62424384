"""Process workers that borrow one copy of the weights on a card, and a trace taken there."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu.tools import until_settled
from tests.support.sessions import Running

pytestmark = pytest.mark.gpu

GEMMA = f"{Path(__file__).parents[1] / 'sharing' / 'workloads.py'}:checked_gemma"
OPTIONS = {"device": "cuda:0", "mode": "process", "share_weights": True}
EMBEDDING_BYTES = 4 * 32_768 * 1024

TRACE_BESIDE_A_SIBLING = """
import json, threading, torch
from gpuwatch.host.tracing import capture_trace
square = torch.ones(1024, 1024, device="cuda")
def step(operation):
    operation(square)
    torch.cuda.current_stream().synchronize()
def sibling():
    torch.cuda.set_stream(torch.cuda.Stream())
    while not done.is_set():
        step(torch.tanh)
done = threading.Event()
threading.Thread(target=sibling).start()
try:
    operators = capture_trace(lambda: step(lambda a: a @ a), "trace.json", on_cuda=True)
finally:
    done.set()
print(json.dumps({each["name"]: each for each in operators}))
"""


def test_four_processes_hold_one_copy_and_get_the_right_logits():
    shm_before = set(Path("/dev/shm").glob("torch_*"))
    with Running(GEMMA, 4, params=["hidden_size=1024", "vocab_size=32768"], **OPTIONS) as run:
        assert until_settled(run, 4) == {}
        run.until_point(4)
        run.do("set_count", 2)
        assert run.until_point(2).steps > 0
        assert until_settled(run, 2) == {}
        assert run.session.snapshot().problems_total == 0
    allocated = [int(Path(f"allocated-{index}").read_text()) for index in range(4)]
    assert [each >= EMBEDDING_BYTES for each in allocated] == [True, False, False, False]
    assert len(list(Path().glob("built-*"))) == 1
    assert set(Path("/dev/shm").glob("torch_*")) <= shm_before


def test_borrowers_stop_with_their_lender_and_can_start_again():
    with Running(GEMMA, 2, **OPTIONS) as run:
        assert until_settled(run, 2) == {}
        (built,) = Path().glob("built-*")
        os.kill(int(built.name.removeprefix("built-")), signal.SIGKILL)
        run.until_states("failed", "failed")
        run.do("retry_failed")
        run.until_states("running", "running")
    assert len(list(Path().glob("built-*"))) == 2


def test_a_trace_has_the_workers_kernels_and_not_a_siblings():
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", TRACE_BESIDE_A_SIBLING], env=env)
    assert json.loads(printed)["aten::mm"]["device_ms"] > 0
    events = json.loads(Path("trace.json").read_bytes())["traceEvents"]
    kernels = [each["name"] for each in events if each.get("cat") == "kernel"]
    assert len(kernels) >= 5
    assert not [name for name in kernels if "tanh" in name]
