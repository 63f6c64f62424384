import json
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest

from gpuwatch.analysis.limits import name_limit
from gpuwatch.records.evidence import Evidence, MachineUsage, ThreadUsage
from gpuwatch.records.results import Point, Series

RECORDED = json.loads((Path(__file__).parents[1] / "data" / "limit_evidence.json").read_text())
RUNS = RECORDED["runs"]
SECONDS = 10.0


def judge(evidence, *, mode="thread", load="loop", intra_op=1, gil=True, failed=(), **fields):
    """The limit, with `fields` set on every point, once its wording has been checked."""
    points = [
        Point(workers=workers, items_per_s=seen.steps / seen.seconds, **fields)
        for workers, seen in evidence.items()
    ]
    points += [Point(workers=workers, status="failed", items_per_s=1.0) for workers in failed]
    series = Series(series=1, mode=mode, load=load, intra_op=intra_op, gil=gil, points=(*points,))
    limit = name_limit(series, evidence)
    assert not limit.evidence[0].isupper()
    assert limit.evidence.endswith(".")
    assert len(limit.evidence) <= 105
    return limit


def recorded(name):
    return {
        workers: Evidence(
            seconds=seconds,
            steps=steps,
            host_cpu_s=host_cpu_s,
            threads=ThreadUsage(**dict(zip(RECORDED["threads"], threads, strict=True))),
            machine=MachineUsage(**dict(zip(RECORDED["machine"], machine, strict=True))),
        )
        for workers, seconds, steps, host_cpu_s, threads, machine in RUNS[name]["points"]
    }


def judge_recorded(name, evidence):
    return judge(evidence, mode=RUNS[name]["mode"], intra_op=RUNS[name]["intra_op"])


def without_samples(evidence):
    none = {name: 0 for name in RECORDED["threads"] if name.endswith("_samples")}
    return {n: replace(e, threads=replace(e.threads, **none)) for n, e in evidence.items()}


def step(workers, *, cores=16, helper_ms=0.0, foreign=0.0, throttled=0, **ms):
    """The evidence of workers whose steps each spend these milliseconds on each thing."""
    step_ms = sum(ms.values())
    share = {name: value / step_ms for name, value in ms.items()}
    work, device, core = (share.get(name, 0.0) for name in ("work", "device", "core"))
    observed_s = workers * SECONDS
    waits = ("gil", "lock", "timed", "other")
    host_cpu_s = observed_s * (work + device + helper_ms / step_ms)
    return Evidence(
        seconds=SECONDS,
        steps=round(observed_s * 1000 / step_ms),
        threads=ThreadUsage(
            observed_s=observed_s,
            running_s=observed_s * (work + device),
            core_wait_s=observed_s * core,
            runnable_samples=round(1000 * (work + device + core)),
            **{f"{wait}_samples": round(1000 * share.get(wait, 0.0)) for wait in waits},
        ),
        machine=MachineUsage(seconds=SECONDS, busy_s=host_cpu_s + foreign * SECONDS, cores=cores),
        host_cpu_s=host_cpu_s,
        device_wait_s=observed_s * device,
        on_gpu="device" in ms,
        gpu_readings=20 if "device" in ms else 0,
        gpu_throttled_readings=throttled,
    )


def queueing(wait, counts, *, places=1, **options):
    """A step of 10 ms of work, which only `places` workers can do at once."""
    return {n: step(n, work=10, **{wait: 10 * max(0, n / places - 1)}, **options) for n in counts}


@pytest.mark.parametrize("name", RUNS)
def test_recorded_runs(name):
    assert judge_recorded(name, recorded(name)).kind == RUNS[name]["expected"]


@pytest.mark.parametrize("name", [name for name in RUNS if not name.endswith("crowded")])
def test_no_choice_of_counts_gives_another_limit(name):
    evidence = recorded(name)
    for size in range(2, len(evidence)):
        for counts in combinations(evidence, size):
            kind = judge_recorded(name, {n: evidence[n] for n in counts}).kind
            before_the_knee = kind == "none" and max(counts) == 2
            assert kind == RUNS[name]["expected"] or before_the_knee, counts


@pytest.mark.parametrize("name", RUNS)
def test_hidden_waits_give_no_wrong_limit(name):
    limit = judge_recorded(name, without_samples(recorded(name)))
    assert limit.kind in (RUNS[name]["expected"], "unknown")


