"""Against a real Ray cluster. Its last test kills a node."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import gpuwatch
from gpuwatch.records.events import Second
from tests.support.dashboard import GPUWATCH, read_csv, run_piped
from tests.support.sessions import (
    WORKLOADS,
    Running,
    eventually,
    is_alive,
    recorded,
    recorded_steps,
)

pytestmark = pytest.mark.cluster

JOB = """
import json, os, time
from pathlib import Path
import gpuwatch
from helpers.pace import SECONDS

NOTES = Path({notes!r})
assert (Path(__file__).parent / "settings.json").read_text() == "{{}}"
assert not (Path(__file__).parent / ".env").exists()

@gpuwatch.workload(unit="images")
def serve(worker):
    worker.items_per_step = 4
    note = dict(
        pid=os.getpid(), file=__file__, ours=gpuwatch.__file__, clock=time.monotonic(),
        cards=os.environ["CUDA_VISIBLE_DEVICES"],
    )
    (NOTES / str(os.getpid())).write_text(json.dumps(note))
    print("ready")
    steps = []
    def step():
        time.sleep(SECONDS)
        steps.append(1)
    yield step
    (NOTES / f"steps-{{worker.index}}").write_text(str(len(steps)))
"""


@pytest.fixture
def job(tmp_path):
    Path("project/helpers").mkdir(parents=True)
    Path("notes").mkdir()
    Path("project/job.py").write_text(JOB.format(notes=str(tmp_path / "notes")))
    Path("project/helpers/pace.py").write_text("SECONDS = 0.02")
    Path("project/settings.json").write_text("{}")
    Path("project/.env").write_text("TOKEN=x")
    return "project/job.py:serve"


def notes():
    return [json.loads(path.read_text()) for path in Path("notes").glob("[0-9]*")]


def actors():
    titles = (" ".join(each.info["cmdline"] or []) for each in psutil.process_iter(["cmdline"]))
    return [title for title in titles if title.startswith(("ray::Agent", "ray::Claim"))]


def test_workers_span_nodes_whose_clocks_differ(cluster, job, tmp_path):
    with Running(job, 3, csv=Path("rows.csv"), ray=cluster.address, device="cpu") as run:
        run.until_states(*["running"] * 3)
        point = eventually(lambda: run.until_point(3), lambda point: point.seconds > 3)
        now = run.session.snapshot()
        assert len({worker.node for worker in now.workers}) == len(now.nodes) == 2
        assert "ready" in [line.text for line in now.log]

        run.do("add", 2)
        waiting = run.until(lambda now: len(now.workers) == 5 and now.workers[4].note).workers[4]
        assert waiting.note == "the cluster has no room for 1 CPU"
        run.do("add", -1)
        run.until_states(*["running"] * 4)
        run.do("set_count", 1)
        run.until_states("running")
        eventually(lambda: sum(is_alive(note["pid"]) for note in notes()) == 1)

    clocks = [note["clock"] for note in notes()]
    assert max(clocks) - min(clocks) > 80_000
    checkout = str(Path(gpuwatch.__file__).parent)
    assert not any(note["file"].startswith(str(tmp_path)) for note in notes())
    assert not any(note["ours"].startswith(checkout) for note in notes())
    # Each worker is always in a step, so by Little's law this holds however busy the machine is.
    assert point.steps_per_s * point.mean_ms / 1000 == pytest.approx(3, rel=0.03)
    assert point.p50_ms >= 20
    assert point.memory_mib > 0
    for second in recorded(run.path, Second):
        for steps in second.steps.values():
            assert second.elapsed_s - 20 < steps.end_ns.max() / 1e9 < second.elapsed_s + 0.1
    assert recorded_steps(run.path)[1].count == int(Path("notes/steps-0").read_text())
    assert {row["node"] for row in read_csv("rows.csv")} - {""} == {n.name for n in now.nodes}
    assert max(len(second.nodes) for second in recorded(run.path, Second)) == 2
    assert run.result.environment["cluster_nodes"] == 2
    assert run.result.environment["cpu_cores"] == os.cpu_count()
    rates = [float(row["steps_per_s"] or 0) for row in read_csv("rows.csv")]
    assert 0 < max(rates) < 60
    eventually(lambda: not actors())


def test_workers_share_a_gpu_by_fractions_and_a_sweep_stops_where_there_is_no_room(cluster, job):
    options = {"ray": cluster.address, "ray_gpus": 0.5, "seconds": 0.5, "repeats": 1}
    (series,) = gpuwatch.sweep(job, workers=[2, 3], **options).series

    assert [note["cards"] for note in notes()] == ["0", "0"]
    assert [point.error for point in series.points] == [
        None,
        "1 worker did not start: the cluster has no room for 1 CPU and 0.5 GPU.",
    ]


def test_ranks_form_one_group_across_nodes_and_pause_together(cluster):
    Path("ranks.py").write_text((WORKLOADS / "ranks.py").read_text())
    options = {"mode": "rank", "ray": cluster.address, "device": "cpu", "ray_cpus": 2}
    with Running("ranks.py:train", 2, params=["last_rank_ms=40"], **options) as run:
        now = run.until_states("running", "running")
        assert len({worker.node for worker in now.workers}) == 2
        eventually(lambda: run.until_point(2).straggler_rank == 1)
        run.do("toggle_pause")
        run.until_states("paused", "paused")
        run.do("toggle_pause")
        run.until_states("running", "running")
        run.do("trace", 2)
        trace = run.until(lambda now: now.trace).trace

    (point,) = run.result.series[0].points
    assert point.steps_per_s <= 20
    assert point.p50_ms >= 50
    assert json.loads(Path(trace.path).read_text())["traceEvents"]


@pytest.mark.parametrize("scheme", ["", "ray://"])
def test_actors_and_hosts_end_when_gpuwatch_is_killed(cluster, job, scheme):
    address = "ray://127.0.0.1:10001" if scheme else cluster.address
    command = ["sweep", job, "--ray", address, "-d", "cpu", "-w", "3", "--seconds", "999"]
    with subprocess.Popen([*GPUWATCH, *command]) as process:
        eventually(lambda: len(list(Path("notes").iterdir())) == 3 or process.poll())
        assert len(actors()) == 5
        listening = psutil.Process(process.pid).net_connections()
        process.send_signal(signal.SIGKILL)

    assert listening == []
    eventually(lambda: not actors() and not any(is_alive(note["pid"]) for note in notes()))


@pytest.mark.parametrize("scheme", ["", "ray://"])
@pytest.mark.parametrize("token", ["0" * 64, None])
def test_a_wrong_or_missing_token_is_explained(cluster, scheme, token):
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
    env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token} if token else {}
    address = "ray://127.0.0.1:10001" if scheme else cluster.address
    done = run_piped("sweep", "pyloop", "--ray", address, "--session", "s", env=env)

    assert (done.returncode, done.stdout) == (2, "")
    assert "RAY_AUTH_TOKEN" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not Path("s").exists()


@pytest.mark.parametrize("scheme", ["", "ray://"])
def test_another_version_of_ray_is_explained(cluster, scheme, tmp_path):
    Path("sitecustomize.py").write_text("import ray\nray.__version__ = '2.1.0'")
    address = "ray://127.0.0.1:10001" if scheme else cluster.address
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = run_piped("sweep", "pyloop", "--ray", address, env=env)

    assert done.returncode == 2
    assert "this is Ray 2.1.0" in done.stderr


def test_a_client_server_that_dies_as_it_starts_is_tried_again(cluster, job):
    def client_servers():
        found = psutil.process_iter(["cmdline"])
        return {each for each in found if "--mode=specific-server" in (each.info["cmdline"] or ())}

    earlier = client_servers()
    command = ["sweep", job, "--ray", "ray://127.0.0.1:10001", "-d", "cpu", "--seconds", "999"]
    with subprocess.Popen([*GPUWATCH, *command, "-w", "1"]) as process:
        eventually(lambda: client_servers() - earlier)
        (client_servers() - earlier).pop().kill()
        # Ray can take half a minute to notice.
        eventually(lambda: any(Path("notes").iterdir()) or process.poll(), timeout_s=180)
        assert process.poll() is None
        process.terminate()
    eventually(lambda: not actors())


def test_a_port_of_the_other_kind_is_explained(cluster):
    for address, remedy in (
        ("127.0.0.1:10001", "write ray://127.0.0.1:10001"),
        (f"ray://{cluster.address}", "give its port (10001)"),
    ):
        done = run_piped("sweep", "pyloop", "--ray", address)
        assert (done.returncode, remedy in done.stderr) == (2, True), done.stderr


def test_a_lost_node_fails_its_workers_and_keeps_their_data(cluster, job):
    with Running(job, 3, ray=cluster.address, device="cpu") as run:
        run.until_point(3)
        doomed = [note["pid"] for note in notes() if note["clock"] > time.monotonic() + 80_000]
        cluster.lose_second_node()
        now = run.until_states(*["failed"] * len(doomed), *["running"] * (3 - len(doomed)))
        failed = [worker for worker in now.workers if worker.state == "failed"]
        eventually(lambda: not any(map(is_alive, doomed)))
        run.do("add", -len(doomed))
        assert run.until_point(3 - len(doomed)).steps > 0

    assert all(each.cause.startswith(f"Lost node {each.node}") for each in failed)
    assert all(recorded_steps(run.path)[each.worker].count > 10 for each in failed)
