"""Folds events into the newest snapshot. It needs no engine, so a recording can feed it too."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from gpuwatch.analysis.ranks import group_steps, straggler
from gpuwatch.analysis.recent import Recent
from gpuwatch.records import events
from gpuwatch.records.events import Asked, Event, Logged, Second, WorkerRow, WorkerStatus
from gpuwatch.records.results import Series
from gpuwatch.records.snapshot import HISTORY_S, DeviceMoment, Mark, Moment, Snapshot, WorkerView
from gpuwatch.render.names import short_workload

LOG_LINES = 2000
_PROBLEMS = 20
_KEYS_OF_ONE_CHANGE_S = 1.5
_AT_WORK = ("warming", "running")


@dataclass
class _Track:
    recent: Recent = field(default_factory=Recent)
    history_ms: deque[float | None] = field(default_factory=lambda: deque(maxlen=HISTORY_S))
    row: WorkerRow | None = None
    last_stepped: WorkerRow | None = None
    items_per_step: float = 0.0


class Board:
    def __init__(self, asked: Asked) -> None:
        self._base = Snapshot(asked=asked)
        self._series: dict[int, Series] = {}
        self._roster: tuple[WorkerStatus, ...] = ()
        self._tracks: dict[int, _Track] = {}
        self._views: dict[int, tuple[WorkerStatus, WorkerView]] = {}  # good until the next second
        self._workers: tuple[WorkerView, ...] | None = None
        self._pooled = Recent()
        self._history: deque[Moment] = deque(maxlen=HISTORY_S + 2)
        self._device_history: deque[DeviceMoment] = deque(maxlen=HISTORY_S)
        self._marks: deque[Mark] = deque(maxlen=HISTORY_S)
        self._log: deque[Logged] = deque(maxlen=LOG_LINES)

    def take(self, event: Event) -> None:
        base = self._base
        current = getattr(event, "series", None) == base.asked.series
        match event:
            case events.SessionStarted():
                self._base = replace(base, max_p99_ms=event.max_p99_ms)
            case Asked():
                self._on_asked(event)
            case events.SeriesChanged():
                self._series[event.series.series] = event.series
            case events.WorkerPlaced() if current:
                self._base = replace(base, why_cpu=event.why_cpu)
            case events.Roster() if current:
                self._roster, self._workers = event.workers, None
            case Second():
                self._on_second(event)
            case Logged():
                self._on_logged(event)
            case events.SweepProgress():
                self._base = replace(base, sweep=event if event.running else None)
            case events.BackgroundRan() if current:
                self._base = replace(base, background=event)
            case events.Traced():
                self._base = replace(base, trace=event)
            case events.LayersProfiled():
                self._base = replace(base, layers=event.profile)

    def snapshot(self) -> Snapshot:
        if self._workers is None:
            self._workers = self._view_workers()
        return replace(
            self._base,
            series=tuple(self._series[number] for number in sorted(self._series)),
            workers=self._workers,
            history=tuple(self._history),
            device_history=tuple(self._device_history),
            marks=tuple(self._marks),
            log=tuple(self._log),
        )

    def _view_workers(self) -> tuple[WorkerView, ...]:
        for status in self._roster:
            known = self._views.get(status.worker)
            if known is None or (known[0] is not status and known[0] != status):
                self._views[status.worker] = (status, self._view(status))
        views = tuple(self._views[status.worker][1] for status in self._roster)
        waits = {
            v.rank: v.split.communication or 0.0 for v in views if v.split and v.rank is not None
        }
        if (slowest := straggler(waits)) is not None:
            return tuple(replace(view, straggler=view.rank == slowest) for view in views)
        return views

    def _on_asked(self, asked: Asked) -> None:
        before, self._base = self._base.asked, replace(self._base, asked=asked)
        if asked.series != before.series:
            self._roster, self._tracks, self._pooled = (), {}, Recent()
            self._views, self._workers = {}, None
            self._base = replace(self._base, why_cpu=None, background=None)
            same = asked.workload == before.workload
            label = asked.mode if same else short_workload(asked.workload)
            if asked.background != before.background:
                label = "+background" if asked.background else "-background"
        elif asked.workers != before.workers:
            for recent in (self._pooled, *(track.recent for track in self._tracks.values())):
                recent.start_afresh()
            label = f"→{asked.workers}"
        elif asked.paused and not before.paused:
            label = "pause"
        else:
            return
        last = self._marks[-1] if self._marks else None
        soon = last is not None and asked.elapsed_s - last.elapsed_s < _KEYS_OF_ONE_CHANGE_S
        if soon and last and last.label[0] == label[0] == "→":
            self._marks.pop()
        self._marks.append(Mark(asked.elapsed_s, label))

    def _on_second(self, second: Second) -> None:
        self._views, self._workers = {}, None
        card = next((each for each in second.gpus.gpus if each.index == second.gpu), None)
        self._base = replace(
            self._base,
            elapsed_s=second.elapsed_s,
            machine=second.machine,
            gpus=second.gpus,
            gpu=card,
        )
        self._device_history.append(
            DeviceMoment(second.elapsed_s, second.machine, second.gpus, second.nodes)
        )
        if second.series != self._base.asked.series:
            return
        warm_ns = {worker: steps.latency_ns[steps.warm] for worker, steps in second.steps.items()}
        tracks = self._tracks
        self._tracks = {row.worker: tracks.get(row.worker) or _Track() for row in second.rows}
        for row in second.rows:
            track = self._tracks[row.worker]
            track.row = row
            track.last_stepped = row if row.steps else track.last_stepped
            track.items_per_step = row.items / row.steps if row.steps else track.items_per_step
            if row.worker in warm_ns:
                track.recent.add(warm_ns[row.worker])
            track.history_ms.append(track.recent.p50_ms if row.state in _AT_WORK else None)
        if warm_ns and self._base.asked.mode == "rank":
            if merged := group_steps(list(second.steps.values())):
                self._pooled.add(merged.latency_ns[merged.warm])
        elif warm_ns:
            self._pooled.add(np.concatenate(list(warm_ns.values())))
        self._history.append(self._moment(second, card.util_pct if card else None))

    def _moment(self, second: Second, gpu_util_pct: float | None) -> Moment:
        rows = second.rows
        paces = {row.worker: row.pace for row in rows if row.pace is not None}
        items = (pace * self._tracks[worker].items_per_step for worker, pace in paces.items())
        at_work = any(row.state in _AT_WORK for row in rows)
        cpu = [row.cpu_pct for row in rows if row.cpu_pct is not None]
        memory = [row.memory_mib for row in rows if row.memory_mib is not None]
        one_host = self._base.asked.mode == "thread"
        total = min if self._base.asked.mode == "rank" else sum  # a group's step counts once
        return Moment(
            elapsed_s=second.elapsed_s,
            series=second.series,
            steps_per_s=total(paces.values()) if paces else None,
            items_per_s=total(items) if paces else None,
            p50_ms=self._pooled.p50_ms if at_work else None,
            p99_ms=self._pooled.p99_ms if at_work else None,
            gpu_util_pct=gpu_util_pct,
            cpu_pct=second.machine.cpu_pct,
            hosts_cpu_pct=sum(cpu) if cpu else None,
            hosts_memory_mib=(max(memory) if one_host else sum(memory)) if memory else None,
        )

    def _on_logged(self, entry: Logged) -> None:
        lines = entry.text.split("\n")
        self._log.extend(replace(entry, text=line) for line in lines)
        base = self._base = replace(self._base, log_total=self._base.log_total + len(lines))
        if entry.level in ("warning", "error"):
            problems = (*base.problems, entry)[-_PROBLEMS:]
            self._base = replace(base, problems=problems, problems_total=base.problems_total + 1)

    def _view(self, status: WorkerStatus) -> WorkerView:
        track = self._tracks.get(status.worker) or _Track()
        since_s = status.since_s
        row = track.row if status.state in (*_AT_WORK, "stalled") else None
        stepped = row and track.last_stepped
        return WorkerView(
            worker=status.worker,
            state=status.state,
            age_s=None if since_s is None else max(0.0, self._base.elapsed_s - since_s),
            cause=status.cause,
            note=status.note,
            rank=status.rank,
            node=status.node,
            history_ms=tuple(track.history_ms),
            steps_per_s=row.pace if row else None,
            p50_ms=track.recent.p50_ms if row else None,
            p99_ms=track.recent.p99_ms if row else None,
            cpu_pct=row.cpu_pct if row else None,
            split=row.split if row else None,
            mean_ms=stepped.mean_ms if stepped else None,
            phases_ms=stepped.phases_ms if stepped else None,
        )
