"""The keys that the engine acts on."""

from __future__ import annotations

from collections.abc import Callable

from gpuwatch.engine.controls import Controls

COMMANDS: dict[str, Callable[[Controls], None]] = {
    "plus": lambda controls: controls.add(1),
    "equals_sign": lambda controls: controls.add(1),
    "minus": lambda controls: controls.add(-1),
    "right_square_bracket": Controls.double,
    "left_square_bracket": Controls.halve,
    "m": Controls.next_mode,
    "s": Controls.toggle_sweep,
    "r": Controls.retry_failed,
    "space": Controls.toggle_pause,
    "b": lambda controls: controls.toggle_background(),
}
