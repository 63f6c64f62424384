"""Adds the layers up, and holds them against the whole model."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.records.layers import WHOLE, Cell, LayerProfile, Size


class Breakdown:
    """One size of a profile. Any sum with an unknown part is unknown."""

    def __init__(self, profile: LayerProfile, size: Size) -> None:
        self.size = size
        self._cells = {(cell.layer, cell.op): cell for cell in profile.cells if cell.size == size}
        self.counts: dict[str, int] = {}  # how many layers each measured one stands for
        for layer in profile.layers:
            self.counts[layer.measured_as] = self.counts.get(layer.measured_as, 0) + 1
        self.has_whole = any(layer == WHOLE for layer, _ in self._cells)

    def cell(self, layer: str, op: str) -> Cell | None:
        return self._cells.get((layer, op))

    def time_ms(self, layer: str, ops: Sequence[str]) -> float | None:
        """Of all the layers that it stands for."""
        cells = [self.cell(layer, op) for op in ops]
        each = _total([cell.mean_ms if cell else None for cell in cells])
        return None if each is None else each * self.counts.get(layer, 1)

    def layers_ms(self, ops: Sequence[str]) -> float | None:
        return _total([self.time_ms(layer, ops) for layer in self.counts])

    def rest_ms(self, ops: Sequence[str]) -> float | None:
        """Below zero where the layers alone take longer than the whole."""
        whole_ms, layers_ms = self.time_ms(WHOLE, ops), self.layers_ms(ops)
        return None if whole_ms is None or layers_ms is None else whole_ms - layers_ms

    def rest_pct(self, ops: Sequence[str]) -> float | None:
        whole_ms, rest_ms = self.time_ms(WHOLE, ops), self.rest_ms(ops)
        return 100 * rest_ms / whole_ms if whole_ms and rest_ms is not None else None


def _total(times_ms: Sequence[float | None]) -> float | None:
    return None if None in times_ms else sum(each or 0.0 for each in times_ms)
