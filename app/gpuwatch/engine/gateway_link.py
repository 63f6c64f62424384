"""Starts the process that talks to Ray, and waits until it has reached the cluster.

Ray's driver writes to the terminal, handles signals, retries for minutes, and ends its whole
process when the cluster goes. So it has a process of its own.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from gpuwatch.engine.cluster_options import endpoint
from gpuwatch.engine.frames import Frame, Unpacker, pack
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.shipment import Shipment
from gpuwatch.errors import UsageError
from gpuwatch.host.reaper import MARK_VARIABLE

GATEWAY_MODULE = "gpuwatch.cluster.gateway"
_REACH_S = 4.0
_TRIES = 4
_JOINING_S = 120.0  # importing Ray and sending files
# Ray speaks gRPC, whose servers answer this with their settings.
_HTTP2_GREETING = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
_SETTINGS_FRAME = b"\4"
_CHECK = (
    "Check that the cluster runs, since gpuwatch never starts one, and that the port is its "
    "GCS (6379) or, after ray://, its client server (10001)."
)
_RAY_SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Or a ray:// cluster would keep the workers for half a minute after gpuwatch has gone.
    "RAY_CLIENT_RECONNECT_GRACE_PERIOD": "0",
}
# The port has answered by then, so Ray's 20 to 30 s of retries would only put off the news that it
# is the wrong one. A user's own values win.
_RAY_PATIENCE = {
    "RAY_NUM_REDIS_GET_RETRIES": "5",
    "RAY_CLIENT_INITIAL_CONNECTION_TIMEOUT_S": "2",
    "RAY_CLIENT_MAX_CONNECTION_TIMEOUT_S": "3",
}


class GatewayLink:
    def __init__(self, address: str, shipment: Shipment, reaper: Reaper) -> None:
        if importlib.util.find_spec("ray") is None:
            raise UsageError(
                "--ray needs gpuwatch's ray extra. In gpuwatch's folder, run: pip install '.[ray]'"
            )
        _require_reachable(address)
        self._reaper = reaper
        with tempfile.TemporaryDirectory() as folder:
            try:
                shipment.copy_to(Path(folder))
            except OSError as error:
                raise UsageError(f"--ray: cannot pack the workload's files: {error}.") from None
            self.facts = self._join(address, folder)

    def _join(self, address: str, folder: str) -> dict[str, Any]:
        """Each try has a new process, since a failed one leaves Ray's client in disorder."""
        why = f"Ray could not join. {_CHECK}"
        for _ in range(_TRIES):
            self._start()
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(self.close)
                self.socket.sendall(pack("connect", address, folder))
                may_pass = False
                match self._receive(time.monotonic() + _JOINING_S):
                    case [("connected", facts)]:
                        on_failure.pop_all()
                        return dict(facts)
                    case [("refused", *refusal)]:
                        why, may_pass = refusal
            if not may_pass:
                break
        raise UsageError(f"--ray {address}: {why}")

    def _start(self) -> None:
        self.unpacker, self._mark = Unpacker(), self._reaper.new_mark()
        self.socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", GATEWAY_MODULE, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(),),
                env={**_RAY_PATIENCE, **os.environ, **_RAY_SETTINGS, MARK_VARIABLE: self._mark},
                start_new_session=True,
            )
        self._reaper.watch(self._process.pid)

    def _receive(self, deadline: float) -> list[Frame]:
        frames: list[Frame] = []
        with contextlib.suppress(OSError):
            while not frames:
                self.socket.settimeout(max(0.01, deadline - time.monotonic()))
                if not (data := self.socket.recv(1 << 16)):
                    break
                frames = self.unpacker.feed(data)
        return frames

    def close(self) -> None:
        """Ray ends a job's actors when its driver goes, and each node's hosts end with them."""
        self.socket.close()
        self._reaper.kill(self._process.pid, self._mark)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)


def _require_reachable(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    if not (place := endpoint(address)):
        return
    try:
        with socket.create_connection(place, _REACH_S) as connection:
            if os.environ.get("RAY_USE_TLS", "0").lower() in ("1", "true"):
                return
            connection.sendall(_HTTP2_GREETING)
            if connection.recv(4, socket.MSG_WAITALL)[3:] == _SETTINGS_FRAME:
                return
        why = "what listens there is not Ray"
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", None) or str(error)
    raise UsageError(f"--ray: cannot reach {address} ({why}). {_CHECK}")
