"""Styled text with no markup in it, so that a user's text is never read as anything but text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size


class Span(NamedTuple):
    text: str
    ink: str = "text"  # a name in the palette, with " bold" after it or not


Line = tuple[Span, ...]

_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b.?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def clean(text: str) -> str:
    """Outside text as one harmless line."""
    return _CONTROL.sub(" ", _SEQUENCE.sub("", text).expandtabs(4))


def width_of(line: Iterable[Span]) -> int:
    return sum(cell_len(span.text) for span in line)


def crop(line: Line, width: int) -> Line:
    """Cut to the width, with an ellipsis where anything is lost."""
    if width_of(line) <= width:
        return line
    kept: list[Span] = []
    room = width - 1
    for text, ink in line:
        if cell_len(text) > room:
            return (*kept, Span(set_cell_size(text, room) + "…", ink)) if room >= 0 else ()
        kept.append(Span(text, ink))
        room -= cell_len(text)
    return tuple(kept)


def pad(line: Line, width: int, *, right_aligned: bool = False) -> Line:
    line = crop(line, width)
    space = Span(" " * (width - width_of(line)))
    return (space, *line) if right_aligned else (*line, space)


def join(separator: Span, lines: Iterable[Line]) -> Line:
    return tuple(span for line in lines if line for span in (separator, *line))[1:]


def wrap(line: Line, width: int) -> list[Line]:
    """Break between words, and inside only those that fit no line."""
    rows: list[list[Span]] = [[]]
    width = room = max(2, width)
    for text, ink in line:
        for word in re.findall(r"\S+|\s+", text):
            for piece in chop_cells(word, width):
                if cell_len(piece) > room:
                    if piece.isspace():
                        room = 0
                        continue
                    rows.append([])
                    room = width
                rows[-1].append(Span(piece, ink))
                room -= cell_len(piece)
    return [tuple(row) for row in rows]


def plain(line: Line) -> str:
    return "".join(span.text for span in line)


def _braille_look_alike(dots: int) -> str:
    high, middle, low = dots & 0x09, dots & 0x36, dots & 0xC0
    if dots.bit_count() > 4:
        return "#"
    if high and low:
        return "|"
    return "-" if middle else "'" if high else "." if low else " "


_LOOK_ALIKES = {
    **dict(zip("─━│┃┊┤┬└╭╮╰╯┌┐┘·…×µ→←↑↓°–", "--||:++++++++++.~xu><^v -", strict=True)),
    **dict(zip("●◆▲■▼★○◇△□▽☆▪▁▂▃▄▅▆▇█λσκ", "o#A#V*()^=v+-__.-=+*#Lsk", strict=True)),
    **dict.fromkeys("▔▕▏▎▍▌▋▊▉▐▀", "|"),
    **{chr(0x2800 + dots): _braille_look_alike(dots) for dots in range(256)},
}


def to_ascii(text: str) -> str:
    """The same width on screen, in ASCII alone."""
    return text if text.isascii() else "".join(map(_ascii_character, text))


def _ascii_character(character: str) -> str:
    if character.isascii():
        return character
    if character in _LOOK_ALIKES:
        return _LOOK_ALIKES[character]
    base, width = unicodedata.normalize("NFKD", character)[0], cell_len(character)
    return base if base.isascii() and width == 1 else "?" * width
