"""Runs a file of checks in one process for each rank, so that each imports torch once."""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpuwatch.host.api import Worker
from gpuwatch.host.devices import Placement
from gpuwatch.host.group import Membership, join_group
from tests.support.sessions import eventually


def _checks_in(module):
    source = Path(__file__).with_name(f"{module}.py").read_text()
    return re.findall(r"^def (check_\w+)", source, re.MULTILINE)


def run_checks(module, folder, *, ranks=None, device="cpu"):
    """All must pass on every rank. A failure ends a group at once, since the peers would wait."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    if device == "cpu":
        env["CUDA_VISIBLE_DEVICES"] = ""
    homes = [folder / f"rank-{rank}" for rank in range(ranks or 1)]
    processes = []
    with tempfile.TemporaryFile() as store:
        try:
            for rank, home in enumerate(homes):
                home.mkdir()
                task = json.dumps([module, device, ranks and [rank, ranks, store.fileno()]])
                with (home / "log").open("w") as log:
                    command = [sys.executable, "-m", __name__, task]
                    options = {"env": env, "cwd": home, "pass_fds": [store.fileno()]}
                    processes.append(subprocess.Popen(command, stderr=log, **options))
            eventually(
                lambda: [each.poll() for each in processes],
                lambda codes: any(codes) or None not in codes,
                timeout_s=220,
            )
        finally:
            for each in processes:
                each.kill()
                each.wait()
    checks = _checks_in(module)
    failed = [each for each in checks if not all((home / each).exists() for home in homes)]
    assert checks
    assert not failed, "\n".join([*failed, *((home / "log").read_text() for home in homes)])


def _check_here(module, device, place):
    member = place and Membership(*place)
    device = join_group(member, [device]) if member else device
    checks = importlib.import_module(f"tests.ranks.{module}")
    rank, size = (member.rank, member.size) if member else (0, 1)

    def new_worker(**options):
        return Worker(_placement=Placement(device), _rank=rank, _world_size=size, **options)

    def run(check):
        if device != "cpu":
            sys.modules["torch"].cuda.set_device(device)
        getattr(checks, check)(new_worker)

    with ThreadPoolExecutor(1) as thread:  # as in a host, where a worker is not the main thread
        for check in _checks_in(module):
            if error := thread.submit(run, check).exception():
                print(f"{check}, on rank {rank}:", file=sys.stderr)
                traceback.print_exception(error)
                if member:
                    os._exit(1)
            else:
                Path(check).touch()
    if member:
        sys.modules["torch"].distributed.barrier()
    os._exit(0)


if __name__ == "__main__":
    _check_here(*json.loads(sys.argv[1]))
