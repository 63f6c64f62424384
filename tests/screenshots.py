"""`make screenshots`, or `make screenshots ARGS=gemma` for some."""

import contextlib
import math
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.report_picture import save_picture
from tests.support.dashboard import Dashboard, run_piped
from tests.support.nvml import StandInDriver
from tests.support.sessions import WORKLOADS

FOLDER = Path(__file__).parents[1] / "screenshots"


def save(screen, name, scale=1):
    # Stop between two frames, not inside one.
    while (drawn := len(screen.raw)) and (screen.wait(0.25) or len(screen.raw) != drawn):
        pass
    screen.save_png(FOLDER / f"{name}.png", scale)


def stay(screen, workers, seconds):
    screen.wait_for(lambda: re.search(rf"─ {workers} running ─", screen.text))
    screen.wait(seconds)


def gemma():
    with Dashboard("-m", "process") as screen:
        for last_keys in ("[[mm", ""):
            for workers in range(1, 5):
                stay(screen, workers, 10)
                screen.type("+" if workers < 4 else last_keys)
        save(screen, "live", scale=2)
        screen.type("2")
        save(screen, "scaling")
        screen.type("d")
        save(screen, "light")
        screen.type("d", "1")
        for size in ((80, 24), (200, 60), (120, 40)):
            screen.resize(*size)
            screen.wait(2)
            if size != (120, 40):
                save(screen, "live-{}x{}".format(*size))
        for key, title, name in (("?", "Help", "help"), ("o", "An Adam step", "workload")):
            screen.type(key)
            screen.see(title)
            save(screen, name)
            screen.type("escape")
            screen.wait(1)


def sweep():
    arguments = ("sweep", "gemma", "-m", "thread,process", "--session", "gemma.gpuwatch")
    with Dashboard(*arguments, rows=42) as screen:
        assert screen.until_exit(900) == 0
        save(screen, "sweep")
    assert run_piped("report", "gemma.gpuwatch", "-o", "report.html").returncode == 0
    save_picture(Path("report.html").absolute(), FOLDER / "report.png", size=(1120, 1500))
    with Dashboard("open", "gemma.gpuwatch") as screen:
        screen.see("Best")
        screen.type("p", "p", "right")
        screen.wait(2)
        save(screen, "replay")


def ranks():
    with Dashboard("run", "gpt2", "-m", "rank") as screen:
        stay(screen, 1, 12)
        screen.type("+")
        stay(screen, 2, 15)
        save(screen, "ranks")
        screen.type("t")
        screen.see("Dearest operators")
        save(screen, "trace")
        screen.type("escape")
        screen.wait(1)
        screen.type("l")
        screen.see("paused")
        screen.wait_for(lambda: "paused" not in screen.text)
        save(screen, "layers")


def monitor():
    driver = StandInDriver("driver")

    def set_readings(second):
        for card in range(8):
            busy = round(50 + 48 * math.sin(second / 5 + card))
            figures = {
                "util": busy, "sm": 0.7 * busy, "tensor": 0.3 * busy, "dram": 0.4 * busy,
                "power": 90_000 + 6000 * busy, "mem_used": 9000 * (card + 1),
                "throttle": 4 * (busy > 95), "procs": f"{os.getpid()}:{8000 * (card + 1)}:{busy}",
            }  # fmt: skip
            readings.update({f"gpu{card}.{name}": value for name, value in figures.items()})
        driver.update(readings)

    readings = {"gpus": 8, "gpm": 1}
    set_readings(0)
    with Dashboard("monitor", env=driver.env) as screen:
        for second in range(45):
            set_readings(second)
            screen.wait(1)
        save(screen, "stand-in-monitor")


def failure():
    shutil.copy(WORKLOADS / "steps.py", "steps.py")
    Path("serve.py").write_text(
        "import steps\n\n\ndef step():\n    if steps._told_to():\n"
        "        print('got a prompt of 4,211 tokens')\n"
        "        raise ValueError('the prompt is longer than the model takes')\n"
    )
    with Dashboard("run", "serve.py:step", "-w", "2", cols=100, rows=30) as screen:
        stay(screen, 2, 6)
        screen.type("+")
        stay(screen, 3, 6)
        Path("go").touch()
        screen.see("failed")
        screen.wait(3)
        save(screen, "failure")
        screen.type("5")
        save(screen, "log")


def stand_in():
    shutil.copy(WORKLOADS / "steps.py", "steps.py")
    driver = StandInDriver("driver")
    with Dashboard("run", "steps.py:nap", env=driver.env) as screen:
        for workers in (1, 2, 4, 8):
            driver.set(util=11 * workers, mem_used=3000 * workers, power=60_000 * workers)
            stay(screen, workers, 12)
            screen.type("]" if workers < 8 else "")
        save(screen, "stand-in-gpu")


SCENES = {
    "gemma": gemma,
    "sweep": sweep,
    "failure": failure,
    "ranks": ranks,
    "stand-in": stand_in,
    "monitor": monitor,
}

for scene in sys.argv[1:] or SCENES:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_DATA_HOME"] = folder
        SCENES[scene]()
