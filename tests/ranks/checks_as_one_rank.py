"""DTensor, DDP and FSDP2 in a group of one, which is all that a single card allows."""

from unittest import mock

from torch.distributed.tensor import DTensor

import gpuwatch
from gpuwatch_workloads.bloom import bloom
from gpuwatch_workloads.burst import burst
from gpuwatch_workloads.gpt2 import gpt2
from gpuwatch_workloads.support import gpt2_model, ranks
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

_as_if_it_had_peers = mock.patch.object(ranks, "has_peers", return_value=True)


def check_bloom(new_worker):
    expected = bloom_in_one_process(gpuwatch.Worker())
    for plan in ("auto", "paired", "megatron"):
        with _as_if_it_had_peers:
            found = bloom(new_worker(), plan=plan, backward=True, **BLOOM)()
        assert {str(each.device) for each in found} == {new_worker().device}
        assert_same(found, expected)


def check_gpt2(new_worker):
    for parallel in ("ddp", "fsdp"):
        with _as_if_it_had_peers, results_of(gpt2_model, "build") as models:
            loss = gpt2(new_worker(), batch=2, parallel=parallel, **GPT2)()
        assert str(loss.device) == new_worker().device
        assert isinstance(models[0].lm_head.weight, DTensor) == (parallel == "fsdp")
        assert_same((loss, gradients_of(models[0])), gpt2_in_one_process(2))


def check_burst(new_worker):
    with results_of(gpt2_model, "build") as models:
        loss = burst(new_worker(), write_plan("plan.json", [1] * 4, gpus=1, batch=2), **TINY)()
    assert str(loss.device) == new_worker().device
    assert_same((loss, gradients_of(models[0])), gpt2_in_one_process(2))
