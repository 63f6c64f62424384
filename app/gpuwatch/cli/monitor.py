"""`gpuwatch monitor`."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

from gpuwatch.cli import options

if TYPE_CHECKING:
    from gpuwatch.engine.device_watch import DeviceWatch
    from gpuwatch.records.readings import GpuReading
    from gpuwatch.records.snapshot import DeviceMoment

_WIDEST_PRINT = 120


def monitor(
    once: Annotated[bool, options.option("--once", help="Print one reading, and exit.")] = False,
    as_json: Annotated[
        bool, options.option("--json", help="Print one reading as JSON, and exit.")
    ] = False,
    ascii_only: options.Ascii = False,
) -> None:
    """Watch the GPUs, their processes and the CPU, with no workload."""
    from gpuwatch.cli.printing import has_terminal
    from gpuwatch.engine.device_watch import DeviceWatch

    watch = DeviceWatch()
    try:
        if as_json:
            print(json.dumps(_document(watch.read_once()), indent=2), flush=True)
        elif once or not has_terminal():
            _print(watch, ascii_only)
        else:
            _show(watch, ascii_only)
    finally:
        watch.stop()


def _print(watch: DeviceWatch, ascii_only: bool) -> None:
    from gpuwatch.cli.printing import output_width, print_lines
    from gpuwatch.render.devices import devices_page

    now, width = watch.read_once(), min(output_width(), _WIDEST_PRINT)
    print_lines(devices_page(now.gpus, now.machine, (), width), ascii_only=ascii_only)


def _show(watch: DeviceWatch, ascii_only: bool) -> None:
    from gpuwatch.cli.printing import lacks_unicode
    from gpuwatch.cli.signals import Interruption
    from gpuwatch.engine.reaping import Reaper
    from gpuwatch.ui.monitor import Monitor

    app = Monitor(watch, ascii_only=ascii_only or lacks_unicode(sys.stderr))
    interruption = Interruption(watch)
    interruption.guard_terminal(sys.stdin.fileno())
    reaper = Reaper()
    try:
        with reaper.guarding_terminal():
            app.run()
    finally:
        reaper.close()
    sys.exit(interruption.status or app.return_code or 0)


def _document(now: DeviceMoment) -> dict[str, Any]:
    return {
        "format": 1,
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "driver": now.gpus.driver,
        "problem": now.gpus.problem,
        "gpus": [*map(_gpu_entry, now.gpus.gpus)],
        "machine": asdict(now.machine),
    }


def _gpu_entry(gpu: GpuReading) -> dict[str, Any]:
    from gpuwatch.render.gpu_gauges import throttle_reasons

    reasons = None if gpu.clock_events is None else throttle_reasons(gpu.clock_events)
    return asdict(gpu) | {"age_s": round(gpu.age_s, 3), "throttle_reasons": reasons}
