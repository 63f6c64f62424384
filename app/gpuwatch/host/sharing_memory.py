"""Moves blocks of RAM into the shared file, and makes storages of them."""

from __future__ import annotations

import ctypes
import errno
import mmap
from typing import Any, NamedTuple

from gpuwatch.figures import memory
from gpuwatch.host.devices import import_torch
from gpuwatch.host.free_ram import free_ram_bytes
from gpuwatch.host.sharing_file import ShelfFile, round_up

_MIB = 1 << 20
_BATCH_BYTES = 32 * _MIB
_SPARE_BYTES = 64 * _MIB
_ALIGNMENT = 64  # torch's own, which its vector kernels are fastest with


class Block(NamedTuple):
    offset: int  # from the start of its entry
    size: int

    def within(self, mapped: memoryview) -> memoryview:
        view = mapped[self.offset : self.offset + self.size]
        # A page that no process has read would be in no process's memory figure.
        view[:: mmap.PAGESIZE].tobytes()
        return view

    def storage(self, mapped: memoryview) -> Any:
        torch = import_torch("--share-weights")
        if not self.size:
            return torch.UntypedStorage(0, device="cpu")
        storage = torch.frombuffer(self.within(mapped), dtype=torch.uint8).untyped_storage()
        # Counters and statistics get resized and written to, and save nothing by being mapped.
        return storage.clone() if self.size < mmap.PAGESIZE else storage


def room_taken(size: int) -> int:
    return round_up(size, _ALIGNMENT)


class Mover:
    """Copies block by block, so that a model that fits only once can be shared all the same."""

    def __init__(self, file: ShelfFile, start: int) -> None:
        self._file = file
        self._start = start
        self._used = 0
        self._checked_until = 0

    def move_storage(self, storage: Any) -> Block:
        data = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())
        return self.move(memoryview(data))

    def move(self, data: memoryview) -> Block:
        block = Block(self._used, data.nbytes)
        self._used += room_taken(block.size)
        if self._used > self._checked_until:
            give_back_memory()
            batch = max(block.size, _BATCH_BYTES)
            _require_room(batch + _SPARE_BYTES)
            self._checked_until = block.offset + batch
        if block.size:
            self._file.write(self._start + block.offset, data)
        return block


def give_back_memory() -> None:
    """glibc keeps what was freed in the middle of its heaps."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _require_room(needed_bytes: int) -> None:
    free_bytes = free_ram_bytes()
    if free_bytes is not None and free_bytes < needed_bytes:
        needed, free = memory(needed_bytes / _MIB), memory(free_bytes / _MIB)
        raise OSError(errno.ENOMEM, f"moving it needs {needed} of RAM, and {free} is free")
