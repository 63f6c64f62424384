"""The engine's end of a template: passes lessons on, and has hosts forked. It never blocks."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections import deque
from collections.abc import Callable

from gpuwatch.engine.forks import Fork
from gpuwatch.engine.output import OutputTap
from gpuwatch.engine.request import Recipe
from gpuwatch.engine.rig import Rig
from gpuwatch.engine.spawning import spawn_host
from gpuwatch.host.channel import PACKET_BYTES, Message, encode

_ROOM_FOR_A_MARK = 48  # each fork writes its own over the template's
_IMPORT_PATIENCE_S = 90.0
_FORK_PATIENCE_S = 15.0
_EXIT_WAIT_S = 1.0


class Template:
    def __init__(self, recipe: Recipe, rig: Rig, on_change: Callable[[], None]) -> None:
        self.pid: int | None = None  # while it runs
        self.failure: str | None = None  # why it forks no more
        self.spare: Fork | None = None  # forked, and not yet taken
        self.forks: dict[int, Fork] = {}  # the living ones, by PID
        self._rig = rig
        self._on_change = on_change
        self._mark = rig.reaper.new_mark()
        self._lessons: deque[Message] = deque()
        self._forking: tuple[str, socket.socket] | None = None  # the coming host's mark and socket
        self._answer_due: float | None = time.monotonic() + _IMPORT_PATIENCE_S
        with contextlib.ExitStack() as on_failure, contextlib.ExitStack() as theirs:
            self._link, their_link = socket.socketpair(type=socket.SOCK_SEQPACKET)
            on_failure.enter_context(self._link)
            theirs.enter_context(their_link)
            output_fd, their_output = os.pipe()
            on_failure.callback(os.close, output_fd)
            theirs.callback(os.close, their_output)
            mark = self._mark.ljust(_ROOM_FOR_A_MARK)
            self._keeper = spawn_host(
                recipe, mark, their_output, [their_link.fileno()], as_template=True
            )
            on_failure.pop_all()
        rig.reaper.watch(self._keeper.pid)
        self._output = OutputTap(output_fd)  # never shown: the first host has printed the same
        self._link.setblocking(False)
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._link, self._receive)

    @property
    def busy(self) -> bool:
        return self._answer_due is not None

    def learn(self, lesson: Message) -> None:
        if not self.failure:
            self._lessons.append(lesson)
            self._give_next_lesson()

    def fork(self) -> None:
        """`spare` is set once it is there."""
        try:
            ours, theirs = socket.socketpair()
        except OSError as error:
            self._fail(f"no process could be forked ({error})")
            return
        self._forking = (mark := self._rig.reaper.new_mark(), ours)
        with theirs:
            self._order(encode("fork", mark=mark), [theirs.fileno()], _FORK_PATIENCE_S)

    def tend(self) -> None:
        if self._keeper.returncode is None and self._keeper.poll() is not None:
            self._receive()
            self._fail("the template has ended")
            self._rig.reaper.kill(self._keeper.pid, self._mark)  # now, before its PID is reused
            for fork in self.forks.values():
                fork.has_keeper = False
        if self._is_overdue():
            self._receive()  # gpuwatch itself may have been suspended
        if self._is_overdue():
            self._fail("the template does not answer")

    def close(self) -> None:
        self._fail("its series has ended")
        if self.spare:
            self.spare.dismiss()
        if self._keeper.returncode is None:
            self._rig.reaper.kill(self._keeper.pid, self._mark)
            self._keeper.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._keeper.wait(_EXIT_WAIT_S)
        self._loop.remove_reader(self._link)
        self._link.close()
        self._output.close()

    def _is_overdue(self) -> bool:
        return self._answer_due is not None and time.monotonic() > self._answer_due

    def _give_next_lesson(self) -> None:
        if self._lessons and not self.busy:
            self._order(encode(**self._lessons.popleft()), [], _IMPORT_PATIENCE_S)

    def _order(self, packet: bytes, fds: list[int], patience_s: float) -> None:
        self._answer_due = time.monotonic() + patience_s
        try:
            socket.send_fds(self._link, [packet], fds)
        except OSError as error:
            self._fail(f"the template cannot be reached ({error})")

    def _receive(self) -> None:
        try:
            while packet := self._link.recv(PACKET_BYTES):
                self._hear(json.loads(packet))
        except BlockingIOError:
            pass
        except ConnectionError:  # it ended with an order unread, and the next read goes on
            return
        else:
            self._loop.remove_reader(self._link)
        self._on_change()

    def _hear(self, message: Message) -> None:
        match message["kind"]:
            case "ready" if not self.failure:
                if self.pid is None:
                    self.pid = message["pid"]
                    self._rig.hosts.watch(message["pid"])
                self._answer_due = None
            case "forked" if self._forking and self.pid:
                (mark, ours), self._forking, self._answer_due = self._forking, None, None
                pid = message["pid"]
                self.spare = self.forks[pid] = Fork(pid, mark, message["first_fd"], ours)
                # For a moment the host was its descendant, which the meter would go on counting.
                self._rig.hosts.forget(self.pid)
                self._rig.hosts.watch(self.pid)
            case "unsafe":
                self._fail(message["why"])
            case "exited" if message["pid"] == self.pid:
                self._fail("the template has ended", is_gone=True)
            case "exited" if fork := self.forks.pop(message["pid"], None):
                fork.status = message["status"]
        self._give_next_lesson()

    def _fail(self, why: str, *, is_gone: bool = False) -> None:
        """The hosts that it has forked run on."""
        self.failure = self.failure or why
        self._answer_due = None
        self._lessons.clear()
        if self._forking:
            self._forking[1].close()
        if self.pid:
            self._rig.hosts.forget(self.pid)
            if not is_gone:
                with contextlib.suppress(OSError):
                    os.kill(self.pid, signal.SIGKILL)
        self.pid = self._forking = None
