"""Which series of one session is which of another."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from gpuwatch.analysis.answer import throughput
from gpuwatch.records.results import SETTING_NAMES, Series

Difference = tuple[str, Any, Any]  # a name, its old value and its new one
_Likeness = Callable[[Series, Series], bool]
# The Python and the device may change between sessions, but not what the experiment is.
_EXPERIMENT = ("mode", "load", "intra_op", "share_weights", "start_method", "background")


@dataclass(frozen=True)
class Matches:
    pairs: list[tuple[Series, Series]]
    only_old: list[Series]
    only_new: list[Series]


def match_series(old: Sequence[Series], new: Sequence[Series]) -> Matches:
    """Equal settings first, in order. Then near ones, but only where there is no other choice."""
    left, right, pairs = list(old), list(new), []
    rules: list[_Likeness] = [
        _identical,
        lambda a, b: _same_experiment(a, b) and a.python == b.python,
        lambda a, b: _same_experiment(a, b) and a.device == b.device,
        _same_experiment,
    ]
    for alike in rules:
        for before in list(left):
            found = [after for after in right if alike(before, after)]
            rivals = [other for other in left if found and alike(other, found[0])]
            if found and (alike is _identical or len(found) == len(rivals) == 1):
                pairs.append((before, found[0]))
                left.remove(before)
                right.remove(found[0])
    return Matches(sorted(pairs, key=lambda pair: pair[0].series), left, right)


def differing_settings(old: Series, new: Series) -> list[Difference]:
    before, after = _flat(old), _flat(new)
    return [
        (name, before.get(name), after.get(name))
        for name in before | after
        if not _equal(before.get(name), after.get(name))
    ]


def nearest_difference(old: Sequence[Series], new: Sequence[Series]) -> list[Difference]:
    """Between the two series that are most alike. Two workloads' other settings say nothing."""
    pairs = [pair for pair in product(old, new) if _same_workload(*pair)]
    if not pairs:
        return [("workload", old[0].workload, new[0].workload)]
    return min((differing_settings(*pair) for pair in pairs), key=len)


def _flat(series: Series) -> dict[str, Any]:
    settings = {name: getattr(series, name) for name in (*SETTING_NAMES, "unit")}
    params = settings.pop("params") or {}
    return settings | {f"-p {name}": value for name, value in params.items()}


def _equal(old: object, new: object) -> bool:
    return old == new or json.dumps(old) == json.dumps(new)  # NaN is a possible default


def _identical(old: Series, new: Series) -> bool:
    return not differing_settings(old, new)


def _same_experiment(old: Series, new: Series) -> bool:
    """Two checkouts have different paths, and a later version may add a parameter."""
    before, after = old.params or {}, new.params or {}
    # A workload that failed to load has only the texts that were typed, and no unit.
    both_ran = all(any(map(throughput, each.points)) for each in (old, new))
    return (
        _same_workload(old, new)
        and all(getattr(old, name) == getattr(new, name) for name in _EXPERIMENT)
        and all(_same_value(before[name], after[name]) for name in before.keys() & after.keys())
        and (old.unit == new.unit or not both_ran)
    )


def _same_value(old: object, new: object) -> bool:
    if isinstance(old, str) == isinstance(new, str):
        return _equal(old, new)
    return str(old).lower().removesuffix(".0") == str(new).lower().removesuffix(".0")


def _same_workload(old: Series, new: Series) -> bool:
    before, after = ((each.workload or "").rpartition("/")[2] for each in (old, new))
    return before == after
