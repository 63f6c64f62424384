"""What a host tells about a workload. Hosts import this, so it needs the standard library alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Value = bool | int | float | str | None
ParameterKind = Literal["bool", "int", "float", "str", "path", "choice"]


def as_text(value: object) -> str:
    """A value as `-p` takes it."""
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: ParameterKind
    default: Value = None
    required: bool = False
    optional: bool = False  # takes None
    choices: tuple[Value, ...] = ()
    minimum: float | None = None
    help: str = ""


@dataclass(frozen=True)
class Description:
    summary: str
    unit: str
    parameters: tuple[Parameter, ...] = ()

    @classmethod
    def from_json(cls, plain: Mapping[str, Any]) -> Description:
        parameters = (
            Parameter(**{**each, "choices": tuple(each["choices"])}) for each in plain["parameters"]
        )
        return cls(plain["summary"], plain["unit"], tuple(parameters))
