"""A host's main thread: loads the workload, then does what the engine says."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import faulthandler
import io
import os
import signal
import sys
import threading
import time
from dataclasses import asdict
from typing import NoReturn

from gpuwatch.host.api import Worker
from gpuwatch.host.calls import answer_call
from gpuwatch.host.channel import Channel, Message
from gpuwatch.host.collectives import NcclClock, collectives_begun
from gpuwatch.host.commons import Commons, Job
from gpuwatch.host.convoy import Convoy
from gpuwatch.host.cuda import StreamPool, select_device
from gpuwatch.host.devices import Placement, require_device
from gpuwatch.host.failures import refusal
from gpuwatch.host.gil import GilWatch
from gpuwatch.host.group import Membership, join_group, refused_sizes
from gpuwatch.host.lessons import Teacher
from gpuwatch.host.loading import load_workload
from gpuwatch.host.loads import Lockstep, Loop, make_load
from gpuwatch.host.priority import run_only_when_idle
from gpuwatch.host.rendezvous import Rendezvous
from gpuwatch.host.ring import RingWriter
from gpuwatch.host.runner import Removed, Runner
from gpuwatch.host.template import serve_as_template
from gpuwatch.host.thread_settings import ThreadSettings

_POLL_S = 0.005
_TIME_FOR_THE_REAPER_S = 1.0


class Host:
    def __init__(self, channel: Channel, order: Message) -> None:
        self._ring_fd = order["ring_fd"]
        self._rendezvous = Rendezvous(order["rendezvous"], across_hosts=order["across_hosts"])
        self._runners: dict[int, Runner] = {}
        self._given_way: set[Runner] = set()
        gil = GilWatch()
        teacher = order["teach"] and Teacher(channel, order["source"], is_file=order["is_file"])
        for device in order["devices"]:
            require_device(device)
        self._member = Membership(**order["member"]) if order["member"] else None
        self._devices: list[str] = order["devices"]
        self._device = self._devices[0]
        if self._member:
            self._device = join_group(self._member, order["devices"])
        select_device(self._device)
        workload = load_workload(order["source"], order["name"], is_file=order["is_file"])
        settings, lock = ThreadSettings(order["intra_op"]), self._rendezvous.memory_lock
        self._commons = Commons(channel, settings, gil, lock, self._member)
        self._job = Job(workload, streams=StreamPool(urgent=order["urgent"]))
        if order["weights_fd"] is not None:
            from gpuwatch.host.sharing import SharedShelf

            self._job.shelf = SharedShelf(order["weights_fd"], self._warn)
        if order["idle"]:  # not before, since on busy cores it would never get loaded
            self._job.once_warm = run_only_when_idle
        elif teacher:
            self._job.once_warm = teacher.finish
        if self._member and self._device != "cpu":
            clock = NcclClock().keep_reporting
            threading.Thread(target=clock, args=(self._report_collectives,), daemon=True).start()
        channel.send("loaded", description=asdict(workload.description), facts=gil.facts())

    def _warn(self, text: str) -> None:
        self._commons.channel.send("warning", text=text)

    def _report_collectives(self, share: float) -> None:
        self._commons.channel.send("collectives", share=share)

    def obey(self, message: Message) -> None:
        runner = self._runners.get(message.get("worker", 0))
        match message["kind"]:
            case "add":
                self._add(message, self._job)
            case "add_guest":
                self._add_guest(message)
            case "trace" if runner:
                runner.trace(message["path"])
            case "survey":
                self._survey(message)
            case "progress":
                self._commons.channel.send("progress", collectives=collectives_begun())
            case "remove" if runner:
                runner.leave()
            case "interrupt" if runner and runner.is_alive():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(runner.ident or 0), ctypes.py_object(Removed)
                )
            case "make_way":
                self._make_way(message["patience_s"])
            case "pause":
                self._commons.floor.set_paused(message["paused"])
            case "call":
                self._call(message)
            case "quit":
                self._quit()

    def _call(self, message: Message) -> None:
        rank, size = (self._member.rank, self._member.size) if self._member else (0, 1)
        self._commons.settings.apply(self._device)
        worker = Worker(
            _index=rank, _placement=Placement(self._device), _rank=rank, _world_size=size
        )
        answer_call(self._commons.channel, worker, message)

    def _survey(self, message: Message) -> None:
        def rule(size: int) -> str | None:
            return self._job.workload.why_not_on(size, message["params"])

        assert self._member
        try:
            reasons = refused_sizes(rule, self._member, self._devices, message["largest"])
        except Exception as error:
            self._commons.channel.send("refused", **refusal(error))
        else:
            self._commons.channel.send("sizes", refused=reasons)

    def _add_guest(self, message: Message) -> None:
        """A background job shares a card's streams with the workers only from their process."""
        send, number = self._commons.channel.send, message["workers"][0]["worker"]
        try:
            workload = load_workload(message["source"], message["name"], is_file=message["is_file"])
        except BaseException as error:
            send("failed", worker=number, **refusal(error))
        else:
            self._add(message, Job(workload))

    def _add(self, message: Message, job: Job) -> None:
        self._runners = {number: run for number, run in self._runners.items() if run.is_alive()}
        self._given_way &= set(self._runners.values())
        batch = threading.Barrier(len(message["workers"]))
        # Starting a thread takes several turns at the GIL, which busy siblings make very slow.
        with self._commons.floor.held():
            for order in message["workers"]:
                try:
                    self._start_runner(job, order, message, batch)
                except (OSError, RuntimeError) as error:
                    cause = f"No thread could be started ({error}). Use fewer workers."
                    send, number = self._commons.channel.send, order["worker"]
                    send("failed", worker=number, cause=cause, trace="", usage=False)
                    send("ended", worker=number)

    def _start_runner(
        self, job: Job, order: Message, message: Message, batch: threading.Barrier
    ) -> None:
        per_s, index = message["per_s"], order["index"]
        if (member := self._member) and member.address:
            load: Loop = Convoy()
        elif member:
            load = Lockstep(self._rendezvous, member.rank, member.size, per_s)
        else:
            load = make_load(message["load"], per_s, self._rendezvous, index)
        runner = Runner(
            self._commons,
            job,
            number=order["worker"],
            index=index,
            device=self._device if member else order["device"],
            params=message["params"],
            ring=RingWriter(self._ring_fd, order["ring_offset"]),
            load=load,
            batch=batch,
        )
        runner.start()
        self._runners[order["worker"]] = runner

    def _make_way(self, patience_s: float) -> None:
        """A leaver that an unfair lock starves gets through only while the others stand back."""
        leavers = [runner for runner in self._runners.values() if runner.leaving]
        if not (waiting := {each for each in leavers if each.is_alive()} - self._given_way):
            return
        self._given_way |= waiting
        with self._commons.floor.held():
            deadline = time.monotonic() + patience_s
            while waiting and time.monotonic() < deadline:
                time.sleep(_POLL_S)
                if gone := {each for each in waiting if not each.is_alive()}:
                    waiting, deadline = waiting - gone, time.monotonic() + patience_s

    def _quit(self) -> None:
        """Clean up, then wait to be killed: a living host's descendants are the easiest to find."""
        for runner in self._runners.values():
            runner.leave()
        for runner in self._runners.values():
            runner.join()
        atexit._run_exitfuncs()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        self._commons.channel.send("done")


def main(channel_fd: int, *, as_template: bool) -> NoReturn:
    if as_template:
        channel_fd = serve_as_template(channel_fd)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)
    faulthandler.enable()
    channel = Channel(channel_fd)
    messages = iter(channel)
    if order := next(messages, None):
        for fd in (channel_fd, *order["fds"]):
            os.set_inheritable(fd, False)
        try:
            host = Host(channel, order)
        except BaseException as error:
            channel.send("refused", **refusal(error))
        else:
            for message in messages:
                host.obey(message)
    # The reaper is more thorough, so this is only for when that was killed along with gpuwatch.
    time.sleep(_TIME_FOR_THE_REAPER_S)
    os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)