def test_gemma_is_gil_with_two_threads_and_without_samples():
    evidence = recorded("gemma-thread")
    assert judge({n: evidence[n] for n in (1, 2)}).kind == "gil"
    inferred = judge(without_samples(evidence))
    assert inferred.kind == "gil"
    assert "inferred" in inferred.evidence
    assert judge(without_samples(evidence), gil=False).kind != "gil"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gemma-thread", "8 threads wait for it 57%"),
        ("gemma-process", "1.97 of 2 cores"),
        ("sha256-thread-quota", "quota of 0.5"),
        ("torch_matmul-process", "2 workers × 2 intra-op threads"),
        *((name, "other programs") for name in RUNS if name.endswith("crowded")),
    ],
)
def test_evidence_gives_the_figures(name, words):
    assert words in judge_recorded(name, recorded(name)).evidence


@pytest.mark.parametrize("counts", [(1, 2), (1, 2, 3), (4, 8), (1, 64), range(1, 65)])
@pytest.mark.parametrize(("wait", "kind"), [("gil", "gil"), ("lock", "lock"), ("timed", "lock")])
def test_queues_at_any_counts(counts, wait, kind):
    assert judge(queueing(wait, counts)).kind == kind


def test_cores_limit_only_past_their_number():
    assert judge(queueing("core", range(1, 17), places=16)).kind == "none"
    assert judge(queueing("core", range(1, 65), places=16)).kind == "cpu"


def test_a_machine_that_sped_up_does_not_hide_the_gil():
    assert judge({1: step(1, work=16), 2: step(2, work=10, gil=10)}).kind == "gil"


def test_waits_that_one_worker_has_too_are_not_the_limit():
    evidence = {1: step(1, work=10, lock=50), 16: step(16, work=10, lock=50, gil=100)}
    assert judge(evidence).kind == "gil"


def test_waiting_for_busy_helpers_is_no_lock():
    evidence = {n: step(n, work=0.1, lock=10 * n, helper_ms=10) for n in (1, 2, 4)}
    assert judge(evidence).kind == "unknown"


def test_a_lock_around_a_child_process_is_a_lock():
    evidence = {n: step(n, work=0.1, other=10, lock=10 * (n - 1), helper_ms=10) for n in (1, 4)}
    assert judge(evidence).kind == "lock"


def test_slower_io_is_unknown():
    limit = judge({n: step(n, work=1, other=10 * n) for n in (1, 2, 4)})
    assert limit.kind == "unknown"
    assert "I/O" in limit.evidence


def test_no_single_cause_is_unknown():
    assert (
        judge({1: step(1, work=10), 4: step(4, work=10, gil=9, lock=8, other=8)}).kind == "unknown"
    )


def test_memory_is_judged_before_the_cores_run_out():
    bandwidth = {n: step(n, work=10 * max(1, n / 6)) for n in (1, 2, 4, 8, 12)}
    bandwidth[64] = step(64, work=27, core=81)
    assert judge(bandwidth).kind == "memory"


@pytest.mark.parametrize(
    "doubt", [{"status": "noisy"}, {"items_per_s_low": 60.0, "items_per_s_high": 160.0}]
)
def test_memory_is_not_named_from_noise(doubt):
    evidence = {1: step(1, work=10), 2: step(2, work=18)}
    assert judge(evidence).kind == "memory"
    assert judge(evidence, **doubt).kind == "unknown"


def test_hyperthreads_are_cpu():
    assert judge({1: step(1, work=10), 8: step(8, work=10), 16: step(16, work=18)}).kind == "cpu"


def test_gil_queue_behind_a_preempted_thread_is_not_the_gil():
    crowded = step(16, work=10, core=40, gil=60, cores=2, foreign=0.55)
    limit = judge(
        {
            1: step(1, work=10, cores=2),
            16: crowded,
            8: step(8, work=10, core=45, cores=2, foreign=0.55),
        }
    )
    assert limit.kind == "cpu"
    assert "other programs" in limit.evidence
    assert "55% for the GIL" in limit.evidence


@pytest.mark.parametrize(
    ("busy_pct", "throttled", "kind"),
    [
        (100.0, 0, "gpu"),
        (None, 0, "gpu"),
        (100.0, 2, "gpu"),
        (100.0, 18, "throttle"),
        (20.0, 0, "unknown"),
    ],
)
def test_growing_device_wait(busy_pct, throttled, kind):
    evidence = {n: step(n, work=1, device=10 * n - 1, throttled=throttled) for n in (1, 4, 16)}
    assert judge(evidence, gpu_util_pct=busy_pct).kind == kind


