"""Starts a host, talks to it without ever blocking, and ends it."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from gpuwatch.engine.forks import UNKNOWN_STATUS, Fork
from gpuwatch.engine.output import OutputTap
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import Recipe
from gpuwatch.engine.spawning import spawn_host
from gpuwatch.host.channel import Message, encode
from gpuwatch.host.group import Membership
from gpuwatch.host.ring import RING_BYTES, anonymous_file
from gpuwatch.sensors.cgroup import oom_kills

_SIGNAL_WORDS = {signal.SIGABRT: "aborted", signal.SIGSEGV: "crashed", signal.SIGBUS: "crashed"}
_TIME_FOR_THE_REAPER_S = 0.5


class HostProcess:
    node = None  # it is on this machine

    def __init__(
        self,
        recipe: Recipe,
        devices: Sequence[str],
        rendezvous_fds: Sequence[int],
        reaper: Reaper,
        on_message: Callable[[HostProcess, Message], None],
        member: Membership | None = None,
        *,
        weights_fd: int | None = None,
        idle: bool = False,
        variables: Mapping[str, str] | None = None,
        fork: Fork | None = None,
        teach: bool = False,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._reaper = reaper
        self._on_message = on_message
        self._mark = fork.mark if fork else reaper.new_mark()
        self._oom_kills_before = oom_kills()
        self._incoming = b""
        self._outgoing = b""
        self._rings = 0
        self._timers: list[asyncio.TimerHandle] = []
        self.ending = False
        self.closed = False
        self.facts: dict[str, Any] | None = None  # known once the workload is loaded
        series_fds = (member.store_fd if member else None, weights_fd)
        shared_fds = [*rendezvous_fds, *(fd for fd in series_fds if fd is not None)]
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as theirs:
            if fork:
                on_failure.callback(fork.dismiss)
            self.ring_fd = anonymous_file("gpuwatch-rings")
            on_failure.callback(os.close, self.ring_fd)
            self._socket, their_socket = socket.socketpair()
            on_failure.enter_context(self._socket)
            theirs.enter_context(their_socket)
            output_fd, their_output = os.pipe()
            on_failure.callback(os.close, output_fd)
            theirs.callback(os.close, their_output)
            fds = [their_socket.fileno(), self.ring_fd, *shared_fds]
            self._process = fork or spawn_host(recipe, self._mark, their_output, fds, variables)
            there = fork.start(their_output, fds) if fork else {fd: fd for fd in fds}
            on_failure.pop_all()
        self.pid = self.own_pid = self._process.pid
        reaper.watch(self.pid)
        self.output = OutputTap(output_fd)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self.receive)
        self.send(
            "load",
            source=recipe.target.source,
            name=recipe.target.name,
            is_file=recipe.target.is_file,
            devices=list(devices),
            intra_op=recipe.intra_op,
            ring_fd=there[self.ring_fd],
            rendezvous=[there[fd] for fd in rendezvous_fds],
            across_hosts=recipe.mode != "thread",
            member=member and asdict(member),
            weights_fd=None if weights_fd is None else there[weights_fd],
            idle=idle,
            teach=teach,
            urgent=recipe.background is not None and recipe.mode == "thread",
            fds=list(there.values()),
        )

    def new_ring_offset(self) -> int:
        self._rings += 1
        os.ftruncate(self.ring_fd, self._rings * RING_BYTES)
        return (self._rings - 1) * RING_BYTES

    def send(self, kind: str, **fields: Any) -> None:
        if not self.closed:
            self._outgoing += encode(kind, **fields)
            self._flush()

    def _flush(self) -> None:
        try:
            self._outgoing = self._outgoing[self._socket.send(self._outgoing) :]
        except BlockingIOError:
            pass
        except OSError:  # it has died, which `exit_cause` reports
            self._outgoing = b""
        if self._outgoing:
            self._loop.add_writer(self._socket, self._flush)
        else:
            self._loop.remove_writer(self._socket)

    def receive(self) -> None:
        while True:
            try:
                data = self._socket.recv(1 << 16)
            except BlockingIOError:
                return
            except OSError:
                data = b""
            if not data:
                self._loop.remove_reader(self._socket)
                return
            *lines, self._incoming = (self._incoming + data).split(b"\n")
            for line in lines:
                message = json.loads(line)
                if message["kind"] == "done":
                    self.kill()
                else:
                    self._on_message(self, message)

    def quit(self, grace_s: float) -> None:
        """Let the workers finish their steps and clean up, for so long."""
        if not self.ending:
            self.ending = True
            self.send("quit")
        self._timers.append(self._loop.call_later(grace_s if self.facts else 0, self.kill))

    def kill(self) -> None:
        self.ending = True
        self._reaper.kill(self.pid, self._mark)
        self._timers.append(self._loop.call_later(_TIME_FOR_THE_REAPER_S, self._process.kill))

    def exit_cause(self) -> str | None:
        """None while it lives."""
        status = self._process.poll()
        if status is None:
            return None
        if status == UNKNOWN_STATUS:
            return "The process has ended."
        if status >= 0:
            return f"The process exited with status {status}."
        if status == -signal.SIGKILL:
            if oom_kills() != self._oom_kills_before:
                return "Killed for lack of memory (SIGKILL). Use fewer workers or a smaller model."
            return "The process was killed (SIGKILL), perhaps for lack of memory."
        try:
            number = signal.Signals(-status)
        except ValueError:
            return f"The process was ended by signal {-status}."
        return f"The process {_SIGNAL_WORDS.get(number, 'was ended')} ({number.name})."

    def close(self) -> None:
        """Call once it has exited. What it started may still live."""
        self.ending = self.closed = True
        for timer in self._timers:
            timer.cancel()
        self._reaper.kill(self.pid, self._mark)
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._socket.close()
        self.output.close()
        os.close(self.ring_fd)
        self._collect()

    def _collect(self) -> None:
        """One that was closed alive would otherwise stay a zombie."""
        if isinstance(self._process, subprocess.Popen) and self._process.poll() is None:
            self._loop.call_later(_TIME_FOR_THE_REAPER_S, self._collect)
