"""A seeded storm of keys, resizes, mode changes and killed hosts, against the real dashboard.

More seeds: STORM_SEEDS=1,2,3 python -m pytest tests/hardening/test_storm.py
"""

import contextlib
import json
import os
import random
import re
import sqlite3
from collections import Counter
from pathlib import Path

import psutil

from gpuwatch.records.events import Second, WorkerPlaced
from tests.support.dashboard import Dashboard
from tests.support.sessions import eventually, is_alive, recorded, step

SESSION = "storm.gpuwatch"
WORKLOAD = f"{Path(__file__).with_name('counted.py')}:counted"
_KEYS = [
    *"+=-][srbtlced12345", "space", "tab", "shift+tab", "up", "down", "left", "right", "pageup",
    "pagedown", "home", "end", "enter", "é", "\x1b[99~",
]  # fmt: skip
_SIZES = [(40, 10), (80, 24), (120, 40), (200, 60), (1, 1), (250, 3), (7, 70)]
_MODES = ("thread", "process", "rank")
_ESCAPE = "\x1b[27u"  # a bare one would join the next key, as Alt
_MOST_WORKERS = 4  # it is about change, not load


class Storm(Dashboard):
    def __init__(self, seed: int, *, with_ranks: bool):
        env = {"TMPDIR": str(Path.cwd())}  # where `c` leaves its table
        if not with_ranks:  # they then fail at once
            Path("absent").mkdir()
            Path("absent/torch.py").write_text("raise ModuleNotFoundError(name='torch')")
            paths = [str(Path("absent").absolute()), os.environ.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        arguments = ("run", WORKLOAD, "--session", SESSION, "--background", step("nap"))
        super().__init__(*arguments, cols=80, rows=24, env=env)
        self.family: set[psutil.Process] = set()
        self.killed: set[int] = set()
        self._with_ranks = with_ranks
        self._random = random.Random(seed)

    def rage(self) -> None:
        """Every event at least once, in an order that the seed decides."""
        self.emulating = False
        events = [lambda key=key: self._key(key) for key in _KEYS]
        events += [self._count, self._help, self._choose]
        events += [self._resize, self.kill_a_host, self._work, lambda: self._key("m")] * 4
        for event in self._random.sample(events, len(events)):
            event()
            self.wait(self._random.choice([0, 0, 0.02, 0.2]))
            self.family.update(self.children())
            assert self.process.poll() is None, self.printed

    def settle(self, mode: str = "thread", workers: int = 1) -> None:
        """Leave healthy workers running, with no background job."""
        self._ask_count(workers)

        def has_settled() -> bool:
            self.wait(0.3)
            asked, roster = self._heard_out(), _latest("roster")
            keys = ["m"] * ((_MODES.index(mode) - _MODES.index(asked["mode"])) % len(_MODES))
            keys += ["space"] * asked["paused"] + ["b"] * bool(asked["background"])
            states = [each["state"] for each in roster["workers"]]
            self.type(*keys, *["r"] * ("failed" in states))
            if asked["workers"] != workers:
                self._ask_count(workers)
            is_current = roster["series"] == asked["series"]
            return not keys and is_current and states == ["running"] * workers

        self.wait_for(has_settled, f"{workers} running as {mode}")

    def children(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def holdings(self) -> Counter:
        """Open files and mapped rings by kind, and processes, zombies included."""
        process, held = Path(f"/proc/{self.process.pid}"), Counter(child=len(self.children()))
        for link in (process / "fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                held[re.sub(r"[0-9]+", "", str(link.readlink()))] += 1
        held.update(re.findall(r"/memfd:\S+|/dev/shm/", (process / "maps").read_text()))
        return held

    def until_it_holds_no_more_than(self, before: Counter) -> None:
        """What is held only for a moment, such as the session's journal, is no leak."""
        if self.until(lambda: self.wait(0.1) or not self.holdings() - before, 60) is None:
            children = [each.as_dict(["status", "cmdline"]) for each in self.children()]
            raise AssertionError(f"Leaked {self.holdings() - before}, with {children}")

    def _heard_out(self) -> dict:
        """What is asked, once the dashboard has acted on every key so far."""
        self._open_count_dialog()
        self.type(_ESCAPE)
        since_s = _recorded_until_s()
        self.wait_for(lambda: self.wait(0.1) or _recorded_until_s() > since_s + 1.5)
        return _latest("asked")

    def _opens(self, key: str, title: str) -> bool:
        seen = len(self.raw)
        self.type(key)
        return self.until(lambda: title.encode() in self.raw[seen:], 2) is not None

    def _open_count_dialog(self) -> None:
        """From under any other. A key that is typed while a dialog closes may go to the dialog."""
        self.resize(80, 24)

        def opened() -> bool:
            assert self.process.poll() is None, self.printed
            self.type(_ESCAPE)
            self.wait(0.1)
            return self._opens("w", "How many workers?")

        self.wait_for(opened)

    def _ask_count(self, count: int) -> None:
        self._open_count_dialog()
        self.type(str(count), "enter")
        self.wait(0.1)

    def _ask_any_count(self) -> None:
        self._ask_count(self._random.randint(1, _MOST_WORKERS))

    def _key(self, key: str) -> None:
        self.type(key)
        if key in ("]", "s", "t"):  # more workers than is kind, or a trace's dialog
            self.wait(0.5)
            self._ask_any_count()

    def _count(self) -> None:
        self._open_count_dialog()
        self.type(self._random.choice(["0", "1025", "x", "", "-1"]), "enter")
        self._leave_dialog()

    def _help(self) -> None:
        self.type("?", "pagedown")
        self._leave_dialog()

    def _choose(self) -> None:
        typed = self._random.choice(["nothing.py:step\r", "[/b].py:\r", f"{WORKLOAD}\r"])
        self._ask_any_count()
        if self._opens("o", "Choose a workload"):
            self.type("ctrl+u")
            self.wait(0.2)
            self.type(typed)
            self.wait(1)
            self.type("enter")
        self._leave_dialog()

    def _leave_dialog(self) -> None:
        self._resize()
        self.wait(0.2)
        self._ask_any_count()

    def _resize(self) -> None:
        self.resize(*self._random.choice(_SIZES))

    def _work(self) -> None:
        """Gives workers the time to start, if they are neither paused nor failed."""
        self.type("r", *["m"] * (not self._with_ranks and _latest("asked")["mode"] == "rank"))
        before = own_counts().total()
        self.until(lambda: own_counts().total() > before + 20, 1)

    def kill_a_host(self) -> None:
        """Only a host of this dashboard."""
        share = self._random.random()
        with contextlib.suppress(psutil.NoSuchProcess):
            hosts = [each for each in self.children() if "bootstrap" in "".join(each.cmdline())]
            if hosts:
                victim = hosts[int(share * len(hosts))]
                self.killed.add(victim.pid)
                victim.kill()

    def survivors(self) -> list[psutil.Process]:
        return [each for each in self.family if each.is_running() and is_alive(each.pid)]


def _look_up(query: str):
    """Reading the whole session for each look would take more CPU than the storm does."""
    with contextlib.closing(sqlite3.connect(f"file:{SESSION}?mode=ro", 60, uri=True)) as database:
        return eventually(lambda: database.execute(query).fetchall())[0][0]


def _latest(kind: str) -> dict:
    return json.loads(_look_up(f"SELECT json FROM events WHERE kind = '{kind}' ORDER BY -id"))


def _recorded_until_s() -> float:
    return _look_up("SELECT elapsed_s FROM seconds ORDER BY -elapsed_s LIMIT 1")


def own_counts() -> Counter:
    """By host and worker index."""
    counts = Counter()
    for file in Path().glob("steps-*"):
        counts[tuple(map(int, file.name.split("-")[1:3]))] += file.stat().st_size
    return counts


def recorded_counts() -> Counter:
    places = {
        (e.series, e.worker): (e.pid, e.worker_index) for e in recorded(SESSION, WorkerPlaced)
    }
    counts = Counter()
    for second in recorded(SESSION, Second):
        for row in second.rows:
            if row.steps:
                counts[places[second.series, row.worker]] += row.steps
    return counts
