"""From `-p` texts to typed values, by a workload's description."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable

from gpuwatch.errors import UsageError, nearest
from gpuwatch.records.workloads import Description, Parameter, Value, as_text

MAX_SERIES = 64
RawParams = tuple[tuple[str, str], ...]

_TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def split_assignments(texts: Iterable[str]) -> RawParams:
    pairs = []
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"The parameter '{text}' is not KEY=VALUE. Write it like batch=8.")
        pairs.append((key.strip(), value))
    return tuple(pairs)


def alternatives(description: Description, raw: RawParams) -> list[RawParams]:
    """Every combination that the texts ask for, checked, with one text a parameter."""
    by_name = {parameter.name: parameter for parameter in description.parameters}
    options: dict[str, dict[Value, str]] = {}
    for typed_key, text in raw:
        key = typed_key.replace("-", "_")
        if not by_name:
            raise UsageError(
                f"This workload has no parameters, so '{typed_key}' cannot be set. "
                "Parameters are the keyword arguments of a @gpuwatch.workload function."
            )
        if key not in by_name:
            hint = nearest(key, by_name, "parameters")
            raise UsageError(f"This workload has no parameter '{typed_key}'. {hint}")
        parameter = by_name[key]
        for part in _parts(parameter, text):
            options.setdefault(key, {}).setdefault(parse_value(parameter, part), part)
    for parameter in description.parameters:
        if parameter.required and parameter.name not in options:
            raise UsageError(f"This workload needs a value: add -p {parameter.name}=VALUE.")
    require_few_series(math.prod(len(texts) for texts in options.values()))
    combinations = itertools.product(*(texts.values() for texts in options.values()))
    return [tuple(zip(options, texts, strict=True)) for texts in combinations]


def may_have_alternatives(raw: RawParams) -> bool:
    """Whether it takes the workload's description to count them."""
    keys = {key.replace("-", "_") for key, _ in raw}
    return len(keys) < len(raw) or any("," in text for _, text in raw)


def _parts(parameter: Parameter, text: str) -> list[str]:
    if text not in parameter.choices and all(part in parameter.choices for part in text.split(",")):
        return text.split(",")
    if parameter.kind in ("str", "path") or text in parameter.choices:
        return [text]
    # Nobody who means 1 and 24 writes 1,024.
    if parameter.kind in ("int", "float") and re.search(r"[0-9],0[0-9]", text):
        raise UsageError(
            f"{parameter.name} cannot be '{text}': a comma separates alternatives, as in 1,8. "
            "Write numbers like 1024 or 0.05."
        )
    return text.split(",")


def require_few_series(count: int) -> None:
    if count > MAX_SERIES:
        raise UsageError(
            f"These alternatives make {count} series, and the limit is {MAX_SERIES}. "
            "Give fewer, or split them over several sweeps."
        )


def resolve(description: Description, chosen: RawParams) -> dict[str, Value]:
    """The value of every parameter, defaults included, for one of the `alternatives`."""
    texts = dict(chosen)
    return {
        each.name: parse_value(each, texts[each.name]) if each.name in texts else each.default
        for each in description.parameters
    }


def parse_value(parameter: Parameter, text: str) -> Value:
    word = text.strip().lower()
    by_text = {as_text(choice): choice for choice in parameter.choices}
    for known, choice in by_text.items():
        if known == text or (known.lower() == word and text not in by_text):
            return choice
    if parameter.optional and word == "none":
        return None
    match parameter.kind:
        case "str" | "path":
            return text
        case "bool" if word in _TRUTH:
            return _TRUTH[word]
        case "bool":
            raise UsageError(f"{parameter.name} cannot be '{text}'. Use true or false.")
        case "choice":
            hint = nearest(text, by_text, "choices")
            raise UsageError(f"{parameter.name} cannot be '{text}'. {hint}")
    return _number(parameter, word)


def _number(parameter: Parameter, text: str) -> int | float:
    whole = parameter.kind == "int"
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value) or (whole and not value.is_integer()):
        wanted = "a whole number" if whole else "a number"
        raise UsageError(f"{parameter.name} cannot be '{text}'. Give {wanted}.")
    if parameter.minimum is not None and value < parameter.minimum:
        raise UsageError(f"{parameter.name} cannot be {text}. Give {parameter.minimum:g} or more.")
    if not whole:
        return value
    try:
        return int(text)  # exact, where the float would round a long seed
    except ValueError:
        return int(value)
