"""The process that imports a workload's libraries once, and that its hosts are forked from.

    keeper      adopts the hosts and reports their ends, so that they can outlive the template
      template  takes one order at a time, and runs none of the workload's code
      hosts

To the template                                 To the engine, from any of them
  lesson      a library, and its environment      ready   the template awaits an order
  own_module  where the workload found one        forked  a host awaits its descriptors
  taught      there will be no more of those      unsafe  why there can be no forks
  fork        a mark, and the host's socket       exited  a child of the keeper, with its status
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import json
import os
import socket
import sys
import time
from collections.abc import Mapping
from typing import NoReturn

from gpuwatch.host.channel import PACKET_BYTES, encode
from gpuwatch.host.devices import loaded_torch
from gpuwatch.host.fork_safety import open_descriptors, why_unsafe
from gpuwatch.host.lessons import place_in
from gpuwatch.host.reaper import MARK_VARIABLE

_PR_SET_CHILD_SUBREAPER = 36
_MAX_HANDED_FDS = 16
_POLL_S = 0.001
_PATH_AT_START = tuple(f"{folder}{os.sep}" for folder in sys.path)
# With this, torch.cuda.is_available() asks NVML and leaves the driver alone.
_WHILE_IMPORTING = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def serve_as_template(link_fd: int) -> int:
    """Returns only in a forked host, with the descriptor of its channel."""
    link = socket.socket(fileno=link_fd)
    libc = ctypes.CDLL(None)
    if libc.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        os._exit(1)
    if os.fork():
        _keep(link)
    libc.getenv.restype = ctypes.c_void_p
    mark_address = libc.getenv(MARK_VARIABLE.encode())
    own_fds = set(open_descriptors())
    own_modules: dict[str, str] = {}
    _tell(link, "ready", pid=os.getpid())
    while True:
        packet, fds, _, _ = socket.recv_fds(link, PACKET_BYTES, 1)
        if not packet:
            os._exit(0)
        order = json.loads(packet)
        if order["kind"] == "fork":
            _require_safety(link, own_fds | set(fds), "an imported library")
            if _fork_an_orphan():
                return _become_a_host(link, fds[0], order["mark"], mark_address)
            os.close(fds[0])
            continue
        if order["kind"] == "taught":
            gc.collect()  # or each host would soon do it, and so copy most of the shared pages
        elif order["kind"] == "own_module":
            own_modules[order["module"]] = order["place"]
        elif order["module"] not in sys.modules:
            _import(order["module"], _WHILE_IMPORTING | order["variables"])
            _require_safety(link, own_fds, f"importing '{order['module']}'")
        _require_same_modules(link, own_modules)
        _tell(link, "ready", pid=os.getpid())


def _tell(link: socket.socket, kind: str, **fields: object) -> None:
    with contextlib.suppress(OSError):  # gpuwatch is gone, which the next read shows
        link.send(encode(kind, **fields))


def _keep(link: socket.socket) -> NoReturn:
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.wait()
            _tell(link, "exited", pid=pid, status=os.waitstatus_to_exitcode(status))
    os._exit(0)


def _require_safety(link: socket.socket, own_fds: set[int], culprit: str) -> None:
    if deed := why_unsafe(own_fds):
        _tell(link, "unsafe", why=f"{culprit} {deed}, which makes a fork unsafe")
        os._exit(0)


def _require_same_modules(link: socket.socket, own_modules: Mapping[str, str]) -> None:
    """A workload may put its own copy of a library ahead of the installed one."""
    for name, place in own_modules.items():
        ours = place_in(getattr(sys.modules.get(name), "__spec__", None))
        # Elsewhere it is one that a library wrote to a temporary folder, as some torches do.
        if ours and ours != place and ours.startswith(_PATH_AT_START):
            _tell(link, "unsafe", why=f"a library would import the installed '{name}', not {place}")
            os._exit(0)


def _import(module: str, variables: Mapping[str, str | None]) -> None:
    before = {name: os.environ.get(name) for name in variables}
    _set_variables(variables)
    with contextlib.suppress(BaseException):  # a host will meet the error itself, and report it
        importlib.import_module(module)
    # Each host runs the code that set them, and must find them as a spawned one does.
    _set_variables({k: was for k, was in before.items() if os.environ.get(k) == variables[k]})


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _fork_an_orphan() -> bool:
    """True in the new process, once the keeper has adopted it."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if go_between := os.fork():
        if os.waitpid(go_between, 0)[1]:
            os._exit(1)
        return False
    go_between = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == go_between:
        time.sleep(_POLL_S)
    return True


def _become_a_host(link: socket.socket, socket_fd: int, mark: str, mark_address: int) -> int:
    os.setsid()
    # The reaper reads the block that the template was started with, which setenv leaves alone.
    room = len(ctypes.string_at(mark_address))
    ctypes.memmove(mark_address, mark.encode().ljust(room), room)
    os.environ[MARK_VARIABLE] = mark
    _seed_afresh()
    first_fd = max(open_descriptors()) + 1 + _MAX_HANDED_FDS  # past where they will arrive
    with link:
        _tell(link, "forked", pid=os.getpid(), first_fd=first_fd)
    with socket.socket(fileno=socket_fd) as own:
        fds = socket.recv_fds(own, 1, _MAX_HANDED_FDS)[1]
    if not fds:  # it is no longer wanted
        os._exit(0)
    output_fd, *others = fds
    for target, fd in [(1, output_fd), (2, output_fd), *enumerate(others, first_fd)]:
        os.dup2(fd, target)
    for fd in fds:
        os.close(fd)
    return first_fd


def _seed_afresh() -> None:
    """Spawned hosts draw different numbers. `random` sees to that by itself."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if generator := getattr(loaded_torch(), "default_generator", None):
        generator.seed()
