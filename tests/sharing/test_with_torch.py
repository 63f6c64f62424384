"""Each file of checks runs in one interpreter, since importing torch is slow."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["checks_of_weights.py", "checks_of_traces.py"])
def test_the_checks_pass(name):
    file = Path(__file__).with_name(name)
    checks = re.findall(r"^def (check_\w+)", file.read_text(), re.MULTILINE)
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, file, "failures.json", *checks], env=env, check=True)
    failures = json.loads(Path("failures.json").read_text())
    assert list(failures) == checks != []
    if any(failures.values()):
        pytest.fail("\n".join(filter(None, failures.values())), pytrace=False)
