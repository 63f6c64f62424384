"""Puts the fake torch in front of the real one, for the hosts that a test starts."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

FOLDER = Path(__file__).with_name("fake_torch")
UUIDS = ("aaaaaaaa-0000-4000-8000-000000000000", "bbbbbbbb-0000-4000-8000-000000000001")
DEFAULT_STREAM = 0


class Call(NamedTuple):
    call: str
    card: int
    stream: int | None
    thread: str


class FakeCuda:
    def __init__(self, log: Path, uuids: Sequence[str] = UUIDS, serial: bool = False) -> None:
        self._log = log
        log.touch()
        settings = {"log": str(log), "uuids": list(uuids), "serial": serial}
        self.env = {"PYTHONPATH": str(FOLDER), "FAKE_CUDA": json.dumps(settings)}

    def calls(self, *names: str, worker: int | None = None) -> list[Call]:
        whole_lines = self._log.read_text().split("\n")[:-1]
        return [
            call
            for call in (Call(**json.loads(line)) for line in whole_lines)
            if call.call in names and (worker is None or call.thread == f"worker-{worker}")
        ]

    def streams(self) -> dict[int, tuple[int, int | None]]:
        """The card and stream of each worker's latest launch."""
        return {
            int(call.thread.removeprefix("worker-")): (call.card, call.stream)
            for call in self.calls("launch")
        }
