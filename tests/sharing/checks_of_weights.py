"""Shared weights with the real torch. Each host is a process of its own."""

import functools
import gc
import os
import resource
import threading
import time
from pathlib import Path

import numpy as np
import torch

from gpuwatch.host import sharing_cuda, sharing_memory
from gpuwatch.sensors import cgroup
from tests.sharing.hosts import Series, memory_mib, report

MIB = 1 << 20


def _layer():
    torch.manual_seed(os.getpid())  # so that equal weights can only be shared ones
    return torch.nn.Linear(64, 64)


def _sum(layer):
    return layer.weight.sum().item()


def check_hosts_that_start_together_build_once():
    def set_up(worker):
        return _sum(worker.shared(lambda: time.sleep(0.1) or series.counted(_layer())))

    with Series() as series:
        sums = [host.answer() for host in [series.start(set_up) for _ in range(4)]]
        assert (len(set(sums)), series.builds.value, series.warnings()) == (1, 1, [])


def check_all_kinds_of_values_arrive_whole():
    def build():
        model = torch.nn.Sequential(_layer(), _layer(), torch.nn.BatchNorm1d(64)).eval()
        model[1].weight = model[0].weight
        grid, array = torch.arange(4096.0).reshape(64, 64), np.arange(6000.0).reshape(60, 100)
        with torch.inference_mode():
            frozen = torch.full((2000,), 3.0)
        tensors = {
            "grid": grid, "view": grid.T[3:, ::2], "half": grid.bfloat16(), "frozen": frozen,
            "empty": torch.empty(0, 3), "flags": grid > 9, "byte": grid.to(torch.float8_e5m2),
            "sparse": torch.eye(3).to_sparse(), "meta": torch.empty(5, device="meta"),
        }  # fmt: skip
        arrays = [array, array[::-2, 5:], array.T, np.empty(0), np.array(["a", None]), np.ones(())]
        return series.counted((model, tensors, arrays))

    def set_up(worker):
        model, tensors, arrays = worker.shared(build)
        _, own_tensors, own_arrays = build()
        assert model[1].weight is model[0].weight
        assert (model[0].weight.requires_grad, model.training) == (True, False)
        assert model[2].running_var.tolist() == [1] * 64
        assert tensors.pop("meta").is_meta
        for name, tensor in tensors.items():
            torch.testing.assert_close(tensor, own_tensors[name], atol=0, rtol=0)
        for array, own in zip(arrays, own_arrays, strict=True):
            np.testing.assert_array_equal(array, own, strict=True)
        tensors["grid"][0, 3] = arrays[0][59, 5] = -1
        assert tensors["view"][0, 0] == arrays[1][0, 0] == -1
        return _sum(model[0])

    with Series() as series:
        assert len(set(series.run(set_up, 3))) == 1
        assert (series.builds.value, series.warnings()) == (1 + 3, [])


def _hold_64_mib_once(build, builds):
    def set_up(worker):
        before_mib = memory_mib("Anonymous")
        value = worker.shared(lambda: series.counted(build()))
        yield memory_mib("Anonymous") - before_mib
        yield memory_mib("Pss_Shmem"), value is None

    with Series() as series:
        hosts = [series.start(set_up) for _ in range(3)]
        assert max(host.answer() for host in hosts) < 12
        assert 64 <= sum(host.go_on()[0] for host in hosts) < 66
        assert series.builds.value == builds


