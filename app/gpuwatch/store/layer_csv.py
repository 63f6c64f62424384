"""Writes the layer profile that `plan` reads."""

from __future__ import annotations

import contextlib
import csv
import os
from collections.abc import Iterator
from pathlib import Path

from gpuwatch.errors import UsageError
from gpuwatch.records.layers import OPS, LayerProfile

COLUMNS = (
    "layer", "op", "batch", "seq_len", "world_size", "mean_ms", "p50_ms", "param_bytes",
    "output_bytes_per_sample",
)  # fmt: skip
_HEADER = ",".join(COLUMNS).encode() + b"\r\n"


class LayerCsv:
    """Opened before anything is measured. An earlier profile stays until there are new times."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._explained():
            self._created = not path.exists()
            if path.is_file() and not _is_empty_or_ours(path):
                raise UsageError(
                    f"--csv: {path} exists, and is not a layer profile that may be replaced. "
                    "Give another name, or remove it."
                )
            if self._created:
                path.touch(mode=0o600)
            self._file = path.open("a", encoding="utf-8", newline="")

    def close(self, profile: LayerProfile) -> bool:
        """Write the profile if it has any times, and say whether it had."""
        with self._explained(), self._file:
            if profile.has_times:
                if self._file.seekable() and self._file.tell():
                    self._file.truncate(0)
                csv.writer(self._file).writerows([COLUMNS, *_rows(profile)])
            elif self._created:
                Path(os.path.realpath(self.path)).unlink(missing_ok=True)  # not a link to it
        return profile.has_times

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UsageError(
                f"--csv: cannot write {self.path}: {error.strerror}. "
                "Give a file in a folder that exists, that you may write to, and that has room."
            ) from None


def _is_empty_or_ours(path: Path) -> bool:
    """Its line end included: a table with more columns, or from elsewhere, is someone's work."""
    with path.open("rb") as file:
        return file.read(len(_HEADER)) in (b"", _HEADER)


def _rows(profile: LayerProfile) -> Iterator[tuple[object, ...]]:
    """A layer that was not reached has empty rows, or the rest would pass for the whole model."""
    cells = {(cell.layer, cell.op, cell.size): cell for cell in profile.cells}
    sizes = profile.sizes
    for layer in profile.layers:
        for op in OPS:
            for size in sizes:
                cell = cells.get((layer.measured_as, op, size))
                times = (cell.mean_ms, cell.p50_ms) if cell else (None, None)
                yield (
                    layer.name, op, size.batch, size.seq_len, size.world_size,
                    *(None if each is None else float(f"{each:.6g}") for each in times),
                    layer.param_bytes, cell and cell.output_bytes_per_sample,
                )  # fmt: skip
