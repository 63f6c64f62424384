"""Takes a value apart into its large blocks of memory and a pickle of the rest, and back."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Sequence
from typing import Any

from gpuwatch.host.devices import loaded_torch
from gpuwatch.host.sharing_tensors import shape_of

Layout = dict[str, tuple[int, tuple[object, ...]]]  # the way to a tensor: its storage and shape


class Parcel:
    """The storages of `tensors`, and after `pack` all else that the value is made of."""

    def __init__(self, tensors: dict[str, Any]) -> None:
        self.storages: list[Any] = []
        self.arrays: list[memoryview] = []
        self.pickled: bytes | None = None
        self._numbers: dict[int, int] = {}
        self.layout: Layout = {
            way: (self.number(tensor.untyped_storage()), shape_of(tensor))
            for way, tensor in tensors.items()
        }

    def number(self, storage: Any) -> int:
        if storage._cdata not in self._numbers:
            self._numbers[storage._cdata] = len(self.storages)
            self.storages.append(storage)
        return self._numbers[storage._cdata]

    def pack(self, value: object) -> None:
        """Raises whatever pickle does, and is then as it was before."""
        count, file = len(self.storages), io.BytesIO()
        try:
            _Packer(file, self).dump(value)
        except Exception:
            del self.storages[count:], self.arrays[:]
            raise
        self.pickled = file.getvalue()


class _Packer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, parcel: Parcel) -> None:
        super().__init__(file, 5, buffer_callback=lambda array: parcel.arrays.append(array.raw()))
        self._parcel = parcel
        self._torch = loaded_torch()
        self._numpy = sys.modules.get("numpy")

    def persistent_id(self, item: Any) -> tuple[int, Any] | None:
        if not (self._torch and self._torch.is_storage(item)):
            return None
        storage = getattr(item, "_untyped_storage", item)
        kind = storage.device.type
        if kind != "cuda" and (kind != "cpu" or self._is_pinned(storage)):
            raise pickle.PicklingError("only unpinned CPU memory and CUDA memory can be shared")
        return self._parcel.number(storage), getattr(item, "dtype", self._torch.uint8)

    def _is_pinned(self, storage: Any) -> bool:
        torch: Any = self._torch
        return bool(torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).is_pinned())

    def reducer_override(self, item: Any) -> Any:
        if self._torch and (loss := _lost_in_pickling(self._torch, item)):
            raise pickle.PicklingError(f"pickling would drop {loss}")
        if self._numpy and type(item) is type(getattr(item, "base", 0)) is self._numpy.ndarray:
            return _as_view(item)
        return NotImplemented


def _lost_in_pickling(torch: Any, item: Any) -> str | None:
    """torch drops these without an error, and the copies would then do other work."""
    if isinstance(item, torch.nn.Module) and vars(item).get("_compiled_call_impl"):
        return "a module's compiled code"
    if not isinstance(item, torch.Tensor):
        return None
    if not item.is_leaf or item.grad is not None:
        return "a tensor's gradient"
    return "a tensor's hooks" if item._backward_hooks or item._post_accumulate_grad_hooks else None


def _as_view(array: Any) -> Any:
    """numpy would pickle a view as an array of its own."""
    base = array.base
    if base.dtype.hasobject or not base.flags.forc or not array.size:
        return NotImplemented
    offset = array.ctypes.data - base.ctypes.data
    return type(array), (array.shape, array.dtype, base, offset, array.strides)


def unpack(pickled: bytes, storages: Sequence[Any], arrays: Sequence[memoryview]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, saved: tuple[int, Any]) -> Any:
            torch: Any = loaded_torch()
            storage, dtype = storages[saved[0]], saved[1]
            return torch.storage.TypedStorage(wrap_storage=storage, dtype=dtype, _internal=True)

    return Unpacker(io.BytesIO(pickled), buffers=arrays).load()
