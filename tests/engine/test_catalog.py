from pathlib import Path

import pytest

from gpuwatch.engine.catalog import Target, find_workload
from gpuwatch.errors import UsageError


def test_names_and_modules():
    assert find_workload("gemma") == Target("gemma", "gpuwatch_workloads.gemma", "gemma")
    assert find_workload("not.here:Net.step") == Target("not.here:Net.step", "not.here", "Net.step")


@pytest.mark.parametrize("typed", ["a:b é/net.py", "./a:b é/net.py", "~/a:b é/net.py"])
def test_a_file_is_found_and_not_run(typed, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (path := tmp_path / "a:b é/net.py").parent.mkdir()
    path.write_text("raise SystemExit")
    assert find_workload(f"{typed}:step") == Target(f"{typed}:step", str(path), "step", True)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("gema", "Did you mean 'gemma'"),
        ("", "The workloads are: adam, bloom"),
        ("pkg.mod", "package.module:NAME"),
        ("netwrok.py:step", "Did you mean 'network.py'"),
        ("missing/x.py:step", "There is no file"),
        ("~nobody-here/x.py:step", "Check the path"),
        ("a\0.py:step", "Check the path"),
        pytest.param("x" * 5000 + ".py:step", "Check the path", id="too long"),
    ],
)
def test_a_mistyped_name_gets_the_nearest(label, message):
    Path("network.py").touch()
    with pytest.raises(UsageError, match=message):
        find_workload(label)
