"""What the built-in workloads need of their host beyond `Worker`. None of it is public."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

RANKS_ATTRIBUTE = "_gpuwatch_ranks"

_Function = TypeVar("_Function", bound=Callable[..., Any])
RankRule = Callable[[Mapping[str, Any], int], str | None]


class Hooks:
    """A worker's `_hooks`. These do nothing, for a worker that no host runs."""

    def compiling(self) -> AbstractContextManager[None]:
        """Run the block while the host's other workers stand still, and time it apart."""
        return nullcontext()

    def allocating(self) -> AbstractContextManager[None]:
        """One host of the series at a time, so that two cannot count on the same free memory."""
        return nullcontext()

    def note(self, text: str) -> None:
        """Say what a long set-up is doing, such as how far a download is. "" clears it."""

    def count_in(self, unit: str) -> None:
        """For a workload whose unit depends on what it has loaded."""

    def predict(self, step_ms: float) -> None:
        """What a step should take, to be shown beside what it does take."""


def allows_ranks(rule: RankRule) -> Callable[[_Function], _Function]:
    """`rule(params, ranks)` gives None for a size that works, or else why not, as a clause."""

    def mark(function: _Function) -> _Function:
        setattr(function, RANKS_ATTRIBUTE, rule)
        return function

    return mark
