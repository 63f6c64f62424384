"""The messages between the engine and its gateway to a cluster: pickled tuples, with a length.

To the gateway                             From the gateway
  connect  address, folder to ship           connected  facts about the cluster
  start    key, a `HostOrder`                refused    why not, with the remedy
  send     key, a message for that host      waiting    keys, what the cluster has no room for
  quit     key, seconds of grace             batch      node, its clock's offset, a `NodeBatch`
  kill     key                               lost       node or None, keys, the cause
  release  key, whose host has ended
  refresh  read every host's memory
  eager    sample waits more often, or not
"""

from __future__ import annotations

import pickle
import struct
from dataclasses import dataclass
from typing import Any

from gpuwatch.engine.request import Recipe

Frame = tuple[Any, ...]
_LENGTH = struct.Struct("!Q")


@dataclass(frozen=True, kw_only=True)
class HostOrder:
    recipe: Recipe  # a file's path counts from the shipped folder
    series: int
    cpus: float
    gpus: float
    rank: int | None = None
    world_size: int = 1


def pack(*frame: Any) -> bytes:
    data = pickle.dumps(frame)
    return _LENGTH.pack(len(data)) + data


class Unpacker:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Frame]:
        self._buffer += data
        frames = []
        while len(self._buffer) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(self._buffer)[0]
            if len(self._buffer) < end:
                break
            frames.append(pickle.loads(self._buffer[_LENGTH.size : end]))
            del self._buffer[:end]
        return frames
