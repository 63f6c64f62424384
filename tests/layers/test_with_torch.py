"""The layers are found, cut, split and timed rightly, with the real torch and transformers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = Path(__file__).with_name("checks.py")


@pytest.mark.slow
def test_every_check_passes():
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, CHECKS], env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert set(done.stdout.split()) == set(re.findall(r"def (check_\w+)", CHECKS.read_text()))
