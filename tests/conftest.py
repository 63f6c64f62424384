import os
import signal

import pytest

from tests.support.nvml import StandInDriver


def pytest_configure():
    """A test run in the background would pass SIGINT on to its programs as ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """No test writes to the user's data folder, or to the checkout."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def built_driver(tmp_path_factory):
    return StandInDriver(tmp_path_factory.mktemp("driver"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a missing prerequisite is a failure. Only the tests that need a card may skip."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report
