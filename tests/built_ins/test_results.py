"""The built-in workloads compute what they say."""

import shutil

import pytest

import gpuwatch
from gpuwatch_workloads.adam import needed_bytes, shard_sizes
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.pyloop import pyloop
from tests.built_ins import checks

QUICK = checks.named_in("plain", "hf", "hub", "devices")
COMPILED = checks.named_in("compiled")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("check", QUICK)
def test_with_the_real_torch(tmp_path_factory, check):
    checks.require(check, QUICK, tmp_path_factory)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs g++")
@pytest.mark.parametrize("check", COMPILED)
def test_with_the_real_compiler(tmp_path_factory, check):
    checks.require(check, COMPILED, tmp_path_factory)


def test_the_full_adam_has_llama_7bs_shard():
    assert (len(shard_sizes(32, 8)), sum(shard_sizes(32, 8))) == (291, 842_301_952)
    assert sum(shard_sizes(32, 1)) == 6_738_415_616
    assert round(sum(needed_bytes(32, 8, "fused")) / 1e9, 1) == 13.5


def test_adam_pads_rows_to_a_multiple_of_the_world_size():
    assert shard_sizes(1, 3) == [
        *[10667 * 4096] * 2, 1366, *[1366 * 4096] * 4, *[3670 * 4096] * 2, 1366 * 11008, 1366, 1366
    ]  # fmt: skip


@pytest.mark.parametrize("count", [1, 2, 100_000])
def test_pyloop_gives_the_sum_of_squares(count):
    worker = gpuwatch.Worker()
    assert pyloop(worker, iterations=count)() == (count - 1) * count * (2 * count - 1) // 6
    assert worker.items_per_step == count


def test_gemma_refuses_an_odd_head():
    with pytest.raises(ValueError, match="head_dim must be even"):
        gemma(gpuwatch.Worker(), head_dim=3)


def test_they_are_described_without_torch():
    script = """
import sys
sys.modules.update(torch=None, transformers=None, huggingface_hub=None)
from gpuwatch.host.loading import load_workload
for name in ("adam", "gemma", "hf", "matmul", "pyloop"):
    described = load_workload(f"gpuwatch_workloads.{name}", name, is_file=False).description
    assert all(each.help for each in described.parameters), name
    print(described.unit, described.parameters[0].name)
"""
    assert checks.python("-c", script).splitlines() == [
        "values layers",
        "tokens batch",
        "tokens model",
        "FLOP size",
        "iterations iterations",
    ]
