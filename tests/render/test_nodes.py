"""A cluster's page of devices, when a node is no longer read."""

from gpuwatch.records.readings import GpuReport, MachineReading, NodeReading
from gpuwatch.records.snapshot import DeviceMoment, Snapshot, WorkerView
from gpuwatch.render.lines import plain, width_of
from gpuwatch.replay import NOTHING_ASKED
from gpuwatch.ui.devices_tab import DevicesPanel

MACHINE = MachineReading(4, None, 200.0, (50.0,) * 4, 2048, 8192)
LOST = WorkerView(worker=1, state="failed", node="a", cause="Lost node a: it stopped answering.")


def page(workers, read, height=19):
    nodes = tuple(NodeReading(name, MACHINE, GpuReport()) for name in read)
    history = (DeviceMoment(1, MACHINE, GpuReport(), nodes),)
    now = Snapshot(asked=NOTHING_ASKED, workers=workers, machine=MACHINE, device_history=history)
    lines = DevicesPanel().draw(now, 80, height)
    assert list(map(width_of, lines)) == [80] * height
    return [" ".join(plain(line).split()) for line in lines]


def test_a_lost_node_keeps_its_row_with_no_figures_and_says_why():
    shown = page((LOST, WorkerView(worker=2, state="running", node="b")), ["b"])
    assert "Node 1 of 2" in shown[0]
    assert shown[2] == "│ a 1 n/a n/a n/a n/a n/a all failed │"
    assert shown[3] == "│ b 1 50% n/a n/a n/a 2.00 GiB ok │"
    assert shown[6] == f"│ {LOST.cause} │"


def test_this_machine_does_not_stand_in_for_the_last_node():
    shown = "\n".join(page((LOST,), []))
    assert "No readings from a" in shown
    assert "cores" not in shown


def test_a_nodes_page_that_is_too_long_says_so():
    assert "a taller screen shows more" in page((), ["a"], height=8)[-1]
