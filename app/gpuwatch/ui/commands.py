"""The keys that the engine acts on."""

from __future__ import annotations

from collections.abc import Callable

from gpuwatch.engine.controls import Controls

COUNT_KEYS: dict[str, Callable[[int], int]] = {
    "plus": lambda count: count + 1,
    "equals_sign": lambda count: count + 1,
    "minus": lambda count: count - 1,
    "right_square_bracket": lambda count: max(1, 2 * count),
    "left_square_bracket": lambda count: count // 2,
}
COMMANDS: dict[str, Callable[[Controls], None]] = {
    "m": Controls.next_mode,
    "s": Controls.toggle_sweep,
    "r": Controls.retry_failed,
    "space": Controls.toggle_pause,
    "b": lambda controls: controls.toggle_background(),
}
