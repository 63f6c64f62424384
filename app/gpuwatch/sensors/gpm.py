"""How much of a card is at work, from GPM: the counters of Hopper and later."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

from gpuwatch.sensors.nvml import Link

_METRIC_IDS = (2, 3, 5, 10)  # in the order of `Activity`
_LEAST_APART_S = 0.11  # NVML asks for more than 100 ms


class Activity(NamedTuple):
    sm_pct: float | None = None
    occupancy_pct: float | None = None
    tensor_pct: float | None = None
    dram_pct: float | None = None


class Gpm:
    """Each reading is the mean since the one before, so the first is empty."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._supported: bool | None = None
        self._request: Any = None
        self._buffers: list[Any] = []  # the older first
        self._sampled_at: float | None = None
        self._activity = Activity()

    def start_afresh(self) -> None:
        self._sampled_at, self._activity = None, Activity()

    def read(self) -> Activity:
        if self._supported is None:
            support = self._link.call("nvmlGpmQueryDeviceSupport")
            self._supported = None if support is None else bool(support.isSupportedDevice)
        due = self._sampled_at is None or time.monotonic() - self._sampled_at >= _LEAST_APART_S
        if self._supported and due:
            if (activity := self._link.ask("gpm", self._sample)) is None:
                self.start_afresh()
            else:
                self._activity, self._sampled_at = activity, time.monotonic()
        return self._activity

    def _sample(self, card: Any) -> Activity:
        nvml = self._link.nvml
        while len(self._buffers) < 2:
            self._buffers.append(nvml.nvmlGpmSampleAlloc())
        self._buffers.reverse()
        nvml.nvmlGpmSampleGet(card, self._buffers[1])
        if self._sampled_at is None:
            return Activity()
        request = self._request = self._request or nvml.c_nvmlGpmMetricsGet_t()
        request.version = nvml.NVML_GPM_METRICS_GET_VERSION
        request.numMetrics = len(_METRIC_IDS)
        request.sample1, request.sample2 = self._buffers
        metrics = request.metrics[: len(_METRIC_IDS)]
        for metric, number in zip(metrics, _METRIC_IDS, strict=True):
            metric.metricId = number
        nvml.nvmlGpmMetricsGet(request)
        return Activity(*map(_percentage, metrics))


def _percentage(metric: Any) -> float | None:
    if metric.nvmlReturn or not math.isfinite(metric.value):
        return None
    return round(min(max(float(metric.value), 0.0), 100.0), 1)
