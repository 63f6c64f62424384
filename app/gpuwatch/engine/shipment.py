"""Gathers the user's files that travel to a cluster's nodes."""

from __future__ import annotations

import importlib.machinery
import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpuwatch.engine.catalog import Target, registered
from gpuwatch.engine.request import Recipe
from gpuwatch.errors import UsageError
from gpuwatch.figures import memory

_MIB = 1 << 20
_LARGEST_DATA_BYTES = 10 * _MIB
_LARGEST_TOTAL_BYTES = 200 * _MIB
_NEVER = ("__pycache__", "node_modules", "site-packages")


class Shipment:
    def __init__(self, recipe: Recipe) -> None:
        self._root = _root_of(recipe.target)
        self.files: dict[Path, Path] = {}  # by where each goes
        self.too_large: list[str] = []
        if self._root:
            self._add(self._root, _neighbours(self._root))
        if self._root and recipe.target.is_file:  # whatever its name or size
            self.files[self._inside(recipe.target)] = Path(recipe.target.source)
        texts = (part for _, text in recipe.params for part in (text, *text.split(",")))
        named = (Path(text) for text in texts if os.path.isfile(text))  # noqa: PTH113
        self._add(Path(), (p for p in named if not p.is_absolute() and ".." not in p.parts))

    def _add(self, root: Path, files: Iterator[Path]) -> None:
        total_bytes = 0
        for file in files:
            size = file.stat().st_size
            if size > _LARGEST_DATA_BYTES and file.suffix not in (".py", ".so"):
                self.too_large.append(str(file.relative_to(root)))
                continue
            self.files[file.relative_to(root)] = file
            if (total_bytes := total_bytes + size) > _LARGEST_TOTAL_BYTES:
                raise UsageError(
                    f"--ray: the workload's neighbours in {root} are over "
                    f"{memory(_LARGEST_TOTAL_BYTES / _MIB)}. Move it to a folder of its own."
                )

    def copy_to(self, folder: Path) -> None:
        for place, file in self.files.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / place)

    def on_a_node(self, target: Target) -> Target:
        if not target.is_file:
            return target
        if self._root and Path(target.source).is_relative_to(self._root):
            place = self._inside(target)
            if place in self.files:
                return replace(target, source=str(place))
        raise UsageError(
            f"{target.label} did not travel to the cluster. Start gpuwatch again with that file."
        )

    def _inside(self, target: Target) -> Path:
        assert self._root
        return Path(target.source).relative_to(self._root)


def _root_of(target: Target) -> Path | None:
    """The folder from which the workload imports its neighbours. None for an installed one."""
    if target.is_file:
        root = Path(target.source).parent
        while (root / "__init__.py").is_file() and root.name.isidentifier():
            root = root.parent
        return root
    here = Path.cwd()
    top = target.source.partition(".")[0]
    is_here = importlib.machinery.PathFinder.find_spec(top, [str(here)]) is not None
    return here if is_here and target not in registered().values() else None


def _neighbours(folder: Path) -> Iterator[Path]:
    """A folder's files, and those of each folder in it that holds Python. Nothing hidden."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.name in _NEVER or not os.access(path, os.R_OK):
            continue
        if path.is_file() and path.suffix != ".gpuwatch":
            yield path
        elif path.is_dir() and not path.is_symlink() and any(path.glob("*.py")):
            yield from _neighbours(path)