def test_a_busy_gpu_alone_proves_nothing():
    launch_bound = queueing("gil", (1, 2, 4), device=0.2, throttled=20)
    assert judge(launch_bound, gpu_util_pct=100.0).kind == "gil"
    overlapping = {n: step(n, work=1, device=9) for n in (1, 2, 4)}
    assert judge(overlapping, gpu_util_pct=100.0).kind == "none"
    slow_launches = {n: step(n, work=10 * n, device=0.2) for n in (1, 2, 4)}
    assert judge(slow_launches, gpu_util_pct=100.0).kind == "unknown"


@pytest.mark.parametrize("load", ["rounds", "serial", "rate=100"])
@pytest.mark.parametrize("wait", ["lock", "timed", "other"])
def test_our_own_waits_are_never_blamed(load, wait):
    limit = judge(queueing(wait, (1, 2, 4)), load=load)
    assert limit.kind == "unknown"
    assert "--load loop" in limit.advice


def test_rounds_and_overload_still_show_a_limit():
    rounds = {n: step(n, work=10, gil=5 * (n - 1), other=5 * (n - 1)) for n in (1, 2, 4)}
    assert judge(rounds, load="rounds").kind == "gil"
    assert judge(queueing("lock", (1, 2, 4)), load="rate=500", status="overload").kind == "lock"


def test_too_little_to_judge():
    assert judge({}).kind == "unknown"
    assert judge(queueing("gil", (1,)), failed=(2,)).advice == "Find out why 2 threads failed."
    assert judge(queueing("gil", (63, 64))).kind == "unknown"


@pytest.mark.parametrize(("steps", "kind"), [(100, "unknown"), (195, "none")])
def test_throughput_alone(steps, kind):
    evidence = {1: Evidence(seconds=1.0, steps=100), 2: Evidence(seconds=1.0, steps=steps)}
    assert judge(evidence).kind == kind


def test_visits_add_up():
    visit = step(2, work=5, device=5, throttled=3)
    both = Evidence() + visit + visit
    assert (both.steps, both.gpu_throttled_readings, both.on_gpu) == (4000, 6, True)
    assert (both.host_cpu_s, both.machine.busy_s, both.machine.cores) == (40.0, 40.0, 16)
    assert (both.threads - visit.threads, both.machine - visit.machine) == (
        visit.threads,
        visit.machine,
    )
    assert (both + replace(visit, host_cpu_s=None)).host_cpu_s is None


def test_split_takes_the_device_wait_out_of_running():
    seen = step(1, work=2, device=3, gil=4, timed=1)
    split = seen.threads.split(seen.device_wait_s)
    shares = (split.running, split.core, split.gil, split.device, split.lock, split.other)
    assert shares == pytest.approx((0.2, 0.0, 0.4, 0.3, 0.0, 0.1))


def test_split_of_hidden_waits():
    split = ThreadUsage(observed_s=4.0, running_s=1.0).split()
    assert (split.running, split.gil, split.lock, split.other) == (0.25, None, None, 0.75)
    assert ThreadUsage().split() is None


def test_waits_too_brief_to_sample_are_the_gil_only_where_one_is_shared():
    alone = ThreadUsage(observed_s=1.0, running_s=0.8, voluntary_switches=9000, runnable_samples=99)
    assert alone.split().gil == 0
    assert replace(alone, shared_gil_s=1.0).split().gil == pytest.approx(0.2)


@pytest.mark.parametrize("largest", [2, 4])
def test_ranks_that_each_do_the_whole_step_are_not_taken_for_slow_memory(largest):
    replicated = {
        n: step(n, work=10 * n, core=10 * n * max(0, n / 2 - 1), cores=2) for n in (1, largest)
    }
    limit = judge(replicated, mode="rank")
    assert (limit.kind, limit.advice[:22]) == ("unknown", "Split more of the step")


@pytest.mark.parametrize(
    "evidence", [queueing("gil", (63, 64)), {1: step(1, work=10), 4: step(4, work=10, core=30)}]
)
def test_ranks_are_never_called_workers(evidence):
    limit = judge(evidence, mode="rank", intra_op=8)
    assert "ranks" in limit.evidence
    assert "worker" not in limit.evidence + limit.advice


def test_a_full_cluster_is_no_failure_to_look_into():
    error = "1 worker did not start: the cluster has no room for 1 CPU."
    points = (Point(workers=1, items_per_s=9.0), Point(workers=2, status="failed", error=error))
    advice = name_limit(Series(series=1, mode="process", points=points), {}).advice
    assert advice.startswith("The cluster has no room for 2 processes: add a node")


def test_a_foreign_tables_mode_is_not_taken_for_a_noun():
    points = (Point(workers=1, items_per_s=9.0), Point(workers=2, items_per_s=18.0))
    assert name_limit(Series(series=1, mode="fast", points=points), {}).advice == "Try 4 workers."
