"""What `compare` found, as a table and sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from gpuwatch.analysis.changes import Change
from gpuwatch.analysis.compare import Differences, PointChange, Verdict
from gpuwatch.analysis.matching import Difference, differing_settings
from gpuwatch.figures import UNKNOWN, counted, duration, figure
from gpuwatch.records.results import Series
from gpuwatch.records.workloads import as_text
from gpuwatch.render.columns import Column, lay_out
from gpuwatch.render.lines import Line, Span, clean, crop, wrap
from gpuwatch.render.names import series_names, tag

_VERDICTS: dict[Verdict, Span] = {
    "same": Span("within noise", "muted"),
    "unsure": Span("cannot tell", "muted"),
    "faster": Span("faster", "good bold"),
    "slower": Span("slower", "warn bold"),
    "broken": Span("now fails", "bad bold"),
    "fixed": Span("failed before", "good"),
    "failed": Span("fails in both", "warn"),
}
_NO_NOISE = (
    "No point has two visits, so the noise is unknown. Only a ratio beyond 4/3 counts, or beyond 2 "
    "where a point did not settle. Sweep with --repeats 3 or more."
)
_WIDE_PCT = 10.0
_BY_LATENCY = "Under a fixed rate, throughput follows the arrivals: mean latency is compared."


def differences_lines(found: Differences, width: int) -> list[Line]:
    header, rows = lay_out(change_columns(found, max(6, width // 4)), width)
    lines: list[Line] = [header, *rows, ()]
    for note in notes(found):
        lines += wrap((Span(note, "muted"),), width)
    if found.environment:
        lines += [(), (Span("The environment differs", "text bold"),)]
        for each in found.environment:
            lines += ((Span("  "), *part) for part in wrap((Span(described([each])),), width - 2))
    else:
        lines += [(Span("The environment is the same.", "muted"),)]
    return [*lines, (), *wrap(conclusion(found), width)]


def change_columns(found: Differences, name_width: int) -> list[Column]:
    old = {before.series: before for before, _ in found.matches.pairs}
    names, points = series_names([*old.values()]), found.points
    units = {_unit(old[point.old_series], point) for point in points}
    shared = f" {units.pop()}" if len(units) == 1 else ""

    def value(point: PointChange, amount: float | None) -> str:
        unit = "" if shared or amount is None else f" {_unit(old[point.old_series], point)}"
        return figure(amount) + unit

    tags = [crop(tag(old[p.old_series], names[p.old_series]), name_width) for p in points]
    tail = [
        Column("old p99", _cells(duration(p.p99_ms.old) for p in points), 4),
        Column("new p99", _cells(duration(p.p99_ms.new) for p in points), 4),
        Column("p99 change", _cells(_signed(p.p99_ms.change_pct) for p in points), 1),
        Column("p99 interval", _cells(_interval(p.p99_ms) for p in points), 2),
    ]
    return [
        Column("series", tags, right_aligned=False, shrinks_to=6),
        Column("workers", _cells(str(point.workers) for point in points)),
        Column(f"old{shared}", _cells(value(p, p.judged.old) for p in points)),
        Column("new", _cells(value(p, p.judged.new) for p in points)),
        Column("change", _cells((_signed(p.judged.change_pct) for p in points), "text bold")),
        Column("95% interval", _cells(_interval(p.judged) for p in points)),
        Column("verdict", [_verdict(found, point) for point in points], right_aligned=False),
        *(tail if any(point.p99_ms.change_pct is not None for point in points) else ()),
    ]


def notes(found: Differences) -> Iterator[str]:
    """What was not compared, and what else may explain a change."""
    if any(p.judged.low_pct is None and p.judged.change_pct is not None for p in found.points):
        yield _NO_NOISE
    hidden_pct = [_hidden_loss_pct(point) for point in found.points]
    worth_knowing_pct = max(found.fail_over_pct or 0.0, _WIDE_PCT)
    if wide := sum(each > worth_knowing_pct for each in hidden_pct):
        yield (
            f"At {counted(wide, 'point')}, noise could hide a loss of over {worth_knowing_pct:g}%. "
            "More --repeats, or a quieter machine, would narrow the intervals."
        )
    if any(point.judged_by == "mean_ms" for point in found.points):
        yield _BY_LATENCY
    matches = found.matches
    names = series_names([*(before for before, _ in matches.pairs), *matches.only_old])
    new_names = series_names([*(after for _, after in matches.pairs), *matches.only_new])
    for before, after in matches.pairs:
        yield from (f"{names[before.series]}: {each}" for each in _pair_notes(before, after))
    yield from _unmatched("old", matches.only_old, names)
    yield from _unmatched("new", matches.only_new, new_names)


def conclusion(found: Differences) -> Line:
    counts = Counter(point.verdict for point in found.points)
    parts = (f"{counts[name]} {span.text}" for name, span in _VERDICTS.items() if counts[name])
    tally = Span(f"Of {counted(len(found.points), 'point')}: {', '.join(parts)}.")
    if found.fail_over_pct is None:
        return (tally._replace(ink="text bold"),)
    beyond = f"beyond both {found.fail_over_pct:g}% and the noise"
    if count := len(found.regressions):
        why = "" if counts["broken"] == count else f" {beyond}"
        return (Span(f"{counted(count, 'regression')}{why}. ", "bad bold"), tally)
    return (Span(f"No regression {beyond}. ", "good bold"), tally)


def described(differences: Iterable[Difference]) -> str:
    return clean(
        "; ".join(f"{name}: {_shown(old)} → {_shown(new)}" for name, old, new in differences)
    )


def _pair_notes(old: Series, new: Series) -> Iterator[str]:
    if settings := differing_settings(old, new):
        yield f"matched in spite of {described(settings)}."
    old_counts, new_counts = ({point.workers for point in each.points} for each in (old, new))
    if old_counts == new_counts and old.best_workers != new.best_workers:
        was, now = old.best_workers or "none", new.best_workers or "none"
        yield f"the best count was {was}, and is {now}."
    for side, only in (("old", old_counts - new_counts), ("new", new_counts - old_counts)):
        if only:
            yield f"counts only in the {side} session: {', '.join(map(str, sorted(only)))}."
    errors = (point.error for point in new.points if point.error and point.workers in old_counts)
    yield from (f"the new session fails with: {clean(error)}" for error in dict.fromkeys(errors))
    for side, series in (("old", old), ("new", new)):
        if any(point.throttled for point in series.points):
            yield f"the GPU was throttled in the {side} session."
        if any(point.foreign_gpu_processes for point in series.points):
            yield f"another program was on the GPU in the {side} session."


def _hidden_loss_pct(point: PointChange) -> float:
    if point.verdict != "same":
        return 0.0
    change = point.judged
    return (change.high_pct or 0.0) if point.judged_by == "mean_ms" else -(change.low_pct or 0.0)


def _unmatched(side: str, series: Sequence[Series], names: Mapping[int, str]) -> Iterator[str]:
    if series:
        yield f"Only in the {side} session: {', '.join(names[each.series] for each in series)}."


def _verdict(found: Differences, point: PointChange) -> Line:
    verdict = _VERDICTS[point.verdict]
    if point.verdict == "slower" and point.regression and found.fail_over_pct is not None:
        verdict = Span("regression", "bad bold")
    behind = point.new_status == "overload" != point.old_status
    return (verdict, Span(", now overloaded", "warn")) if behind else (verdict,)


def _cells(texts: Iterable[str], ink: str = "text") -> list[Line]:
    return [(Span(text, "muted" if text == UNKNOWN else ink),) for text in texts]


def _unit(series: Series, point: PointChange) -> str:
    return "mean ms" if point.judged_by == "mean_ms" else f"{clean(series.unit or 'items')}/s"


def _interval(change: Change) -> str:
    if change.low_pct is None:
        return UNKNOWN
    return f"{_signed(change.low_pct)} to {_signed(change.high_pct)}"


def _signed(value_pct: float | None) -> str:
    if value_pct is None:
        return UNKNOWN
    return (
        f"{value_pct:+.1f}%"
        if abs(value_pct) < 99.95
        else f"{'+' * (value_pct > 0)}{figure(value_pct)}%"
    )


def _shown(value: object) -> str:
    return UNKNOWN if value is None else as_text(value)
