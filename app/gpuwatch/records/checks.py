"""What `gpuwatch doctor` finds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

# "warning" is for what may be wrong, or could not be told; "skipped" for what is not there.
Outcome = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    subject: str
    outcome: Outcome
    detail: str
    python: int | None = None  # which of the interpreters it is about, from 1
