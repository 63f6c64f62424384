"""What the live dashboard and the replay share: snapshots in, toasts and exports out."""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from textual.notifications import SeverityLevel

from gpuwatch.errors import UsageError
from gpuwatch.records.snapshot import Snapshot
from gpuwatch.render.lines import clean
from gpuwatch.render.raster import load_plotter
from gpuwatch.ui import garbage
from gpuwatch.ui.clipboard import Clipboard
from gpuwatch.ui.look import ThemedApp

_TOAST_S = 10
_GIL_SWITCH_S = 0.0003


class Source(Protocol):
    on_change: Callable[[], None]  # called on another thread

    @property
    def stopping(self) -> bool: ...
    def snapshot(self) -> Snapshot: ...
    def export(self) -> tuple[Path, Path]: ...
    def stop(self) -> None: ...


class Frame(ThemedApp[None]):
    def __init__(self, source: Source, *, ascii_only: bool) -> None:
        super().__init__(ascii_only=ascii_only)
        self._source = source
        self._table_clipboard = Clipboard(self.copy_to_clipboard)

    def show(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def on_mount(self) -> None:
        loop, pending = asyncio.get_running_loop(), threading.Event()

        def show() -> None:
            pending.clear()
            self.call_later(self._show_newest)

        def on_change() -> None:
            if not pending.is_set():  # while the terminal blocks, changes must not pile up
                pending.set()
                with contextlib.suppress(RuntimeError):  # the dashboard has closed
                    loop.call_soon_threadsafe(show)

        self._source.on_change = on_change
        self._show_newest()

    def on_ready(self) -> None:
        self._show_newest()
        threading.Thread(target=_finish_loading, daemon=True).start()
        garbage.keep_collecting(self)

    def _show_newest(self) -> None:
        if self._source.stopping:
            self.exit()
        else:
            self.show(self._source.snapshot())

    def toast(self, lines: Iterable[str], severity: SeverityLevel = "information") -> None:
        text = "\n".join(map(clean, lines))
        self.notify(text, severity=severity, timeout=_TOAST_S, markup=False)

    def action_copy_table(self) -> None:
        self.toast(self._table_clipboard.copy_table(self._source.snapshot()))

    def action_export(self) -> None:
        self.run_worker(self._export())

    async def _export(self) -> None:
        try:
            paths = await asyncio.to_thread(self._source.export)
        except UsageError as error:
            self.toast([str(error)], "error")
        else:
            self.toast([f"Exported to {paths[0].parent}", *(path.name for path in paths)])

    async def action_quit(self) -> None:
        self._source.stop()
        self.exit()


def _finish_loading() -> None:
    load_plotter()
    # A key passes through four threads, and each hand-over can take this long.
    sys.setswitchinterval(_GIL_SWITCH_S)
    garbage.spare_what_is_loaded()
