"""Layers on a card: the device's time is counted, and running out of memory costs a few cells."""

import asyncio

import pytest

from gpuwatch.engine.layers import profile_layers
from gpuwatch.engine.reaping import Reaper
from gpuwatch.engine.request import read_request
from gpuwatch.records.layers import Grid

pytestmark = pytest.mark.gpu

WIDTH, LENGTH, BATCH = 4096, 1024, 8
FASTER_THAN_ANY_CARD_FLOPS = 3e14  # in float32, without TF32
TOO_MANY = 32768  # 512 GiB for the hidden states alone


def test_the_card_s_time_is_counted_and_a_size_too_large_is_marked():
    params = [f"hidden_size={WIDTH}", "heads=32"]
    (recipe,) = read_request("gpuwatch_workloads.gpt2:gpt2", device="cuda:0", params=params).recipes
    reaper = Reaper()
    try:
        grid = Grid((TOO_MANY, BATCH), (LENGTH,))
        profile = asyncio.run(profile_layers(recipe, reaper, lambda _: None, grid))
    finally:
        reaper.close()

    assert profile.error is None
    assert all(cell.out_of_memory == (cell.size.batch == TOO_MANY) for cell in profile.cells)
    block = {c.op: c.mean_ms for c in profile.cells if c.layer == "block.0" and c.mean_ms}
    # Launching a block's kernels takes a tenth of this, or less.
    least_ms = 1000 * 24 * WIDTH**2 * LENGTH * BATCH / FASTER_THAN_ANY_CARD_FLOPS
    assert min(block["prefill"], block["forward"], block["backward"] / 2) > least_ms
