"""The messages between the engine and a host: one JSON object a line, over a socket pair.

To a host                               From a host
  load       the workload and devices     loaded    the description, and facts about Python
  add        workers and parameters       refused   the load failed: cause, whether it is bad usage
  add_guest  a background job's worker    warning   for the user
  remove     a worker, after its step     done      the clean-up after `quit` is over
  interrupt  a worker that will not end
  make_way   for starved leavers        From a worker
  pause      on or off                    started, ended       its thread
  trace      a worker, to a file          placed               set-up is over, or the device is new
  quit                                    phase                it met a new phase name
                                          compiling, compiled  with the seconds that it took
To a rank, and its answer                 note, unit, predicted: see `Hooks`
  survey     sizes: those it refuses      traced               its dearest operators, or an error
  progress   progress: collectives begun  failed               its cause and traceback
  (unasked)  collectives: NCCL's share of the time
To any host, and its answers
  call       yielded, then returned or refused
From a host that was told to teach, for the template
  lesson, own_module, taught
"""

from __future__ import annotations

import contextlib
import json
import socket
import threading
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]
PACKET_BYTES = 1 << 18  # the longest message to or from a template


def encode(kind: str, **fields: Any) -> bytes:
    return json.dumps({"kind": kind, **fields}).encode() + b"\n"


class Channel:
    """The host's end."""

    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)
        self._lock = threading.Lock()

    def send(self, kind: str, **fields: Any) -> None:
        # If gpuwatch is gone, the reading side finds out and ends the host.
        with self._lock, contextlib.suppress(OSError):
            self._socket.sendall(encode(kind, **fields))

    def __iter__(self) -> Iterator[Message]:
        with contextlib.suppress(OSError):
            for line in self._socket.makefile("rb"):
                if line.endswith(b"\n"):
                    yield json.loads(line)
