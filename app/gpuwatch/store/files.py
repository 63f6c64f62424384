"""Opens a run's files before anything is measured, and never over someone's data."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TextIO

from gpuwatch.errors import UsageError
from gpuwatch.records.results import Series
from gpuwatch.store.csv_tables import (
    SESSION_COLUMNS,
    has_header_of,
    write_scaling_csv,
    write_session_csv,
)
from gpuwatch.store.reader import read_events

SESSION_SUFFIX = ".gpuwatch"
_PRIVATE = 0o600
_LONGEST_HEADER_BYTES = 4096


class RunFiles:
    def __init__(self, workload: str, session: Path | None, csv: Path | None) -> None:
        self.warning: str | None = None
        self.csv_path = csv
        self.csv: TextIO | None = None
        self._created: list[Path] = []
        self._found_empty: Path | None = None
        if session and csv and os.path.realpath(session) == os.path.realpath(csv):
            raise UsageError(f"--session and --csv both name {csv}. Give each its own file.")
        try:
            if csv:
                self.csv = self._open_csv(csv)
            self.session = self._claim_named(session) if session else self._claim_new(workload)
        except UsageError:
            self.discard()
            raise

    def discard(self) -> None:
        """For a run that was refused: leave things as they were, so that it can be tried again."""
        if self.csv:
            self.csv.close()
        for path in self._created:
            path.unlink(missing_ok=True)
        if self._found_empty:
            with contextlib.suppress(OSError):
                os.truncate(self._found_empty, 0)

    def _open_csv(self, path: Path) -> TextIO:
        with _explained("--csv", path):
            if not path.exists():
                path.touch(mode=_PRIVATE)
                self._created.append(path.resolve())  # a link to it was there before
            elif path.is_file() and not _is_empty_or_ours(path):
                raise UsageError(
                    f"--csv: {path} exists, and is not a session CSV that may be replaced. "
                    "Give another name, or remove it."
                )
            return _open_text(path, "a")

    def _claim_named(self, path: Path) -> Path:
        with _explained("--session", path):
            try:
                return self._claim(path)
            except FileExistsError:
                if path.is_file() and not path.stat().st_size:  # as mktemp leaves it
                    path.open("ab").close()
                    with contextlib.suppress(OSError):  # it may be another user's
                        path.chmod(_PRIVATE)
                    self._found_empty = path.absolute()
                    return self._found_empty
                raise UsageError(
                    f"--session: {path} exists, and is never overwritten. Give another name."
                ) from None

    def _claim_new(self, workload: str) -> Path:
        from platformdirs import user_data_path

        name = "-".join(re.findall(r"[A-Za-z0-9_]+", Path(workload).name.replace(".py", "")))[:40]
        folder = user_data_path("gpuwatch") / "sessions"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            return self._claim_first_free(folder, name)
        except OSError as error:
            self.warning = (
                f"Cannot write to {folder} ({error.strerror}), so this session is recorded in the "
                "temporary folder. Choose a place with --session."
            )
        with _explained("--session", Path(tempfile.gettempdir())):
            return self._claim_first_free(Path(tempfile.gettempdir()), name)

    def _claim_first_free(self, folder: Path, name: str) -> Path:
        for stem in _numbered(f"{_stamp()}-{name}"):
            with contextlib.suppress(FileExistsError):
                return self._claim(folder / f"{stem}{SESSION_SUFFIX}")
        raise AssertionError("the names never run out")

    def _claim(self, path: Path) -> Path:
        path.touch(mode=_PRIVATE, exist_ok=False)
        self._created.append(path.absolute())
        return path.absolute()


def free_name(folder: Path, suffix: str) -> Path:
    paths = (folder / f"{stem}{suffix}" for stem in _numbered(f"gpuwatch-{_stamp()}"))
    return next(path for path in paths if not os.path.lexists(path))


def export_csvs(session: Path, series: Sequence[Series], folder: Path) -> tuple[Path, Path]:
    """Write both tables under names that are free. The points come first: they need no file."""
    pairs = (
        (folder / f"{stem}.csv", folder / f"{stem}-scaling.csv")
        for stem in _numbered(f"gpuwatch-{_stamp()}")
    )
    rows_path, scaling_path = next(pair for pair in pairs if not any(map(os.path.lexists, pair)))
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
    path.touch(mode=_PRIVATE, exist_ok=False)
    try:
        with _open_text(path, "w") as file:
            yield file
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _is_empty_or_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER_BYTES)
    # A session is empty for the first moment of its run.
    return has_header_of(start, SESSION_COLUMNS) if start else path.suffix != SESSION_SUFFIX


def _open_text(path: Path, mode: str) -> TextIO:
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")  # type: ignore[return-value]


def _stamp() -> str:
    return datetime.now().strftime("%Y%m%d-%H%M%S")


def _numbered(stem: str) -> Iterator[str]:
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


@contextlib.contextmanager
def _explained(option: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"{option}: cannot write {path}: {error.strerror}. "
            "Give a file in a folder that exists and that you may write to."
        ) from None
