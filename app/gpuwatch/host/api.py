"""What a workload's author sees: the decorator and the worker."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar, cast, overload

from gpuwatch.host.devices import Placement
from gpuwatch.host.hooks import Hooks

UNIT_ATTRIBUTE = "_gpuwatch_unit"
DEFAULT_UNIT = "steps"

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Built = TypeVar("_Built")


@overload
def workload(function: _Function, /) -> _Function: ...
@overload
def workload(*, unit: str = ...) -> Callable[[_Function], _Function]: ...
def workload(function: Any = None, /, *, unit: str = DEFAULT_UNIT) -> Any:
    """Mark a function that runs once in each worker and returns, or yields, the step.

    Its first argument is the `Worker`, and its typed keyword arguments are the `-p` parameters.
    `unit` names what a step gets done, such as "tokens".
    """

    def mark(function: _Function) -> _Function:
        if not callable(function):
            raise TypeError(f"Give the unit by name: @gpuwatch.workload(unit={function!r})")
        setattr(function, UNIT_ATTRIBUTE, str(unit))
        return function

    return mark if function is None else mark(function)


class Shelf:
    """The things that a host's workers share."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._built: dict[Hashable, object] = {}

    def get(self, key: Hashable, builder: Callable[[], _Built]) -> _Built:
        with self._lock:
            if key not in self._built:
                self._built[key] = builder()
            return cast(_Built, self._built[key])


class Worker:
    """One thread that runs steps. gpuwatch makes it and hands it to the workload."""

    index: int
    """From 0. No two workers that run at the same time have the same one."""
    rank: int = 0
    world_size: int = 1
    items_per_step: float = 1
    """What a step gets done, in the workload's unit. A step may set it each time."""

    def __init__(
        self,
        *,
        _index: int = 0,
        _placement: Placement | None = None,
        _shelf: Shelf | None = None,
        _phase: Callable[[str], AbstractContextManager[None]] | None = None,
        _hooks: Hooks | None = None,
        _rank: int = 0,
        _world_size: int = 1,
    ) -> None:
        self.index = _index
        self.rank = _rank
        self.world_size = _world_size
        self._hooks = _hooks or Hooks()
        self._placement = _placement or Placement("cpu")
        self._shelf = _shelf or Shelf()
        self._phase = _phase
        self._has_shared = False

    @property
    def device(self) -> str:
        """Where to put tensors, such as "cuda:0" or "cpu"."""
        return self._placement.resolve()

    def shared(self, builder: Callable[[], _Built], *, key: Hashable = None) -> _Built:
        """Call `builder` once per host and device, and give every worker there the result.

        A builder is known by where it is defined, so calls in a loop each need their own `key`.
        """
        self._has_shared = True
        identity = _definition(builder) if key is None else ("key", key)
        return self._shelf.get((identity, self._placement.asked), builder)

    def phase(self, name: str) -> AbstractContextManager[None]:
        """Time a part of the step under a name."""
        return nullcontext() if self._phase is None else self._phase(name)


def _definition(builder: Any) -> object:
    if isinstance(builder, functools.partial):
        return _definition(builder.func), repr(builder.args), repr(builder.keywords)
    # Two functions under one decorator share the wrapper's code.
    while hasattr(builder, "__wrapped__"):
        builder = builder.__wrapped__
    if code := getattr(builder, "__code__", None):
        return code, code.co_filename, tuple(code.co_positions())
    return builder if hasattr(builder, "__name__") else type(builder)
