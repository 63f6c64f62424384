"""Refusals that the workloads for ranks share. They need no torch."""

from __future__ import annotations

import gpuwatch


def require_whole_heads(hidden_size: int, heads: int) -> None:
    if hidden_size % heads:
        raise gpuwatch.UsageError(
            f"A hidden_size of {hidden_size} does not divide among {heads} heads. "
            "Make it a multiple of heads."
        )


def require_allowed(why_not: str | None) -> None:
    """Refuse what a workload's rule for ranks has a reason against."""
    if why_not:
        raise gpuwatch.UsageError(
            f"Cannot run this group: {why_not}. Use another count, or other parameters."
        )
