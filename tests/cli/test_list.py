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
