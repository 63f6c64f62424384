"""Keeps a screen that stays open for hours from growing, in pauses too short for a key to feel."""

from __future__ import annotations

import gc

from textual.message_pump import MessagePump

_THRESHOLDS = (2000, 10, 20)
_FULL_COLLECTION_S = 30.0


def spare_what_is_loaded() -> None:
    """Going through all that was imported would hold up a key, and be most of what `q` takes."""
    gc.freeze()
    gc.set_threshold(*_THRESHOLDS)


def keep_collecting(app: MessagePump) -> None:
    """A frame's cycles live long enough to grow old, and Python seldom collects the old."""
    app.set_interval(_FULL_COLLECTION_S, lambda: gc.collect())  # Textual cannot call a builtin
