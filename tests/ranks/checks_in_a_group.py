"""A group computes what one process does. Every rank runs each of these; see launch.py."""

import itertools
from collections import Counter
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import distributed
from torch.distributed.tensor.debug import CommDebugMode

import gpuwatch
from gpuwatch_workloads.bloom import bloom
from gpuwatch_workloads.burst import burst
from gpuwatch_workloads.gpt2 import gpt2
from gpuwatch_workloads.support import bloom_block, gpt2_model, memory, ranks, sharding
from tests.ranks.plan_files import SEQ_LEN, TINY, write_plan
from tests.ranks.references import (
    BLOOM,
    GPT2,
    assert_same,
    bloom_in_one_process,
    gpt2_in_one_process,
    gradients_of,
    results_of,
)

RANKS = distributed.get_world_size()


def _summed(value):
    total = torch.tensor(0.0 if value is None else float(value))
    distributed.all_reduce(total)
    return total


def _bloom_agrees(new_worker, plan, expected):
    worker = new_worker()
    with results_of(bloom_block, "build") as blocks:
        step = bloom(worker, plan=plan, backward=True, **BLOOM)
    assert_same([step(), step()], [expected] * 2)
    assert worker.items_per_step == 16
    return blocks[0]


def _bloom_plan_agrees(new_worker, plan, **collectives):
    expected = bloom_in_one_process(gpuwatch.Worker())
    block = _bloom_agrees(new_worker, plan, expected)
    for name in sharding.SHAPES:
        weight = block.get_submodule(name).weight
        assert weight.to_local().untyped_storage().nbytes() == 4 * weight.numel() // RANKS
    step = bloom(new_worker(), plan=plan, **BLOOM)
    with CommDebugMode() as seen:
        output, gradient = step()
    assert_same(output, expected[0])
    assert gradient is None
    assert not output.requires_grad
    counts = Counter({kind.__name__: count for kind, count in seen.get_comm_counts().items()})
    assert counts == Counter(collectives)


def check_bloom_auto_gathers_four_times_and_agrees(new_worker):
    _bloom_plan_agrees(new_worker, "auto", all_gather_into_tensor=4)


def check_bloom_paired_sums_its_mlp_once_and_agrees(new_worker):
    _bloom_plan_agrees(new_worker, "paired", all_gather_into_tensor=2, all_reduce=1)


def check_bloom_megatron_sums_twice_and_agrees(new_worker):
    _bloom_plan_agrees(new_worker, "megatron", all_reduce=2)


def check_bloom_agrees_under_every_pair_of_styles_that_a_file_may_have(new_worker):
    expected, accepted = bloom_in_one_process(gpuwatch.Worker()), 0
    for first, second in itertools.product(sharding.STYLES, repeat=2):
        styles = zip(sharding.SHAPES, [first, second] * 2, strict=True)
        Path("rules.toml").write_text("\n".join(f'{name} = "{style}"' for name, style in styles))
        try:
            _bloom_agrees(new_worker, "rules.toml", expected)
        except gpuwatch.UsageError:
            continue
        accepted += 1
    assert accepted == 11


def _gpt2_agrees(new_worker, batch, **params):
    """On the second step too, so after the optimizer. The global batch is two for each rank."""
    worker = new_worker()
    with results_of(gpt2_model, "build") as models:
        step = gpt2(worker, batch=batch, **GPT2, **params)
    assert worker.items_per_step == 2 * RANKS * SEQ_LEN
    for steps in (1, 2):
        own_loss = step()
        loss, expected = gpt2_in_one_process(2 * RANKS, steps=steps)
        assert abs(own_loss.item() - loss.item()) > 1e-4, "the ranks must have different data"
        assert_same(_summed(own_loss) / RANKS, loss)
        assert_same(gradients_of(models[0]), expected)
    return models[0]


def check_ddp_gives_the_gradients_of_one_process(new_worker):
    _gpt2_agrees(new_worker, 2 * RANKS, parallel="ddp")


def check_fsdp_holds_shards_and_gives_the_gradients_of_one_process(new_worker):
    model = _gpt2_agrees(new_worker, 2 * RANKS, parallel="fsdp")
    assert all(each.to_local().numel() < each.numel() for each in model.parameters())


def check_weak_scaling_gives_each_rank_a_batch_of_its_own(new_worker):
    _gpt2_agrees(new_worker, 2, scaling="weak")


def _burst_agrees(new_worker, planned, batch, *, run=None, **params):
    worker, widths = new_worker(_hooks=mock.MagicMock()), run or planned
    plan = write_plan("plan.json", planned, gpus=RANKS, batch=batch)
    with results_of(gpt2_model, "build") as models:
        step = burst(worker, plan, **TINY, **params)
    step()  # its gradients must not pile up under the next one's
    loss, expected = gpt2_in_one_process(batch, layers=len(widths) - 2)
    assert_same(_summed(step()), loss)
    width_of = {f"h.{index}.": width for index, width in enumerate(widths[1:-1])}
    width_of |= {"wpe": widths[0], "ln_f": widths[-1], "wte": max(widths[0], widths[-1])}
    own = tuple(f"transformer.{name}" for name, width in width_of.items() if worker.rank < width)
    held = {name: gradient for name, gradient in expected.items() if name.startswith(own)}
    assert_same(gradients_of(models[0]), held)
    assert worker.items_per_step == batch * SEQ_LEN
    return worker._hooks.predict


def check_burst_gives_the_gradients_of_one_process_at_any_widths(new_worker):
    powers = [1 << power for power in range(RANKS.bit_length())]
    for widths in itertools.product(powers, repeat=4):
        _burst_agrees(new_worker, widths, 2 * RANKS).assert_called_once_with(12.5)


def check_burst_weighs_the_ranks_of_a_batch_that_does_not_divide(new_worker):
    _burst_agrees(new_worker, [RANKS, 1, 2, 2, RANKS], 2 * RANKS + 1)


def check_burst_runs_and_predicts_the_baseline(new_worker):
    predict = _burst_agrees(new_worker, [1, 2, 1], RANKS, run=[RANKS] * 3, data_parallel=True)
    predict.assert_called_once_with(9.75)


def check_ranks_are_refused_where_only_one_of_them_would_fit_in_ram(new_worker):
    # 8 layers of width 256 with a tiny vocabulary take 27 MB to build and 133 MB to train.
    free = 200_000_000 if new_worker().device == "cpu" else 40_000_000
    sizes = {"layers": 8, "vocab_size": 50, "batch": RANKS, "seq_len": 2}
    with (
        mock.patch.object(memory, "free_bytes", lambda device: free if device == "cpu" else None),
        pytest.raises(gpuwatch.UsageError, match=f"on {RANKS} ranks needs .* of RAM"),
    ):
        gpt2(new_worker(), **sizes)


def check_ranks_on_other_machines_take_none_of_this_one_s_ram(new_worker):
    worker = new_worker()
    with (
        mock.patch.object(memory, "free_bytes", return_value=150),
        mock.patch("socket.gethostname", return_value=f"node-{worker.rank}"),
        ranks.room_for_all(worker, 100, "It", "", staged_bytes=100),
    ):
        pass
