"""Reads a workload's `-p` parameters from its signature."""

from __future__ import annotations

import functools
import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from gpuwatch.errors import UsageError
from gpuwatch.host.api import Worker
from gpuwatch.records.workloads import Parameter, ParameterKind

_KINDS: dict[type, ParameterKind] = {
    bool: "bool", int: "int", float: "float", str: "str", Path: "path",
}  # fmt: skip
_EMPTY = inspect.Parameter.empty
# Linters move such imports under `if TYPE_CHECKING`.
_USUAL_NAMES = {"Path": Path, "Literal": Literal, "Annotated": Annotated, "Worker": Worker}


@dataclass(frozen=True)
class AtLeast:
    """In `Annotated[int, AtLeast(1)]`, the smallest value that a parameter takes."""

    minimum: float


def read_signature(function: Callable[..., Any]) -> tuple[str | None, tuple[Parameter, ...]]:
    """The name of the argument that takes the worker, if any, and the parameters."""
    inner = function.func if isinstance(function, functools.partial) else function
    namespace = getattr(inspect.unwrap(inner), "__globals__", {})
    worker_argument = None
    parameters = []
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        extras: list[Any] = []
        members = _members(argument.annotation, namespace, extras)
        bare = members == [_EMPTY] and argument.default is _EMPTY
        named = argument.name == "worker"
        is_worker = Worker in members or (named or bare if position == 0 else named and bare)
        if is_worker and worker_argument is None:
            worker_argument = argument.name
        elif parameter := _parameter(argument.name, members, extras, argument.default):
            parameters.append(parameter)
        elif argument.default is _EMPTY:
            name = getattr(inner, "__name__", "the workload")
            raise UsageError(
                f"The argument '{argument.name}' of {name}() has no type that -p can give. "
                "Make it an int, float, bool, str, Path or Literal, or give it a default."
            )
    return worker_argument, tuple(parameters)


def _members(annotation: Any, namespace: dict[str, Any], extras: list[Any]) -> list[Any]:
    """The types that an annotation allows, however it is nested. `Annotated` adds to `extras`."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        # One at a time, since a name imported only for type checkers must not spoil the others.
        try:
            return _members(eval(annotation, _USUAL_NAMES | namespace), namespace, extras)
        except Exception:
            return [_EMPTY]
    origin = typing.get_origin(annotation)
    if origin is Annotated:
        extras += annotation.__metadata__
        return _members(annotation.__origin__, namespace, extras)
    if origin in (typing.Union, types.UnionType):
        return [each for arm in annotation.__args__ for each in _members(arm, namespace, extras)]
    return [annotation]


def _parameter(name: str, members: list[Any], extras: list[Any], default: Any) -> Parameter | None:
    optional = default is None or types.NoneType in members
    if _EMPTY in members:
        members = [*members, Path if isinstance(default, Path) else type(default)]
    literals = [each for each in members if typing.get_origin(each) is Literal]
    choices = tuple(choice for each in literals for choice in typing.get_args(each))
    kinds = [_KINDS[each] for each in members if isinstance(each, type) and each in _KINDS]
    kind: ParameterKind | None = kinds[0] if kinds else "choice" if choices else None
    if kind == "int" and "float" in kinds:
        kind = "float"
    required = default is _EMPTY
    plain_default = None if required else str(default) if isinstance(default, Path) else default
    plain = (bool, int, float, str, types.NoneType)
    if kind is None or not all(isinstance(each, plain) for each in (plain_default, *choices)):
        return None
    return Parameter(
        name=name,
        kind=kind,
        default=plain_default,
        required=required,
        optional=optional,
        choices=choices,
        minimum=next((each.minimum for each in extras if isinstance(each, AtLeast)), None),
        help=next((each for each in extras if isinstance(each, str)), ""),
    )
