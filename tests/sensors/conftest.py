import time

import pytest


@pytest.fixture
def eventually():
    """Polls `probe` until its result is true, or passes `check`, and returns that result."""

    def wait(probe, check=bool, timeout_s=30):
        deadline = time.monotonic() + timeout_s
        while not check(result := probe()):
            assert time.monotonic() < deadline, f"gave up waiting; the last result was {result}"
            time.sleep(0.01)
        return result

    return wait


@pytest.fixture
def tree(tmp_path):
    """Writes files into a folder that stands for "/", and returns that folder."""

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        return tmp_path

    return write
