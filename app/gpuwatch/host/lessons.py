"""Tells the engine which libraries a workload imports, as it does, for the template to follow."""

from __future__ import annotations

import os
import sys
import sysconfig
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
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
        caller = sys._getframe(1).f_back
        # Any other caller only looks whether the module exists.
        imports = caller and caller.f_code.co_name == "_find_and_load_unlocked"
        if self._pid != os.getpid() or not imports:
            return
        place = next(iter(path), None) if path else place_in(PathFinder.find_spec(name))
        if not self._is_library(name, place):
            if place and not path:
                self._channel.send("own_module", module=name, place=place)
        elif not self._is_inside_a_library(caller):
            # Libraries read settings as they are imported, so a file sets those first.
            now = dict(os.environ)
            changed = {key for key, _ in now.items() ^ self._variables.items()}
            self._channel.send("lesson", module=name, variables={k: now.get(k) for k in changed})

    def finish(self) -> None:
        self._pid = None
        self._channel.send("taught")

    def _is_inside_a_library(self, frame: FrameType | None) -> bool:
        while frame:
            code, name = frame.f_code, frame.f_globals.get("__name__")
            if code.co_name == "<module>" and self._is_library(str(name), code.co_filename):
                return True
            frame = frame.f_back
        return False

    def _is_library(self, name: str, place: str | None) -> bool:
        return name.partition(".")[0] not in self._own and str(place).startswith(self._folders)


def place_in(spec: ModuleSpec | None) -> str | None:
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
