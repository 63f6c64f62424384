"""The real pynvml on the stand-in driver, which only a new process can be made to load."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from gpuwatch.records.readings import GpuProcess, GpuReading, GpuReport
from tests.support.sessions import eventually

PROGRAM = """
import dataclasses, json, sys
from gpuwatch.sensors.gpus import GpuPoller, find_gpu, first_visible
assert "pynvml" not in sys.modules
{prelude}
poller = GpuPoller({options})
poller.start()
for question in sys.stdin:
    report = poller.latest()
    answer = eval(question)
    print(json.dumps(answer and dataclasses.asdict(answer)), flush=True)
poller.close()
"""
PATIENT = "interval_s=0.01, stale_after_s=100"
IMPATIENT = "interval_s=0.01, stale_after_s=0.3"
FOR_EVER_MS = 10**9
NO_SUCH_PID = 2**22 + 1
FIRST_UUID = "GPU-a0000000-0000-4000-8000-000000000000"


def reading(fields):
    listed = fields["processes"]
    processes = None if listed is None else tuple(GpuProcess(**each) for each in listed)
    return GpuReading(**fields | {"processes": processes})


class RemotePoller:
    def __init__(self, env, options, prelude):
        program = PROGRAM.format(options=options, prelude=prelude)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen([sys.executable, "-c", program], env=env, **pipes)

    def ask(self, question):
        self.process.stdin.write(f"{question}\n".encode())
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def latest(self):
        report = self.ask("report")
        return report and GpuReport(**report | {"gpus": tuple(map(reading, report["gpus"]))})

    def index_of(self, function, argument):
        gpu = self.ask(f"{function}(report.gpus, {argument!r})")
        return gpu and gpu["index"]

    def gpu(self, index=0):
        report = self.latest()
        return report.gpus[index] if report and report.gpus else None

    def status(self, index=0):
        return getattr(self.gpu(index), "status", None)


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
        "max_clock_mhz": 2000,
        "mem_clock_mhz": 2600,
        "processes": (),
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


@pytest.mark.parametrize(
    "function", ["nvmlDeviceGetHandleByIndex", "nvmlDeviceGetComputeRunningProcesses"]
)
def test_a_hung_card_leaves_the_others_fresh(driver, start, function):
    driver.update({"gpus": 3, f"gpu1.delay.{function}": FOR_EVER_MS})
    poller = start(IMPATIENT)
    eventually(lambda: poller.status(1) == "stale")
    driver.set(util=77)
    expected = [("ok", 77), ("stale", None), ("ok", 77)]
    eventually(lambda: [(gpu.status, gpu.util_pct) for gpu in poller.latest().gpus] == expected)


def test_dear_questions_are_asked_less_often_or_never(driver, start):
    start()
    eventually(lambda: driver.calls("nvmlDeviceGetPowerUsage") >= 24)
    lists = driver.calls("nvmlDeviceGetComputeRunningProcesses_v3")
    assert 0 < lists <= driver.calls("nvmlDeviceGetPowerUsage") / 4 + 1
    for function in ["nvmlGpmQueryDeviceSupport", "nvmlDeviceGetMaxClockInfo"]:
        assert driver.calls(function) == 1
    for name in ["GpmSampleGet", "DeviceGetPcieThroughput", "DeviceGetProcessUtilization"]:
        assert driver.calls(f"nvml{name}") == 0


def activity(gpu):
    return gpu.sm_pct, gpu.occupancy_pct, gpu.tensor_pct, gpu.dram_pct


def test_gpm_is_read_where_a_card_has_it_and_each_metric_may_fail(driver, start):
    driver.set(gpus=4, gpm=1, sm=81.5, occupancy=30, tensor=44, dram=12)
    driver.update({"gpu1.gpm": 0, "gpu2.tensor": "na", "gpu2.dram": "nan"})
    driver.update({"gpu3.error.nvmlGpmSampleGet": "no_permission"})
    poller = start()
    expected = [(81.5, 30, 44, 12), (None,) * 4, (81.5, 30, None, None), (None,) * 4]
    eventually(poller.latest, lambda report: report and [*map(activity, report.gpus)] == expected)
    assert {gpu.status for gpu in poller.latest().gpus} == {"ok"}
    driver.update({"error.nvmlGpmMetricsGet": "unknown"})
    eventually(lambda: activity(poller.gpu()) == (None,) * 4)
    driver.update({"error.nvmlGpmMetricsGet": None, "sm": 5})
    eventually(lambda: poller.gpu().sm_pct == 5)


def test_processes_are_told_apart_with_no_command_line(driver, start):
    poller = start()
    own, other = poller.process.pid, os.getpid()
    driver.set(
        procs=f"{own}:500:40,{other}:na:250,{NO_SUCH_PID}:64", graphics_procs=f"{own}:500,1:0"
    )
    listed = eventually(poller.gpu, lambda gpu: gpu and len(gpu.processes) == 4).processes
    found = {each.pid: (each.mem_mib, each.util_pct, each.ours) for each in listed}
    assert found[NO_SUCH_PID] == (64, None, None)
    assert found[1] == (None, None, False)
    assert found[other] == (None, None, False)
    assert (found[own][0], found[own][2]) == (500, True)
    names = {each.pid: each.name for each in listed}
    assert (names[own][:6], names[NO_SUCH_PID]) == ("python", None)
    eventually(lambda: GpuProcess(own, names[own], 500, 40, True) in poller.gpu().processes)


def test_a_host_that_has_ended_stays_ours_and_the_mps_server_is_no_rival(driver, start, tmp_path):
    server = tmp_path / "nvidia-cuda-mps-server"
    server.symlink_to(shutil.which("cat"))
    prelude = "import subprocess; host = subprocess.Popen('cat', stdin=subprocess.PIPE)"
    poller = start(prelude=f"{prelude}; print(host.pid, flush=True)")
    host = int(poller.process.stdout.readline())

    def marks():
        return {each.pid: each.ours for each in getattr(poller.gpu(), "processes", ())}

    with subprocess.Popen([server], stdin=subprocess.PIPE) as mps:
        driver.set(procs=f"{mps.pid}:30")
        eventually(marks, lambda found: found == {mps.pid: None})
        driver.set(mps_procs=f"{host}:500")
        eventually(marks, lambda found: found == {mps.pid: True, host: True})
        poller.ask("host.communicate()[0]")
        driver.set(procs=None)
        assert eventually(marks, lambda found: len(found) == 1) == {host: True}


def test_a_list_that_is_refused_is_not_an_empty_one(driver, start):
    driver.update({"gpus": 2, "gpu0.error.nvmlDeviceGetComputeRunningProcesses": "no_permission"})
    assert [gpu.processes for gpu in eventually(start().latest).gpus] == [None, ()]


def test_every_way_to_write_cuda_visible_devices_finds_its_card(driver, start):
    driver.update({"gpus": 3, "gpu1.mig": 1, "gpu1.instances": "MIG-b1-0,-,MIG-b2-0"})
    driver.update({"gpu2.mig": 1, "gpu2.instances": "-,MIG-c1-0"})
    driver.update({"gpu1.error.nvmlDeviceGetUtilizationRates": "not_supported"})
    poller = start()
    third = eventually(poller.latest).gpus[2].uuid
    cards = {
        "2,0": 2,
        " 1": 1,
        third: 2,
        third[:12]: 2,
        f"{third},0": 2,
        "MIG-b1-0": 1,
        "MIG-b2-0,MIG-c1-0": 1,
        "MIG-c1": 2,
        f"MIG-{third}/1/0": 2,
        "1,7,2": 1,
        **dict.fromkeys(["", "-1", "3", "none", "1,1", "GPU-a", "MIG-b", "MIG-ff"]),
    }
    environs = {setting: {"CUDA_VISIBLE_DEVICES": setting} for setting in cards}
    assert {key: poller.index_of("first_visible", each) for key, each in environs.items()} == cards
    assert poller.index_of("first_visible", {}) == 0
    assert [poller.index_of("find_gpu", uuid) for uuid in ("b2-0", "c1-0", "d1-0")] == [1, 2, None]
