"""With a driver call hung: how soon the screen says so, and how soon `q` exits."""

import random
import subprocess
import sys
import time

from tests.bench.report import row, spread
from tests.support.dashboard import Dashboard
from tests.support.nvml import StandInDriver

ROUNDS = 3
COMMANDS = {"monitor": ["monitor"], "run": ["run", "pyloop"]}
POLLING = """
import time
from gpuwatch.sensors.gpus import GpuPoller
poller = GpuPoller()
poller.start()
time.sleep(2)
before = time.process_time()
time.sleep(10)
print(10 * (time.process_time() - before))
"""


def once(driver, command, hang):
    driver.reset()
    with Dashboard(*command, env=driver.env) as screen:
        screen.see("Stand-in GPU")
        screen.wait(2 + random.random())
        stale_s = None
        if hang:
            driver.update({"delay.*": 10**9})
            stale_s = screen.until_text("stale")
        pressed = time.monotonic()
        screen.press("q")
        assert screen.until_exit() == 0
        return stale_s, time.monotonic() - pressed


def main():
    driver = StandInDriver("driver")
    for name, command in COMMANDS.items():
        healthy_s = [once(driver, command, hang=False)[1] for _ in range(ROUNDS)]
        stale_s, exit_s = zip(
            *(once(driver, command, hang=True) for _ in range(ROUNDS)), strict=True
        )
        row(f"{name}: hung call to `stale`, s", spread(stale_s, 2), "within 5", max(stale_s) <= 5)
        row(f"{name}: q to exit, call hung, s", spread(exit_s, 2), "within 1", max(exit_s) <= 1)
        row(f"{name}: q to exit, driver healthy, s", spread(healthy_s, 2))
    driver.reset()
    driver.set(gpus=8, gpm=1, procs="1:100:5")
    polled = subprocess.check_output([sys.executable, "-c", POLLING], env=driver.env)
    row("polling 8 stand-in cards, % of a core", f"{float(polled):.2f}")
