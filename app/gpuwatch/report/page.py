"""One web page that needs no network: the answer, the charts, the tables and how to repeat it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path

import jinja2

from gpuwatch.analysis.answer import has_fixed_rate, throughput
from gpuwatch.analysis.compare import compare
from gpuwatch.analysis.nouns import worker_noun
from gpuwatch.figures import clock, counted
from gpuwatch.records.results import Series
from gpuwatch.render import differences, sentences
from gpuwatch.render.lines import Line, clean
from gpuwatch.render.names import subject
from gpuwatch.render.palette import DARK, LIGHT
from gpuwatch.render.remarks import remarks
from gpuwatch.report import distribution, scaling, shares, tables
from gpuwatch.report.repeat import repeating_commands
from gpuwatch.report.sessions import Recorded, Shown, read_sessions, shown_series
from gpuwatch.report.svg import Chart, Key, chart_style
from gpuwatch.report.timeline import timeline_chart
from gpuwatch.store.output import open_output

_NODES_NAMED = 4
_MARK = b'<meta name="generator" content="gpuwatch'


@dataclass(frozen=True)
class _Answer:
    key: Key
    headline: Line
    reason: Line
    details: list[Line]
    errors: list[str]


@dataclass(frozen=True)
class _Changes:
    table: tables.Table
    conclusion: Line
    notes: list[str]


def write_report(paths: Sequence[Path], output: Path) -> None:
    with open_output(output, lambda start: _MARK in start[:300], "a report from gpuwatch") as file:
        file.write(_page(read_sessions(paths)).encode(errors="backslashreplace"))


def _page(sessions: Sequence[Recorded]) -> str:
    shown = shown_series(sessions)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("gpuwatch", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    workloads = dict.fromkeys(subject(each.series) for each in shown)
    return templates.get_template("page.html").render(
        title=", ".join(filter(None, workloads)) or sessions[0].label,
        version=metadata.version("gpuwatch"),
        light=LIGHT.colours,
        dark=DARK.colours,
        sessions=[(each.label, _facts(each), each.overview.ended) for each in sessions],
        verdict=_verdict(shown),
        answers=[*map(_answer, shown)],
        charts=_charts(sessions, shown),
        changes=_changes(sessions),
        tables=tables.point_tables(shown) if shown else [],
        facts=[tables.settings_table(shown), tables.environment_table(sessions)],
        commands=[(each.label, repeating_commands(each.overview)) for each in sessions],
    )


def _facts(session: Recorded) -> list[str]:
    overview, machine = session.overview, session.overview.result.environment
    cards = [machine.get(f"gpu{index}_name") for index in sorted(session.history.cards)]
    cores = machine.get("cpu_cores_usable")
    facts = (
        overview.time and overview.time.strftime("%Y-%m-%d %H:%M UTC"),
        f"ran for {clock(overview.seconds)}",
        *_on_nodes(sorted(session.history.nodes)),
        *dict.fromkeys(cards),
        cores and f"{counted(cores, 'core')} of {machine.get('cpu_model') or 'the CPU'}",
    )
    return [clean(fact) for fact in facts if fact]


def _on_nodes(names: Sequence[str]) -> list[str]:
    more = f" and {len(names) - _NODES_NAMED} more" * (len(names) > _NODES_NAMED)
    return [f"on Ray, at {', '.join(names[:_NODES_NAMED])}{more}"] * bool(names)


def _answer(shown: Shown) -> _Answer:
    series, max_p99_ms = shown.series, shown.session.overview.max_p99_ms
    headline = sentences.answer(replace(series, limit=None), max_p99_ms)
    reason = sentences.answer(series, max_p99_ms)[len(headline) :]
    failures = {point.error: point.workers for point in reversed(series.points) if point.error}
    noun = worker_noun(series)
    errors = [f"At {counted(count, noun)}: {clean(error)}" for error, count in failures.items()]
    # The phases have a chart here, so they need no bar made of characters.
    points = tuple(replace(point, phases_ms=None) for point in series.points)
    details = [*remarks(replace(series, points=points), max_p99_ms), sentences.fitted_curve(series)]
    return _Answer(shown.key, headline, reason, [*filter(None, details)], errors)


def _verdict(shown: Sequence[Shown]) -> Line:
    """The sentence names series by their settings, so each gets its name here as its only one."""
    if len({each.session.label for each in shown}) < 2:
        return sentences.comparison([each.series for each in shown])
    shown = [each for each in shown if each.series.background] or shown
    load = "rate" if all(has_fixed_rate(each.series) for each in shown) else None
    return sentences.comparison(
        [
            Series(
                series=each.series.series,
                mode=each.name,
                load=load,
                unit=each.series.unit,
                points=each.series.points,
                best_workers=each.series.best_workers,
            )
            for each in shown
        ]
    )


def _charts(sessions: Sequence[Recorded], shown: Sequence[Shown]) -> list[Chart]:
    of_points = (
        scaling.throughput_chart,
        scaling.latency_chart,
        distribution.distribution_chart,
        shares.split_chart,
        shares.phases_chart,
    )
    measured = any(throughput(point) for each in shown for point in each.series.points)
    with chart_style():
        charts = [draw(shown) for draw in of_points if measured]
        charts += (timeline_chart(each, shown, named=len(sessions) > 1) for each in sessions)
    return [chart for chart in charts if chart]


def _changes(sessions: Sequence[Recorded]) -> _Changes | None:
    if len(sessions) != 2 or not (found := compare(sessions[0].side, sessions[1].side)).points:
        return None
    table = tables.changes_table(f"From {sessions[0].label} to {sessions[1].label}", found)
    return _Changes(table, differences.conclusion(found), [*differences.notes(found)])
