"""The real pynvml on the stand-in driver, which only a new process can be made to load."""

import json
import subprocess
import sys

import pytest

from gpuwatch.records.readings import GpuReading, GpuReport
from tests.support.nvml import StandInDriver
from tests.support.sessions import eventually

PROGRAM = """
import dataclasses, json, sys
from gpuwatch.sensors.gpus import GpuPoller
assert "pynvml" not in sys.modules
{prelude}
poller = GpuPoller({options})
poller.start()
for _ in sys.stdin:
    report = poller.latest()
    print(json.dumps(report and dataclasses.asdict(report)), flush=True)
poller.close()
"""
PATIENT = "interval_s=0.01, stale_after_s=100"
IMPATIENT = "interval_s=0.01, stale_after_s=0.3"
FOR_EVER_MS = 10**9
FIRST_UUID = "GPU-a0000000-0000-4000-8000-000000000000"


class RemotePoller:
    def __init__(self, env, options, prelude):
        program = PROGRAM.format(options=options, prelude=prelude)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen([sys.executable, "-c", program], env=env, **pipes)

    def latest(self):
        self.process.stdin.write(b"\n")
        self.process.stdin.flush()
        report = json.loads(self.process.stdout.readline())
        if report is None:
            return None
        return GpuReport(**report | {"gpus": tuple(GpuReading(**gpu) for gpu in report["gpus"])})

    def gpu(self, index=0):
        report = self.latest()
        return report.gpus[index] if report and report.gpus else None

    def status(self, index=0):
        return getattr(self.gpu(index), "status", None)


