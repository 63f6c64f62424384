"""Checks that need the real torch. A test runs this file, so that they share one import."""

import contextlib
import multiprocessing
import os
import re
import sys
import tempfile
import types
from dataclasses import asdict
from unittest.mock import patch

import pytest
import torch
import transformers
from torch.optim.optimizer import register_optimizer_step_pre_hook

import gpuwatch
from gpuwatch.records.layers import OPS, WHOLE, Grid, Size
from gpuwatch_workloads.layers import clock, profiling
from gpuwatch_workloads.layers.passes import Passes
from gpuwatch_workloads.layers.skeleton import Skeleton
from gpuwatch_workloads.layers.splitting import split
from gpuwatch_workloads.support import memory

SIZES = {"hidden_size": 16, "num_attention_heads": 4, "num_hidden_layers": 3, "vocab_size": 51}
LLAMA = {"intermediate_size": 24, "num_key_value_heads": 2, "head_dim": 4, "pad_token_id": 0}
FAMILIES = {
    "llama": LLAMA,
    "gemma2": LLAMA,
    "phi3": LLAMA,
    "gpt2": {},
    "bloom": {},
    "opt": {"ffn_dim": 24, "word_embed_proj_dim": 8},
}
GLUE = re.compile("wpe|embed_positions|project_")  # matrices that every rank holds whole


def config_of(family, **changes):
    return transformers.AutoConfig.for_model(family, **SIZES | FAMILIES.get(family, {}) | changes)


def messages(config, given_up=(), **grid):
    grid = Grid(**{"batches": (2,), "seq_lens": (8,), "repeats": 1, "visit_s": 0} | grid)
    sys.modules["model"] = types.SimpleNamespace(model_config=lambda **_: config)
    return profiling.profile(gpuwatch.Worker(), "model", {}, asdict(grid), list(given_up))


def outcome(said):
    """Each cell's times, and each marked cell's problem."""
    times, problems = {}, {}
    for each in said:
        for layer, op, time_ms, _ in each.get("times", ()):
            times.setdefault((layer, op, each["size"]["batch"]), []).append(round(time_ms, 6))
        for op in each.get("ops", ()):
            problems[each["layer"], op, each["size"]["batch"]] = each["problem"]
    return times, problems


@contextlib.contextmanager
def built(config, prepare=lambda _: None):
    skeleton = Skeleton(config, torch.float32, "cpu", remote_code=False)
    with skeleton.filled(skeleton.glue):
        _, parts = skeleton.find_layers()
        prepare(skeleton)
        with skeleton.filled(skeleton.whole()):
            skeleton.model.eval()
            yield skeleton, parts


def with_each_skeleton(action):
    def make(*arguments, **options):
        action(skeleton := Skeleton(*arguments, **options))
        return skeleton

    return patch.object(profiling, "Skeleton", make)


def check_each_layer_is_charged_its_own_work_on_a_device_that_finishes_late():
    device = types.SimpleNamespace(queued_ms=0, now_ms=0)

    def queue(cost_ms):
        device.queued_ms += cost_ms

    def synchronize():
        device.now_ms, device.queued_ms = device.now_ms + device.queued_ms, 0

    def give_costs(skeleton):
        def costing(cost_ms):
            def hook(module, _, output):
                queue(cost_ms)
                if output.requires_grad:
                    output.register_hook(lambda _: queue(2 * cost_ms))

            return hook

        skeleton.model.transformer.wpe.register_forward_hook(costing(1))
        for block in skeleton.blocks:
            block.mlp.register_forward_hook(costing(10))
        skeleton.model.transformer.ln_f.register_forward_hook(costing(100))

    def a_millisecond_a_tensor(optimizer, *_):
        queue(sum(each.grad is not None for each in optimizer.param_groups[0]["params"]))

    for with_whole in (True, False):
        with (
            with_each_skeleton(give_costs),
            register_optimizer_step_pre_hook(a_millisecond_a_tensor),
            patch.object(torch.cpu, "synchronize", synchronize),
            patch.object(
                clock, "time", types.SimpleNamespace(perf_counter=lambda: device.now_ms / 1e3)
            ),
        ):
            times, _ = outcome(messages(config_of("gpt2"), repeats=3, with_whole=with_whole))
        expected = {
            "embedding": (1, 1, 1, 2, 2),
            "block.0": (10, 10, 10, 20, 12),
            "head": (100, 100, 100, 200, 2),  # the tied matrix is the embedding's to update
        } | ({WHOLE: (131, 131, 131, 262, 40)} if with_whole else {})
        assert times == {
            (layer, op, 2): [cost] * 3
            for layer, costs in expected.items()
            for op, cost in zip(OPS, costs, strict=True)
        }


