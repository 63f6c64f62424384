import contextlib
import sys
from pathlib import Path

import pytest

from gpuwatch.errors import UsageError
from gpuwatch.host.api import Worker
from gpuwatch.host.failures import cause_of, trace_of
from gpuwatch.host.loading import load_workload

DECORATED = "import gpuwatch\n@gpuwatch.workload\n"


@pytest.fixture(autouse=True)
def _imports_restored(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "argv", sys.argv.copy())
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def load(files, name="step"):
    """The workload in the first of the files."""
    write(files)
    return load_workload(str(Path(next(iter(files))).absolute()), name, is_file=True)


def first_step(workload, **params):
    with contextlib.ExitStack() as cleanup:
        return workload.set_up(Worker(_index=3), params, cleanup)()


def test_a_file_finds_its_neighbours_and_its_main_block_does_not_run():
    source = """
import pickle, sys, next_door
def step(): return next_door.N, sys.argv[1:], pickle.loads(pickle.dumps(step)) is step
if __name__ == "__main__": raise SystemExit
"""
    assert first_step(load({"a/net.py": source, "a/next_door.py": "N = 7"})) == (7, [], True)


@pytest.mark.parametrize("file", ["net.py", "__main__.py", "__init__.py"])
def test_a_file_in_a_package_imports_relatively_and_runs_once(file):
    source = "from ..parts import RUNS\nRUNS.append(1)\ndef step(): return RUNS"
    package = {"pack/__init__.py": "", "pack/parts.py": "RUNS = []"}
    if file != "__init__.py":
        package["pack/sub/__init__.py"] = f"from .{file[:-3]} import step"
    assert first_step(load({f"pack/sub/{file}": source, **package})) == [1]


@pytest.mark.parametrize("file", ["colorsys.py", "pack/colorsys.py", "json.py", "net.v2.py"])
def test_a_file_named_like_a_standard_module_does_not_replace_it(file, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    source = "import colorsys, json\ndef step(): return json.dumps(colorsys.rgb_to_hsv(1, 0, 0)[2])"
    assert first_step(load({file: source, "pack/__init__.py": ""})) == "1"


def test_a_module_is_found_in_the_current_folder_and_its_own_missing_import_is_named():
    write({"mine.py": "class Net:\n  def step(): return 5", "needy.py": "import not_installed"})
    assert first_step(load_workload("mine", "Net.step", is_file=False)) == 5
    with pytest.raises(UsageError, match="no module 'nowhere'"):
        load_workload("nowhere.net", "step", is_file=False)
    with pytest.raises(ModuleNotFoundError) as caught:
        load_workload("needy", "step", is_file=False)
    assert "No module named 'not_installed'. Install" in cause_of(caught.value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def steps(): pass", "Did you mean 'steps'"),
        ("step = 3", "not a function, but int"),
        ("def step(batch): pass", "must take no argument"),
        ("def step(): yield", "is a generator"),
        ("async def step(): pass", "is async"),
        ("async def step(): yield", "is async"),
        ("class A:\n  async def __call__(self): pass\nstep = A()", "is async"),
        ("class A:\n  def __call__(self): yield\nstep = A()", "is a generator"),
        (DECORATED + "async def step(worker): return print", "is async"),
        (DECORATED + "def step(worker): pass", "gave NoneType, not a step"),
        (DECORATED + "def step(worker): return lambda x: x", "must take no argument"),
        *(
            (f"{DECORATED}def step(w): w.items_per_step = {value}; return print", "from 0 up")
            for value in ("-1", "None", "'8'", "(8, 3)", "float('nan')")
        ),
    ],
)
def test_what_is_no_step_is_refused(source, message):
    with pytest.raises(UsageError, match=message):
        first_step(load({"net.py": source}))


@pytest.mark.parametrize(
    "arguments", ["worker, n=1", "worker, n=1, /", "*, worker, n=1", "n: int, worker: 'Worker'"]
)
def test_arguments_arrive_however_they_are_declared(arguments):
    source = f"{DECORATED}def step({arguments}): return lambda: (worker.index, n)"
    assert first_step(load({"net.py": source}), n=8) == (3, 8)


def test_a_path_arrives_as_one_with_its_home_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    source = f"{DECORATED}def step(file: 'Path'): return lambda: file"
    assert first_step(load({"net.py": source}), file="~/x") == Path("/home/me/x")


def test_a_yielded_step_is_cleaned_up_afterwards():
    source = "def step():\n  'Naps.\\n\\nLong.'\n  log = []\n  yield lambda: log\n  log += [1]"
    workload = load({"net.py": DECORATED + source})
    with contextlib.ExitStack() as cleanup:
        step = workload.set_up(Worker(), {}, cleanup)
        assert step() == []
    assert (step(), workload.description.summary) == ([1], "Naps.")


@pytest.mark.parametrize("file", ["net.py", "pack/net.py"])
def test_an_error_on_import_is_traced_from_the_users_file_on(file):
    with pytest.raises(ValueError, match="two") as caught:
        load({file: "raise ValueError('two\\n lines')", "pack/__init__.py": ""})
    error = caught.value.with_traceback(caught.tb.tb_next.tb_next)  # past this file's frames
    assert cause_of(error) == "ValueError: two lines"
    assert 'net.py", line 1' in trace_of(error).splitlines()[1]
