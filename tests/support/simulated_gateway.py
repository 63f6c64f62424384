"""Stands where the gateway to Ray does, and makes up nodes whose workers take 20 ms a step.

It runs no workload. Each node has eight workers and eight cards, and a clock of its own.
"""

import asyncio
import socket
import sys
import time
from array import array

from gpuwatch.cluster.node_line import poll_period_s
from gpuwatch.engine.frames import Unpacker, pack
from gpuwatch.host import ring
from gpuwatch.records.cluster import HostReport, NodeBatch, RingCopy
from gpuwatch.records.evidence import MachineUsage, ThreadUsage
from gpuwatch.records.readings import GpuReading, GpuReport, MachineReading

STEP_NS = 20_000_000
WORKERS_ON_A_NODE = 8
_HOUR_NS = 3_600_000_000_000
_FACTS = {"python": "3.11.0", "gil": True, "gil_enabled_by": None, "gil_span": None, "torch": None}
_LOADED = {"description": {"summary": "", "unit": "steps", "parameters": []}, "facts": _FACTS}


class Host:
    def __init__(self, key):
        self.key, self.said, self.exit_cause = key, [{"kind": "loaded", **_LOADED}], None
        self.began_ns, self.sent = None, 0

    def obey(self, message, now_ns):
        if message["kind"] == "add":
            self.number, self.began_ns = message["workers"][0]["worker"], now_ns
            place = {"device": "cuda:0", "uuid": str(self.key), "why_cpu": None, "facts": _FACTS}
            self._say("started", tid=1)
            self._say("placed", **place, streams_shared=False, has_shared=False, unit="steps")
        elif message["kind"] == "remove":
            self._say("ended")

    def _say(self, kind, **fields):
        self.said.append({"kind": kind, "worker": self.number, **fields})

    def report(self, now_ns):
        said, self.said = self.said, []
        if self.began_ns is None:
            return HostReport(key=self.key, messages=said, exit_cause=self.exit_cause)
        first, self.sent = self.sent, (now_ns - self.began_ns) // STEP_NS
        edges = array("q", range(self.began_ns + first * STEP_NS, now_ns + 1, STEP_NS))
        columns = {
            ring.START: edges[:-1].tobytes(),
            ring.END: edges[1:].tobytes(),
            ring.ITEMS: (array("d", [1]) * (self.sent - first)).tobytes(),
        }
        seconds = (now_ns - self.began_ns) / 1e9
        return HostReport(
            key=self.key,
            messages=said,
            exit_cause=self.exit_cause,
            ring=RingCopy(first, self.sent - first, columns, self.began_ns, False, edges[-1]),
            cpu_s=seconds,
            memory_mib=500.0,
            memory_read_ns=now_ns,
            usage=ThreadUsage(observed_s=seconds, running_s=seconds),
        )


async def feed(node, hosts, writer):
    keys = range(node * WORKERS_ON_A_NODE + 1, (node + 1) * WORKERS_ON_A_NODE + 1)
    while True:
        period_s = poll_period_s(len(hosts))
        await asyncio.sleep(period_s - (time.monotonic() - node * 0.618 * period_s) % period_s)
        now_ns = time.monotonic_ns() + node * _HOUR_NS
        figures = {"name": "simulated", "util_pct": 90.0, "mem_mib": 1e3, "power_w": 300.0}
        cards = tuple(GpuReading(at, f"GPU-{key}", **figures) for at, key in enumerate(keys))
        batch = NodeBatch(
            received_ns=now_ns,
            sent_ns=now_ns,
            machine=MachineReading(16, None, 800.0, (50.0,) * 16, 4e3, 64e3),
            usage=MachineUsage(seconds=now_ns / 1e9, cores=16),
            gpus=GpuReport(cards),
            hosts=[hosts[key].report(now_ns) for key in keys if key in hosts],
        )
        writer.write(pack("batch", f"node-{node}", node * _HOUR_NS, batch))


async def main():
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=int(sys.argv[1])))
    unpacker, hosts, feeds = Unpacker(), {}, {}
    while data := await reader.read(1 << 16):
        for kind, *rest in unpacker.feed(data):
            if kind == "connect":
                writer.write(pack("connected", {"ray": "simulated", "gpus": 1000}))
            elif kind in ("start", "send", "quit", "kill", "release"):
                key, node = rest[0], (rest[0] - 1) // WORKERS_ON_A_NODE
                if node not in feeds:
                    feeds[node] = asyncio.create_task(feed(node, hosts, writer))
                if kind == "start":
                    hosts[key] = Host(key)
                elif kind == "send":
                    hosts[key].obey(rest[1], time.monotonic_ns() + node * _HOUR_NS)
                elif kind == "release":
                    del hosts[key]
                else:
                    hosts[key].exit_cause = "It was ended."


if __name__ == "__main__":
    asyncio.run(main())
