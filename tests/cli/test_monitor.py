"""`gpuwatch monitor`, and a run's readings, on the stand-in driver."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from gpuwatch.records.events import Second, SeriesChanged
from tests.support.dashboard import Dashboard, run_piped
from tests.support.sessions import recorded

FOR_EVER_MS = 10**9
IDLE = "import time\ndef step():\n    time.sleep(0.01)\n"


@pytest.fixture
def driver(built_driver, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    built_driver.reset()
    Path("idle.py").write_text(IDLE)
    return built_driver


def test_json_has_every_card_whatever_its_state_and_the_manual_has_every_field(driver):
    driver.set(gpus=3, gpm=1, util=40, sm=33, throttle="0x44", procs=f"{os.getpid()}:512:20")
    driver.update({"gpu1.error.*": "gpu_lost", "gpu2.delay.*": FOR_EVER_MS})
    done = run_piped("monitor", "--json", env=driver.env)
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout)
    good, lost, hung = found["gpus"]
    assert (good["status"], good["util_pct"], good["sm_pct"]) == ("ok", 40, 33)
    assert good["throttle_reasons"] == ["power cap", "overheating"]
    (process,) = good["processes"]
    assert (process["pid"], process["mem_mib"], process["ours"]) == (os.getpid(), 512, False)
    assert [(gpu["status"], gpu["util_pct"]) for gpu in (lost, hung)] == [
        ("lost", None),
        ("stale", None),
    ]
    assert len(found["machine"]["core_pct"]) == found["machine"]["cores"]
    manual = (Path(__file__).parents[2] / "docs/devices.md").read_text()
    assert {*found, *good, *process, *found["machine"]} <= set(re.findall(r"`(\w+)`", manual))


def test_once_waits_for_a_slow_driver_and_prints_the_page_in_ascii(driver):
    driver.update({"delay.nvmlInit": 3000})
    driver.set(gpus=8, name="H100", util=40, power=118000)
    done = run_piped("monitor", "--once", "--ascii", env=driver.env)
    assert (done.returncode, done.stdout.isascii()) == (0, True)
    assert done.stdout.count("118/700 W") == done.stdout.count(". H100") == 8


def test_without_a_terminal_it_prints_once_and_says_why_there_is_no_card(driver):
    driver.update({"error.nvmlInit": "version_mismatch"})
    done = run_piped("monitor", env=driver.env)
    assert done.returncode == 0
    assert "differ in version. Reboot" in done.stdout


@pytest.mark.parametrize("command", [["monitor"], ["run", "idle.py:step"]], ids=["monitor", "run"])
def test_a_hung_card_turns_stale_beside_a_live_one_and_q_still_quits(driver, command):
    driver.set(gpus=2, power=111000)
    with Dashboard(*command, env=driver.env) as screen:
        screen.see("GPU 0")
        screen.press("3")
        screen.wait_for(lambda: screen.text.count("111/700 W") == 2)
        driver.update({"gpu0.delay.*": FOR_EVER_MS, "gpu1.power": 222000})
        screen.wait_for(lambda: "stale" in screen.text and "111/700 W" not in screen.text)
        screen.see("222/700 W")
        screen.press("q")
        assert screen.until_exit() == 0


def test_the_monitor_scrolls_explains_and_leaves_the_terminal_whole_on_a_signal(driver):
    driver.set(procs=",".join(f"{5_000_000 + number}:10" for number in range(40)))
    with Dashboard("monitor", cols=80, rows=24, env=driver.env) as screen:
        screen.see("5000000", "more")
        screen.press("end")
        screen.see("5000039")
        screen.press("?")
        screen.see("One tiny kernel")
        screen.press("?")
        screen.see("5000039")
        screen.send_signal(signal.SIGTERM)
        assert screen.until_exit() == 128 + signal.SIGTERM
        assert screen.echoes


def test_a_run_goes_on_when_the_driver_fails_to_start(driver):
    driver.update({"error.nvmlInit": "driver_not_loaded"})
    options = ["-w", "1", "--seconds", "1", "--repeats", "1", "--json"]
    result = json.loads(run_piped("sweep", "idle.py:step", *options, env=driver.env).stdout)
    (point,) = result["series"][0]["points"]
    assert (point["steps"] > 0, point["gpu_util_pct"]) == (True, None)
    assert "not loaded" in recorded(result["session"], Second)[-1].gpus.problem


def test_points_tell_of_throttling_other_programs_energy_and_peak_memory(driver):
    Path("on_card.py").write_text(
        "import os, time\n"
        "from pathlib import Path\n"
        "def step():\n"
        "    Path(f'host-{os.getpid()}').touch()\n"
        "    time.sleep(0.05)\n"
    )
    driver.set(power=200000, mem_used=9000, throttle=4)
    with Dashboard("run", "on_card.py:step", "--session", "s.gpuwatch", env=driver.env) as screen:
        screen.wait_for(lambda: list(Path().glob("host-*")))
        host = next(Path().glob("host-*")).name.removeprefix("host-")
        driver.set(procs=f"{host}:500,{os.getpid()}:700")
        screen.press("3")
        screen.see("● ours", "other")
        screen.wait_for(lambda: getattr(latest_point(), "foreign_gpu_processes", None))
        driver.set(mem_used=1000)
        screen.wait_for(lambda: latest_point().gpu_mem_mib == 1000)
        screen.wait_for(lambda: latest_point().joules_per_step)
        screen.press("q")
        assert screen.until_exit() == 0
    point = latest_point()
    assert (point.throttled, point.foreign_gpu_processes, point.peak_gpu_mem_mib) == (True, 1, 9000)
    assert point.joules_per_step == pytest.approx(200 / point.steps_per_s, rel=0.5)
    assert point.peak_memory_mib >= point.memory_mib > 0
    listed = recorded("s.gpuwatch", Second)[-1].gpus.gpus[0].processes
    assert {each.pid: each.ours for each in listed} == {int(host): True, os.getpid(): False}


def latest_point():
    changes = recorded("s.gpuwatch", SeriesChanged)
    return changes[-1].series.points[0] if changes and changes[-1].series.points else None
