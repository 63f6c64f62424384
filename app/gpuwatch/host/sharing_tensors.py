"""Finds the tensors inside any value, and points them at other memory."""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any

from gpuwatch.host.devices import loaded_torch

_LEAVES = (str, bytes, int, float, type, ModuleType)
# A closure may hold the worker, and the worker leads to everything in the host.
_OUR_OWN = ("gpuwatch.", "threading", "logging")


def find_tensors(value: object) -> dict[str, Any]:
    """By the way to each, which is the same in every host that builds the value."""
    torch = loaded_torch()
    found: dict[str, Any] = {}
    seen: dict[int, object] = {}
    queue = deque([("", value)] if torch else [])
    while queue:
        way, item = queue.popleft()
        if id(item) in seen or issubclass(type(item), _LEAVES):
            continue
        seen[id(item)] = item
        if torch and issubclass(type(item), torch.Tensor) and is_plain(torch, item):
            found[way] = item
        # An object whose attributes raise only hides its own tensors.
        with contextlib.suppress(Exception):
            queue.extend((f"{way}/{name}", part) for name, part in _parts(torch, item))
    return found


def is_plain(torch: Any, tensor: Any) -> bool:
    """Whether it is no more than a view of one storage, which other memory can stand in for."""
    wraps = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    odd = tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested
    if wraps or odd or torch.nn.parameter.is_lazy(tensor):
        return False
    return bool(tensor.is_cuda or (tensor.is_cpu and not tensor.is_pinned()))


def _parts(torch: Any, item: Any) -> Iterator[tuple[object, object]]:
    if type(item).__module__.startswith(_OUR_OWN):
        return
    if isinstance(item, torch.Tensor):
        yield from (("base", item._base), ("grad", item.grad if item.is_leaf else None))
    elif isinstance(item, torch.nn.Module):  # a scripted module keeps them out of its __dict__
        yield from (*item.named_parameters(), *item.named_buffers())
    elif isinstance(item, dict):
        for position, (key, part) in enumerate(item.items()):
            yield repr(key) if isinstance(key, str | int) else f"#{position}", part
    elif isinstance(item, list | tuple | deque):
        yield from enumerate(item)
    elif isinstance(item, FunctionType):
        yield "defaults", (item.__defaults__, item.__kwdefaults__)
        cells = zip(item.__code__.co_freevars, item.__closure__ or (), strict=True)
        yield from ((name, cell.cell_contents) for name, cell in cells)
    elif isinstance(item, MethodType):
        yield "self", item.__self__
    elif isinstance(item, functools.partial):
        yield "call", (item.func, item.args, item.keywords)
    yield "vars", getattr(item, "__dict__", None)
    for kind in type(item).__mro__:
        yield from ((name, getattr(item, name, None)) for name in vars(kind).get("__slots__", ()))


def shape_of(tensor: Any) -> tuple[object, ...]:
    """All that must agree for another host's storage to stand in for this tensor's."""
    view = tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    return str(tensor.dtype), str(tensor.device), tensor.untyped_storage().nbytes(), *view


def repoint(tensor: Any, storage: Any) -> None:
    torch: Any = loaded_torch()
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        tensor.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
