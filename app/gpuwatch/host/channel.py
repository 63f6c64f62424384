"""The messages between the engine and a host: one JSON object a line, over a socket pair.

To a host                               From a host
  load       the workload and devices     loaded    the description, and facts about Python
  add        workers and parameters       refused   the load failed: cause, whether it is bad usage
  remove     a worker, after its step     started   a worker's thread exists
  interrupt  a worker that will not end   placed    set-up is over, or the device has changed
  make_way   for starved leavers          phase     a worker met a new phase name
  pause      on or off                    failed    a worker's cause and traceback
  quit                                    ended     a worker's thread is over
                                          done      the clean-up after `quit` is over
"""

from __future__ import annotations

import contextlib
import json
import socket
import threading
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]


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
