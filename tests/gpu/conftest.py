"""These tests need a card, and nothing installed: no entry point and no dashboard library."""

import subprocess
import sys

import pytest

_PROBE = """
import sys, torch
if not torch.cuda.is_available():
    sys.exit(f"PyTorch {torch.__version__} finds no CUDA device")
print(torch.cuda.get_device_properties(0).uuid)
"""


@pytest.fixture(scope="session", autouse=True)
def card():
    """The UUID of cuda:0, from a subprocess so that pytest holds no context on the card."""
    done = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    if done.returncode:
        pytest.skip("Needs an NVIDIA card: " + done.stderr.strip().rpartition("\n")[2])
    return f"GPU-{done.stdout.split()[-1]}"