def check_the_layers_compute_what_the_whole_model_does():
    tokens = torch.arange(1, 13).view(2, 6)
    for family in FAMILIES:
        with built(config_of(family, num_hidden_layers=1)) as (skeleton, (embedding, block, head)):
            seen, passes = [], Passes(skeleton, torch.optim.Adam)
            with block.block.register_forward_hook(lambda *call, to=seen: to.append(call)):
                whole = skeleton.model(tokens, labels=tokens, use_cache=False)
            ((_, (entering, *_), leaving),) = seen
            leaving = leaving[0] if isinstance(leaving, tuple) else leaving
            skeleton.look_up_noise = skeleton.table.forward
            assert passes.run(embedding, tokens, use_cache=False)[0].equal(entering)
            assert passes.run(block, tokens, use_cache=False)[0].equal(leaving)
            skeleton.as_from_block = lambda _, like=seen[0][2]: like
            logits, loss = passes.run(head, tokens, labels=tokens, use_cache=False)
            assert logits.equal(whole.logits)
            assert loss.equal(whole.loss)
            owned = [each for part in (embedding, block, head) for each in part.parameters()]
            assert set(owned) == set(skeleton.model.parameters())


def check_decode_is_one_token_that_attends_to_the_prompt():
    lengths, attend = [], torch.nn.functional.scaled_dot_product_attention

    def watched(query, key, *rest, **options):
        lengths.append((query.shape[2], key.shape[2]))
        return attend(query, key, *rest, **options)

    with (
        built(config_of("gpt2", n_positions=8)) as (skeleton, parts),
        patch.object(torch.nn.functional, "scaled_dot_product_attention", watched),
    ):
        timed = list(Passes(skeleton, torch.optim.Adam).infer(parts[1], Size(1, 8, 2)))
    assert lengths == [(8, 8), (1, 9)]
    assert [output_bytes for _, _, output_bytes in timed] == [8 * 16 * 4, 16 * 4]


def check_blocks_that_differ_are_each_timed():
    layers = next(messages(config_of("gemma2")))["layers"]  # sliding and full attention in turn
    assert [(each["name"], each["measured_as"]) for each in layers[1:-1]] == [
        ("block.0", "block.0"),
        ("block.1", "block.1"),
        ("block.2", "block.0"),
    ]


def check_one_block_of_a_model_that_does_not_fit_is_built():
    skeletons, said, ever_built = [], [], set()
    with (
        with_each_skeleton(skeletons.append),
        patch.object(memory, "free_bytes", lambda _: 400_000),
    ):
        for message in messages(config_of("llama", num_hidden_layers=80)):
            said.append(message)
            blocks = enumerate(skeletons[0].blocks)
            ever_built |= {at for at, each in blocks if not next(each.parameters()).is_meta}
    times, problems = outcome(said)
    assert ever_built == {0}
    assert (len(times), problems) == (15, {})
    assert len(said[0]["layers"]) == 82
    assert any("The whole model is not timed" in each.get("text", "") for each in said)


def check_a_cell_that_would_not_fit_is_never_run():
    with patch.object(memory, "free_bytes", lambda _: 20 << 20):
        config = config_of("llama", vocab_size=5000)
        times, problems = outcome(messages(config, batches=(1, 64)))
    assert set(problems) == {(layer, op, 64) for layer in ("head", WHOLE) for op in OPS[2:]}
    assert "of RAM, and 20.0 MiB is free" in problems["head", "forward", 64]
    assert len(times) == 40 - 6


