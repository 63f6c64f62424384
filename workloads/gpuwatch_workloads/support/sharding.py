"""Tensor-parallel plans for a BLOOM block: the built-in ones, and a user's file. No torch."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from gpuwatch.errors import UsageError, nearest

COLWISE, GATHERED, ROWWISE, REPLICATE = STYLES = (
    "colwise", "colwise_gathered", "rowwise", "replicate",
)  # fmt: skip
QKV, DENSE = "self_attention.query_key_value", "self_attention.dense"
UP, DOWN = "mlp.dense_h_to_4h", "mlp.dense_4h_to_h"
# Inputs and outputs of each linear layer, in hidden sizes.
SHAPES = {QKV: (1, 3), DENSE: (1, 1), UP: (1, 4), DOWN: (4, 1)}
_FED_BY = {DENSE: QKV, DOWN: UP}
_BUILT_IN = {
    "auto": {"*": GATHERED},
    "paired": {"self_attention.*": GATHERED, UP: COLWISE, DOWN: ROWWISE},
    "megatron": {QKV: COLWISE, DENSE: ROWWISE, UP: COLWISE, DOWN: ROWWISE},
}
_MAX_FILE_BYTES = 1 << 16
_LONGEST_LINE = 1000  # tomllib takes memory by the square of the dots in a name
_EXAMPLE = f'"mlp.*" = "{GATHERED}"'


@dataclass(frozen=True)
class Sharding:
    styles: Mapping[str, str]  # of every linear layer

    @property
    def splits_heads(self) -> bool:
        return self.styles[QKV] == COLWISE

    def gets_split_input(self, layer: str) -> bool:
        return layer in _FED_BY and self.styles[_FED_BY[layer]] == COLWISE

    def why_not(self, hidden_size: int, heads: int, ranks: int) -> str | None:
        if self.splits_heads and heads % ranks:
            what = "1 head does" if heads == 1 else f"{heads} heads do"
            return f"{what} not divide among {ranks} ranks"
        for layer, style in self.styles.items():
            side = 0 if style == ROWWISE else 1
            size = SHAPES[layer][side] * hidden_size
            if style != REPLICATE and size % ranks:
                noun = ("inputs", "outputs")[side]
                return f"the {size} {noun} of {layer} do not divide among {ranks} ranks"
        return None


def read_sharding(plan: str) -> Sharding:
    """From a built-in plan's name, or the path of a rules file."""
    if plan in _BUILT_IN:
        return _apply(_BUILT_IN[plan])
    content = _read(plan)
    try:
        if any(len(line) > _LONGEST_LINE for line in content.splitlines()):
            raise UsageError(f"A line is over the limit of {_LONGEST_LINE:,} characters. Split it.")
        rules: dict[str, str] = {}
        for rule, style in _rules_in(tomllib.loads(content.decode("utf-8-sig"))):
            if rules.setdefault(rule, style) != style:
                raise UsageError(f"The rule '{rule}' is there twice. Remove one.")
        return _apply(rules)
    except UsageError as error:
        problem = str(error)
    except UnicodeDecodeError:
        problem = "It is not UTF-8 text. Save it as that."
    except (ValueError, RecursionError) as error:
        problem = f"It is not TOML: {error}. Quote both sides of a rule, like {_EXAMPLE}."
    raise UsageError(f"Cannot use the rules in {plan}. {problem}")


def _read(plan: str) -> bytes:
    path = Path(os.path.expanduser(plan))  # noqa: PTH111 - Path's raises on an unknown user
    try:
        # Every rank reads it, which a pipe would not allow.
        if path.is_file():
            if path.stat().st_size > _MAX_FILE_BYTES:
                raise UsageError(
                    f"{plan} is too large for a rules file, with its limit of "
                    f"{_MAX_FILE_BYTES >> 10} KiB. Name a TOML file."
                )
            return path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {plan}: {error.strerror}. Name another file.") from None
    hint = nearest(plan, _BUILT_IN, "plans")
    if "," in plan:
        hint = "To compare plans, repeat the option: -p plan=auto -p plan=paired."
    raise UsageError(f"'{plan}' is neither a plan nor a rules file. {hint}")


def _rules_in(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """To TOML, a name with dots and no quotes is a table in a table."""
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _rules_in(value, f"{prefix}{key}.")
        elif value in STYLES:
            yield prefix + key, value
        else:
            hint = nearest(value if isinstance(value, str) else "", STYLES, "styles")
            raise UsageError(f"The rule '{prefix}{key}' has {value!r}, which is no style. {hint}")


def _apply(rules: Mapping[str, str]) -> Sharding:
    if not rules:
        raise UsageError(f"There are none. Write one to a line, like {_EXAMPLE}.")
    matches = {rule: [name for name in SHAPES if fnmatchcase(name, rule)] for rule in rules}
    for rule, layers in matches.items():
        if not layers:
            raise UsageError(
                f"The rule '{rule}' matches nothing. The linear layers are: {', '.join(SHAPES)}."
            )
    styles = dict.fromkeys(SHAPES, REPLICATE)
    for layer in SHAPES:
        # A narrow rule is an exception to a wide one, wherever it stands in the file.
        reach = {rule: len(layers) for rule, layers in matches.items() if layer in layers}
        narrowest = [rule for rule in reach if reach[rule] == min(reach.values())]
        for rule in narrowest:
            styles[layer] = rules[rule]
            if rules[rule] != rules[narrowest[0]]:
                raise UsageError(
                    f"'{narrowest[0]}' and '{rule}' give {layer} different styles. Remove one."
                )
    _require_whole_results(styles)
    return Sharding(styles)


def _require_whole_results(styles: Mapping[str, str]) -> None:
    for second, first in _FED_BY.items():
        if styles[second] == COLWISE:
            raise UsageError(
                f"{second} cannot be {COLWISE}, since its output is added to the whole residual. "
                f"Make it {GATHERED} or {ROWWISE}."
            )
        if styles[first] == COLWISE and styles[second] == REPLICATE:
            raise UsageError(
                f"{first} is {COLWISE}, so {second} gets only a slice of its input. "
                f"Make the second {ROWWISE}, or the first {GATHERED}."
            )
