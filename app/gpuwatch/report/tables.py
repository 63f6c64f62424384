"""The page's tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpuwatch.analysis.compare import Differences
from gpuwatch.figures import UNKNOWN, duration, figure, memory, with_unit
from gpuwatch.records.results import SETTING_NAMES, Point, Series
from gpuwatch.records.workloads import as_text
from gpuwatch.render import point_cells
from gpuwatch.render.columns import Column
from gpuwatch.render.differences import change_columns
from gpuwatch.render.lines import Line, Span, clean, plain
from gpuwatch.render.point_cells import Cell, Cells, entries_of, known_columns
from gpuwatch.report.sessions import Recorded, Shown

_LONGEST_NAME = 200
_STATUS_INKS = {"ok": "muted", "noisy": "warn", "overload": "warn", "failed": "bad"}
_RESOURCES: dict[str, Cell] = {
    **point_cells.USE_CELLS,
    "peak memory": lambda p: memory(p.peak_memory_mib),
    "peak GPU memory": lambda p: memory(p.peak_gpu_mem_mib),
    "memory a worker": lambda p: memory(p.memory_per_worker_mib),
    "GPU memory a worker": lambda p: memory(p.gpu_mem_per_worker_mib),
    "GPU power": lambda p: with_unit(p.gpu_power_w, "W"),
    "energy a step": lambda p: with_unit(p.joules_per_step, "J"),
}
_STEPS: dict[str, Cell] = {
    "mean": lambda p: duration(p.mean_ms),
    "predicted": lambda p: duration(p.predicted_ms),
    "p90": lambda p: duration(p.p90_ms),
    "slowest": lambda p: duration(p.max_ms),
    "steps": lambda p: UNKNOWN if p.steps is None else f"{p.steps:,}",
    "seconds": lambda p: figure(p.seconds),
    "visits": lambda p: UNKNOWN if p.visits is None else str(p.visits),
}


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    marked: Sequence[bool] = ()  # the rows that stand out
    headings: Sequence[Line] = ()  # for each row, that of its group

    @property
    def rows(self) -> list[tuple[Line, ...]]:
        return [*zip(*(column.cells for column in self.columns), strict=True)]


def point_tables(shown: Sequence[Shown]) -> list[Table]:
    all_series = [each.series for each in shown]
    entries = entries_of(all_series)
    phased = [each for each in shown if any(point.phases_ms for point in each.series.points)]
    phases = {clean(name): _phase(name) for _, point in entries for name in point.phases_ms or ()}
    statuses = Column("status", [_status(*entry) for entry in entries], right_aligned=False)
    scaling = _of_points("Scaling", shown, point_cells.speed_columns(all_series))
    others = (
        _of_points("Resources", shown, known_columns(entries, _RESOURCES)),
        _of_points("Steps", shown, known_columns(entries, _STEPS)),
        _of_points("Phases", phased, known_columns(entries_of([e.series for e in phased]), phases)),
    )
    tables = [
        replace(scaling, columns=[*scaling.columns, statuses]),
        *(table for table in others if len(table.columns) > 1),
    ]
    return tables if len(shown) > 1 else [replace(table, headings=()) for table in tables]


def changes_table(title: str, found: Differences) -> Table:
    names, *columns = change_columns(found, _LONGEST_NAME)
    # A pair has two colours and markers in the charts, so here it gets neither.
    headings = [(Span(plain(name).partition(" ")[2]),) for name in names.cells]
    return Table(title, columns, headings=headings)


def _of_points(title: str, shown: Sequence[Shown], figures: Sequence[Cells]) -> Table:
    entries = entries_of([each.series for each in shown])
    workers = Column("workers", [(Span(str(point.workers)),) for _, point in entries])
    return Table(
        title,
        [workers, *map(_column, figures)],
        marked=[point_cells.is_best(*entry) for entry in entries],
        headings=[_tag(each) for each in shown for _ in each.series.points],
    )


def settings_table(shown: Sequence[Shown]) -> Table:
    facts = [_settings(each) for each in shown]
    return _side_by_side("Settings", [each.name for each in shown], facts)


def environment_table(sessions: Sequence[Recorded]) -> Table:
    facts = [dict(each.overview.result.environment) for each in sessions]
    return _side_by_side("Environment", [each.label for each in sessions], facts)


def _settings(shown: Shown) -> dict[str, Any]:
    series = shown.series
    settings = {name: getattr(series, name) for name in (*SETTING_NAMES, "gil", "compile_s")}
    params = {f"-p {name}": as_text(each) for name, each in (settings.pop("params") or {}).items()}
    settings["compile_s"] = series.compile_s and figure(series.compile_s)
    return {"workload": settings["workload"], **params, **settings}


def _side_by_side(title: str, names: Sequence[str], facts: Sequence[dict[str, Any]]) -> Table:
    keys = [*{key: None for own in facts for key, value in own.items() if value is not None}]
    texts = [[UNKNOWN if own.get(k) is None else as_text(own[k]) for k in keys] for own in facts]
    columns = [
        Column(name, [_cell(text) for text in own], right_aligned=False)
        for name, own in zip(names, texts, strict=True)
    ]
    differs = [len(set(row)) > 1 for row in zip(*texts, strict=True)]
    labels = Column("", [(Span(clean(key), "muted"),) for key in keys], right_aligned=False)
    return Table(title, [labels, *columns], differs)


def _phase(name: str) -> Cell:
    return lambda point: duration((point.phases_ms or {}).get(name))


def _tag(shown: Shown) -> Line:
    return (Span(f"{shown.key.symbol} ", shown.ink), Span(shown.name))


def _status(series: Series, point: Point) -> Line:
    remarks, is_best = point_cells.remarks(point), point_cells.is_best(series, point)
    ink = "warn" if point.status == "ok" and remarks[1:] else _STATUS_INKS.get(point.status, "text")
    return (Span(", ".join(remarks), ink), *[Span(", ", ink), Span("best", "good bold")] * is_best)


def _column(cells: Cells) -> Column:
    return Column(cells.title, [*map(_cell, cells.texts)])


def _cell(text: str) -> Line:
    return (Span(clean(text), "muted" if text == UNKNOWN else "text"),)
