"""Opens a run's files before anything is measured, and never over someone's data."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from gpuwatch.errors import UsageError
from gpuwatch.store.csv_tables import SESSION_COLUMNS, has_header_of
from gpuwatch.store.names import SESSION_SUFFIX, dated_stems, sessions_folder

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
            return path.open("a", encoding="utf-8", errors="backslashreplace", newline="")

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
        name = "-".join(re.findall(r"[A-Za-z0-9_]+", Path(workload).name.replace(".py", "")))[:40]
        folder = sessions_folder()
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
        for stem in dated_stems(after=f"-{name}"):
            with contextlib.suppress(FileExistsError):
                return self._claim(folder / f"{stem}{SESSION_SUFFIX}")
        raise AssertionError("the names never run out")

    def _claim(self, path: Path) -> Path:
        path.touch(mode=_PRIVATE, exist_ok=False)
        self._created.append(path.absolute())
        return path.absolute()


def _is_empty_or_ours(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_LONGEST_HEADER_BYTES)
    # A session is empty for the first moment of its run.
    return has_header_of(start, SESSION_COLUMNS) if start else path.suffix != SESSION_SUFFIX


@contextlib.contextmanager
def _explained(option: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(
            f"{option}: cannot write {path}: {error.strerror}. "
            "Give a file in a folder that exists and that you may write to."
        ) from None
