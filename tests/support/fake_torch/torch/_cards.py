"""The fake hardware. Work is only the time at which it will be over."""

import json
import os
import threading
import time

STREAMS = 32
MEMORY_BYTES = 80 << 30

_SETTINGS = json.loads(os.environ.get("FAKE_CUDA", "{}"))
_LOG = os.open(_SETTINGS.get("log", os.devnull), os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def log(call, card, stream=None):
    line = {"call": call, "card": card, "stream": stream, "thread": threading.current_thread().name}
    os.write(_LOG, json.dumps(line).encode() + b"\n")


def sleep_until(moment_ns):
    while (left_ns := moment_ns - time.monotonic_ns()) > 0:
        time.sleep(left_ns / 1e9)


class Card:
    def __init__(self, uuid):
        self.uuid = uuid
        self.reserved_bytes = 0
        self._lock = threading.Lock()
        self._drawn = 0
        self._done_ns = [0] * (1 + STREAMS)  # by stream; 0 is the default one

    def draw_stream(self):
        with self._lock:
            self._drawn += 1
            return 1 + (self._drawn - 1) % STREAMS

    def launch(self, stream, length_ns):
        with self._lock:
            free_ns = self.done_ns(None if _SETTINGS.get("serial") else stream)
            self._done_ns[stream] = max(free_ns, time.monotonic_ns()) + length_ns

    def done_ns(self, stream=None):
        """When the work queued so far will be over, on one stream or on all."""
        return max(self._done_ns) if stream is None else self._done_ns[stream]


CARDS = [Card(uuid) for uuid in _SETTINGS.get("uuids", ())]
if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
    CARDS = []
