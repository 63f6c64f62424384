"""What each tab holds. A tab is built, and its modules loaded, when it is first looked at."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from gpuwatch.ui import plots
from gpuwatch.ui.device import DevicePanel
from gpuwatch.ui.plots import PlotPanel
from gpuwatch.ui.workers import WorkersPanel


class Row(Horizontal):
    BLANK = True  # panels cover it, so Textual need not style what is behind them


class Stack(Vertical):
    BLANK = True


def _live() -> list[Widget]:
    over_time = map(PlotPanel, (plots.latency_over_time, plots.load_over_time))
    aside = Stack(*over_time, classes="aside")
    return [
        Row(PlotPanel(plots.throughput), aside, classes="plots"),
        Row(WorkersPanel(), DevicePanel(classes="aside"), id="workers-row"),
    ]


def _scaling() -> list[Widget]:
    from gpuwatch.ui.points import PointsPanel

    major = (partial(plots.throughput, with_fits=True), plots.latency_by_workers)
    minor = (plots.efficiency, plots.load_by_workers, plots.memory_by_workers)
    return [
        Row(*(PlotPanel(plot) for plot in major), classes="plots major"),
        Row(*(PlotPanel(plot) for plot in minor), classes="plots minor"),
        PointsPanel(id="points"),
    ]


def _devices() -> list[Widget]:
    from gpuwatch.ui.devices_tab import DevicesPanel

    return [DevicesPanel()]


def _layers() -> list[Widget]:
    from gpuwatch.ui.layers_tab import LayersPanel

    return [LayersPanel()]


def _log() -> list[Widget]:
    from gpuwatch.ui.log import LogPanel

    return [LogPanel()]


TAB_CONTENTS: dict[str, Callable[[], list[Widget]]] = {
    "Live": _live,
    "Scaling": _scaling,
    "Devices": _devices,
    "Layers": _layers,
    "Log": _log,
}