@pytest.fixture(scope="module")
def built_driver(tmp_path_factory):
    return StandInDriver(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def driver(built_driver):
    built_driver.reset()
    built_driver.log_calls()
    return built_driver


@pytest.fixture
def start(driver):
    """Starts a poller, which at the end must exit in silence, even with a call still hung."""
    pollers = []

    def start_poller(options=PATIENT, prelude=""):
        pollers.append(RemotePoller(driver.env, options, prelude))
        return pollers[-1]

    yield start_poller
    for poller in pollers:
        try:
            _, errors = poller.process.communicate(timeout=20)
        finally:
            poller.process.kill()
        assert (poller.process.returncode, errors) == (0, b"")


def figures(gpu):
    identity = ("index", "uuid", "name", "status", "age_s")
    return {k: v for k, v in vars(gpu).items() if k not in identity and v is not None}


def test_readings_have_the_units_in_their_names(driver, start):
    driver.set(gpus=2, driver="570.1", name="H100", util=40, temp=61, clock=1755, throttle="0x1")
    driver.set(mem_total=8192, mem_used=1000, mem_reserved=500)
    driver.update({"power": 118500, "power_limit": 300000, "energy": 2500, "gpu1.util": 0})
    report = eventually(start().latest)
    first, second = report.gpus
    assert (report.driver, report.problem) == ("570.1", None)
    assert (first.index, first.uuid, first.name, first.status) == (0, FIRST_UUID, "H100", "ok")
    assert figures(first) == {
        "util_pct": 40,
        "mem_mib": 1000,
        "mem_total_mib": 8192,
        "power_w": 118.5,
        "power_limit_w": 300,
        "energy_j": 2.5,
        "temp_c": 61,
        "clock_mhz": 1755,
        "throttled": False,
        "clock_events": 1,
    }
    assert (second.index, second.util_pct) == (1, 0)


def test_only_some_clock_events_mean_throttling(driver, start):
    driver.update({"gpus": 9} | {f"gpu{bit}.throttle": 1 << bit for bit in range(9)})
    gpus = eventually(start().latest).gpus
    assert [gpu.clock_events for gpu in gpus if gpu.throttled] == [0x4, 0x8, 0x20, 0x40, 0x80]


def test_a_changed_power_limit_is_noticed(driver, start):
    poller = start()
    assert eventually(poller.gpu).power_limit_w == 700
    driver.set(power_limit=250000)
    eventually(poller.gpu, lambda gpu: gpu.power_limit_w == 250)


def test_an_old_driver_is_read_through_the_old_functions(driver, start):
    newer = ["MemoryInfo_v2", "TemperatureV", "CurrentClocksEventReasons"]
    driver.update({f"error.nvmlDeviceGet{name}": "function_not_found" for name in newer})
    driver.set(mem_used=1000, mem_reserved=500, temp=50, throttle=4)
    gpu = eventually(start().gpu)
    assert (gpu.mem_mib, gpu.temp_c, gpu.throttled) == (1500, 50, True)


def test_what_is_unsupported_or_constant_is_asked_once(driver, start):
    driver.update({"gpus": 2, "gpu0.error.nvmlDeviceGetUtilizationRates": "not_supported"})
    poller = start()
    eventually(lambda: driver.calls("nvmlDeviceGetUtilizationRates", gpu=1) >= 5)
    for name in ["UtilizationRates", "HandleByIndex_v2", "Name", "UUID"]:
        assert driver.calls(f"nvmlDeviceGet{name}") == 1
    gpu = poller.gpu()
    assert (gpu.status, gpu.util_pct, gpu.power_w) == ("ok", None, 70)


def test_a_card_that_supports_nothing_is_not_lost(driver, start):
    driver.update({"error.*": "not_supported", "error.nvmlDeviceGetHandleByIndex": "ok"})
    gpu = eventually(start().gpu)
    assert (gpu.status, gpu.name, figures(gpu)) == ("ok", None, {})


def test_a_passing_error_costs_one_figure_for_a_while(driver, start):
    driver.update({"mem_used": 9, "error.nvmlDeviceGetMemoryInfo_v2": "timeout"})
    poller = start()
    gpu = eventually(poller.gpu)
    assert (gpu.status, gpu.mem_mib, gpu.power_w) == ("ok", None, 70)
    driver.update({"error.nvmlDeviceGetMemoryInfo_v2": None})
    eventually(poller.gpu, lambda gpu: gpu.mem_mib == 9)


@pytest.mark.parametrize("error", ["gpu_lost", "reset_required", "unknown"])
def test_one_card_is_lost_and_found_while_the_other_works(driver, start, error):
    driver.set(gpus=2)
    poller = start()
    eventually(poller.latest)
    driver.update({"gpu0.error.*": error, "util": 77})
    eventually(lambda: poller.status(0) == "lost" and poller.gpu(1).util_pct == 77)
    lost = poller.gpu(0)
    assert (lost.uuid, figures(lost)) == (FIRST_UUID, {})
    driver.update({"gpu0.error.*": None})
    eventually(lambda: poller.gpu(0).util_pct == 77)


def test_a_card_lost_from_the_start_keeps_its_place(driver, start):
    driver.update({"gpus": 2, "gpu0.error.*": "gpu_lost"})
    gpus = eventually(start().latest).gpus
    assert [(gpu.index, gpu.status) for gpu in gpus] == [(0, "lost"), (1, "ok")]


def test_a_hung_call_makes_readings_stale_within_three_seconds(driver, start):
    poller = start(options="")
    eventually(lambda: poller.status() == "ok")
    driver.update({"delay.nvmlDeviceGetPowerUsage": FOR_EVER_MS})
    gpu = eventually(poller.gpu, lambda gpu: gpu.age_s >= 3)
    assert (gpu.status, gpu.name, figures(gpu)) == ("stale", "Stand-in GPU", {})


def test_figures_from_before_a_hang_never_pass_for_new(driver, start):
    driver.update({"util": 11, "delay.nvmlDeviceGetPowerUsage": FOR_EVER_MS})
    poller = start(IMPATIENT)
    eventually(lambda: driver.calls("nvmlDeviceGetPowerUsage"))
    hung = eventually(poller.gpu)
    assert (hung.status, hung.uuid) == ("stale", FIRST_UUID)
    eventually(poller.gpu, lambda gpu: gpu.age_s > hung.age_s + 0.3)
    driver.update({"util": 22, "delay.nvmlDeviceGetPowerUsage": None})
    assert eventually(poller.gpu, lambda gpu: gpu.status == "ok").util_pct == 22


def test_there_is_no_report_before_the_first_poll_ends(driver, start):
    driver.update({"delay.nvmlDeviceGetPowerUsage": FOR_EVER_MS})
    poller = start()
    eventually(lambda: driver.calls("nvmlDeviceGetPowerUsage"))
    assert poller.latest() is None


def test_a_hung_start_is_reported_until_it_ends(driver, start):
    driver.update({"delay.nvmlInit": FOR_EVER_MS})
    poller = start(IMPATIENT)
    assert "not answering" in eventually(poller.latest).problem
    driver.update({"delay.nvmlInit": None})
    eventually(lambda: poller.status() == "ok")
    assert poller.latest().problem is None


@pytest.mark.parametrize(
    ("state", "cause", "remedy"),
    [
        ({"error.nvmlInit": "driver_not_loaded"}, "not loaded", "Reboot"),
        ({"error.nvmlInit": "version_mismatch"}, "differ in version", "Reboot"),
        ({"error.nvmlInit": "no_permission"}, "refused access", "permissions"),
        ({"error.nvmlDeviceGetCount": "unknown"}, "Unknown Error", "nvidia-smi"),
        ({"gpus": 0}, "no GPU", "--gpus all"),
    ],
)
def test_a_failed_start_has_a_cause_and_a_remedy(driver, start, state, cause, remedy):
    driver.update(state)
    report = eventually(start().latest)
    assert report.gpus == ()
    assert cause in report.problem
    assert remedy in report.problem


def raising(name, error):
    return f"import pynvml\ndef fail(*_): raise {error}\npynvml.{name} = fail"


@pytest.mark.parametrize(
    ("prelude", "problem"),
    [
        (raising("CDLL", "OSError"), "No NVIDIA driver was found."),
        (raising("nvmlInit", "pynvml.NVMLLibraryMismatchError('too new')"), "(too new)"),
        (raising("nvmlInit", "pynvml.NVMLError(0)"), "could not be read"),
        ("sys.modules['pynvml'] = None", "nvidia-ml-py"),
    ],
    ids=["no library", "not an NVMLError", "code 0", "no bindings"],
)
def test_the_bindings_may_fail_to_start(start, prelude, problem):
    assert problem in eventually(start(prelude=prelude).latest).problem


@pytest.mark.parametrize("error", ["NVMLLibraryMismatchError('too new')", "NVMLError(0)"])
def test_the_bindings_may_fail_on_one_figure(start, error):
    gpu = eventually(start(prelude=raising("nvmlDeviceGetPowerUsage", f"pynvml.{error}")).gpu)
    assert (gpu.status, gpu.power_w, gpu.temp_c) == ("ok", None, 35)


def test_names_are_cleaned(driver, start):
    names = [r"RTX \xf8\x954090", r"\xf8\x95\xa0", r"A\x1b100\x0a"]
    driver.update({"gpus": 3} | {f"gpu{n}.name": name for n, name in enumerate(names)})
    assert [gpu.name for gpu in eventually(start().latest).gpus] == ["RTX 4090", None, "A100"]
