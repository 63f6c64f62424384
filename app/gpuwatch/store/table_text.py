"""A table's file as text, whichever program saved it."""

from __future__ import annotations

import codecs
import re
import sys
import unicodedata
from pathlib import Path

from gpuwatch.errors import UsageError

MAX_TABLE_MB = 20

_MAX_BYTES = MAX_TABLE_MB * 1_000_000
_SPREADSHEET_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods; xls
# Colours pasted from a terminal, control characters, and the byte order marks of joined files.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u200b\ufeff]")


def source_name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for `-`."""
    source = source_name(path)
    content = _read_bytes(path)
    if len(content) > _MAX_BYTES:
        raise UsageError(
            f"{source} is over the limit of {MAX_TABLE_MB} MB for a table. "
            "Keep only the rows and columns that are needed."
        )
    if content.startswith(_SPREADSHEET_SIGNATURES):
        raise UsageError(f"{source} is a spreadsheet or an archive. Save the table as CSV.")
    text = _decode(content)
    if "\0" in text:
        raise UsageError(f"{source} is not a text file. Give a table saved as CSV.")
    text = _INVISIBLE.sub("", text)
    if not text.strip():
        raise UsageError(f"{source} is empty. Give a table with one row per measurement.")
    return unicodedata.normalize("NFC", text)


def _read_bytes(path: Path) -> bytes:
    try:
        if str(path) == "-":
            return sys.stdin.buffer.read(_MAX_BYTES + 1)
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1)
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder. Name the table's file.") from None
    except OSError as error:
        cause = error.strerror or error
        raise UsageError(f"Cannot read {source_name(path)}: {cause}. Check the path.") from None


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return content.decode("utf-32", errors="replace")
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    # With no mark, UTF-16 shows itself by the zero in every other byte of Latin text.
    for encoding, high_bytes in (("utf-16-le", content[1:200:2]), ("utf-16-be", content[:200:2])):
        if high_bytes.count(0) > 0.8 * len(high_bytes):
            return content.decode(encoding, errors="replace")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")