def check_no_host_keeps_a_private_copy():
    _hold_64_mib_once(lambda: [torch.ones(MIB // 16) for _ in range(256)], builds=1)


def check_arrays_leave_no_private_copy():
    _hold_64_mib_once(lambda: {"table": np.ones(8 * MIB)}, builds=1)


def check_what_cannot_be_pickled_leaves_no_private_copy():
    _hold_64_mib_once(lambda: (threading.Lock(), torch.ones(16 * MIB)[1:]), builds=3)


def check_many_tensors_take_one_descriptor():
    def set_up(worker):
        before = len(list(Path("/proc/self/fd").iterdir()))
        worker.shared(lambda: [torch.ones(2000) for _ in range(300)])
        return len(list(Path("/proc/self/fd").iterdir())) - before

    with Series() as series:
        assert series.run(set_up) == [1, 1]


def check_a_write_stays_in_its_process():
    def set_up(worker):
        ones = worker.shared(lambda: torch.ones(5000))
        yield ones.sum().item()
        yield ones.mul_(2).sum().item()

    with Series() as series:
        builder, early = series.start(set_up), series.start(set_up)
        assert [builder.answer(), early.answer()] == [5000, 5000]
        assert [builder.go_on(), early.go_on()] == [10_000, 10_000]
        assert series.start(set_up).answer() == 5000


def check_the_weights_outlive_their_builder():
    def set_up(worker):
        return _sum(worker.shared(lambda: series.counted(_layer())))

    with Series() as series:
        first = series.start(set_up)
        expected = first.answer()
        first.kill()
        assert (series.run(set_up), series.builds.value) == ([expected] * 2, 1)


def check_a_host_killed_midway_leaves_nothing_behind():
    def set_up(worker, dies=False):
        if dies:
            sharing_memory.Block.storage = lambda *_: os.kill(os.getpid(), 9)
        return len(worker.shared(lambda: torch.ones(MIB if dies else 5000), key="weights"))

    with Series() as series:
        series.start(functools.partial(set_up, dies=True)).process.join()
        assert os.fstat(series.fd).st_size > 4 * MIB
        assert series.run(set_up) == [5000, 5000]
        assert os.fstat(series.fd).st_size < MIB


def check_a_waiting_host_takes_over_from_a_killed_builder():
    def set_up(worker, pause_s=0):
        return worker.shared(lambda: time.sleep(series.counted(pause_s)) or torch.ones(3)).tolist()

    with Series() as series:
        stuck = series.start(functools.partial(set_up, pause_s=600))
        while not series.builds.value:
            time.sleep(0.01)
        waiting = series.start(set_up)
        stuck.kill()
        assert waiting.answer() == [1, 1, 1]


def check_keys_and_nested_builders_are_told_apart():
    def set_up(worker):
        keys = [0, "0", object(), object(), frozenset("ab")]
        values = [
            worker.shared(lambda n=n: series.counted(torch.tensor(n)), key=key).item()
            for n, key in enumerate(keys)
        ]
        inner = functools.partial(worker.shared, _layer)
        wrapper = worker.shared(lambda: {"weights": list(inner().parameters())})
        return values, wrapper["weights"][0] is inner().weight

    with Series() as series:
        assert series.run(set_up) == [([0, 1, 2, 3, 4], True)] * 2
        assert (series.builds.value, series.warnings()) == (5, [])


def check_what_pickle_would_fail_on_or_spoil_is_built_and_then_shared():
    def hooked():
        layer = _layer()
        layer.register_forward_hook(lambda _, __, output: output * 0)
        return layer

    def with_gradient():
        layer = _layer()
        layer(torch.ones(64)).sum().backward()
        return layer

    def closure():
        layer = _layer()
        return lambda: layer

    def set_up(worker):
        layers = [worker.shared(hooked), worker.shared(with_gradient), worker.shared(closure)()]
        assert not layers[0](torch.ones(64)).any()
        assert layers[1].weight.grad.sum() == 64 * 64
        return list(map(_sum, layers))

    with Series() as series:
        first, second = series.run(set_up)
        assert first == second
        assert ["cannot be pickled" in each for each in series.warnings()] == [True] * 3


def check_nothing_to_share_is_said_and_built_in_each_host():
    def other_shapes(worker):
        return len(worker.shared(lambda: (torch.ones(os.getpid() % 1000), threading.Lock()))[0])

    with Series() as series:
        assert len(set(series.run(lambda worker: worker.shared(os.getpid)))) == 2
        assert ["holds no tensor" in each for each in series.warnings()] == [True]
        assert len(set(series.run(other_shapes))) == 2
        assert "differ from one process to the next" in series.warnings()[-1]


def check_without_room_each_host_keeps_its_own():
    def little_ram():
        frees_mib = iter([1000, 10])
        cgroup.memory_limit = lambda: cgroup.MemoryLimit(1000, next(frees_mib))

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB))

    def set_up(worker):
        restrict()
        pair = worker.shared(lambda: (torch.ones(5000), torch.ones(9 * MIB)))
        while True:
            yield [each.sum().item() for each in pair]

    for restrict, cause in ((little_ram, "10.0 MiB is free"), (small_files, "File too large")):  # noqa: B007
        with Series() as series:
            first = series.start(set_up)
            assert [first.answer(), *series.run(set_up, 1), first.go_on()] == [[5000, 9 * MIB]] * 3
            (warning,) = series.warnings()
            assert cause in warning, warning


def _on_a_pretend_card(worker, series):
    """A handle is the values themselves, so only who lends and who watches is checked."""
    sharing_cuda.is_on_card = lambda _: True
    sharing_cuda.lend = lambda storage: sharing_cuda.Loan(tuple(storage.tolist()))
    sharing_cuda.Loan.storage = lambda loan: torch.UntypedStorage(list(loan.handle))
    weights = worker.shared(lambda: series.counted(torch.ones(4)))
    yield weights.tolist(), series.builds.value
    yield weights.add_(1).tolist()


def check_borrowers_stop_with_their_lender_and_the_next_host_builds_anew():
    with Series() as series:
        set_up = functools.partial(_on_a_pretend_card, series=series)
        lender = series.start(set_up)
        assert lender.answer() == ([1] * 4, 1)
        borrower = series.start(set_up)
        assert borrower.answer() == ([1] * 4, 1)
        lender.kill()
        borrower.process.join()
        assert ["has ended" in each for each in series.warnings()] == [True]
        assert series.run(set_up, 1) == [([1] * 4, 2)]


def check_a_write_on_a_card_is_reported():
    with Series() as series:
        host = series.start(functools.partial(_on_a_pretend_card, series=series))
        host.answer()
        assert series.warnings() == []
        host.go_on()
        while not (warnings := series.warnings()):
            time.sleep(0.02)
        assert "writes to weights" in warnings[0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    gc.freeze()  # or each fork would copy and walk all of torch
    report(globals())
