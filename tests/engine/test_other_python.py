"""`--python`: workers on an interpreter that has neither gpuwatch nor its libraries."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import gpuwatch
from gpuwatch.records.events import Logged
from tests.support.sessions import recorded

FREE_THREADED = Path(__file__).parents[2] / ".tools/python-3.14t/bin/python"
QUICK = {"seconds": 0.3, "repeats": 1}

# A module that does not declare itself safe without the GIL.
EXTENSION = """
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "old_extension"};
PyMODINIT_FUNC PyInit_old_extension(void) { return PyModule_Create(&definition); }
"""


@pytest.fixture
def free_threaded():
    if not FREE_THREADED.exists():
        pytest.skip("needs a free-threaded Python: make free-threaded-python")
    return FREE_THREADED


@pytest.fixture
def bare_python(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    return tmp_path / "bare/bin/python"


def test_pyloop_runs_with_the_gil_off_beside_this_python(free_threaded):
    result = gpuwatch.sweep(
        "pyloop", workers=[1, 2], python=[sys.executable, free_threaded], **QUICK
    )

    ours, theirs = result.series
    assert ours.gil is True
    assert theirs.gil is False
    assert theirs.python.startswith("3.14")
    assert all(point.items_per_s > 0 for point in theirs.points)


def test_the_import_that_turns_the_gil_back_on_is_named(free_threaded):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    (headers,) = (free_threaded.parents[1] / "include").glob("python3.14t")
    Path("old.c").write_text(EXTENSION)
    build = ["cc", "-shared", "-fPIC", f"-I{headers}", "-o", "old_extension.so", "old.c"]
    subprocess.run(build, check=True)
    Path("mine.py").write_text("import old_extension\nimport colorsys\ndef step(): pass\n")

    result = gpuwatch.sweep("mine.py:step", workers=1, python=free_threaded, **QUICK)

    assert result.series[0].gil is True
    (warning,) = (each.text for each in recorded(result.session, Logged) if each.level == "warning")
    assert "'old_extension' turned the GIL back on" in warning


def test_our_libraries_do_not_leak_to_it_and_a_missing_one_is_named(bare_python):
    Path("mine.py").write_text("import gpuwatch\nimport psutil\ndef step(): pass\n")

    result = gpuwatch.sweep(
        "mine.py:step", workers=1, python=[bare_python, sys.executable], **QUICK
    )

    (missing,), (present,) = (series.points for series in result.series)
    assert "No module named 'psutil'" in missing.error
    assert str(bare_python) in missing.error
    assert present.steps > 0
