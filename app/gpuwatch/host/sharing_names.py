"""A name for a key of `worker.shared` that is the same in every host."""

from __future__ import annotations

import re
from collections.abc import Hashable
from types import CodeType

_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Names:
    def __init__(self) -> None:
        self._namesakes: dict[str, list[Hashable]] = {}

    def of(self, key: Hashable) -> str:
        """Keys that differ in their addresses alone are told apart by the order they come in."""
        text = _spell(key)
        namesakes = self._namesakes.setdefault(text, [])
        if key not in namesakes:
            namesakes.append(key)
        return f"{text}#{namesakes.index(key)}"


def _spell(part: object) -> str:
    if isinstance(part, tuple):
        return f"({', '.join(map(_spell, part))})"
    if isinstance(part, frozenset):  # each process orders it differently
        return f"{{{', '.join(sorted(map(_spell, part)))}}}"
    if isinstance(part, CodeType):
        return _spell((part.co_qualname, part.co_firstlineno, part.co_code, part.co_consts))
    return _ADDRESS.sub("", repr(part))
