"""Tells the engine which libraries a workload imports, as it does, for the template to follow."""

from __future__ import annotations

import importlib.machinery
import os
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

from gpuwatch.host.channel import Channel

_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_NEVER_LIBRARIES = ("__main__", "gpuwatch", "_gpuwatch_workload")


class Teacher:
    """A finder that finds nothing. The workload's own package is no library, even if installed."""

    def __init__(self, channel: Channel, source: str, *, is_file: bool) -> None:
        self._channel = channel
        self._pid: int | None = os.getpid()
        self._variables = dict(os.environ)
        self._own = {*_NEVER_LIBRARIES, _top_package(source, is_file)}
        installed = (each for each in sys.path if Path(each).name in _LIBRARY_FOLDERS)
        standard = (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"))
        self._folders = tuple(f"{each}{os.sep}" for each in (*installed, *standard))
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None = None, _: object = None) -> None:
        if self._pid != os.getpid() or not self._is_new_import(sys._getframe(1).f_back):
            return
        if self._is_library(name, next(iter(path), None) if path else _place_of(name)):
            # Libraries read settings as they are imported, so a file sets those first.
            now = dict(os.environ)
            changed = {key for key, _ in now.items() ^ self._variables.items()}
            self._channel.send("lesson", module=name, variables={k: now.get(k) for k in changed})

    def finish(self) -> None:
        self._pid = None
        self._channel.send("taught")

    def _is_new_import(self, frame: FrameType | None) -> bool:
        """Neither a look at whether a module exists, nor a part of a library's import."""
        if frame is None or frame.f_code.co_name != "_find_and_load_unlocked":
            return False
        while frame := frame.f_back:
            code, name = frame.f_code, frame.f_globals.get("__name__")
            if code.co_name == "<module>" and self._is_library(str(name), code.co_filename):
                return False
        return True

    def _is_library(self, name: str, place: str | None) -> bool:
        return name.partition(".")[0] not in self._own and str(place).startswith(self._folders)


def _place_of(name: str) -> str | None:
    spec = importlib.machinery.PathFinder.find_spec(name)
    if spec is None:
        return None
    return spec.origin or next(iter(spec.submodule_search_locations or ()), None)


def _top_package(source: str, is_file: bool) -> str:
    if not is_file:
        return source.partition(".")[0]
    top = Path(source)
    while top.parent.name and (top.parent / "__init__.py").is_file():
        top = top.parent
    return top.stem
