"""The package as pip installs it, used from outside the checkout."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parents[2]


def test_the_installed_command_works(tmp_path):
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
    Path("where.py").write_text("import gpuwatch\ndef step(): raise OSError(gpuwatch.__file__)\n")

    done = subprocess.run([command, "sweep", "where.py:step", "-w1", "--json"], capture_output=True)
    assert str(site_packages) in json.loads(done.stdout)["series"][0]["points"][0]["error"]
    with Terminal([command, "run", "pyloop"]) as screen:
        assert screen.until_text("1 running", 90) is not None, screen.text
        screen.press("q")
        assert screen.until_exit() == 0
