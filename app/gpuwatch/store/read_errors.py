"""Why a session file cannot be read, in words for its user."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuwatch.errors import UsageError

# A damaged cell can make the code that decodes it fail in nearly any way.
READ_ERRORS = (
    sqlite3.DatabaseError, OSError, zlib.error,
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError,
)  # fmt: skip
_CODES_OF_DAMAGE = ("", "SQLITE_CORRUPT", "SQLITE_ERROR")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except READ_ERRORS as error:
        if sqlite_code(error) == "SQLITE_NOTADB":
            raise not_ours(path) from None
        if sqlite_code(error) == "SQLITE_BUSY":
            text = f"Another program has locked the session {path}. Let it go on, or end it."
        elif is_damage(error):
            text = f"{damage_in(path, error)} Use another copy, if there is one."
        else:
            text = f"Cannot read the session {path}: {_why(error)}. Check the file."
        raise UsageError(text) from None


def not_ours(path: Path) -> UsageError:
    what = "is" if path.stat().st_size else "is empty, so it is"
    return UsageError(f"{path} {what} not a gpuwatch session. Check the path.")


def is_damage(error: Exception) -> bool:
    return not isinstance(error, UsageError | OSError) and sqlite_code(error) in _CODES_OF_DAMAGE


def damage_in(path: Path, error: Exception) -> str:
    return f"The session {path} is damaged ({_why(error)})."


def sqlite_code(error: Exception) -> str:
    return getattr(error, "sqlite_errorname", "")


def _why(error: Exception) -> str:
    """Python's own words would mean nothing to the reader."""
    plain = isinstance(error, sqlite3.Error | OSError) or type(error) is ValueError
    return str(error)[:80] if plain else "a record is unreadable"
