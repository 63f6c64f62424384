"""Traces with the real torch."""

import json
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from gpuwatch import UsageError
from gpuwatch.host import tracing
from gpuwatch.host.tracing import capture_trace, stay_out_of_traces
from tests.sharing.hosts import report

SQUARE = torch.ones(64, 64)


def _step():
    return (SQUARE @ SQUARE @ SQUARE).relu()


def _trace(step):
    operators = capture_trace(step, "trace.json", on_cuda=False)
    events = json.loads(Path("trace.json").read_bytes())["traceEvents"]
    return {each["name"]: each for each in operators}, events


def check_five_of_seven_steps_are_recorded_with_shapes_memory_stacks_and_flops():
    steps = []
    operators, events = _trace(lambda: steps.append(_step()))
    assert len(steps) == 7
    assert (operators["aten::mm"]["calls"], operators["aten::mm"]["flops"]) == (2, 4 * 64**3)
    assert (operators["aten::relu"]["flops"], operators["aten::mm"]["device_ms"]) == (None, None)
    assert sum(each["share"] for each in operators.values()) == pytest.approx(1)
    names = Counter(each["name"].rpartition(": ")[2] for each in events)
    assert (names["aten::mm"], names["_step"], bool(names["[memory]"])) == (10, 5, True)
    product = next(each["args"] for each in events if each["name"] == "aten::mm")
    assert (product["Input Dims"], product["flops"]) == ([[64, 64], [64, 64]], 2 * 64**3)


def check_self_times_are_those_that_torch_works_out():
    profilers, record = [], tracing._record
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            tracing, "_record", lambda *a, **k: profilers.append(record(*a, **k)) or profilers[0]
        )
        layer = torch.nn.TransformerEncoderLayer(16, 2, 32)
        operators, _ = _trace(lambda: layer(torch.ones(4, 16)).sum().backward())
    theirs = {each.key: each.self_cpu_time_total / 5000 for each in profilers[0].key_averages()}
    ours = [each["self_ms"] for each in operators.values()]
    assert (len(ours), ours) == (10, sorted(ours, reverse=True))
    assert ours == pytest.approx([theirs[name] for name in operators], abs=0.001)


def check_siblings_stay_out_and_go_on_whichever_thread_is_traced():
    done, turned, hooks = threading.Event(), threading.Semaphore(0), []

    def busy_sibling(layer):
        while not done.wait(0.001):
            assert layer(SQUARE).shape == SQUARE.shape
            stay_out_of_traces()
            hooks.append(sys.getprofile())
            turned.release()

    def step():
        while turned.acquire(blocking=False):
            pass
        turned.acquire()
        stay_out_of_traces()
        _step()

    with ThreadPoolExecutor() as siblings:
        working = [siblings.submit(busy_sibling, torch.nn.Tanh()) for _ in range(2)]
        try:
            for _ in range(3):
                with ThreadPoolExecutor() as worker:
                    operators, events = worker.submit(_trace, step).result()
                assert operators["aten::mm"]["calls"] == 2
                assert sum(each["name"].endswith(": _step") for each in events) == 5
                assert not [e for e in events if "tanh" in e["name"] or "busy" in e["name"]]
        finally:
            done.set()
    assert [each.exception() for each in working] == [None, None]
    assert hooks.count(None) >= len(hooks) - 2 * 3  # the hook may come between the two lines


def check_a_step_without_operators_has_its_stack():
    operators, events = _trace(lambda: sorted(range(9)))
    assert operators == {}
    assert sum(each["name"] == "<built-in function sorted>" for each in events) == 5


def check_a_step_of_too_many_calls_goes_without_stacks():
    operators, events = _trace(lambda: [abs(n) for n in range(100_000)] and _step())
    assert operators["aten::mm"]["calls"] == 2
    assert len(events) < 1000


def check_a_steps_error_comes_through_and_stops_the_profiler():
    for good_steps in (0, 1, 3, 6):
        with pytest.raises(IndexError):
            _trace(([None] * good_steps).pop)
        assert (torch.autograd._profiler_enabled(), sys.getprofile()) == (False, None)
    assert _trace(_step)[0]["aten::mm"]["calls"] == 2


def check_what_stands_in_the_way_is_named():
    with pytest.raises(UsageError, match=r"gone/trace\.json: No such file"):
        capture_trace(_step, "gone/trace.json", on_cuda=False)
    with torch.profiler.profile(), pytest.raises(UsageError, match="profiler of its own"):
        _trace(_step)


if __name__ == "__main__":
    torch.set_num_threads(1)
    report(globals())
