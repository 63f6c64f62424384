"""Picks one worker's events out of a Chrome trace, and adds up its operators."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

Event = dict[str, Any]

_SHOWN = 10
_OPERATOR = "cpu_op"
_THREAD_LOCAL = (_OPERATOR, "user_annotation")  # recorded only for the thread that asked
_LAUNCHES = ("cuda_runtime", "cuda_driver")
_DEVICE_WORK = ("kernel", "gpu_memcpy", "gpu_memset")


def own_events(events: list[Event]) -> list[Event]:
    """Python calls, launches and kernels are recorded for the whole process."""
    ours = [each for each in events if each.get("cat") in _THREAD_LOCAL]
    # More than one where autograd's threads work for this one.
    threads = {each["tid"] for each in ours}
    operators = {_argument(each, "External id") for each in ours} - {None, 0}
    launches = {
        _argument(each, "correlation")
        for each in events
        if each.get("cat") in _LAUNCHES
        and (each["tid"] in threads or _argument(each, "External id") in operators)
    }

    def is_own(event: Event) -> bool:
        kind = event.get("cat")
        if kind == "python_function":
            return event["tid"] in threads
        if kind == "ac2g":  # the arrow from a launch to its kernel
            return event["id"] in launches
        if kind in (*_LAUNCHES, *_DEVICE_WORK, "cuda_sync"):
            return _argument(event, "correlation") in launches
        return True

    kept = list(filter(is_own, events))
    tracks = {(each["pid"], each["tid"]) for each in kept if each["ph"] != "M"}
    return [
        each
        for each in kept
        if each["ph"] != "M"
        or not each["name"].startswith("thread_")
        or (each["pid"], each["tid"]) in tracks
    ]


def dearest_operators(events: list[Event], steps: int, *, on_cuda: bool) -> list[dict[str, Any]]:
    """Self time is an operator's time on the CPU, less that of the operators which it calls."""
    operators = [each for each in events if each.get("cat") == _OPERATOR]
    calls = Counter(each["name"] for each in operators)
    self_us = _self_times_us(operators)
    names = {_argument(each, "External id"): each["name"] for each in operators}
    device_us: defaultdict[str, float] = defaultdict(float)
    flops: defaultdict[str, int] = defaultdict(int)
    for event in events:
        if event.get("cat") in _DEVICE_WORK:
            device_us[names.get(_argument(event, "External id"), "")] += event["dur"]
        elif event.get("cat") == _OPERATOR:
            flops[event["name"]] += _argument(event, "flops") or 0
    total_us = sum(self_us.values())
    return [
        {
            "name": name,
            "calls": calls[name] / steps,
            "self_ms": self_us[name] / steps / 1000,
            "share": self_us[name] / total_us if total_us else 0.0,
            # Without CUPTI no kernel is recorded, which does not mean that none ran.
            "device_ms": device_us.get(name, 0) / steps / 1000 if on_cuda and device_us else None,
            "flops": flops[name] / steps or None,
        }
        for name in sorted(self_us, key=self_us.__getitem__, reverse=True)[:_SHOWN]
    ]


def _self_times_us(operators: list[Event]) -> dict[str, float]:
    self_us: defaultdict[str, float] = defaultdict(float)
    open_by_thread: defaultdict[object, list[tuple[str, float]]] = defaultdict(list)
    for event in sorted(operators, key=lambda each: (each["ts"], -each["dur"])):
        callers = open_by_thread[event["tid"]]
        # By its middle, since rounding may move either end past its neighbour's.
        while callers and callers[-1][1] < event["ts"] + event["dur"] / 2:
            callers.pop()
        if callers:
            self_us[callers[-1][0]] -= event["dur"]
        self_us[event["name"]] += event["dur"]
        callers.append((event["name"], event["ts"] + event["dur"]))
    return {name: max(0.0, time_us) for name, time_us in self_us.items()}


def _argument(event: Event, name: str) -> Any:
    return event.get("args", {}).get(name)
