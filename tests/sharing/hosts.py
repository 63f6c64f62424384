"""Stand-ins for hosts, forked from a process that has imported torch."""

import json
import multiprocessing
import os
import sys
import traceback
from pathlib import Path

from gpuwatch import Worker
from gpuwatch.host.ring import anonymous_file
from gpuwatch.host.sharing import SharedShelf

_FORK = multiprocessing.get_context("fork")


class Series:
    def __init__(self):
        self.fd = anonymous_file("weights")
        self.builds = _FORK.Value("i", 0)
        self._warnings = _FORK.SimpleQueue()
        self._hosts = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self._hosts:
            host.kill()

    def counted(self, value):
        self.builds.value += 1
        return value

    def warnings(self):
        return list(iter(lambda: None if self._warnings.empty() else self._warnings.get(), None))

    def start(self, set_up):
        """`set_up(worker)` may be a generator. The host lives on after it."""
        self._hosts.append(host := Host(set_up, self.fd, self._warnings.put))
        return host

    def run(self, set_up, hosts=2):
        return [self.start(set_up).answer() for _ in range(hosts)]


class Host:
    def __init__(self, set_up, fd, warn):
        self._pipe, theirs = _FORK.Pipe()
        self.process = _FORK.Process(target=_serve, args=(set_up, fd, warn, theirs))
        self.process.start()
        theirs.close()

    def answer(self):
        failure, value = self._pipe.recv()
        assert not failure, failure
        return value

    def go_on(self):
        self._pipe.send(None)
        return self.answer()

    def kill(self):
        self.process.kill()
        self.process.join()


def _serve(set_up, fd, warn, pipe):
    try:
        made = set_up(Worker(_shelf=SharedShelf(fd, warn)))
        for value in made if hasattr(made, "send") else [made]:
            pipe.send((None, value))
            pipe.recv()
    except BaseException:
        pipe.send((traceback.format_exc(), None))
    os._exit(0)


def memory_mib(field):
    lines = Path("/proc/self/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1024


def report(namespace):
    """Runs the checks named on the command line, and saves the traceback of each that fails."""

    def failure_of(name):
        try:
            namespace[name]()
        except BaseException:
            return traceback.format_exc()
        return None

    Path(sys.argv[1]).write_text(json.dumps({name: failure_of(name) for name in sys.argv[2:]}))
