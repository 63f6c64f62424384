"""Styled text with no markup in it, so that a user's text is never read as anything but text."""

from __future__ import annotations

import itertools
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
_JOINED = re.compile(r".(?:\ufe0f|\u200d.)+|[^\x00-\x7f]")


def clean(text: str) -> str:
    """Outside text as one harmless line."""
    return _CONTROL.sub(" ", _SEQUENCE.sub("", text).expandtabs(4))


def width_of(line: Iterable[Span]) -> int:
    width = 0
    for text, _ in line:  # a loop, and a short cut, since every row of every frame comes here
        width += len(text) if text.isascii() else cell_len(text)
    return width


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
    if (room := width - width_of(line)) < 0:
        line = crop(line, width)
        room = width - width_of(line)
    space = Span(" " * room)
    return (space, *line) if right_aligned else (*line, space)


def join(separator: Span, lines: Iterable[Line]) -> Line:
    return tuple(span for line in lines if line for span in (separator, *line))[1:]


def wrap(line: Line, width: int) -> list[Line]:
    """Break between words, and inside only those that fit no line."""
    rows: list[list[Span]] = [[]]
    width = room = max(2, width)
    for word in _words(line):
        if word[0].text.isspace():
            if width_of(word) > room:
                room = 0
                continue
        elif room < width_of(word) and rows[-1]:
            rows.append([])
            room = width
        for text, ink in word:
            for piece in chop_cells(text, width):
                if cell_len(piece) > room:
                    rows.append([])
                    room = width
                rows[-1].append(Span(piece, ink))
                room -= cell_len(piece)
    return [tuple(row) for row in rows]


def _words(line: Line) -> list[Line]:
    """Words and the gaps between them. A comma in another ink still belongs to its word."""
    pieces = (Span(piece, ink) for text, ink in line for piece in re.findall(r"\S+|\s+", text))
    return [tuple(word) for _, word in itertools.groupby(pieces, lambda each: each.text.isspace())]


def plain(line: Line) -> str:
    return "".join(span.text for span in line)


def _braille_look_alike(dots: int) -> str:
    high, middle, low = dots & 0x09, dots & 0x36, dots & 0xC0
    if dots.bit_count() > 4:
        return "#"
    if dots.bit_count() == 1:  # of a dotted line
        return "."
    if high and low:
        return "|"
    return "-" if middle else "'" if high else "." if low else " "


_LOOK_ALIKES = {
    **dict(zip("─━│┃┊┤┬└╭╮╰╯┌┐┘·…×µ→←↑↓°–", "--||:++++++++++.~xu><^v -", strict=True)),
    **dict(zip("●◆▲■▼★○◇△□▽☆▪▁▂▃▄▅▆▇█λσκ", "o@A#V*()^=v+-__.-=+*#Lsk", strict=True)),
    **dict.fromkeys("▔▕▏▎▍▌▋▊▉▐▀", "|"),
    **{chr(0x2800 + dots): _braille_look_alike(dots) for dots in range(256)},
}


def to_ascii(text: str) -> str:
    """The same width on screen, in ASCII alone."""
    if text.isascii():
        return text
    # An emoji made of several characters is not as wide as their sum.
    return _JOINED.sub(lambda found: _ascii_cluster(found[0]), text)


def _ascii_cluster(cluster: str) -> str:
    return _ascii_character(cluster) if len(cluster) == 1 else "?" * cell_len(cluster)


def _ascii_character(character: str) -> str:
    if character in _LOOK_ALIKES:
        return _LOOK_ALIKES[character]
    base, width = unicodedata.normalize("NFKD", character)[0], cell_len(character)
    return base if base.isascii() and width == 1 else "?" * width
