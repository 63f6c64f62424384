"""A run's writers, and which of their files lack its end."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from gpuwatch.records.events import Event
from gpuwatch.store.background import BackgroundWriter, Writer
from gpuwatch.store.csv_tables import SessionCsv
from gpuwatch.store.files import RunFiles
from gpuwatch.store.writer import SessionWriter

_WRITE_WAIT_S = 10.0


class Recorder:
    """`warn` is called on a writer's thread."""

    def __init__(self, files: RunFiles, warn: Callable[[str], None]) -> None:
        self.cut_short: set[Path] = set()
        self._warn = warn
        self._writers: dict[Path, BackgroundWriter] = {}
        self._of_the_session = self._start(SessionWriter(files.session), files.session)
        if files.csv and files.csv_path:
            self._start(SessionCsv(files.csv), files.csv_path)

    @property
    def recording(self) -> bool:
        return not self._of_the_session.failed

    def put(self, event: Event) -> None:
        for writer in self._writers.values():
            writer.put(event)

    def flush(self) -> None:
        self._of_the_session.flush(_WRITE_WAIT_S)

    def close(self) -> None:
        for path, writer in self._writers.items():
            if not writer.close(_WRITE_WAIT_S):
                self.cut_short.add(path)

    def _start(self, writer: Writer, path: Path) -> BackgroundWriter:
        def on_error(error: Exception) -> None:
            self.cut_short.add(path)
            self._warn(
                f"Writing to {path} has stopped: {error}. The run goes on, and keeps its points."
            )

        self._writers[path] = BackgroundWriter(writer, on_error)
        return self._writers[path]
