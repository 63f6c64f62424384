"""The newest readings of every GPU, from a driver that may fail or hang at any time."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, replace

from gpuwatch.records.readings import GpuReading, GpuReport, GpuStatus
from gpuwatch.sensors.card import Card
from gpuwatch.sensors.nvml import DriverError, open_driver
from gpuwatch.sensors.visible import find_gpu, first_visible

__all__ = ["GpuPoller", "find_gpu", "first_visible"]

WAKING_S = 10.0  # without persistence mode, a sound driver takes seconds to start
NO_ANSWER = "The NVIDIA driver is not answering. If this lasts, check that nvidia-smi works."
NO_CARD = "The NVIDIA driver found no GPU. In a container, pass --gpus all."


@dataclass(frozen=True)
class _Sample:
    taken_at: float  # when the card last answered, or else when polling began
    reading: GpuReading | None = None
    lost: bool = False


class GpuPoller:
    """Polls each card on a thread of its own, so that a hung one holds up nobody else."""

    def __init__(self, interval_s: float = 0.5, stale_after_s: float = 2.5) -> None:
        self._interval_s = interval_s
        self._stale_after_s = stale_after_s
        self._closed = threading.Event()
        self._started_at: float | None = None
        # Each of these, and each card's sample, has one writer and one assignment: no lock.
        self.cuda_version: str | None = None
        self._driver: str | None = None
        self._problem: str | None = None
        self._samples: dict[Card, _Sample] = {}

    def start(self) -> None:
        if self._started_at is None:
            self._started_at = time.monotonic()
            threading.Thread(target=self._open, name="gpu-poller", daemon=True).start()

    def latest(self) -> GpuReport | None:
        """None until the first poll is over or overdue."""
        if self._problem:
            return GpuReport(problem=self._problem, driver=self._driver)
        samples, now = self._samples.copy(), time.monotonic()
        overdue = self._started_at is not None and now - self._started_at > self._stale_after_s
        polled = samples and all(each.reading or each.lost for each in samples.values())
        if not (polled or overdue):
            return None
        gpus = tuple(self._as_of(now, card, sample) for card, sample in samples.items())
        return GpuReport(gpus, None if gpus else NO_ANSWER, self._driver)

    def close(self) -> None:
        """Stop polling, without waiting for a call that may never return."""
        self._closed.set()

    def _as_of(self, now: float, card: Card, sample: _Sample) -> GpuReading:
        age_s = max(0.0, now - sample.taken_at)
        if sample.reading and age_s <= self._stale_after_s:
            return replace(sample.reading, age_s=age_s)
        status: GpuStatus = "lost" if sample.lost else "stale"
        return replace(card.identity(), status=status, age_s=age_s)

    def _open(self) -> None:
        try:
            driver = open_driver()
        except DriverError as error:
            self._problem = str(error)
            return
        self._driver, self.cuda_version = driver.version, driver.cuda_version
        if not driver.cards:
            self._problem = NO_CARD
        cards = [Card(driver.pynvml, index) for index in range(driver.cards)]
        self._samples = dict.fromkeys(cards, _Sample(time.monotonic()))
        for index, card in enumerate(cards):
            name = f"gpu-poller-{index}"
            threading.Thread(target=self._poll, args=(card,), name=name, daemon=True).start()

    def _poll(self, card: Card) -> None:
        while not self._closed.is_set():
            # Dated from before the calls, or figures read ahead of a long hang would pass for new.
            began = time.monotonic()
            if reading := card.read():
                self._samples[card] = _Sample(began, reading)
            else:
                self._samples[card] = _Sample(self._samples[card].taken_at, lost=True)
            if time.monotonic() - began > self._stale_after_s:
                card.start_afresh()
            self._closed.wait(self._interval_s)
