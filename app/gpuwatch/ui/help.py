"""The keys, and what every figure means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from textual.binding import Binding, BindingType

from gpuwatch.records.snapshot import Snapshot
from gpuwatch.ui.device_terms import DEVICE_TERMS
from gpuwatch.ui.dialog import PanelDialog
from gpuwatch.ui.terms import TermsPanel

_SHARED_KEYS = {
    "e": "Export the session and its points as CSV, to the current folder.",
    "c": "Copy the scaling table as Markdown, to the clipboard and to a temporary file.",
    "1-5, tab": "Live, Scaling, Devices, Layers and Log. Up, down and page keys scroll.",
    "d": "Dark or light.",
    "Ctrl+Z": "Suspend, with any workers paused. fg comes back.",
    "q, Ctrl+C": "Quit, and print the answer.",
}
LIVE_KEYS = {
    "+ or =, -": "Add a worker, or remove one. Failed and stalled ones go first.",
    "], [, w": "Double the count, halve it, or type one.",
    "m": "Next mode: threads, a process each, or the ranks of one group. Starts a new line.",
    "o": "Choose a workload and its parameters. Starts a new line.",
    "s": "Start or stop a sweep, which finds the best count by itself.",
    "space": "Pause the workers, or let them go on.",
    "r": "Replace the failed workers.",
    "b": "Run a low-priority job beside the workers, or stop it. It is --background, or "
    "else matmul. Each way has its own line, so the workers load again.",
    "t": "Save a profiler trace of the selected worker. Up, down or a click selects.",
    "l": "Time each layer of the model, and show the Layers tab.",
    **_SHARED_KEYS,
}
REPLAY_KEYS = {
    "space": "Play or pause. At the end, play again from the start.",
    "left, right": "Back or on by 10 s, or a minute with Shift. Or click or drag the time bar.",
    ", and .": "Back or on by a second.",
    "p, n": "To the previous or the next change of count or series.",
    "home, end": "To the start, or to the end. The end follows a session that is still recording.",
    "<, >": "Slower or faster.",
    **_SHARED_KEYS,
}
_SECTIONS = {
    "Figures": {
        "step": "One timed call of the workload, up to the end of its GPU work.",
        "throughput": "Steps, or the workload's items, finished in a second by all workers.",
        "p50, p99": "The time that half, or 99 in 100, of the steps stay within. "
        "p99 needs 100 steps. Warm-up is left out.",
        "ideal": "The smallest count's throughput, scaled in proportion to the workers.",
        "speed-up": "Throughput against that of the smallest count measured.",
        "efficiency": "Speed-up over the ideal. 100% is perfect scaling.",
        "95% interval": "From the spread between visits to a count, so it needs two or more.",
        "best": "The smallest count within 5% of the fastest, or too close to tell from it.",
        "ok, noisy": "Whether three windows in a row agreed within 10%. Noisy points are hollow.",
        "overload": "The workers fall behind --load rate=R.",
        "starved": "Workers that were stuck, as on an unfair lock, while the others went on.",
        "sampled": "Steps came too fast to keep each one's time. Counts are still exact.",
        "λ, σ, κ": "The fitted, dotted curve's one-worker rate, contention and coherency cost.",
        "GPU busy": "The share of time in which any kernel ran. One tiny kernel can make it 100%.",
        "CPU": "For a worker or a point, 100% is one core. CPU busy is the share of all cores.",
        "memory": "RAM of the workers' processes, with shared pages counted once. "
        "GPU memory is the whole card's.",
        "per worker": "The RAM that each worker beyond the smallest count has added.",
        "phases": "The mean time of each worker.phase in a step. On CUDA it is the GPU's time.",
        "straggler": "The rank that the others wait for. A point then says that it lags.",
        "predicted": "What a burst plan expects a step to take.",
        "J/step": "The cards' energy for one step, idle power included.",
        "GPU shared": "Another program was on the card while the point was measured.",
        "throttled": "The card's clock was cut while the point was measured.",
        "ours": "The CPU and RAM that the workers' processes use.",
        "n/a": "Not known. It never means zero.",
    },
    "Where time goes": {
        "running": "Computing on a core.",
        "GIL": "Waiting for Python's global interpreter lock.",
        "core": "Ready to run, but every core is taken.",
        "GPU": "Waiting for its stream's work to finish.",
        "lock": "Waiting for a lock or a queue.",
        "comm": "In a collective, or waiting for the other ranks.",
        "other": "Sleep, I/O, or a wait that this system does not show.",
    },
    "States": {
        "starting": "Loading the workload.",
        "compiling": "In torch.compile, with its host's other threads paused. It enters no point.",
        "warming": "Running its first steps, which enter no point.",
        "stalled": "In one step for over 5 s, and over three times as long as usual.",
        "stopping": "Finishing its last step.",
        "failed": "It raised or died. The Log tab has the traceback.",
    },
    "Devices": DEVICE_TERMS,
}


class HelpScreen(PanelDialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("question_mark", "dismiss")]

    def __init__(self, snapshot: Snapshot, keys: Mapping[str, str]) -> None:
        super().__init__(TermsPanel({"Keys": keys, **_SECTIONS}), snapshot)
