"""Results on a real card, for tests/gpu/test_built_ins.py."""

import gc

import torch

from gpuwatch_workloads.adam import adam
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.hf import hf
from tests.built_ins.checks_compiled import ONE_LAYER, compiles_once, llama
from tests.built_ins.harness import SMALL, assert_four_workers_equal_one, refusal, set_up

CARD = "cuda:0"
CACHES = ("none", "dynamic", "static")


def check_gemma_on_several_streams_gives_the_cpus_logits():
    for cache in CACHES:
        logits = assert_four_workers_equal_one(gemma, CARD, cache=cache, streams=3, **SMALL)
        expected = torch.stack([set_up(gemma, **SMALL)[0]()] * 3)
        torch.testing.assert_close(logits, expected, atol=1e-3, rtol=1e-3)


def check_gemma_compiles_once_and_each_worker_captures_its_own_graph():
    for cache in CACHES:
        assert compiles_once(gemma, CARD, cache=cache, streams=2, **ONE_LAYER) == 1


def check_a_replay_does_the_work_again():
    step = set_up(gemma, CARD, compile="reduce-overhead", **ONE_LAYER)[0]
    expected = step().clone()
    with torch.inference_mode():
        step().zero_()
    assert torch.equal(step(), expected)


def check_a_replay_s_inputs_outlive_the_set_up():
    step = set_up(gemma, CARD, compile="reduce-overhead", cache="static", **ONE_LAYER)[0]
    expected = step().clone()
    gc.collect()
    _in_freed_blocks = [torch.zeros(64, dtype=torch.long, device=CARD) for _ in range(8192)]
    assert torch.equal(step(), expected)


def check_generation_is_compiled_and_captured():
    for cache in CACHES:
        assert compiles_once(hf, CARD, task="generate", cache=cache, new_tokens=4, **llama())


def check_captured_training_goes_on_learning():
    eager, captured = (
        set_up(hf, CARD, task="train", compile=mode, **llama())[0]
        for mode in ("off", "reduce-overhead")
    )
    eager(), eager()  # a capture comes after two more runs
    for _ in range(5):
        torch.testing.assert_close(captured(), eager(), atol=1e-3, rtol=1e-3)


def check_adam_gives_the_cpus_values():
    expected = set_up(adam, world_size=4096)[0]()
    for impl in ("loop", "foreach", "fused"):
        shard = set_up(adam, CARD, world_size=4096, impl=impl)[0]()
        torch.testing.assert_close([each.cpu() for each in shard], expected)


def check_a_size_beyond_the_card_is_refused():
    assert "of memory on cuda:0" in refusal(adam, device=CARD, layers=3200)
