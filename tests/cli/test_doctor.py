"""`gpuwatch doctor` on the fake CUDA and the stand-in driver, with faults put into each."""

import json
import os
import re
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.dashboard import run_piped
from tests.support.fake_cuda import UUIDS, FakeCuda

FOR_EVER_MS = 10**9
LATE_WAIT = """
import time, torch
wait = torch.cuda.Stream.synchronize
torch.cuda.Stream.synchronize = lambda stream: (wait(stream), time.sleep(0.01))
"""
# A wait for card 0 returns at once, and the host's two clocks disagree.
CUT_SHORT = """
import time
from torch.cuda import Event, Stream
wait, clock = Stream.synchronize, time.time_ns
Stream.synchronize = lambda stream: wait(stream) if stream.device_index else time.sleep(0.005)
Event.elapsed_time = lambda start, end: (end._at_ns - start._at_ns) / 1e6
time.time_ns = lambda: 2 * clock()
"""


@pytest.fixture
def driver(built_driver, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    built_driver.reset()
    built_driver.update({f"gpu{index}.uuid": f"GPU-{uuid}" for index, uuid in enumerate(UUIDS)})
    built_driver.set(gpus=2, util=99)
    return built_driver


def on_fake_cuda(driver, fault="", uuids=UUIDS):
    """The environment, in which `fault` runs as each host starts."""
    env = driver.env | FakeCuda(Path("cuda-calls.txt").absolute(), uuids).env
    hosts_only = f"import os\nif 'GPUWATCH_PACKAGES' in os.environ: exec({fault!r}, {{}})"
    Path("sitecustomize.py").write_text(hosts_only)
    return env | {"PYTHONPATH": os.pathsep.join([str(Path.cwd()), env["PYTHONPATH"]])}


def examine(env, *options):
    done = run_piped("doctor", "--json", *options, env=env)
    assert done.stderr == ""
    checks = json.loads(done.stdout)["checks"]
    assert done.returncode == any(check["outcome"] == "failed" for check in checks)
    return {check["subject"]: f"{check['outcome']}: {check['detail']}" for check in checks}


def outcomes(checks):
    return {subject: found.partition(":")[0] for subject, found in checks.items()}


def test_a_sound_machine_passes_and_the_report_holds_no_secret(driver, tmp_path):
    env = on_fake_cuda(driver) | {"HF_TOKEN": "hf_secret", "OMP_NUM_THREADS": "3"}
    done = run_piped("doctor", env=env)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    report = re.sub(" +", " ", done.stdout)
    for wanted in (
        "driver 570.00.00, up to CUDA 12.8",
        "GPU 1 Stand-in GPU, 80.0 GiB; no reading of SM and tensor\n",
        "OMP_NUM_THREADS=3",
        "ok cuda:1 timing A step of 6",
        "ok cuda:1 card It is NVML's GPU 1, by UUID, and read 99% busy",
        "7 checks passed.",
    ):
        assert wanted in report
    assert not re.search(f"hf_secret|{re.escape(sys.prefix)}|{re.escape(str(tmp_path))}", report)
    assert not (tmp_path / "data").exists()


def test_steps_that_are_timed_too_short_fail(driver):
    checks = examine(on_fake_cuda(driver, CUT_SHORT))
    for subject in ("cpu timing", "cuda:0 timing"):
        assert re.match(r"failed: A step of .* was timed at .* cannot be trusted", checks[subject])
    assert outcomes(checks)["cuda:1 timing"] == "ok"


@pytest.mark.slow
def test_steps_that_always_end_late_fail_unless_the_card_is_shared(driver):
    driver.update({"gpu0.procs": f"{os.getpid()}:100", "gpu1.util": 0})
    checks = examine(on_fake_cuda(driver, LATE_WAIT))
    assert re.match("warning: .* Other programs take turns", checks["cuda:0 timing"])
    assert checks["cuda:1 timing"].startswith("failed: A step of")
    assert re.match("warning: .* but read 0% busy", checks["cuda:1 card"])


def test_a_card_that_nvml_does_not_know_fails_and_another_order_is_a_warning(driver):
    checks = examine(on_fake_cuda(driver, uuids=[UUIDS[1], "cccc"]))
    assert re.match("warning: It is NVML's GPU 1.*CUDA_DEVICE_ORDER", checks["cuda:0 card"])
    assert checks["cuda:1 card"].startswith("failed: NVML has no card with CUDA's UUID cccc")


@pytest.mark.slow
def test_a_hung_driver_fails_and_the_timing_is_still_checked(driver):
    driver.update({"delay.nvmlInit": FOR_EVER_MS})
    checks = examine(on_fake_cuda(driver, uuids=UUIDS[:1]))
    assert "not answering" in checks["driver"]
    assert outcomes(checks) == {
        "driver": "failed",
        "cpu timing": "ok",
        "PyTorch": "ok",
        "cuda:0 timing": "ok",
        "cuda:0 card": "failed",
    }


@pytest.mark.slow
def test_another_python_may_lack_torch(driver):
    venv.create("bare", symlinks=True)
    env = {name: value for name, value in driver.env.items() if name != "PYTHONPATH"}
    checks = examine(env, "--python", "bare")
    assert outcomes(checks) == {"driver": "ok", "cpu timing": "ok", "PyTorch": "warning"}
    assert "not installed" in checks["PyTorch"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise OSError('/home/ann/lib/libcudnn.so: bad')", "OSError: .../libcudnn.so: bad"),
        ("import os, signal; os.kill(os.getpid(), signal.SIGSEGV)", "crashed (SIGSEGV)"),
    ],
    ids=["raises", "crashes"],
)
def test_a_broken_torch_fails_with_its_cause(driver, source, cause):
    Path("torch.py").write_text(source)
    checks = examine(driver.env | {"PYTHONPATH": str(Path.cwd())})
    assert outcomes(checks) == {"driver": "ok", "cpu timing": "ok", "PyTorch": "failed"}
    assert cause in checks["PyTorch"]


@pytest.mark.slow
def test_a_torch_that_hangs_is_given_up(driver):
    Path("torch.py").write_text("import time; time.sleep(10**6)")
    program = (
        "import gpuwatch.engine.doctor as d, gpuwatch.cli.main as m; d.PATIENCE_S = 2; m.main()"
    )
    env = driver.env | {"PYTHONPATH": str(Path.cwd())}
    command = [sys.executable, "-c", program, "doctor"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search("FAILED +PyTorch .* no answer in 2 s", done.stdout)


def test_a_wrong_python_is_bad_usage():
    done = run_piped("doctor", "--python", "no-such-python")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no program 'no-such-python'" in done.stderr
