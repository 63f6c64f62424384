from types import SimpleNamespace

import pytest

from gpuwatch.sensors import machine
from tests.support.sessions import eventually

MIB = 1 << 20


def stat(**cores):
    lines = [f"{name} {busy} 0 0 {idle} 0 0 0 0 0 0" for name, (busy, idle) in cores.items()]
    return {"proc/stat": "\n".join(["cpu  1 1 1 1 1 1 1 1 1 1", *lines, "ctxt 5"])}


def limited(limit_mib, used_mib):
    return {
        "proc/self/cgroup": "0::/",
        "proc/self/mountinfo": "30 20 0:26 / /cg rw - cgroup2 cgroup2 rw",
        "cg/cpu.max": "150000 100000",
        "cg/memory.max": limit_mib * MIB,
        "cg/memory.current": used_mib * MIB,
    }


@pytest.fixture
def known_machine(monkeypatch):
    memory = SimpleNamespace(total=8000 * MIB, available=3000 * MIB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {2, 3}, raising=False)


@pytest.mark.usefixtures("known_machine")
class TestKnownMachine:
    def test_cpu_covers_our_cores_since_the_last_reading(self, tree):
        meter = machine.MachineMeter(tree(stat(cpu0=(0, 0), cpu2=(900, 5), cpu3=(7, 7))))
        first = meter.read()
        assert (first.cores, first.cpu_pct, first.core_pct) == (2, None, ())
        tree(stat(cpu0=(100, 0), cpu2=(925, 80), cpu3=(107, 7)))
        second = meter.read()
        assert (second.cpu_pct, second.core_pct) == (125, (25, 100))
        assert meter.read().cpu_pct is None, "no time has passed"

    def test_a_container_may_renumber_the_cores(self, tree):
        meter = machine.MachineMeter(tree(stat(cpu0=(0, 0), cpu1=(0, 0))))
        meter.read()
        tree(stat(cpu0=(50, 50), cpu1=(0, 100)))
        assert meter.read().core_pct == (50, 0)

    @pytest.mark.parametrize(
        ("files", "used", "total", "free"),
        [
            ({}, 5000, 8000, 3000),
            (limited(1000, 400), 400, 1000, 600),
            (limited(6000, 400), 400, 6000, 3000),
            (limited(64000, 400), 5000, 8000, 3000),
        ],
    )
    def test_ram_respects_the_cgroup(self, tree, files, used, total, free):
        reading = machine.MachineMeter(tree(files)).read()
        assert (reading.ram_used_mib, reading.ram_total_mib) == (used, total)
        assert reading.quota_cores == (1.5 if files else None)
        assert machine.free_ram_mib(tree({})) == free


@pytest.mark.parametrize("has_proc", [True, False])
def test_this_machine(tmp_path, has_proc):
    meter = machine.MachineMeter() if has_proc else machine.MachineMeter(tmp_path)
    reading = eventually(meter.read, lambda reading: reading.cpu_pct)
    assert len(reading.core_pct) == reading.cores
    assert 0 < reading.ram_used_mib < reading.ram_total_mib
