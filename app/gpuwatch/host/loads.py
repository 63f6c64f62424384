"""When a worker takes its next step, under each `--load`."""

from __future__ import annotations

import random
import threading
import time
from contextlib import AbstractContextManager, nullcontext

from gpuwatch.host import rendezvous as shared
from gpuwatch.host.rendezvous import Rendezvous

_EMPTY_ROUNDS = 20
_RECHECK_MS = 100


class Loop:
    """The next step starts at once."""

    paced = False
    binding = False  # no step at all may be taken out of turn, not even to warm up

    def await_step(self, woken: threading.Event) -> int | None:
        """Block until a step is due. Give its arrival time (0 if it has none), or None if woken."""
        return 0

    def lets_rest(self, wanted: bool) -> bool:
        """Asked before each step: whether a worker that wants to pause or leave may do so now."""
        return wanted

    def turn(self) -> AbstractContextManager[None]:
        """Held for the length of each step."""
        return nullcontext()

    def leave(self) -> None:
        """This worker pauses or ends, so the others must not wait for it."""


class Rounds(Loop):
    """All workers are released together, for one step each."""

    paced = True

    def __init__(self, rendezvous: Rendezvous, seat: int) -> None:
        self._rendezvous = rendezvous
        self._seat = seat
        self._seated = False

    def await_step(self, woken: threading.Event) -> int | None:
        rendezvous, words = self._rendezvous, self._rendezvous.words
        while True:
            with rendezvous.state_lock.held():
                round_number = words[shared.ROUND]
                self._take_seat(shared.WAITING)
            while words[shared.ROUND] == round_number:
                if woken.is_set():
                    self.leave()
                    return None
                if not rendezvous.wait_for_bell(round_number, _RECHECK_MS):
                    # The engine may have cleared a dead worker's seat.
                    with rendezvous.state_lock.held():
                        self._release_if_all_wait()
            if not words[shared.EMPTY_ROUNDS_LEFT]:
                return 0

    def leave(self) -> None:
        if self._seated:
            with self._rendezvous.state_lock.held():
                self._take_seat(shared.ABSENT)

    def _take_seat(self, state: bytes) -> None:
        seated = state != shared.ABSENT
        if seated != self._seated:
            # What an empty round costs depends on the count, so time it again.
            self._rendezvous.words[shared.EMPTY_ROUNDS_LEFT] = _EMPTY_ROUNDS + 1
        self._seated = seated
        self._rendezvous.set_seat(self._seat, state)
        self._release_if_all_wait()

    def _release_if_all_wait(self) -> None:
        memory, words = self._rendezvous.memory, self._rendezvous.words
        seats = memory[shared.SEATS_AT :]
        if shared.BUSY in seats or shared.WAITING not in seats:
            return
        memory[shared.SEATS_AT :] = seats.replace(shared.WAITING, shared.BUSY)
        if words[shared.EMPTY_ROUNDS_LEFT]:
            left = words[shared.EMPTY_ROUNDS_LEFT] = words[shared.EMPTY_ROUNDS_LEFT] - 1
            if left == _EMPTY_ROUNDS:
                words[shared.EMPTY_ROUNDS_START_NS] = time.monotonic_ns()
            elif left == 0:
                took_ns = time.monotonic_ns() - words[shared.EMPTY_ROUNDS_START_NS]
                words[shared.EMPTY_ROUND_NS] = took_ns // _EMPTY_ROUNDS
        self._rendezvous.end_round()


class Serial(Rounds):
    """Each worker takes one step a round, and no two steps overlap."""

    def turn(self) -> AbstractContextManager[None]:
        return self._rendezvous.turn_lock.held()


class Arrivals(Loop):
    """Poisson arrivals in one queue. The queue is only its oldest arrival's time, however long."""

    paced = True

    def __init__(self, rendezvous: Rendezvous, per_s: float) -> None:
        self._rendezvous = rendezvous
        self._per_s = per_s
        # Not the global generator, which a workload may seed alike in every host.
        self._random = random.Random()
        self._claim: tuple[int, int] | None = None

    def await_step(self, woken: threading.Event) -> int | None:
        words = self._rendezvous.words
        # An arrival that was claimed before a wake-up is still this worker's to serve.
        if self._claim is None or self._claim[0] != words[shared.ARRIVALS_FROM_NS]:
            self._claim = self._claim_next()
        arrival_ns = self._claim[1]
        early_s = (arrival_ns - time.monotonic_ns()) / 1e9
        if early_s > 0 and woken.wait(early_s):
            return None
        self._claim = None
        return arrival_ns

    def _claim_next(self) -> tuple[int, int]:
        """When the stream of arrivals began, and the time of its next one."""
        words = self._rendezvous.words
        gap_ns = round(self._random.expovariate(self._per_s) * 1e9)
        with self._rendezvous.state_lock.held():
            from_ns = words[shared.ARRIVALS_FROM_NS]
            if words[shared.CLAIMS_FROM_NS] != from_ns:
                words[shared.CLAIMS_FROM_NS] = words[shared.LAST_CLAIMED_NS] = from_ns
            words[shared.LAST_CLAIMED_NS] += gap_ns
            return from_ns, words[shared.LAST_CLAIMED_NS]


class Lockstep(Loop):
    """Ranks take each step all together or not at all, or one would hang in a collective."""

    paced = binding = True

    def __init__(self, rendezvous: Rendezvous, rank: int, size: int, per_s: float | None) -> None:
        self._rendezvous = rendezvous
        self._rank = rank
        self._size = size
        self._pace = Arrivals(rendezvous, per_s) if per_s and rank == 0 else Loop()

    def await_step(self, woken: threading.Event) -> int | None:
        if (arrival_ns := self._pace.await_step(woken)) is None:
            return None
        rendezvous, words = self._rendezvous, self._rendezvous.words
        seats = slice(shared.SEATS_AT, shared.SEATS_AT + self._size)
        with rendezvous.state_lock.held():
            round_number = words[shared.ROUND]
            rendezvous.set_seat(self._rank, shared.WAITING)
            if rendezvous.memory[seats] == shared.WAITING * self._size:
                rendezvous.memory[seats] = shared.BUSY * self._size
                rendezvous.end_round()
        while words[shared.ROUND] == round_number:
            if not woken.is_set():
                rendezvous.wait_for_bell(round_number, _RECHECK_MS)
                continue
            with rendezvous.state_lock.held():
                if words[shared.ROUND] == round_number:
                    rendezvous.set_seat(self._rank, shared.ABSENT)
                    return None
        return arrival_ns


def make_load(kind: str, per_s: float | None, rendezvous: Rendezvous, seat: int) -> Loop:
    if per_s is not None:
        return Arrivals(rendezvous, per_s)
    if kind == "loop":
        return Loop()
    return (Serial if kind == "serial" else Rounds)(rendezvous, seat)
