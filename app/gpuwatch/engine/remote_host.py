"""A host on a cluster's node. To the engine it is as a `HostProcess` is, a moment later."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuwatch.engine.hosts import HostProcess
from gpuwatch.engine.rings import Ring
from gpuwatch.host.channel import Message
from gpuwatch.records.cluster import HostReport, NodeBatch


@dataclass(eq=False)
class Node:
    name: str
    latest: NodeBatch
    offset_ns: int = 0  # how far its clock is ahead of ours


class _Output:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def take_lines(self, *, last: bool = False) -> list[str]:
        lines, self.lines = self.lines, []
        return lines


class RemoteHost:
    def __init__(
        self,
        key: int,
        origin_ns: int,
        order: Callable[..., None],
        on_message: Callable[[RemoteHost, Message], None],
    ) -> None:
        self.pid = key  # stands for its process and for its one worker's thread
        self.node: Node | None = None
        self.report = HostReport(key=key)
        self.ring = Ring()
        self.output = _Output()
        self.facts: dict[str, Any] | None = None
        self.ending = self.closed = False
        self.lost: str | None = None
        self._origin_ns = origin_ns
        self._order = order
        self._on_message = on_message
        self._trace_path: Path | None = None
        self._trace_parts: list[bytes] = []
        self._cpu_samples: list[tuple[int, float]] = []

    @property
    def own_pid(self) -> int:
        return self.report.pid

    def take(self, node: Node, report: HostReport) -> None:
        self.node, self.report = node, report
        self.output.lines += report.lines
        origin_ns = self._origin_ns + node.offset_ns
        read_ns = self.ring.read_ns = node.latest.received_ns - origin_ns
        if report.ring:
            self.ring.add(report.ring, origin_ns)
        if report.cpu_s is not None:
            self._cpu_samples = [*self._cpu_samples[-3:], (read_ns, report.cpu_s)]
        for message in report.messages:
            if message["kind"] == "started":
                message["tid"] = self.pid
            elif message["kind"] == "trace_part":
                self._trace_parts.append(message["data"])
            elif message["kind"] == "traced":
                self._save_trace(message)
            self.hear(message)

    def hear(self, message: Message) -> None:
        if not self.closed:
            self._on_message(self, message)

    def _save_trace(self, message: Message) -> None:
        assert self._trace_path
        data, self._trace_parts = b"".join(self._trace_parts), []
        try:
            self._trace_path.write_bytes(data)
        except OSError as error:
            message["error"] = f"Cannot write {self._trace_path}: {error.strerror}."

    def cpu_seconds(self, now_ns: int) -> float | None:
        """Carried on to the present, since it is set against this machine's clock."""
        if not self._cpu_samples:
            return None
        (first_ns, first_s), (last_ns, last_s) = self._cpu_samples[0], self._cpu_samples[-1]
        with contextlib.suppress(ZeroDivisionError):
            span_ns = last_ns - first_ns
            return last_s + (last_s - first_s) * min(now_ns - last_ns, span_ns) / span_ns
        return last_s

    def send(self, kind: str, **fields: Any) -> None:
        if kind == "trace":
            self._trace_path = Path(fields["path"])
        if not self.closed:
            self._order("send", self.pid, {"kind": kind, **fields})

    def receive(self) -> None:
        """Its messages come in its node's batches."""

    def quit(self, grace_s: float) -> None:
        self._end("quit", grace_s)

    def kill(self) -> None:
        self._end("kill")

    def _end(self, how: str, *arguments: float) -> None:
        self.ending = True
        self._order(how, self.pid, *arguments)
        if self.node is None:  # it has no process yet, or one that its release will end
            self.lost = "It was removed before it had started."

    def exit_cause(self) -> str | None:
        return self.report.exit_cause or self.lost

    def close(self) -> None:
        self.ending = self.closed = True
        self._order("release", self.pid)


AnyHost = HostProcess | RemoteHost
