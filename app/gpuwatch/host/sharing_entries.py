"""Puts one value's memory where other hosts can reach it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from gpuwatch.host import sharing_cuda
from gpuwatch.host.sharing_file import ShelfFile
from gpuwatch.host.sharing_memory import Block, Mover, room_taken
from gpuwatch.host.sharing_parcel import Layout, Parcel, unpack
from gpuwatch.host.sharing_tensors import repoint


@dataclass
class Entry:
    """What the file says of a value. With no memory in it, each host builds its own."""

    start: int = 0
    size: int = 0
    storages: list[Block | sharing_cuda.Loan] = field(default_factory=list)
    arrays: list[Block] = field(default_factory=list)
    layout: Layout = field(default_factory=dict)
    pickled: bytes | None = None
    lender: str | None = None  # a lock that is held for as long as the CUDA memory lasts

    @property
    def has_memory(self) -> bool:
        return bool(self.storages or self.arrays)


@dataclass
class Opened:
    """An entry's memory, as this host sees it."""

    entry: Entry
    mapped: memoryview
    storages: list[Any]

    def unpickle(self) -> object:
        arrays = [block.within(self.mapped) for block in self.entry.arrays]
        return unpack(self.entry.pickled or b"", self.storages, arrays)

    def trade(self, tensors: dict[str, Any]) -> bool:
        """Point a value that this host built at the shared memory, if it is laid out the same."""
        layout = Parcel(tensors).layout
        if layout != self.entry.layout:
            return False
        for way, (number, _) in layout.items():
            repoint(tensors[way], self.storages[number])
        return True


def open_entry(file: ShelfFile, entry: Entry) -> Opened:
    mapped = file.map(entry.start, entry.size)
    storages = [
        each.storage(mapped) if isinstance(each, Block) else each.storage()
        for each in entry.storages
    ]
    return Opened(entry, mapped, storages)


def room_needed(parcel: Parcel) -> int:
    sizes = [each.nbytes() for each in parcel.storages if not sharing_cuda.is_on_card(each)]
    return sum(map(room_taken, [*sizes, *(each.nbytes for each in parcel.arrays)]))


def move_in(file: ShelfFile, start: int, parcel: Parcel, tensors: dict[str, Any]) -> Opened:
    """Empties the parcel, and frees each private storage as soon as its copy is in the file."""
    entry = Entry(start, room_needed(parcel), layout=parcel.layout, pickled=parcel.pickled)
    opened, mover = Opened(entry, file.map(start, entry.size), []), Mover(file, start)
    views = defaultdict(list)
    for way, (number, _) in parcel.layout.items():
        views[number].append(tensors[way])
    for number in range(len(parcel.storages)):
        storage, parcel.storages[number] = parcel.storages[number], None
        if sharing_cuda.is_on_card(storage):
            entry.storages.append(sharing_cuda.lend(storage))
        else:
            entry.storages.append(block := mover.move_storage(storage))
            storage = block.storage(opened.mapped)
            for tensor in views[number]:
                repoint(tensor, storage)
        opened.storages.append(storage)
    entry.arrays = [mover.move(array) for array in parcel.arrays]
    parcel.arrays.clear()
    return opened
