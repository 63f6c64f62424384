"""No workload leaves a tensor on the CPU. These run last, since other_device changes torch."""

from unittest import mock

import pytest
import torch
from torch.utils._pytree import tree_leaves

from gpuwatch_workloads.adam import adam
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.hf import hf
from gpuwatch_workloads.matmul import matmul
from tests.built_ins import other_device
from tests.built_ins.harness import SMALL, set_up, tiny


def _made_and_moved(data, *, device=None, _tensor=torch.tensor, **options):
    """torch.tensor goes straight to a device's kernels, which this one lacks."""
    return _tensor(data, **options).to(device)


def _leaves_nothing_on_the_cpu(workload, **params):
    with other_device.InUse(), mock.patch.object(torch, "tensor", _made_and_moved):
        results = tree_leaves(set_up(workload, str(other_device.DEVICE), **params)[0]())
    assert {each.device for each in results} == {other_device.DEVICE}
    expected = tree_leaves(set_up(workload, **params)[0]())
    found = [each.values_on_cpu for each in results]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def check_gemma_leaves_nothing_on_the_cpu():
    for cache in ("none", "dynamic", "static"):
        _leaves_nothing_on_the_cpu(gemma, cache=cache, streams=2, **SMALL)


def check_matmul_leaves_nothing_on_the_cpu():
    _leaves_nothing_on_the_cpu(matmul, size=16)


def check_adam_leaves_nothing_on_the_cpu():
    for impl in ("loop", "foreach"):  # torch has no fused kernel for this device
        _leaves_nothing_on_the_cpu(adam, world_size=4096, impl=impl)


def check_hf_forward_leaves_nothing_on_the_cpu():
    for architecture in ("LlamaForCausalLM", "BertForMaskedLM", "ViTForImageClassification"):
        _leaves_nothing_on_the_cpu(hf, model=tiny(architecture)[0], seq_len=4)


def check_hf_generate_leaves_nothing_on_the_cpu():
    params = {"model": tiny("LlamaForCausalLM")[0], "seq_len": 4, "new_tokens": 3}
    for cache in ("none", "dynamic", "static"):
        _leaves_nothing_on_the_cpu(hf, task="generate", cache=cache, **params)


def check_hf_train_leaves_nothing_on_the_cpu():
    # Autograd has a thread only for the devices that there were at its first use.
    with torch.autograd.set_multithreading_enabled(False):
        _leaves_nothing_on_the_cpu(hf, model=tiny("LlamaForCausalLM")[0], task="train", seq_len=4)


def check_an_input_left_on_the_cpu_is_caught():
    def forgetful(worker):
        layer = worker.shared(lambda: torch.nn.Linear(4, 4).to(worker.device))
        return lambda: layer(torch.ones(2, 4))

    with pytest.raises(RuntimeError, match="left on the CPU"):
        _leaves_nothing_on_the_cpu(forgetful)
