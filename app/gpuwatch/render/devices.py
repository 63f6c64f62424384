"""The page of devices: shares the room among the cards, their processes and the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from gpuwatch.records.readings import GpuReport, MachineReading
from gpuwatch.records.snapshot import DeviceMoment
from gpuwatch.render import gpu_boxes
from gpuwatch.render.boxes import FRAME_COLUMNS, FRAME_ROWS, beside, box, shares
from gpuwatch.render.gpu_gauges import Track
from gpuwatch.render.lines import Line, Span, clean, wrap
from gpuwatch.render.machine_box import least_height, machine_box
from gpuwatch.render.process_box import listed, process_box

_LEAST_WIDTH = 24
_SIDE_BY_SIDE_FROM = 76
_LEAST_PROCESS_WIDTH = 48
_ROWS_OF_A_PRINTED_PAGE = 40


def devices_page(
    report: GpuReport,
    machine: MachineReading,
    history: Sequence[DeviceMoment],
    width: int,
    height: int | None = None,
) -> list[Line]:
    """It fills `height`, and is longer only where it must be. With no height, it is compact."""
    width = max(width, _LEAST_WIDTH)
    if not report.gpus:
        top = _why_none(report, width)
        rest = max(least_height(machine, width), (height or 0) - len(top))
        return [*top, *machine_box(machine, history, width, rest)]
    side_by_side = width >= _SIDE_BY_SIDE_FROM
    left = max(width // 2, _LEAST_PROCESS_WIDTH) if side_by_side else width
    right = width - left if side_by_side else width
    cpu_rows, room = least_height(machine, right), height or _ROWS_OF_A_PRINTED_PAGE
    tracks = [Track.of(gpu, history) for gpu in report.gpus]
    # A fifth of the page at least, so that the cards hold still as processes come and go.
    wanted = max(cpu_rows, room // 5 + 1, min(len(listed(report.gpus)) + 3, room // 3))
    top = _cards(tracks, width, room - wanted, room - cpu_rows, grow=height is not None)
    rest = max(cpu_rows, (height or 0) - len(top))
    if not side_by_side:
        cpu = machine_box(machine, history, width, cpu_rows)
        return [*top, *cpu, *process_box(report.gpus, width, rest - cpu_rows)]
    if height is None:
        rest = max(rest, len(listed(report.gpus)) + FRAME_ROWS + 1)
    processes = process_box(report.gpus, left, rest)
    cpu = machine_box(machine, history, right, rest)
    cpu[-1:-1] = box((), [()] * (len(processes) - rest), right)[1:-1]  # as long as its neighbour
    return [*top, *beside([processes, cpu], (left, right))]


def _cards(tracks: Sequence[Track], width: int, room: int, most: int, *, grow: bool) -> list[Line]:
    """In `room` rows, or in up to `most` if that saves them from being a table."""
    most_across = min(len(tracks), width // gpu_boxes.LEAST_BOX_WIDTH)
    down = -(-len(tracks) // max(1, most_across))
    if not most_across or down * gpu_boxes.LEAST_BOX_HEIGHT > most:
        return gpu_boxes.gpu_table(tracks, width)
    across = -(-len(tracks) // down)
    height = max(room // down, gpu_boxes.LEAST_BOX_HEIGHT)
    height = height if grow else min(height, gpu_boxes.PLAIN_BOX_HEIGHT)
    lines: list[Line] = []
    for first in range(0, len(tracks), across):
        row = tracks[first : first + across]
        widths = shares(width, len(row))
        boxes = [gpu_boxes.gpu_box(*each, height) for each in zip(row, widths, strict=True)]
        lines += beside(boxes, widths)
    return lines


def _why_none(report: GpuReport, width: int) -> list[Line]:
    title = "No GPU readings" if report.problem else "GPU"
    text = clean(report.problem or "Asking the driver…")
    return box((Span(title, "text bold"),), wrap((Span(text),), width - FRAME_COLUMNS), width)
