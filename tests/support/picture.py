"""Draw a terminal's screen as an image.

Fonts leave gaps between lines and blocks, so those are drawn by geometry, as terminals do.
"""

from __future__ import annotations

import functools
import unicodedata

import pyte
from PIL import Image, ImageColor, ImageDraw, ImageFont

CELL_W, CELL_H, FONT_SIZE, BASELINE = 9, 18, 15, 14
OVERSAMPLING = 8  # shapes are drawn this much larger and shrunk, which smooths their curves
DIM_OPACITY = 0.6
ANSI = {
    "black": "1d1f21", "red": "e06c75", "green": "98c379", "brown": "e5c07b",
    "blue": "61afef", "magenta": "c678dd", "cyan": "56b6c2", "white": "dcdfe4",
    "brightblack": "6b7280",
}  # fmt: skip
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
SHADES = {"░": 64, "▒": 128, "▓": 192}
# Left, top, right and bottom, in eighths of a cell.
BLOCKS = {
    **{block: (0, 7 - n, 8, 8) for n, block in enumerate("▁▂▃▄▅▆▇█")},
    **{block: (0, 0, 1 + n, 8) for n, block in enumerate("▏▎▍▌▋▊▉")},
    "▀": (0, 0, 8, 4), "▔": (0, 0, 8, 1), "▐": (4, 0, 8, 8), "▕": (7, 0, 8, 8),
}  # fmt: skip
QUADRANTS = {
    "UPPER LEFT": (0, 0, 4, 4), "UPPER RIGHT": (4, 0, 8, 4),
    "LOWER LEFT": (0, 4, 4, 8), "LOWER RIGHT": (4, 4, 8, 8),
}  # fmt: skip
ARMS = {
    "LEFT": "l", "RIGHT": "r", "UP": "u", "DOWN": "d", "HORIZONTAL": "lr", "VERTICAL": "ud",
}  # fmt: skip
DASHES = {"DOUBLE DASH": 2, "TRIPLE DASH": 3, "QUADRUPLE DASH": 4}

Colour = tuple[int, ...]


def draw_screen(screen: pyte.Screen, scale: int = 1) -> Image.Image:
    width, height = CELL_W * scale, CELL_H * scale
    image = Image.new("RGB", (screen.columns * width, screen.lines * height))
    cells = [
        (col * width, row * height, screen.buffer[row][col])
        for row in range(screen.lines)
        for col in range(screen.columns)
    ]
    # All backgrounds first, since a letter may reach into the next cell.
    for x, y, cell in cells:
        image.paste(_ink_and_paper(cell)[1], (x, y, x + width, y + height))
    draw = ImageDraw.Draw(image)
    for x, y, cell in cells:
        ink = _ink_and_paper(cell)[0]
        if cell.data.strip():
            image.paste(ink, (x, y), _mask(cell.data, cell.bold, scale))
        if cell.underscore:
            top = y + (BASELINE + 2) * scale
            draw.rectangle((x, top, x + width - 1, top + scale - 1), fill=ink)
    return image


def _ink_and_paper(cell: pyte.screens.Char) -> tuple[Colour, Colour]:
    ink, paper = _colour(cell.fg, "white"), _colour(cell.bg, "black")
    if cell.reverse:
        ink, paper = paper, ink
    if cell.blink:  # where terminal.Screen keeps "dim"
        ink = tuple(round(p + (i - p) * DIM_OPACITY) for i, p in zip(ink, paper, strict=True))
    return ink, paper


@functools.cache
def _colour(name: str, default: str) -> Colour:
    digits = ANSI.get(name) or ANSI.get(name.removeprefix("bright")) or name
    return ImageColor.getrgb("#" + (digits if len(digits) == 6 else ANSI[default]))


@functools.cache
def _mask(text: str, bold: bool, scale: int) -> Image.Image:
    """How much ink a character puts on each pixel."""
    shape = _Shape(scale)
    if shape.draw(text[0]):
        return shape.image.reduce(OVERSAMPLING)
    mask = Image.new("L", (2 * CELL_W * scale, CELL_H * scale))
    font = _font("DejaVuSansMono-Bold" if bold else "DejaVuSansMono", scale)
    if bytes(font.getmask(text)) == bytes(font.getmask("\uffff")):  # the "missing" box
        font = _font("DejaVuSans", scale)
    ImageDraw.Draw(mask).text((0, BASELINE * scale), text, font=font, fill=255, anchor="ls")
    return mask


