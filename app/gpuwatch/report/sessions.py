"""Reads the sessions of a report, and numbers their series as one set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gpuwatch.analysis.compare import Side
from gpuwatch.analysis.histogram import Histogram
from gpuwatch.records.results import Point, Series
from gpuwatch.render.lines import clean
from gpuwatch.render.names import series_names, symbol
from gpuwatch.render.palette import series_ink
from gpuwatch.report.history import History
from gpuwatch.report.svg import Key
from gpuwatch.store.overview import Overview
from gpuwatch.store.sides import read_side, shareable_overview


@dataclass(frozen=True)
class Recorded:
    label: str
    overview: Overview
    side: Side
    history: History


@dataclass(frozen=True)
class Shown:
    """A series as the page has it. Its number is the page's, and `number` its session's."""

    series: Series
    name: str
    session: Recorded
    number: int

    @property
    def ink(self) -> str:
        return series_ink(self.series.series)

    @property
    def key(self) -> Key:
        return Key(symbol(self.series), self.ink, self.name)

    def latency(self, point: Point) -> Histogram:
        merged = Histogram()
        for visit in self.session.side.latencies.get((self.number, point.workers), ()):
            merged.merge(visit)
        return merged


def read_sessions(paths: Sequence[Path]) -> list[Recorded]:
    paths = [*{path.resolve(): path for path in paths}.values()]
    overviews = [*map(shareable_overview, paths)]  # so that a bad file is refused at once
    sessions = []
    for label, overview in zip(_labels(paths), overviews, strict=True):
        history = History(overview.seconds)
        sessions.append(Recorded(label, overview, read_side(overview, history.take), history))
    return sessions


def shown_series(sessions: Sequence[Recorded]) -> list[Shown]:
    owned = [(each, series) for each in sessions for series in each.overview.result.series]
    if len(sessions) == 1:  # the colours stay those of the dashboard
        names = series_names(sessions[0].overview.result.series)
        return [Shown(series, names[series.series], each, series.series) for each, series in owned]
    renumbered = [replace(series, series=number) for number, (_, series) in enumerate(owned, 1)]
    names = series_names(renumbered)
    settings = [names[each.series].removesuffix(f" #{each.series}") for each in renumbered]
    full = [
        f"{each.label}: {text}" if len(set(settings)) > 1 else each.label
        for (each, _), text in zip(owned, settings, strict=True)
    ]
    uses = Counter(full)
    return [
        Shown(series, f"{name} #{own.series}" if uses[name] > 1 else name, session, own.series)
        for series, name, (session, own) in zip(renumbered, full, owned, strict=True)
    ]


def _labels(paths: Sequence[Path]) -> list[str]:
    stems = [path.stem for path in paths]
    with_folders = [f"{path.absolute().parent.name}/{path.stem}" for path in paths]
    numbered = [f"{number}. {stem}" for number, stem in enumerate(stems, 1)]
    distinct = next(each for each in (stems, with_folders, numbered) if len(set(each)) == len(each))
    return [*map(clean, distinct)]
