"""The two tables that the `e` key writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from gpuwatch.errors import UsageError
from gpuwatch.records.results import Series
from gpuwatch.store.csv_tables import write_scaling_csv, write_session_csv
from gpuwatch.store.names import free_names
from gpuwatch.store.reader import read_events


def export_csvs(session: Path, series: Sequence[Series], folder: Path) -> tuple[Path, Path]:
    """Write both tables under names that are free. The points come first: they need no file."""
    rows_path, scaling_path = free_names(folder, ".csv", "-scaling.csv")
    try:
        with _whole_or_not_at_all(scaling_path) as file:
            write_scaling_csv(file, series)
        with _whole_or_not_at_all(rows_path) as file:
            write_session_csv(file, read_events(session, with_steps=False))
    except OSError as error:
        raise UsageError(
            f"Cannot export to {folder}: {error.strerror}. Make that folder writable, or free some "
            "space, and press e again."
        ) from None
    except UsageError as error:
        raise UsageError(f"Only {scaling_path} was written. {error}") from None
    return rows_path, scaling_path


@contextlib.contextmanager
def _whole_or_not_at_all(path: Path) -> Iterator[TextIO]:
    """Half a table would pass for a whole one."""
    path.touch(mode=0o600, exist_ok=False)
    try:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
    except BaseException:
        path.unlink(missing_ok=True)
        raise
