"""Each series' name, colour and marker, the same everywhere."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from gpuwatch.records.results import Series
from gpuwatch.records.workloads import as_text
from gpuwatch.render.lines import Line, Span, clean
from gpuwatch.render.palette import series_ink

_SOLID, _HOLLOW = "●◆▲■▼★", "○◇△□▽☆"
_LONGEST_PART = 32


def symbol(series: Series, *, hollow: bool = False) -> str:
    return (_HOLLOW if hollow else _SOLID)[(series.series - 1) % len(_SOLID)]


def short_workload(label: str) -> str:
    return clean(label.rpartition("/")[2])


def subject(series: Series) -> str:
    """The workload, with the model where it takes one."""
    model = (series.params or {}).get("model")
    return short_workload(series.workload or "") + (f" {clean(str(model))}" if model else "")


def series_names(all_series: Sequence[Series]) -> dict[int, str]:
    """By the settings in which they differ."""
    settings = {each.series: _settings(each) for each in all_series}
    names = {}
    for series in all_series:
        own = settings[series.series]
        differing = [
            _shortened(text)
            for key, text in own.items()
            if text and any(other.get(key, text) != text for other in settings.values())
        ]
        if all(text in (own["background"], own["share_weights"]) for text in differing):
            differing.insert(0, series.mode or "measured")
        names[series.series] = clean(" ".join(differing))
    uses = Counter(names.values())
    return {n: f"{name} #{n}" if uses[name] > 1 else name for n, name in names.items()}


def tag(series: Series, name: str) -> Line:
    return (Span(f"{symbol(series)} {name}", series_ink(series.series)),)


def _shortened(text: str) -> str:
    """In the middle, since paths and model names tend to differ at their ends."""
    head = _LONGEST_PART // 3
    return (
        text if len(text) <= _LONGEST_PART else f"{text[:head]}…{text[head + 1 - _LONGEST_PART :]}"
    )


def _settings(series: Series) -> dict[str, str]:
    params = {
        f"{series.workload}:{key}": f"{key}={as_text(value)}"
        for key, value in (series.params or {}).items()
    }
    texts = {
        "workload": short_workload(series.workload or ""),
        **params,
        "mode": series.mode,
        "device": series.device,
        "load": series.load,
        "python": series.python and f"Python {series.python}",
        "intra_op": series.intra_op and f"intra-op {series.intra_op}",
    }
    # Their absence is a difference too.
    switches = {
        "background": f"+{short_workload(series.background)}" if series.background else "",
        "share_weights": "shared weights" if series.share_weights else "",
    }
    return {key: text for key, text in texts.items() if text} | switches
