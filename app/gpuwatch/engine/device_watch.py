"""Reads the devices once a second, with no workload and no recording."""

from __future__ import annotations

import threading
import time
from collections import deque

from gpuwatch.records.events import Asked
from gpuwatch.records.readings import GpuReport
from gpuwatch.records.snapshot import HISTORY_S, DeviceMoment, Snapshot
from gpuwatch.sensors.gpus import NO_ANSWER, WAKING_S, GpuPoller
from gpuwatch.sensors.machine import MachineMeter

_NOTHING_ASKED = Asked(elapsed_s=0.0, series=0, workload="", mode="", workers=0, paused=False)
_POLL_S = 0.02
_SPAN_S = 0.25  # CPU load and GPM are differences between two samples


class DeviceWatch:
    def __init__(self) -> None:
        self.stopped = threading.Event()
        self._origin = time.monotonic()
        self._poller = GpuPoller(interval_s=_SPAN_S)
        self._poller.start()
        self._machine = MachineMeter()
        self._machine.read()
        self._history: deque[DeviceMoment] = deque(maxlen=HISTORY_S + 1)

    def read(self) -> Snapshot:
        elapsed_s = time.monotonic() - self._origin
        now = DeviceMoment(elapsed_s, self._machine.read(), self._poller.latest() or GpuReport())
        self._history.append(now)
        return Snapshot(
            asked=_NOTHING_ASKED,
            elapsed_s=elapsed_s,
            machine=now.machine,
            gpus=now.gpus,
            device_history=tuple(self._history),
        )

    def read_once(self) -> DeviceMoment:
        """Wait until each card has been read twice, or has been found not to answer."""
        while self._is_waking():
            time.sleep(_POLL_S)
        first_read_by = time.monotonic()
        time.sleep(_SPAN_S)
        while (report := self._poller.latest()) and any(
            gpu.status == "ok" and time.monotonic() - gpu.age_s < first_read_by
            for gpu in report.gpus
        ):
            time.sleep(_POLL_S)
        return self.read().device_history[-1]

    def _is_waking(self) -> bool:
        report = self._poller.latest()
        if report is None:
            return True
        return report.problem == NO_ANSWER and time.monotonic() - self._origin < WAKING_S

    def stop(self) -> None:
        self._poller.close()
        self.stopped.set()
