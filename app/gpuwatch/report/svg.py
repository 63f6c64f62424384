"""matplotlib figures as inline SVG whose colours are the page's, so that they follow its theme."""

from __future__ import annotations

import contextlib
import hashlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import matplotlib.style
from markupsafe import Markup, escape
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gpuwatch.figures import figure
from gpuwatch.render.palette import LIGHT

HALF_PT, WHOLE_PT = 430, 900  # widths at which text is about the page's size
_INKS = (*LIGHT.colours, "card", "grid", "idle", "device", "lock", "link", "core")
_POINTS_IN_AN_INCH = 72
_TAG = re.compile(r"<[^>]*>")  # matplotlib escapes the angle brackets in text
_STAND_IN = re.compile(r"#0100([0-9a-f]{2})")
_NOT_NEEDED = re.compile(r'<(?:metadata|style).*?</(?:metadata|style)>|(?<=<g) id="[^"]*"', re.S)


@dataclass(frozen=True)
class Key:
    """An entry in a legend. The page draws it, so that long names wrap."""

    symbol: str
    ink: str
    text: str


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup
    keys: Sequence[Key] = field(default_factory=list)
    narrow_svg: Markup | None = None  # for a phone, where `svg` takes the page's whole width


def colour(ink: str) -> str:
    """A stand-in, which `inline` turns into the page's variable."""
    return f"#0100{_INKS.index(ink):02x}"


@contextlib.contextmanager
def chart_style() -> Iterator[None]:
    style = {
        "svg.fonttype": "none",
        "text.parse_math": False,  # a user's `$` is a dollar
        "font.size": 12,
        "text.color": colour("text"),
        "axes.edgecolor": colour("frame"),
        "axes.labelcolor": colour("muted"),
        "axes.axisbelow": True,
        "grid.color": colour("grid"),
        "lines.linewidth": 1.8,
        **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
        **{f"{axis}tick.color": colour("muted") for axis in "xy"},
        **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
        **{f"{axis}tick.major.pad": 7 for axis in "xy"},
    }
    # The defaults come first, since the user's matplotlibrc may ask for TeX.
    with matplotlib.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        yield


def new_figure(width_pt: float, height_pt: float) -> Figure:
    return Figure(figsize=(width_pt / _POINTS_IN_AN_INCH, height_pt / _POINTS_IN_AN_INCH))


def add_axes(
    drawing: Figure, *, left: float = 46, right: float = 12, top: float = 8, bottom: float = 44
) -> Axes:
    """With margins in points."""
    width, height = drawing.get_size_inches() * _POINTS_IN_AN_INCH
    size = (1 - (left + right) / width, 1 - (top + bottom) / height)
    return drawing.add_axes((left / width, bottom / height, *size))


def value_axis(axes: Axes, highest: float, ticks: int = 5) -> None:
    axes.set_ylim(0, highest or 1)
    axes.yaxis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: short(value)))
    axes.grid(axis="y")


def short(value: float) -> str:
    return re.sub(r"\.0+(?=\D|$)|(?<=\.[1-9])0+(?=\D|$)", "", figure(float(value)))


def inline(drawing: Figure, description: str) -> Markup:
    file = io.StringIO()
    # Markers and clips of all the page's charts share one set of ids.
    salt = hashlib.sha256(f"{description}{drawing.get_figwidth()}".encode()).hexdigest()
    with matplotlib.rc_context({"svg.hashsalt": salt}):
        drawing.savefig(file, format="svg", transparent=True)
    start, _, body = file.getvalue().partition("<svg")[2].partition(">")
    box = re.findall(r'viewBox="[^"]*"', start)[0]
    body = _TAG.sub(lambda tag: _themed(tag[0]), _NOT_NEEDED.sub("", body))
    return Markup(f'<svg {box} role="img" aria-label="{escape(description)}">{body}')


def _themed(tag: str) -> str:
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", " ".join(tag.split()))
    return _STAND_IN.sub(lambda found: f"var(--{_INKS[int(found[1], 16)]})", tag)
