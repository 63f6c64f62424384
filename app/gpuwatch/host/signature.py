"""Reads a workload's `-p` parameters from its signature."""

from __future__ import annotations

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


@dataclass(frozen=True)
class AtLeast:
    """In `Annotated[int, AtLeast(1)]`, the smallest value that a parameter takes."""

    minimum: float


def read_signature(function: Callable[..., Any]) -> tuple[str | None, tuple[Parameter, ...]]:
    """The name of the argument that takes the worker, if any, and the parameters."""
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    worker_argument = None
    parameters = []
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        annotation = _evaluate(argument.annotation, namespace)
        bare = annotation is _EMPTY and argument.default is _EMPTY
        if position == 0 and (annotation is Worker or argument.name == "worker" or bare):
            worker_argument = argument.name
        elif parameter := _parameter(argument.name, annotation, argument.default):
            parameters.append(parameter)
        elif argument.default is _EMPTY:
            raise UsageError(
                f"The argument '{argument.name}' of {function.__name__}() has no type that -p can "
                "give. Make it an int, float, bool, str, Path or Literal, or give it a default."
            )
    return worker_argument, tuple(parameters)


def _evaluate(annotation: Any, namespace: dict[str, Any]) -> Any:
    # One at a time, since a name imported only for type checkers must not spoil the others.
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, namespace)
    except Exception:
        return _EMPTY


def _parameter(name: str, annotation: Any, default: Any) -> Parameter | None:
    extras: tuple[Any, ...] = ()
    if typing.get_origin(annotation) is Annotated:
        annotation, extras = annotation.__origin__, annotation.__metadata__
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        members = [each for each in typing.get_args(annotation) if each is not types.NoneType]
        optional = len(members) < len(typing.get_args(annotation))
        annotation = float if set(members) == {int, float} else members[0]
    else:
        optional = default is None
    if annotation is _EMPTY:
        annotation = Path if isinstance(default, Path) else type(default)
    choices = typing.get_args(annotation) if typing.get_origin(annotation) is Literal else ()
    kind = "choice" if choices else _KINDS.get(annotation)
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
