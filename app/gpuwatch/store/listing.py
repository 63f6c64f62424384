"""The sessions in the user's data folder."""

from __future__ import annotations

import os
from pathlib import Path

from gpuwatch.errors import UsageError
from gpuwatch.store.files import SESSION_SUFFIX

_NAMES_OFFERED = 3


def sessions_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("gpuwatch") / "sessions"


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


def find_session(name: str) -> Path:
    """A path, or else the name of a session in the data folder, or the start of only one."""
    if not name:
        raise UsageError("The session's name is empty. `gpuwatch open` lists the names.")
    # Path's own checks raise on a name that is too long, or in a folder that is closed to us.
    is_folder = os.path.isdir(name)  # noqa: PTH112
    if os.path.exists(name) and not is_folder:  # noqa: PTH110
        return Path(name)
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
