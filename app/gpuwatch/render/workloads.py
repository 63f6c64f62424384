"""A workload's parameters, for people to read."""

from __future__ import annotations

from gpuwatch.records.workloads import Description, Parameter, as_text
from gpuwatch.render.lines import Line, Span, clean


def parameter_lines(description: Description) -> list[Line]:
    settings = [
        clean(f"{each.name}={'(required)' if each.required else as_text(each.default)}")
        for each in description.parameters
    ]
    width = max(map(len, settings), default=0)
    return [
        (Span(setting.ljust(width + 2)), Span(clean(_takes(parameter)), "muted"))
        for setting, parameter in zip(settings, description.parameters, strict=True)
    ]


def _takes(parameter: Parameter) -> str:
    open_kind = [] if parameter.kind == "choice" else [parameter.kind]
    kind = ", ".join([*open_kind, *map(as_text, parameter.choices)])
    return f"{kind}: {parameter.help}" if parameter.help else kind
