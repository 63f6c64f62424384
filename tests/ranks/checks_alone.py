"""The workloads for ranks with no group, as threads and processes run them. See launch.py."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import gpuwatch
from gpuwatch.host.api import Shelf
from gpuwatch.host.devices import Placement
from gpuwatch_workloads.bloom import bloom
from gpuwatch_workloads.burst import burst
from gpuwatch_workloads.gpt2 import gpt2, model_config
from gpuwatch_workloads.support import bloom_block, gpt2_model
from gpuwatch_workloads.support.gpt2_sizes import Sizes
from tests.built_ins import other_device
from tests.ranks import plan_files
from tests.ranks.plan_files import TINY, write_plan
from tests.ranks.references import (
    BLOOM,
    GPT2,
    assert_same,
    bloom_in_one_process,
    gpt2_in_one_process,
    gradients_of,
    results_of,
)


def check_bloom_gives_what_the_whole_model_does(new_worker):
    expected = bloom_in_one_process(new_worker())
    assert_same(bloom(new_worker(), plan="megatron", backward=True, **BLOOM)(), expected)
    half = bloom(new_worker(), dtype="bfloat16", **BLOOM)()[0]
    assert half.dtype == torch.bfloat16
    torch.testing.assert_close(half.float(), expected[0], atol=0.05, rtol=0.02)


def _from_threads(steps):
    with ThreadPoolExecutor(len(steps)) as threads:
        return list(threads.map(lambda step: [step() for _ in range(3)][-1], steps))


def check_bloom_threads_share_one_block(new_worker):
    shelf = Shelf()
    with results_of(bloom_block, "build") as blocks:
        steps = [bloom(new_worker(_shelf=shelf), backward=True, **BLOOM) for _ in range(3)]
    assert len(blocks) == 1
    assert_same(_from_threads(steps), [bloom_in_one_process(new_worker())] * 3)


def check_gpt2_threads_each_train_a_model_of_their_own(new_worker):
    shelf = Shelf()
    with results_of(gpt2_model, "build") as models:
        steps = [gpt2(new_worker(_shelf=shelf), batch=3, **GPT2) for _ in range(3)]
    loss, gradients = gpt2_in_one_process(3, steps=3)
    assert_same(_from_threads(steps), [loss] * 3)
    assert_same([gradients_of(each) for each in models], [gradients] * 3)


def check_gpt2_has_three_phases_and_learns(new_worker):
    phases = []
    worker = new_worker(_phase=lambda name: contextlib.nullcontext(phases.append(name)))
    with results_of(gpt2_model, "build") as models:
        step = gpt2(worker, batch=3, **GPT2)
    before = models[0].lm_head.weight.clone()
    step()
    assert phases == ["forward", "backward", "optimizer"]
    assert not torch.equal(models[0].lm_head.weight, before)
    assert worker.items_per_step == 24


def check_gpt2_never_trains_on_one_batch_twice_running(_):
    batches = gpt2_model.batches(model_config(**GPT2), range(2), 8, "cpu")
    assert len(torch.stack([next(batches) for _ in range(20)]).unique(dim=0)) == 20


def check_the_sizes_are_those_of_the_real_layers(_):
    def size(*modules):
        return sum(each.nbytes for module in modules for each in module.parameters())

    counted = (plan_files.EMBEDDING_BYTES, plan_files.BLOCK_BYTES, plan_files.HEAD_BYTES)
    for dtype, shrink in (("float32", 1), ("bfloat16", 2)):
        model = gpt2_model.build(model_config(layers=3, **TINY), dtype)
        body, sizes = model.transformer, Sizes(3, 32, 50, 1024, dtype)
        real = (size(body.wte, body.wpe), size(body.h[0]), size(body.ln_f, model.lm_head))
        assert real == (sizes.embedding, sizes.block, sizes.head)
        assert real == tuple(each // shrink for each in counted)
        assert size(model) == sizes.weights


def check_a_size_that_does_not_fit_is_refused_with_its_need(new_worker):
    with pytest.raises(gpuwatch.UsageError, match=r"BLOOM block needs 49.2k GiB of RAM"):
        bloom(new_worker(), hidden_size=1 << 20)
    too_large = [
        lambda: bloom(new_worker(), seq_len=1 << 20),
        lambda: gpt2(new_worker(), hidden_size=1 << 20),
        lambda: gpt2(new_worker(), batch=1 << 30),
        lambda: burst(new_worker(), write_plan("p.json", [1] * 3, gpus=1, batch=1 << 40), **TINY),
    ]
    for set_up in too_large:
        with pytest.raises(gpuwatch.UsageError, match=r"needs .* of RAM, and .* is free"):
            set_up()


def _on_the_other_device(workload, **params):
    """The second step's result, and the gradients if it is a GPT-2."""
    with other_device.InUse(), results_of(gpt2_model, "build") as models:
        step = workload(gpuwatch.Worker(_placement=Placement(str(other_device.DEVICE))), **params)
        result = [step(), step()][-1]
    gradients = gradients_of(models[0]) if models else {}
    return result, {name: each.values_on_cpu for name, each in gradients.items()}


def check_bloom_leaves_nothing_on_the_cpu(new_worker):
    expected = bloom_in_one_process(new_worker())
    both, _ = _on_the_other_device(bloom, backward=True, **BLOOM)
    assert_same([each.values_on_cpu for each in both], expected)
    assert_same(_on_the_other_device(bloom, **BLOOM)[0][0].values_on_cpu, expected[0])


def check_gpt2_leaves_nothing_on_the_cpu(_):
    loss, gradients = _on_the_other_device(gpt2, batch=2, **GPT2)
    assert_same((loss.values_on_cpu, gradients), gpt2_in_one_process(2, steps=2))


def check_burst_leaves_nothing_on_the_cpu(_):
    plan = write_plan("plan.json", [1] * 4, gpus=1, batch=2)
    loss, gradients = _on_the_other_device(burst, plan=plan, **TINY)
    assert_same((loss.values_on_cpu, gradients), gpt2_in_one_process(2))