def check_a_cell_that_runs_out_is_marked_and_the_rest_go_on():
    def run_out(_, inputs):
        if len(inputs[0]) == 4 and torch.is_grad_enabled():
            raise torch.OutOfMemoryError("CUDA out of memory. GPU 0 has a total capacity of")

    given_up = [{"layer": "head", "size": asdict(Size(1, 8, 5)), "ops": ["optimizer"]}]
    with with_each_skeleton(lambda each: each.blocks[0].mlp.register_forward_pre_hook(run_out)):
        times, problems = outcome(messages(config_of("llama"), given_up, batches=(4, 5)))
    assert set(problems) == {(layer, op, 4) for layer in ("block.0", WHOLE) for op in OPS[2:]}
    assert set(problems.values()) == {"OutOfMemoryError: CUDA out of memory."}
    assert ("head", "optimizer", 5) not in times
    assert len(times) == 40 - 6 - 1


def check_what_cannot_be_timed_is_said():
    for family, why in (("bert", "not causal"), ("t5", "not causal"), ("mamba", "no key-value")):
        with pytest.raises(gpuwatch.UsageError, match=why):
            next(messages(transformers.AutoConfig.for_model(family)))
    times, problems = outcome(messages(config_of("gpt2", n_positions=7)))
    assert (times, set(problems.values())) == ({}, {"The model takes at most 7 tokens."})


def share_of(whole, own, name, rank):
    """A rank's part of one process's tensor, on two ranks."""
    differing = [at for at in range(own.dim()) if own.shape[at] != whole.shape[at]]
    if not differing:
        return whole
    if "c_attn" in name:  # query, key and value side by side
        return whole.unflatten(-1, (3, 2, -1))[..., rank, :].flatten(-2)
    if len(whole) == SIZES["vocab_size"]:
        whole = torch.cat([whole, torch.zeros_like(whole[:1])])
    return whole.chunk(2, differing[0])[rank]


def as_rank(rank, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    tokens = torch.arange(3, 51, 4).view(2, 6)
    for family in FAMILIES:
        torch.manual_seed(0)
        with built(config_of(family)) as (one, _), built(config_of(family), split) as (two, _):
            pairs = list(zip(one.model.named_parameters(), two.model.parameters(), strict=True))
            for (name, whole), own in pairs:
                own.data.copy_(share_of(whole.data.normal_(std=0.5), own, name, rank))
            results = [each.model(tokens, labels=tokens, use_cache=False) for each in (one, two)]
            torch.autograd.backward([each.loss for each in results])
            close = {"atol": 1e-4, "rtol": 1e-4}
            torch.testing.assert_close(results[1].logits, results[0].logits, **close)
            for (name, whole), own in pairs:
                torch.testing.assert_close(own.grad, share_of(whole.grad, own, name, rank), **close)
            matrices = [(w, o) for (name, w), o in pairs if w.dim() == 2 and not GLUE.search(name)]
            assert all(own.numel() < 0.52 * whole.numel() for whole, own in matrices)
    for config, why in (
        (config_of("gpt_bigcode"), "no tensor-parallel plan"),
        (config_of("llama", num_key_value_heads=1), "key-value heads, of which it has 1"),
    ):
        with pytest.raises(gpuwatch.UsageError, match=why):
            split(Skeleton(config, torch.float32, "cpu", remote_code=False))


def check_two_ranks_give_one_process_s_logits_and_gradients():
    with tempfile.TemporaryDirectory() as folder:
        fork = multiprocessing.get_context("fork")
        ranks = [fork.Process(target=as_rank, args=(rank, f"{folder}/store")) for rank in (0, 1)]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join()
    assert [each.exitcode for each in ranks] == [0, 0]


if __name__ == "__main__":
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    # Last to first, since a process cannot fork once it has run a backward pass.
    for name, check in reversed(list(globals().items())):
        if name.startswith("check_"):
            check()
            print(name)
