"""From a workload's name to where its code is, without importing any of it."""

from __future__ import annotations

import difflib
from dataclasses import dataclass
from pathlib import Path

from gpuwatch.errors import UsageError, nearest

ENTRY_POINT_GROUP = "gpuwatch.workloads"
_OWN_FORMS = "Your own is path/file.py:NAME or package.module:NAME."


@dataclass(frozen=True)
class Target:
    label: str  # as the user typed it
    source: str  # an absolute path or a module
    name: str
    is_file: bool = False


def registered() -> dict[str, Target]:
    """The built-in and plug-in workloads."""
    from importlib.metadata import entry_points

    found = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name)
    return {entry.name: Target(entry.name, entry.module, entry.attr or "") for entry in found}


def find_workload(label: str) -> Target:
    source, _, name = label.rpartition(":") if ":" in label else (label, "", "")
    if source.endswith(".py") or "/" in source:
        return Target(label, str(_existing_file(source)), name, is_file=True)
    if name and all(part.isidentifier() for part in source.split(".")):
        return Target(label, source, name)
    known = registered()
    if label not in known:
        hint = nearest(label, known, "workloads")
        raise UsageError(f"There is no workload '{label}'. {hint} {_OWN_FORMS}")
    return known[label]


def _existing_file(typed: str) -> Path:
    try:
        path = Path(typed).expanduser().absolute()
        if path.is_file():
            return path
        neighbours = [file.name for file in path.parent.glob("*.py")]
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"Cannot read '{typed}': {error}. Check the path.") from None
    close = difflib.get_close_matches(path.name, neighbours, n=1)
    hint = f"Did you mean '{Path(typed).parent / close[0]}'?" if close else "Check the path."
    raise UsageError(f"There is no file '{typed}'. {hint}")
