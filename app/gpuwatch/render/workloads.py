"""A workload and its parameters, for people to read."""

from __future__ import annotations

from gpuwatch.errors import UsageError
from gpuwatch.records.workloads import Description, Parameter, as_text
from gpuwatch.render.lines import Line, Span, clean, pad, width_of, wrap

_NARROWEST_TEXT = 20
_KIND_WORDS = {"int": "a whole number", "float": "a number", "str": "text", "path": "a path"}


def workload_lines(name: str, outcome: Description | UsageError, width: int) -> list[Line]:
    label = (Span(f"{clean(name)}  ", "accent bold"),)
    if isinstance(outcome, UsageError):
        return hanging(label, Span(clean(str(outcome)), "bad"), width)
    lines = hanging(label, Span(clean(outcome.summary)), width)
    lines.append((Span(f"  Counts {clean(outcome.unit)}.", "muted"),))
    settings = [
        (Span(clean(f"  {each.name}={'(required)' if each.required else as_text(each.default)}")),)
        for each in outcome.parameters
    ]
    column = max(map(width_of, settings), default=0) + 2
    for setting, parameter in zip(settings, outcome.parameters, strict=True):
        lines += hanging(pad(setting, column), Span(clean(_takes(parameter)), "muted"), width)
    return lines


def hanging(label: Line, text: Span, width: int) -> list[Line]:
    """The text wrapped beside the label, or under it where that leaves too little room."""
    indent = width_of(label)
    if width - indent < _NARROWEST_TEXT:
        return [label, *((Span("    "), *row) for row in wrap((text,), width - 4))]
    first, *rest = wrap((text,), width - indent)
    return [(*label, *first), *((Span(" " * indent), *row) for row in rest)]


def choices_of(parameter: Parameter) -> list[str]:
    """The texts to pick from, if there are any."""
    flags = ["false", "true"] if parameter.kind == "bool" else []
    texts = [*flags, *map(as_text, parameter.choices)]
    return list(dict.fromkeys([*texts, *(["none"] if texts and parameter.optional else [])]))


def explain(parameter: Parameter) -> str:
    """All that is known of a parameter, in sentences."""
    kind = _KIND_WORDS.get(parameter.kind)
    if kind and parameter.minimum is not None:
        kind += f" from {parameter.minimum:g}"
    *others, last = [*choices_of(parameter), *([kind] if kind else [])]
    takes = f"{', '.join(others)} or {last}" if others else last
    default = (
        "required" if parameter.required else f"default {as_text(parameter.default) or 'empty'}"
    )
    purpose = f": {parameter.help.rstrip('.')}. Takes" if parameter.help else " takes"
    return clean(f"{parameter.name}{purpose} {takes}; {default}.")


def _takes(parameter: Parameter) -> str:
    open_kind = [] if parameter.kind == "choice" else [parameter.kind]
    kind = ", ".join([*open_kind, *map(as_text, parameter.choices)])
    return f"{kind}: {parameter.help}" if parameter.help else kind
