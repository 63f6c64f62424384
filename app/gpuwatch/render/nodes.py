"""A cluster's page of devices: a row for each node, and the chosen node in full."""

from __future__ import annotations

from collections import Counter
from statistics import fmean

from gpuwatch.figures import UNKNOWN, memory, percent, with_unit
from gpuwatch.records.readings import NodeReading
from gpuwatch.records.snapshot import DeviceMoment, Snapshot
from gpuwatch.render.boxes import FRAME_COLUMNS, box
from gpuwatch.render.columns import Column, lay_out
from gpuwatch.render.devices import devices_page
from gpuwatch.render.lines import Line, Span, clean

_SHARE_OF_THE_PAGE = 4
_LEAST_NAME_WIDTH = 10


def nodes_page(snapshot: Snapshot, chosen: int, width: int, height: int) -> list[Line]:
    nodes, rows = snapshot.nodes, max(1, height // _SHARE_OF_THE_PAGE - 1)
    first = max(0, min(chosen - rows // 2, len(nodes) - rows))
    workers = Counter(worker.node for worker in snapshot.workers)
    node, in_view = nodes[chosen], nodes[first : first + rows]
    cells = [_cells(each, workers[each.name]) for each in in_view]
    names = [
        (Span(clean(each.name), "accent bold reverse" if each is node else "text"),)
        for each in in_view
    ]
    header, body = lay_out(
        [
            Column("node", names, right_aligned=False, shrinks_to=_LEAST_NAME_WIDTH),
            *(
                Column(title, [(Span(each[title]),) for each in cells], at)
                for at, title in enumerate(cells[0])
            ),
        ],
        width - FRAME_COLUMNS,
    )
    title = (Span(f"Node {chosen + 1} of {len(nodes)}", "text bold"), Span("  ↑↓ choose", "muted"))
    top = box(title, [header, *body], width)
    history = [
        DeviceMoment(moment.elapsed_s, then.machine, then.gpus)
        for moment in snapshot.device_history
        for then in moment.nodes
        if then.name == node.name
    ]
    return [*top, *devices_page(node.gpus, node.machine, history, width, height - len(top))]


def _cells(node: NodeReading, workers: int) -> dict[str, str]:
    machine, cards = node.machine, node.gpus.gpus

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
