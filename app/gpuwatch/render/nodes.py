"""A cluster's page of devices: a row for each node, and the chosen node in full."""

from __future__ import annotations

from collections import Counter
from statistics import fmean

from gpuwatch.figures import UNKNOWN, memory, percent, with_unit
from gpuwatch.records.readings import MachineReading, NodeReading
from gpuwatch.records.snapshot import DeviceMoment, Snapshot
from gpuwatch.render.boxes import FRAME_COLUMNS, FRAME_ROWS, box, filled
from gpuwatch.render.columns import Column, known, lay_out
from gpuwatch.render.devices import devices_page
from gpuwatch.render.lines import Line, Span, clean, wrap

_SHARE_OF_THE_PAGE = 4
_LEAST_NAME_WIDTH = 10


def node_names(snapshot: Snapshot) -> list[str]:
    """A node is read only while a worker lives on it, so failed workers name the others."""
    read = dict.fromkeys(node.name for node in snapshot.nodes)
    placed = (w.node for w in snapshot.workers if w.node and (w.node in read or w.cause))
    return [*dict.fromkeys(placed) | read]


def nodes_page(snapshot: Snapshot, chosen: int, width: int, height: int) -> list[Line]:
    nodes, rows = node_names(snapshot), max(1, height // _SHARE_OF_THE_PAGE - 1)
    first = max(0, min(chosen - rows // 2, len(nodes) - rows))
    name, in_view = nodes[chosen], nodes[first : first + rows]
    read = {node.name: node for node in snapshot.nodes}
    workers = Counter(worker.node for worker in snapshot.workers)
    failed = Counter(worker.node for worker in snapshot.workers if worker.state == "failed")
    cells = [_cells(read.get(each), workers[each]) for each in in_view]
    names = [
        (Span(clean(each), "accent bold reverse" if each == name else "text"),) for each in in_view
    ]
    states = [_state(failed[each], is_read=each in read) for each in in_view]
    header, body = lay_out(
        [
            Column("node", names, right_aligned=False, shrinks_to=_LEAST_NAME_WIDTH),
            *(
                Column(title, [known(each[title]) for each in cells], at)
                for at, title in enumerate(cells[0])
            ),
            Column("state", states, right_aligned=False),
        ],
        width - FRAME_COLUMNS,
    )
    title = (Span(f"Node {chosen + 1} of {len(nodes)}", "text bold"), Span("  ↑↓ choose", "muted"))
    unread = len(nodes) - len(read)
    headline = (Span(f"{unread} with no readings", "bad bold"),) if unread else ()
    top = box(title, [header, *body], width, headline=headline)
    if (node := read.get(name)) is None:
        return [*top, *_why_unread(snapshot, name, width, height - len(top))]
    history = [
        DeviceMoment(moment.elapsed_s, then.machine, then.gpus)
        for moment in snapshot.device_history
        for then in moment.nodes
        if then.name == node.name
    ]
    return [*top, *devices_page(node.gpus, node.machine, history, width, height - len(top))]


def _state(failed: int, *, is_read: bool) -> Line:
    if not failed:
        return (Span("ok", "muted"),)
    return (Span(f"{failed} failed" if is_read else "all failed", "bad bold"),)


def _why_unread(snapshot: Snapshot, name: str, width: int, height: int) -> list[Line]:
    causes = dict.fromkeys(w.cause for w in snapshot.workers if w.node == name and w.cause)
    inner, rows = width - FRAME_COLUMNS, height - FRAME_ROWS
    body = [row for cause in causes for row in wrap((Span(clean(cause), "bad"),), inner)]
    title = (Span(f"No readings from {clean(name)}", "text bold"),)
    return box(title, filled(body[:rows], rows), width)


def _cells(node: NodeReading | None, workers: int) -> dict[str, str]:
    machine, cards = (node.machine, node.gpus.gpus) if node else (MachineReading(cores=1), ())

    def readings(name: str) -> list[float]:
        """None of them unless every card has one."""
        values = [getattr(card, name) for card in cards]
        return [] if None in values else values

    busy, used_mib, power_w = map(readings, ("util_pct", "mem_mib", "power_w"))
    troubles = Counter(card.status for card in cards if card.status != "ok")
    trouble = "".join(f", {count} {status}" for status, count in troubles.items())
    return {
        "workers": str(workers),
        "CPU busy": percent(machine.cpu_pct and machine.cpu_pct / machine.cores),
        "GPUs": f"{len(cards)}{trouble}" if cards else UNKNOWN,
        "GPU busy": percent(fmean(busy) if busy else None),
        "GPU memory": memory(sum(used_mib) if used_mib else None),
        "RAM": memory(machine.ram_used_mib),
        "power": with_unit(sum(power_w) if power_w else None, "W"),
    }
