"""`--share-weights`: the first host of a series to ask for a value builds it for all of them."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

from gpuwatch.host import sharing_cuda
from gpuwatch.host.api import Shelf
from gpuwatch.host.failures import cause_of
from gpuwatch.host.sharing_entries import Entry, Opened, move_in, open_entry, room_needed
from gpuwatch.host.sharing_file import ShelfFile
from gpuwatch.host.sharing_memory import give_back_memory
from gpuwatch.host.sharing_names import Names
from gpuwatch.host.sharing_parcel import Parcel
from gpuwatch.host.sharing_tensors import find_tensors

_Built = TypeVar("_Built")


class SharedShelf(Shelf):
    def __init__(self, fd: int, warn: Callable[[str], None]) -> None:
        super().__init__()
        os.set_inheritable(fd, False)
        self._file = ShelfFile(fd)
        self._warn = warn
        self._names = Names()
        self._life = os.urandom(16).hex()
        self._opened: list[Opened] = []

    def get(self, key: Hashable, builder: Callable[[], _Built]) -> _Built:
        return super().get(key, lambda: cast(_Built, self._fetch(self._names.of(key), builder)))

    def _fetch(self, name: str, builder: Callable[[], object]) -> object:
        with self._file.locked(name):
            entry = self._file.look_up(name)
            if entry is None or not self._lives(entry.lender):
                value = self._publish(name, builder())
                gc.collect()  # the original, with its arrays, may be part of a cycle
                give_back_memory()
                return value
            if entry.has_memory:
                return self._borrow(entry, builder)
        return builder()

    def _lives(self, lender: str | None) -> bool:
        return lender is None or lender == self._life or self._file.is_held_elsewhere(lender)

    def _publish(self, name: str, value: object) -> object:
        tensors = find_tensors(value)
        fresh = self._not_yet_shared(tensors)
        parcel, why_not = Parcel(fresh), None
        # A copy of something that wraps an earlier value would no longer wrap that very value.
        if len(fresh) == len(tensors):
            try:
                parcel.pack(value)
            except Exception as error:
                why_not = cause_of(error)
        try:
            with self._file.extended(room_needed(parcel)) as start:
                opened = move_in(self._file, start, parcel, fresh)
                entry = opened.entry
                if entry.pickled and entry.has_memory:
                    try:
                        value = opened.unpickle()
                    except Exception as error:
                        entry.pickled, why_not = None, cause_of(error)
                if any(isinstance(each, sharing_cuda.Loan) for each in entry.storages):
                    self._file.take_lock(self._life)
                    entry.lender = self._life
                self._file.commit(name, entry)
        except (OSError, RuntimeError) as error:
            with contextlib.suppress(OSError), self._file.extended(0):
                self._file.commit(name, Entry())
            self._warn_not_shared(value, getattr(error, "strerror", None) or cause_of(error))
            return value
        if why_not and entry.layout:
            self._warn(
                f"{_label(value)} cannot be pickled ({why_not}). Each process builds it first, "
                "and then trades its tensors for the shared ones."
            )
        elif not self._opened and (why_not or not entry.has_memory):
            # After the weights, this would be a lock or a tokenizer, which nobody expects to share.
            self._warn_not_shared(value, why_not or "it holds no tensor or array in RAM or CUDA")
        self._keep(opened, value)
        return value

    def _borrow(self, entry: Entry, builder: Callable[[], object]) -> object:
        try:
            opened = open_entry(self._file, entry)
        except (OSError, RuntimeError) as error:
            value = builder()
            self._warn_not_shared(value, cause_of(error))
            return value
        if entry.pickled:
            with contextlib.suppress(Exception):  # its class may exist only once the builder ran
                return self._keep(opened, opened.unpickle())
        value = builder()
        if not opened.trade(self._not_yet_shared(find_tensors(value))):
            self._warn_not_shared(value, "its tensors differ from one process to the next")
            return value
        give_back_memory()
        return self._keep(opened, value)

    def _keep(self, opened: Opened, value: object) -> object:
        if opened.entry.has_memory:
            self._opened.append(opened)
        if lender := opened.entry.lender:
            tensors = find_tensors(value).values()
            lent = [each for each in tensors if sharing_cuda.is_on_card(each.untyped_storage())]
            sharing_cuda.watch(lent, lambda: self._lives(lender), self._warn)
        return value

    def _not_yet_shared(self, tensors: dict[str, Any]) -> dict[str, Any]:
        shared = {storage._cdata for opened in self._opened for storage in opened.storages}
        return {way: t for way, t in tensors.items() if t.untyped_storage()._cdata not in shared}

    def _warn_not_shared(self, value: object, cause: str) -> None:
        self._warn(f"{_label(value)} cannot be shared ({cause}). Each process has its own copy.")


def _label(value: object) -> str:
    return f"The {type(value).__name__} from worker.shared"
