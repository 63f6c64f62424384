"""Checks with the real torch. test_results.py runs them all in one process, to import it once."""

import json
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from gpuwatch.host.api import Shelf, Worker
from gpuwatch.host.devices import Placement
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.matmul import matmul
from tests.built_ins import other_device
from tests.built_ins.gemma_reference import forward

SMALL = {"layers": 2, "hidden_size": 64}


class OpenShelf(Shelf):
    def get(self, key, builder):
        self.built = super().get(key, builder)
        return self.built


def set_up(workload, device="cpu", shelf=None, **params):
    """The step, its worker, and what the workload shares."""
    shelf = shelf or OpenShelf()
    worker = Worker(_placement=Placement(device), _shelf=shelf)
    return workload(worker, **params), worker, shelf.built


def check_gemma_has_the_published_sizes_and_the_right_logits():
    step, worker, model = set_up(gemma)
    sizes = {
        "hidden_size": 2048, "num_hidden_layers": 8, "vocab_size": 16, "intermediate_size": 16,
        "num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16,
    }  # fmt: skip
    assert {name: getattr(model.config, name) for name in sizes} == sizes
    logits = step()
    assert logits[..., 1:].abs().min() > 0  # the score of padding is always zero
    assert not logits.requires_grad
    assert worker.items_per_step == 6
    np.testing.assert_allclose(logits[0], forward(model, [1, 2, 3, 4, 5, 6]), atol=1e-3)


def check_gemma_counts_a_batch_and_never_feeds_padding():
    step, worker, model = set_up(gemma, batch=2, seq_len=3, vocab_size=5, **SMALL)
    expected = [forward(model, tokens) for tokens in ([1, 2, 3], [4, 1, 2])]
    np.testing.assert_allclose(step(), expected, atol=1e-4)
    assert worker.items_per_step == 6


def check_gemma_has_the_same_weights_in_every_host():
    first, half = set_up(gemma, **SMALL)[0](), set_up(gemma, dtype="bfloat16", **SMALL)[0]()
    assert half.dtype == torch.bfloat16
    torch.testing.assert_close(half.float(), first, atol=0.05, rtol=0.05)


def check_gemma_gives_the_same_from_four_threads():
    shelf, together = OpenShelf(), threading.Barrier(4)
    steps, _, models = zip(*(set_up(gemma, shelf=shelf) for _ in range(4)), strict=True)
    assert len(set(map(id, models))) == 1
    alone = steps[0]()

    def agrees(step):
        together.wait()
        return all(torch.equal(step(), alone) for _ in range(10))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(agrees, steps))


def check_matmul_gives_the_product_and_counts_its_operations():
    shelf = OpenShelf()
    step, worker, factors = set_up(matmul, shelf=shelf, size=48)
    left, right = factors.double().numpy()
    assert np.abs(left @ right).mean() > 1
    np.testing.assert_allclose(step(), left @ right, atol=1e-4)
    assert worker.items_per_step == 2 * 48 * 48 * 48
    assert set_up(matmul, shelf=shelf, size=48)[0]().data_ptr() != step().data_ptr()


def _leaves_nothing_on_the_cpu(workload, **params):
    with other_device.InUse():
        result = set_up(workload, str(other_device.DEVICE), **params)[0]()
    assert result.device == other_device.DEVICE
    expected = set_up(workload, **params)[0]()
    torch.testing.assert_close(result.values_on_cpu, expected, atol=1e-4, rtol=1e-4)


def check_gemma_leaves_nothing_on_the_cpu():
    _leaves_nothing_on_the_cpu(gemma, **SMALL)


def check_matmul_leaves_nothing_on_the_cpu():
    _leaves_nothing_on_the_cpu(matmul, size=16)


def check_an_input_left_on_the_cpu_is_caught():
    def forgetful(worker):
        layer = worker.shared(lambda: torch.nn.Linear(4, 4).to(worker.device))
        return lambda: layer(torch.ones(2, 4))

    with pytest.raises(RuntimeError, match="left on the CPU"):
        _leaves_nothing_on_the_cpu(forgetful)


def _failure_of(name):
    try:
        globals()[name]()
    except BaseException:
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    torch.set_num_threads(1)
    Path(sys.argv[1]).write_text(json.dumps({name: _failure_of(name) for name in sys.argv[2:]}))
