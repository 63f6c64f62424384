import importlib.util
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest


class TwoNodes:
    def __init__(self, folder):
        script = Path(__file__).with_name("two_nodes.py")
        self._process = subprocess.Popen(
            [sys.executable, script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
        )
        said = next(line for line in self._process.stdout if line.startswith("address "))
        self.address = said.split()[1]

    def lose_second_node(self):
        print(file=self._process.stdin, flush=True)

    def close(self):
        self._process.stdin.close()
        self._process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs the ray extra")
    from tests.cluster.two_nodes import is_sealed

    if not is_sealed():
        pytest.skip("a test cluster starts only in a network namespace: make test-cluster")
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    nodes = TwoNodes(tmp_path_factory.mktemp("nodes"))
    yield nodes
    nodes.close()
