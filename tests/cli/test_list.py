import os
import subprocess
import sys
from pathlib import Path


def listed(*arguments, **environment):
    command = [sys.executable, "-m", "gpuwatch", "list", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    return (
        done.returncode,
        [" ".join(line.split()) for line in done.stdout.splitlines()],
        done.stderr,
    )


def test_the_built_in_workloads_are_described_without_torch(tmp_path):
    for library in ("torch", "transformers"):
        Path(f"{library}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    status, lines, _ = listed(PYTHONPATH=str(tmp_path))
    assert status == 0
    assert {"gemma", "matmul", "pyloop"} <= {line.partition(" ")[0] for line in lines}
    assert "Counts tokens." in lines
    assert any(line.startswith("batch=1 int") for line in lines)
    assert not Path("imported").exists()


def test_your_own_workload_is_described():
    Path("net.py").write_text(
        "import gpuwatch, typing\nprint('noise')\n@gpuwatch.workload(unit='images')\n"
        "def work(worker, size: int, kind: typing.Literal['a', 'b'] = 'a'):\n  '[/x] Sorts.'"
    )
    assert listed("net.py:work")[1][:4] == [
        "net.py:work [/x] Sorts.", "Counts images.", "size=(required) int", "kind=a a, b",
    ]  # fmt: skip


def test_a_file_that_does_not_load_gives_status_2_and_its_cause():
    Path("net.py").write_text("1 / 0")
    status, lines, errors = listed("net.py:work")
    assert (status, lines) == (2, [])
    assert "ZeroDivisionError" in errors
    assert "Traceback" not in errors


def test_the_built_in_ones_share_a_host_and_a_plug_in_that_crashes_spoils_nothing(tmp_path):
    Path("sitecustomize.py").write_text(
        "import sys\nif 'bootstrap' in sys.orig_argv[2]: open('hosts', 'a').write('x')"
    )
    Path("fine.py").write_text("def step(): 'Does well.'")
    Path("crash.py").write_text("import os; os._exit(3)")
    Path("extra-1.dist-info").mkdir()
    Path("extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1")
    Path("extra-1.dist-info/entry_points.txt").write_text(
        "[gpuwatch.workloads]\nfine = fine:step\ncrash = crash:step"
    )
    status, lines, _ = listed(PYTHONPATH=str(tmp_path))
    assert (status, Path("hosts").read_text()) == (0, "x" * 3)
    assert "fine Does well." in lines
    assert "crash crash could not be loaded. The process exited with status 3." in lines
    assert "Counts iterations." in lines
