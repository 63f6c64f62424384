"""Makes records of the JSON that `asdict` left of them, by their fields' types."""

from __future__ import annotations

from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

_NUMBER = (int, float)
_PLAIN: dict[type, tuple[type, ...]] = {str: (str,), bool: _NUMBER, int: _NUMBER, float: _NUMBER}


def restored(kind: Any, value: Any) -> Any:
    """A field that an older file lacks keeps its default, and one that we lack is left out."""
    if value is None:
        return None
    if kind in _PLAIN:
        if not isinstance(value, _PLAIN[kind]):
            raise ValueError("a record holds a value of the wrong type")
        return value
    origin, parts = _taken_apart(kind)
    if origin in (Union, UnionType):
        others = [part for part in parts if part is not NoneType]
        return value if len(others) > 1 else restored(others[0], value)
    if origin is tuple:
        kinds = [parts[0]] * len(value) if parts[-1] is ... else parts
        return tuple(restored(*pair) for pair in zip(kinds, value, strict=True))
    if origin is Literal:
        return restored(type(parts[0]), value)
    if is_dataclass(kind) and isinstance(kind, type):
        known = _fields_of(kind)
        return kind(**{name: restored(known[name], value[name]) for name in known if name in value})
    if isinstance(value, dict) and len(parts) == 2:
        key = int if parts[0] is int else str  # JSON's keys are always text
        return {key(name): restored(parts[1], each) for name, each in value.items()}
    return value


@cache
def _taken_apart(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


@cache
def _fields_of(kind: type) -> dict[str, Any]:
    return get_type_hints(kind)
