import math

from gpuwatch.records.readings import GpuReading, GpuReport, MachineReading
from gpuwatch.report.history import History
from tests.support.events import row, second


def only_moment(event):
    history = History(1)
    history.take(event)
    (moment,) = history.moments
    return moment


def test_workers_add_up_but_ranks_share_their_steps():
    assert only_moment(second(1.0, row(1), row(2))).value("items_per_s") == 20
    assert only_moment(second(1.0, row(1, rank=0), row(2, rank=1))).value("items_per_s") == 10


def test_load_is_of_the_workers_cards_and_unknown_is_a_gap():
    cards = GpuReport(tuple(GpuReading(n, util_pct=pct) for n, pct in enumerate((99, 20, 40))))
    machine = MachineReading(cores=4, cpu_pct=100)
    moment = only_moment(second(1.0, row(1, gpu=1), row(2, gpu=2), gpus=cards, machine=machine))
    assert (moment.value("gpu_pct"), moment.value("cpu_pct")) == (30, 25)
    assert math.isnan(only_moment(second(1.0, row(), gpus=cards)).value("gpu_pct"))


def test_a_long_session_is_averaged():
    history = History(2400)
    for at in range(2400):
        history.take(second(at + 1.0, row(items=float(at % 2))))
    assert [moment.value("items_per_s") for moment in history.moments] == [0.5] * 600
