"""The real hosts and engine, on a fake CUDA whose work completes late."""

from pathlib import Path

import numpy as np
import pytest

import gpuwatch
from gpuwatch.records.events import Logged, WorkerPlaced
from gpuwatch.records.steps import DEVICE, DEVICE_WAIT, PHASE_PREFIX
from tests.support.fake_cuda import DEFAULT_STREAM, UUIDS, FakeCuda
from tests.support.sessions import Running, eventually, recorded, recorded_steps, step

MS = 1_000_000
KERNEL_NS = 20 * MS


@pytest.fixture
def cuda(tmp_path, monkeypatch):
    fake = FakeCuda(tmp_path / "cuda-calls.txt")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for name, value in fake.env.items():
        monkeypatch.setenv(name, value)
    return fake


def workload(name):
    return step(name, "on_fake_cuda.py")


def until_running(run, workers):
    return run.until_states(*["running"] * workers)


def until_more_launches(cuda, workers, more=3):
    for worker in workers:
        wanted = len(cuda.calls("launch", worker=worker)) + more
        eventually(lambda: len(cuda.calls("launch", worker=worker)) >= wanted)  # noqa: B023


def run_briefly(cuda, name, workers=1, **options):
    with Running(name if ":" in name else workload(name), workers, **options) as run:
        until_running(run, workers)
        until_more_launches(cuda, cuda.streams())
    return run


def places(run):
    return {each.worker: (each.device, each.gpu_uuid) for each in recorded(run.path, WorkerPlaced)}


def shortest_warm_ns(run, worker=1):
    steps = recorded_steps(run.path)[worker]
    return (steps.end_ns - steps.start_ns)[steps.warm].min()


def warned_of_sharing(run):
    logged = recorded(run.path, Logged)
    return any(each.level == "warning" and "32 streams" in each.text for each in logged)


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_a_step_ends_when_its_device_work_ends(cuda, mode):
    run = run_briefly(cuda, "kernel", 2, mode=mode)
    assert min(shortest_warm_ns(run, 1), shortest_warm_ns(run, 2)) >= KERNEL_NS
    assert places(run) == dict.fromkeys([1, 2], ("cuda:0", UUIDS[0]))


def test_each_worker_waits_on_its_own_stream_and_on_the_device_only_once(cuda):
    run_briefly(cuda, "kernel", 3)
    streams = cuda.streams()
    assert len(set(streams.values()) - {(0, DEFAULT_STREAM)}) == 3
    for worker, stream in streams.items():
        first, *rest = cuda.calls("launch", "wait_for_stream", "wait_for_device", worker=worker)
        assert first.call == "wait_for_device"
        assert {(each.card, each.stream) for each in rest} == {stream}
        assert {each.call for each in rest[0::2]} == {"launch"}
        assert {each.call for each in rest[1::2]} == {"wait_for_stream"}


def test_steps_begin_after_the_device_work_of_the_set_up(cuda):
    with Running(workload("slow_upload")) as run:
        snapshot = run.until(lambda now: {w.state for w in now.workers} & {"running", "failed"})
    assert snapshot.workers[0].cause is None


def test_launch_wait_device_and_phases_are_recorded(cuda):
    steps = recorded_steps(run_briefly(cuda, "phased").path)[1]
    took, times = steps.end_ns - steps.start_ns, steps.durations
    short, long = times[PHASE_PREFIX + "short"], times[PHASE_PREFIX + "long"]
    rounding = MS // 100
    assert (took - times[DEVICE_WAIT]).min() >= 5 * MS - rounding
    assert np.median(times[DEVICE_WAIT]) > np.median(took) / 2
    assert times[DEVICE].min() >= 65 * MS - rounding
    assert short.min() >= 20 * MS - rounding
    assert long.min() >= 40 * MS - rounding
    assert (short + long + 5 * MS <= times[DEVICE] + rounding).all()
    assert (times[DEVICE][1:] <= np.diff(steps.end_ns) + rounding).all()


def test_a_plain_step_gets_a_stream_once_it_uses_cuda(cuda):
    run = run_briefly(cuda, "plain", 2)
    assert len(set(cuda.streams().values()) - {(0, DEFAULT_STREAM)}) == 2
    assert min(shortest_warm_ns(run, 1), shortest_warm_ns(run, 2)) >= KERNEL_NS


def test_a_plain_step_that_starts_late_gets_a_stream_without_a_wait_for_the_device(cuda):
    Path("late.py").write_text(
        "import pathlib, time, torch\n"
        "def step():\n"
        "    time.sleep(0.01)\n"
        "    if pathlib.Path('go').exists():\n"
        "        torch.empty(1, device='cuda')\n"
        f"        torch.cuda._sleep({KERNEL_NS})\n"
    )
    with Running("late.py:step") as run:
        until_running(run, 1)
        Path("go").touch()
        eventually(lambda: cuda.streams().get(1), lambda at: at not in (None, (0, DEFAULT_STREAM)))
        until_more_launches(cuda, [1])
    steps = recorded_steps(run.path)[1]
    timed = steps.durations[DEVICE] > 0
    assert timed[-1]
    assert not timed[0]
    assert (steps.end_ns - steps.start_ns)[timed].min() >= KERNEL_NS
    assert places(run) == {1: ("cuda:0", UUIDS[0])}
    assert not cuda.calls("wait_for_device")


def test_a_plain_step_that_names_a_card_is_timed_there(cuda):
    run = run_briefly(cuda, "plain_on_card_1")
    assert places(run) == {1: ("cuda:1", UUIDS[1])}
    assert cuda.streams()[1] != (1, DEFAULT_STREAM)
    assert shortest_warm_ns(run) >= KERNEL_NS


