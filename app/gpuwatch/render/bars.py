"""The lines above and below the tabs, as far as they need no snapshot."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.render.lines import Line, Span, clean, join, pad, width_of

Part = tuple[int, str, str]  # how soon it goes when room is short, its text and its ink
Key = tuple[str, str, int]  # the key, its word, and how soon it goes when room is short

TABS = ("Live", "Scaling", "Devices", "Layers", "Log")
_TAB_LABELS = tuple(f" {number} {name} " for number, name in enumerate(TABS, 1))
_ALL_TABS_WIDTH = 1 + sum(map(len, _TAB_LABELS))
LIVE_KEYS = (
    ("+", "add", 0), ("-", "remove", 0), ("] [", "double, halve", 6), ("w", "count", 5),
    ("m", "mode", 1), ("s", "sweep", 1), ("o", "workload", 2), ("space", "pause", 4),
    ("b", "background", 9), ("t", "trace", 8), ("l", "layers", 10), ("e", "export", 3),
    ("c", "copy", 7), ("?", "help", 0), ("q", "quit", 0),
)  # fmt: skip


def left_and_right(left: Line, right: Line, width: int) -> Line:
    return (*pad(left, max(0, width - width_of(right))), *right)


def without_least_needed(parts: Sequence[tuple[int, Line]], gap: int, width: int) -> list[Line]:
    """Parts that are dropped become empty. One of expendability 0 always stays."""
    kept = list(parts)
    while kept and sum(width_of(line) + gap for _, line in kept if line) > width:
        expendability, at = max((each, at) for at, (each, _) in enumerate(kept))
        if not expendability:
            break
        kept[at] = (0, ())
    return [line for _, line in kept]


def top_line(settings: Sequence[Part], figures: Sequence[Part], width: int) -> Line:
    texts = [(4, "gpuwatch", "accent bold"), *settings, *figures]
    parts = [(rank, (Span(clean(text), ink),) if text else ()) for rank, text, ink in texts]
    name, *kept = without_least_needed(parts, 3, width)
    left = join(Span("  "), [name, join(Span(" · ", "muted"), kept[: len(settings)])])
    right = join(Span("   "), kept[len(settings) :])
    return left_and_right((Span(" "), *left), (Span(" "), *right, Span(" ")), width)


def tab_labels(active: int, width: int) -> Sequence[str]:
    """Where room is short, the other tabs show only their keys."""
    if width >= _ALL_TABS_WIDTH:
        return _TAB_LABELS
    return [label if at == active else f" {at + 1} " for at, label in enumerate(_TAB_LABELS)]


def tab_line(active: int, width: int) -> Line:
    inks = ("accent bold reverse" if at == active else "muted" for at in range(len(TABS)))
    return (Span(" "), *map(Span, tab_labels(active, width), inks))


def key_line(keys: Sequence[Key], width: int) -> Line:
    parts = [
        (rank, (Span(key, "accent bold"), Span(f" {word}", "muted"))) for key, word, rank in keys
    ]
    return (Span(" "), *join(Span("  "), without_least_needed(parts, 2, width)))
