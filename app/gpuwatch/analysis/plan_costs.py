"""What a layer costs on some number of GPUs, in the model of DeepPool (Park et al., MLSys 2022)."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

from gpuwatch.records.plans import PlannedLayer

SHORT_LAYER_MS = 0.3  # a layer this short on one GPU is free of the limit
_ROUNDING = 1 + 1e-12  # 0.1 + 0.2 ms is 0.3 ms


@dataclass(frozen=True, kw_only=True)
class ProfiledLayer:
    name: str
    param_bytes: int
    output_bytes_per_sample: float
    batches: tuple[int, ...]  # in rising order
    times_ms: tuple[float, ...]  # forward plus backward, at each of them
    untimed: tuple[int, ...] = ()  # sizes that were tried and have no time

    def covers(self, batch: float) -> bool:
        return bool(self.batches) and self.batches[0] <= batch <= self.batches[-1]

    def compute_ms(self, batch: float) -> float:
        """Linear between the profiled sizes, which must cover the batch."""
        above = bisect_left(self.batches, batch)
        if self.batches[above] == batch:
            return self.times_ms[above]
        low, high = self.batches[above - 1], self.batches[above]
        share = (batch - low) / (high - low)
        return (1 - share) * self.times_ms[above - 1] + share * self.times_ms[above]


@dataclass(frozen=True)
class Network:
    bandwidth_gb_per_s: float
    latency_us: float

    def message_ms(self, size_bytes: float) -> float:
        return size_bytes / (self.bandwidth_gb_per_s * 1e6) + self.latency_us / 1000


class LayerCosts:
    """One layer's costs at a global batch. `previous` is None for the first layer."""

    def __init__(
        self, layer: ProfiledLayer, previous: ProfiledLayer | None, batch: int, network: Network
    ) -> None:
        self._layer, self._previous, self._batch, self._network = layer, previous, batch, network
        self._alone_ms = layer.compute_ms(batch)

    def compute_ms(self, gpus: int) -> float:
        return self._layer.compute_ms(self._batch / gpus)

    def sync_ms(self, gpus: int) -> float:
        if gpus == 1 or not self._layer.param_bytes:
            return 0.0
        return self._network.message_ms(2 * (gpus - 1) / gpus * self._layer.param_bytes)

    def transfer_ms(self, gpus: int, gpus_before: int) -> float:
        if gpus == gpus_before or self._previous is None:
            return 0.0
        samples = abs(self._batch / gpus_before - self._batch / gpus)
        # Twice: activations go forward, and their gradients come back.
        return 2 * self._network.message_ms(self._previous.output_bytes_per_sample * samples)

    def most_gpu_ms(self, limit: float) -> float:
        """The GPU time at which the layer's amplification reaches the limit."""
        if self._alone_ms <= SHORT_LAYER_MS * _ROUNDING:
            return float("inf")
        return limit * self._alone_ms * _ROUNDING

    def planned(self, gpus: int, gpus_before: int) -> PlannedLayer:
        transfer_ms = self.transfer_ms(gpus, gpus_before)
        compute_ms, sync_ms = self.compute_ms(gpus), self.sync_ms(gpus)
        total_ms = transfer_ms + compute_ms + sync_ms
        return PlannedLayer(
            layer=self._layer.name,
            gpus=gpus,
            ms=total_ms,
            amplification=gpus * total_ms / self._alone_ms if self._alone_ms else None,
            param_bytes=self._layer.param_bytes,
            transfer_ms=transfer_ms,
            compute_ms=compute_ms,
            sync_ms=sync_ms,
        )


@dataclass(frozen=True, kw_only=True)
class Profile:
    """A model's layers in order, at one length and one tensor-parallel size."""

    source: str
    seq_len: int | None
    world_size: int | None
    layers: tuple[ProfiledLayer, ...]