def test_a_card_that_the_file_does_not_use_gets_no_context(cuda):
    Path("own.py").write_text(
        "import torch\n"
        "weights = torch.empty(1, device='cuda:1')\n"
        "def step():\n"
        "    with torch.cuda.device(1):\n"
        f"        torch.cuda._sleep({KERNEL_NS})\n"
    )
    run_briefly(cuda, "own.py:step")
    touched = cuda.calls("set_device", "wait_for_device", "wait_for_stream")
    assert {each.card for each in touched} == {1}


def test_a_step_on_two_cards_waits_for_both(cuda):
    run = run_briefly(cuda, "plain_on_both_cards")
    assert places(run) == {1: ("cuda:0", UUIDS[0])}
    assert cuda.streams()[1] != (1, DEFAULT_STREAM)
    assert shortest_warm_ns(run) >= KERNEL_NS


def test_work_on_a_card_dealt_to_another_worker_is_waited_for(cuda):
    run = run_briefly(cuda, "plain_on_card_0", 2, device="cuda:0,cuda:1")
    assert shortest_warm_ns(run, 2) >= KERNEL_NS


def test_workers_are_dealt_to_cards_in_turn_and_share_one_build_on_each(cuda):
    run = run_briefly(cuda, "kernel", 4, device="cuda:0,cuda:1")
    cards = {1: 0, 2: 1, 3: 0, 4: 1}
    assert places(run) == {worker: (f"cuda:{at}", UUIDS[at]) for worker, at in cards.items()}
    assert {worker: card for worker, (card, _) in cuda.streams().items()} == cards
    assert sorted(each.card for each in cuda.calls("allocate")) == [0, 1]


def test_a_bare_default_device_means_each_workers_own_card(cuda):
    Path("own.py").write_text(
        "import torch\n"
        "torch.set_default_device('cuda')\n"
        "def step():\n"
        "    torch.empty(1)\n"
        f"    torch.cuda._sleep({KERNEL_NS})\n"
    )
    run_briefly(cuda, "own.py:step", 2, device="cuda:0,cuda:1")
    assert {each.card for each in cuda.calls("allocate", worker=2)} == {1}


def test_a_cpu_worker_beside_a_card_stays_on_the_cpu(cuda):
    run = run_briefly(cuda, "kernel", 2, device="cuda:0,cpu")
    assert places(run) == {1: ("cuda:0", UUIDS[0]), 2: ("cpu", None)}


def test_more_than_32_threads_are_warned_of_and_sharing_ends_with_them(cuda):
    with Running(workload("kernel"), 34) as run:
        until_running(run, 34)
        assert len(set(cuda.streams().values())) == 32
        run.do("set_count", 2)
        until_running(run, 2)
        kept = [each.worker for each in run.session.snapshot().workers]
        run.do("set_count", 32)
        workers = [each.worker for each in until_running(run, 32).workers]
    assert warned_of_sharing(run)
    streams = cuda.streams()
    newcomers = {streams[worker] for worker in workers if worker not in kept}
    assert len(newcomers - {streams[worker] for worker in kept}) == 30


def test_churn_below_32_threads_never_shares_a_stream(cuda):
    with Running(workload("kernel"), params=["own_streams=1"]) as run:
        for count in (20, 2, 32):
            run.do("set_count", count)
            workers, streams = until_running(run, count).workers, cuda.streams()
            assert len({streams[each.worker] for each in workers}) == count
    assert not warned_of_sharing(run)


def test_each_card_has_32_streams_of_its_own(cuda):
    with Running(workload("kernel"), 2, device="cuda:0,cuda:1") as run:
        until_running(run, 2)
        run.do("set_count", 40)
        until_running(run, 40)
    assert len(set(cuda.streams().values())) == 40
    assert not warned_of_sharing(run)


def test_out_of_memory_fails_that_worker_alone_and_once(cuda):
    with Running(workload("second_is_greedy"), 3) as run:
        workers = run.until_states("running", "failed", "running").workers
        until_more_launches(cuda, [1, 3])
    assert workers[1].cause.startswith("OutOfMemoryError: CUDA out of memory")
    assert len(cuda.calls("allocate", worker=2)) == 1


def test_a_card_that_does_not_exist_is_a_usage_error(cuda):
    with pytest.raises(gpuwatch.UsageError, match=r"--device cuda:5.*sees 2.*cuda:0 to cuda:1"):
        gpuwatch.sweep(workload("kernel"), workers=1, device="cuda:5", session="s.gpuwatch")


def test_a_background_job_beside_threads_has_a_stream_that_theirs_outrank(cuda):
    with Running(workload("kernel"), 2, background=workload("kernel")) as run:
        assert run.until_point(2).background_steps_per_s > 0

    urgent = {(call.card, call.stream) for call in cuda.calls("urgent_stream")}
    streams = cuda.streams()
    assert {streams[1], streams[2]} <= urgent
    assert streams[0] not in urgent
    assert streams[0][1] != DEFAULT_STREAM


@pytest.mark.parametrize(("device", "gpus"), [("auto", "are 2 GPUs"), ("cuda:1", "is 1 GPU")])
def test_more_nccl_ranks_than_gpus_are_refused(cuda, device, gpus):
    with pytest.raises(gpuwatch.UsageError, match=f"Cannot run 3 ranks: .* there {gpus} to use"):
        gpuwatch.sweep(workload("kernel"), workers=3, mode="rank", device=device)
