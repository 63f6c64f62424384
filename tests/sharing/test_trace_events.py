"""What a trace on CUDA holds, laid out as torch's profiler writes it."""

import pytest

from gpuwatch.host.tracing_events import dearest_operators, own_events
from gpuwatch.host.tracing_tracks import with_side_tracks


def span(kind, name, tid, ts, dur, external=0, correlation=None):
    args = {"External id": external, "correlation": correlation}
    return {
        "ph": "X",
        "cat": kind,
        "name": name,
        "pid": 1,
        "tid": tid,
        "ts": ts,
        "dur": dur,
        "args": args,
    }


OURS = [
    span("cpu_op", "linear", 10, 0, 1000, external=1),
    span("cpu_op", "mm", 10, 100, 600, external=2),
    span("cuda_runtime", "launch", 10, 200, 50, external=2, correlation=70),
    span("kernel", "gemm", 7, 300, 4000, external=2, correlation=70),
    {"ph": "f", "cat": "ac2g", "name": "ac2g", "id": 70, "pid": 1, "tid": 7},
    span("cpu_op", "mm", 12, 500, 1000, external=3),  # on autograd's thread
]
SIBLINGS = [
    span("python_function", "step", 11, 0, 900),
    span("cuda_runtime", "launch", 11, 200, 50, correlation=71),
    span("kernel", "tanh", 8, 300, 9000, correlation=71),
    {"ph": "f", "cat": "ac2g", "name": "ac2g", "id": 71, "pid": 1, "tid": 8},
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 11},
]


def test_a_siblings_calls_launches_and_kernels_are_left_out():
    assert own_events(OURS + SIBLINGS) == OURS


def test_times_are_per_step_and_kernels_count_for_the_operator_that_launched_them():
    product, linear = dearest_operators(OURS, 2, on_cuda=True)
    assert product == pytest.approx(
        {"name": "mm", "calls": 1, "self_ms": 0.8, "share": 0.8, "device_ms": 2, "flops": None}
    )
    assert (linear["self_ms"], linear["device_ms"]) == (0.2, 0)


def test_device_time_is_unknown_where_no_kernel_was_recorded():
    assert dearest_operators(OURS[:2], 1, on_cuda=True)[0]["device_ms"] is None


def test_a_region_that_straddles_python_calls_moves_to_a_track_of_its_own():
    calls = [("step", 0, 100), ("enter", 10, 10), ("matmul", 30, 30), ("exit", 80, 10)]
    stack = [span("python_function", name, 10, *times) for name, *times in calls]
    inner = [span("cpu_op", "mm", 10, 35, 25), span("cpu_op", "around", 10, 25, 40)]
    *unmoved, region, title = with_side_tracks(
        [*stack, *inner, span("user_annotation", "region", 10, 15, 70)]
    )
    assert unmoved == stack + inner
    assert region["tid"] == title["tid"] != 10
