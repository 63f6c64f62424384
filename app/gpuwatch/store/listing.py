"""The sessions in the user's data folder."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from gpuwatch.errors import UsageError
from gpuwatch.store.database import Database
from gpuwatch.store.names import SESSION_SUFFIX, sessions_folder
from gpuwatch.store.overview import Overview, overview_of

_NAMES_OFFERED = 3
_QUIET_S = 5.0  # a session commits every second
_WAIT_FOR_A_COMMIT_S = 1.0

State = Literal["ended", "recording", "cut short", "damaged", "unreadable"]


@dataclass(frozen=True, kw_only=True)
class Listed:
    path: Path
    state: State
    time: datetime | None = None
    size_bytes: int | None = None
    overview: Overview | None = None
    problem: str | None = None  # why there is no overview


def session_paths() -> list[Path]:
    """The newest first: a name starts with its date."""
    folder = sessions_folder()
    try:
        paths = [path for path in folder.iterdir() if path.suffix == SESSION_SUFFIX]
    except FileNotFoundError:
        return []
    except OSError as error:
        raise UsageError(
            f"Cannot read the folder {folder}: {error.strerror}. Give a session's path."
        ) from None
    return sorted(paths, key=lambda path: path.stem, reverse=True)


def list_sessions() -> list[Listed]:
    """The newest first. A file that cannot be read is listed with the reason."""
    listed = map(_listed, session_paths())
    return sorted(listed, key=lambda each: each.time.timestamp() if each.time else 0, reverse=True)


def _listed(path: Path) -> Listed:
    try:
        facts = path.stat()
    except OSError as error:
        return Listed(path=path, state="unreadable", problem=f"{error.strerror}.")
    size, when = facts.st_size, datetime.fromtimestamp(facts.st_mtime).astimezone()
    try:
        with Database(path, salvage=True, wait_s=_WAIT_FOR_A_COMMIT_S) as database:
            found = overview_of(database)
    except UsageError as error:
        named = re.sub(f"(?:[Tt]he session )?{re.escape(str(path))}", "this file", str(error))
        problem = named[0].upper() + named[1:] if path.is_file() else "This is not a file."
        return Listed(path=path, state="unreadable", time=when, size_bytes=size, problem=problem)
    state = state_of(found, damaged=bool(database.damage))
    return Listed(path=path, state=state, time=found.time or when, size_bytes=size, overview=found)


def state_of(overview: Overview, *, damaged: bool) -> State:
    if damaged or overview.ended:
        return "damaged" if damaged else "ended"
    return "recording" if is_being_written(overview.path) else "cut short"


def is_being_written(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < _QUIET_S
    except OSError:
        return False


def find_session(name: str) -> Path:
    """A path, or else the name of a session in the data folder, or the start of only one."""
    if not name:
        raise UsageError("The session's name is empty. `gpuwatch open` lists the names.")
    # Path's own checks raise on a name that is too long, or in a folder that is closed to us.
    is_folder = os.path.isdir(name)  # noqa: PTH112
    if os.path.exists(name) and not is_folder:  # noqa: PTH110
        return Path(name)
    if os.path.isfile(name + SESSION_SUFFIX):  # noqa: PTH113
        return Path(name + SESSION_SUFFIX)
    paths = [] if os.sep in name else session_paths()
    exact = [path for path in paths if name in (path.name, path.stem)]
    found = exact or [path for path in paths if path.name.startswith(name)]
    if len(found) == 1:
        return found[0]
    if found:
        offered = ", ".join(path.stem for path in found[:_NAMES_OFFERED])
        more = ", ..." * (len(found) > _NAMES_OFFERED)
        raise UsageError(
            f"{len(found)} sessions start with '{name}': {offered}{more}. Give more of the name."
        )
    if is_folder:
        raise UsageError(f"{name} is a folder. Name a session file in it.")
    raise UsageError(
        f"There is no session file {name}. Give a path, or a name that `gpuwatch open` lists."
    )
