"""Runs the checks in checks_*.py, which need the real torch, in one process to import it once."""

import importlib
import json
import os
import re
import subprocess
import sys
import time
import traceback
from pathlib import Path


def named_in(*modules):
    """Each check as `module.function`, found without importing anything."""
    return [
        f"{module}.{name}"
        for module in modules
        for name in re.findall(
            r"^def check_(\w+)", Path(__file__).with_name(f"checks_{module}.py").read_text(), re.M
        )
    ]


def python(*arguments, cwd=None, on_card=False):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    if not on_card:
        env["CUDA_VISIBLE_DEVICES"] = ""
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=env, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def require(check, batch, tmp_path_factory, *, on_card=False):
    """Fail if the check does. Its batch runs once, however many processes pytest has."""
    import filelock
    import pytest

    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / batch[0]
    folder.mkdir(exist_ok=True)
    report = folder / "failures.json"
    with filelock.FileLock(folder / "lock"):
        if not report.exists():
            report.write_text(json.dumps(dict.fromkeys(batch, "The checks' process died.")))
            python(__file__, report, *batch, cwd=folder, on_card=on_card)
    if failure := json.loads(report.read_text())[check]:
        pytest.fail(failure, pytrace=False)


def _failure_of(check):
    module, _, name = check.partition(".")
    began = time.process_time()
    try:
        getattr(importlib.import_module(f"tests.built_ins.checks_{module}"), f"check_{name}")()
    except BaseException:
        return traceback.format_exc()
    finally:
        print(f"{check}: {time.process_time() - began:.1f} CPU seconds")
    return None


if __name__ == "__main__":
    from tests.built_ins import mock_hub

    mock_hub.start()
    import torch

    torch.set_num_threads(1)
    Path(sys.argv[1]).write_text(json.dumps({name: _failure_of(name) for name in sys.argv[2:]}))
