"""Where gpuwatch puts its files, and what it calls them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

SESSION_SUFFIX = ".gpuwatch"


def sessions_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("gpuwatch") / "sessions"


def dated_stems(before: str = "", after: str = "") -> Iterator[str]:
    """A stem with the present time in it, and then the same with -2, -3 and so on."""
    stem = f"{before}{_stamp()}{after}"
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


def free_names(folder: Path, *endings: str) -> list[Path]:
    """With one stem, under which none of them exists."""
    groups = ([folder / f"{stem}{each}" for each in endings] for stem in dated_stems("gpuwatch-"))
    return next(paths for paths in groups if not any(map(os.path.lexists, paths)))


def _stamp() -> str:
    return datetime.now().strftime("%Y%m%d-%H%M%S")
