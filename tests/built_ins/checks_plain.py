"""gemma, matmul and adam."""

import os
from unittest import mock

import numpy as np
import torch
import transformers

from gpuwatch_workloads.adam import adam
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.hf import hf
from gpuwatch_workloads.matmul import matmul
from tests.built_ins.gemma_reference import forward
from tests.built_ins.harness import (
    SMALL,
    OpenShelf,
    assert_four_workers_equal_one,
    calls_of,
    free_memory,
    refusal,
    set_up,
)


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


def check_gemma_gives_the_same_from_four_threads_with_each_cache():
    expected = set_up(gemma, **SMALL)[0]()
    for cache in ("none", "dynamic", "static"):
        (logits,) = assert_four_workers_equal_one(gemma, steps=10, cache=cache, **SMALL)
        torch.testing.assert_close(logits, expected, atol=1e-5, rtol=1e-5)


def check_gemma_really_fills_its_cache_and_empties_it():
    for cache, seq_len, slots in (("dynamic", 6, 6), ("static", 6, 64), ("static", 70, 70)):
        step, _, model = set_up(gemma, cache=cache, seq_len=seq_len, **SMALL)
        with calls_of(model) as calls:
            step(), step()
        (used,) = (each for each in calls[-1].values() if isinstance(each, transformers.Cache))
        assert used.get_seq_length() == seq_len
        assert used.layers[1].keys.shape == (1, 2, slots, 16)
        assert used.layers[1].keys[0, 0].any(-1).sum() == seq_len


def check_gemma_makes_a_pass_for_each_stream():
    step, worker, model = set_up(gemma, streams=3, cache="static", batch=2, **SMALL)
    with calls_of(model) as calls:
        logits = step()
    assert len({id(each) for call in calls for each in call.values() if each is not True}) == 3
    torch.testing.assert_close(logits, [set_up(gemma, batch=2, **SMALL)[0]()] * 3)
    assert worker.items_per_step == 3 * 2 * 6


def check_gemma_is_refused_a_size_that_does_not_fit():
    weights = sum(each.nbytes for each in set_up(gemma, **SMALL)[2].parameters())
    with free_memory(weights):
        assert "This Gemma needs" in refusal(gemma, **SMALL)
    with free_memory(2 * weights):
        set_up(gemma, **SMALL)
    with free_memory(8 << 30):
        # 6.35 B values, and a batch whose weights would fit
        large = {"layers": 28, "hidden_size": 3072, "intermediate_size": 24576}
        assert "needs 23.7 GiB of RAM, and 8.00 GiB is free" in refusal(gemma, **large)
        assert "8.00 GiB is free" in refusal(gemma, batch=100_000)


def check_the_working_memory_of_workers_that_have_yet_to_step_is_counted():
    with free_memory(1 << 30):  # a step takes a quarter of it
        set_up(gemma, index=2, batch=18_000, **SMALL)
        assert "with 4 workers stepping, needs" in refusal(gemma, index=3, batch=18_000, **SMALL)


def check_matmul_gives_the_product_and_counts_its_operations():
    shelf = OpenShelf()
    step, worker, factors = set_up(matmul, shelf=shelf, size=48)
    left, right = factors.double().numpy()
    assert np.abs(left @ right).mean() > 1
    np.testing.assert_allclose(step(), left @ right, atol=1e-4)
    assert worker.items_per_step == 2 * 48 * 48 * 48
    assert set_up(matmul, shelf=shelf, size=48)[0]().data_ptr() != step().data_ptr()


def check_matmul_is_refused_a_size_that_does_not_fit():
    with free_memory(8 << 30):
        assert "needs 12.0 GiB of RAM, and 8.00 GiB is free" in refusal(matmul, size=32768)
    shelf = OpenShelf()
    set_up(matmul, shelf=shelf, size=512)
    with free_memory(1 << 19):
        assert "A worker of matmul with size=512 needs 1.00 MiB" in refusal(matmul, shelf=shelf)


def check_adam_takes_the_same_textbook_step_in_each_implementation():
    kernels = {"loop": "aten::addcdiv_", "foreach": "aten::_foreach_addcdiv_"}
    kernels["fused"] = "aten::_fused_adam_"
    for impl, kernel in kernels.items():
        step, worker, _ = set_up(adam, world_size=4096, layers=2, impl=impl)
        before = [each.clone() for each in step()]
        with torch.autograd.profiler.profile() as profile:
            shard = step()
        called = {event.name for event in profile.function_events}
        assert called & set(kernels.values()) - {kernels["loop"]} == {kernel} - {kernels["loop"]}
        assert worker.items_per_step == sum(map(len, shard)) == 2 * 32768 + 1 + 2 * 51970
        for old, new in zip(before, shard, strict=True):
            # With a steady gradient g, the corrected moments are g and g².
            expected = old - 1e-2 * new.grad / (new.grad.abs() + 1e-8)
            torch.testing.assert_close(new, expected, atol=1e-6, rtol=0)
        assert 0.5 < shard[0].grad.abs().mean() < 2


def check_adam_gives_the_same_from_four_threads():
    def first_tensor(worker, **params):
        step = adam(worker, **params)
        return lambda: step()[:1]

    assert_four_workers_equal_one(first_tensor, world_size=4096)


def check_the_full_adam_is_refused_before_it_allocates():
    with free_memory(8 << 30), mock.patch.object(torch, "randn", side_effect=AssertionError):
        assert "needs 12.6 GiB of RAM, and 8.00 GiB is free" in refusal(adam, layers=32)


def check_a_missing_compiler_is_named():
    with mock.patch.dict(os.environ, CXX="/no/such/c++"):
        for workload in (gemma, hf):
            assert refusal(workload, compile="default") == (
                "compile=default needs a C++ compiler, and '/no/such/c++' was not found. "
                "Install g++ or name another in CXX, or use -p compile=off."
            )
