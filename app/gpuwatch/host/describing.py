"""Describes several workloads in one host."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from gpuwatch.host.api import Worker
from gpuwatch.host.channel import Message
from gpuwatch.host.failures import refusal
from gpuwatch.host.loading import load_workload


def describe_each(_: Worker, targets: Sequence[tuple[str, str]]) -> Iterator[Message]:
    """For each module and name, what a host that had loaded it would have said."""
    for source, name in targets:
        try:
            description = load_workload(source, name, is_file=False).description
        except Exception as error:
            yield {"kind": "refused", **refusal(error)}
        else:
            yield {"kind": "loaded", "description": asdict(description)}
