"""The package as pip installs it, used from outside the checkout."""

import json
import re
import shlex
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.dashboard import read_csv
from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def command(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/gpuwatch"
    pip = [sys.executable, "-m", "pip"]
    build = [*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, CHECKOUT]
    subprocess.run(build, check=True)
    (wheel,) = tmp_path.glob("gpuwatch-*.whl")
    subprocess.run([*pip, "--python", python, "install", "--no-deps", wheel], check=True)
    # Borrow the libraries. A path file does not bring in this environment's editable install.
    (site_packages,) = tmp_path.glob("env/lib/*/site-packages")
    (site_packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return command


@pytest.mark.slow
def test_the_installed_command_works(command):
    Path("where.py").write_text("import gpuwatch\ndef step(): raise OSError(gpuwatch.__file__)\n")

    done = subprocess.run([command, "sweep", "where.py:step", "-w1", "--json"], capture_output=True)
    assert str(command.parents[1]) in json.loads(done.stdout)["series"][0]["points"][0]["error"]
    with Terminal([command, "run", "pyloop"]) as screen:
        assert screen.until_text("1 running", 90) is not None, screen.text
        screen.press("q")
        assert screen.until_exit() == 0


@pytest.mark.slow
def test_the_readmes_main_job_runs_from_the_wheel(command):
    """With `hf`'s own model in place of the Hub's, and short visits."""
    job = re.search(
        r"```sh\n(gpuwatch sweep hf .*?)```", (CHECKOUT / "README.md").read_text(), re.S
    )
    sweep, *others = (
        shlex.split(line, comments=True)[1:] for line in job[1].replace("\\\n", "").splitlines()
    )
    at = next(at for at, word in enumerate(sweep) if word.startswith("model="))
    sweep[at] = "seq_len=4"
    sweep += ["-w", "1,2", "--seconds", "0.5", "--repeats", "1", "--max-p99", "60s"]

    printed = [
        subprocess.run([command, *each], capture_output=True, text=True, check=True).stdout
        for each in (sweep, *others)
    ]

    answer = re.search(r"Best with p99 within 60.0 s: \d process\w*", printed[0])[0]
    assert answer in Path("report.html").read_text()
    assert answer in printed[-1]
    points = [(row["mode"], row["workers"]) for row in read_csv("points.csv")]
    assert points == [(mode, count) for mode in ("thread", "process") for count in "12"]