@functools.cache
def _font(name: str, scale: int) -> ImageFont.FreeTypeFont:
    try:
        return ImageFont.truetype(f"{name}.ttf", FONT_SIZE * scale)
    except OSError:
        raise OSError(f"The font {name} is missing (Debian: fonts-dejavu-core).") from None


class _Shape:
    """One cell, measured in the pixels of an image at scale 1."""

    def __init__(self, scale: int) -> None:
        self._scale = scale
        self._zoom = scale * OVERSAMPLING
        self.image = Image.new("L", (CELL_W * self._zoom, CELL_H * self._zoom))
        self._pen = ImageDraw.Draw(self.image)

    def draw(self, char: str) -> bool:
        """False where the character is left to the font."""
        name = unicodedata.name(char, "")
        dashes = next((count for words, count in DASHES.items() if words in name), 0)
        if char in SHADES:
            self._fill(0, 0, CELL_W, CELL_H, SHADES[char])
        elif char in BLOCKS:
            self._block(*BLOCKS[char])
        elif name.startswith("QUADRANT"):
            for corner in name.removeprefix("QUADRANT ").split(" AND "):
                self._block(*QUADRANTS[corner])
        elif name.startswith("BRAILLE"):
            self._braille(ord(char))
        elif not name.startswith("BOX") or "DIAGONAL" in name or ("DOUBLE" in name and not dashes):
            return False
        elif " ARC " in name:
            self._rounded_corner(right="RIGHT" in name, down="DOWN" in name)
        else:
            self._arms(name)
            self._cut_dashes(dashes, vertical="VERTICAL" in name)
        return True

    def _block(self, left: int, top: int, right: int, bottom: int) -> None:
        self._fill(left * CELL_W / 8, top * CELL_H / 8, right * CELL_W / 8, bottom * CELL_H / 8)

    def _braille(self, bits: int) -> None:
        radius = 1.5
        for bit, (col, row) in enumerate(BRAILLE_DOTS):
            if bits >> bit & 1:
                x, y = (col + 0.5) * CELL_W / 2, (row + 0.5) * CELL_H / 4
                self._pen.ellipse(self._box(x - radius, y - radius, x + radius, y + radius), 255)

    def _arms(self, name: str) -> None:
        """Unicode's names spell the shape out: "DOWN LIGHT AND RIGHT HEAVY"."""
        x, y = CELL_W / 2, (CELL_H - 1) / 2
        half = 0.5
        for words in map(str.split, name.split(" AND ")):
            half = 1.5 if "HEAVY" in words else 0.5 if "LIGHT" in words else half
            arms = "".join(ARMS.get(word, "") for word in words)
            self._fill(
                0 if "l" in arms else x - half,
                0 if "u" in arms else y - half,
                CELL_W if "r" in arms else x + half,
                CELL_H if "d" in arms else y + half,
            )

    def _cut_dashes(self, count: int, vertical: bool) -> None:
        for dash in range(count):
            start, end = (dash + 0.6) / count, (dash + 1) / count
            if vertical:
                self._fill(0, start * CELL_H, CELL_W, end * CELL_H, 0)
            else:
                self._fill(start * CELL_W, 0, end * CELL_W, CELL_H, 0)

    def _rounded_corner(self, right: bool, down: bool) -> None:
        """One corner of a rounded box whose other corners lie outside the cell."""
        x, y, far = CELL_W / 2, (CELL_H - 1) / 2, 2 * CELL_H
        left, top = (x - 0.5 if right else x + 0.5 - far), (y - 0.5 if down else y + 0.5 - far)
        box = self._box(left, top, left + far, top + far)
        self._pen.rounded_rectangle(box, 5 * self._zoom, outline=255, width=self._zoom)

    def _fill(self, left: float, top: float, right: float, bottom: float, ink: int = 255) -> None:
        # Straight edges lie on whole pixels of the final image, to stay sharp.
        edges = (round(edge * self._scale) / self._scale for edge in (left, top, right, bottom))
        x0, y0, x1, y1 = self._box(*edges)
        if x1 >= x0 and y1 >= y0:
            self._pen.rectangle((x0, y0, x1, y1), ink)

    def _box(self, *edges: float) -> tuple[int, int, int, int]:
        left, top, right, bottom = (round(edge * self._zoom) for edge in edges)
        return left, top, right - 1, bottom - 1
