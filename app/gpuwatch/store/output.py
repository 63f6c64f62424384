"""Writes a file whole or not at all, for its owner alone, and never over someone's data."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from gpuwatch.errors import UsageError
from gpuwatch.store.names import SESSION_SUFFIX

_STDOUT = 1
_OTHER_FORMATS = (".xlsx", ".xls", ".pdf", ".png", ".parquet", ".json", ".docx")
_START_BYTES = 1 << 16
Recogniser = Callable[[bytes], bool]


@contextlib.contextmanager
def open_output(path: Path | None, is_ours: Recogniser, kind: str) -> Iterator[BinaryIO]:
    """Standard output for None or `-`. A file is replaced only if `is_ours` knows its start."""
    to_stdout = path is None or str(path) in ("-", "/dev/stdout", "/dev/fd/1")
    try:
        if path is None or to_stdout:
            # Unlike sys.stdout, this leaves nothing to fail again when Python exits.
            with open(_STDOUT, "wb", closefd=False) as file:
                yield file
        elif path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
        else:
            with _in_one_piece(path, is_ours, kind) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(
            f"Cannot write {'to standard output' if to_stdout else path}: {error.strerror}. "
            "Give -o a file in a folder that exists, has room, and that you may write to."
        ) from None


@contextlib.contextmanager
def _in_one_piece(path: Path, is_ours: Recogniser, kind: str) -> Iterator[BinaryIO]:
    """Half a table would pass for a whole one, so it gets its name only when it is done."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UsageError(f"-o: {kind} is no {path.suffix} file. End its name with .csv or .html.")
    _require_replaceable(path, is_ours, kind)
    target = Path(os.path.realpath(path))
    descriptor, draft = tempfile.mkstemp(prefix=".gpuwatch-", suffix=".part", dir=target.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        _require_replaceable(path, is_ours, kind)  # again, since a long export takes a while
        if target.exists():
            Path(draft).chmod(stat.S_IMODE(target.stat().st_mode))
            if target.stat().st_size:
                print(f"Replacing the earlier {str(path)!r}.", file=sys.stderr)
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)


def _require_replaceable(path: Path, is_ours: Recogniser, kind: str) -> None:
    try:
        with path.open("r+b") as file:  # one that was made read-only is meant to stay
            start = file.read(_START_BYTES)
    except FileNotFoundError:
        return
    # A session is empty for the first moment of its run.
    if not (is_ours(start) if start else path.suffix != SESSION_SUFFIX):
        raise UsageError(
            f"-o: {path} exists, and is not {kind} that may be replaced. "
            "Give another name, or remove it."
        )
