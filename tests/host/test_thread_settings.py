"""With the real torch, whose settings do not pass to new threads by themselves."""

import os
from pathlib import Path

import pytest

from tests.support.sessions import Running

# More than the cores, so that it is no library's default.
INTRA_OP = (os.cpu_count() or 1) + 1

SOURCE = """
import pathlib, time
import gpuwatch
{at_import}

@gpuwatch.workload
def settings(worker):
    import torch

    def step():
        seen = f"{{torch.get_num_threads()}} {{torch.is_grad_enabled()}}"
        pathlib.Path(f"seen {{worker.index}} {{seen}}").touch()
        time.sleep(0.01)

    return step
"""


@pytest.mark.parametrize(
    ("at_import", "grad", "workers"),
    [("import torch; torch.set_grad_enabled(False)", False, 3), ("", True, 1)],
    ids=["imported by the file", "imported by a lone worker"],
)
def test_intra_op_and_the_files_grad_mode_hold_in_every_worker(at_import, grad, workers):
    Path("own.py").write_text(SOURCE.format(at_import=at_import))
    with Running("own.py:settings", workers, device="cpu", intra_op=INTRA_OP) as run:
        run.until_states(*["running"] * workers)
    seen = {path.name for path in Path().glob("seen *")}
    assert seen == {f"seen {index} {INTRA_OP} {grad}" for index in range(workers)}
