"""With torch.compile: the same results, and all compilation inside `compiling()`."""

import contextlib
import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch
from torch._dynamo.utils import counters

from gpuwatch.host.hooks import Hooks
from gpuwatch_workloads.gemma import gemma
from gpuwatch_workloads.hf import hf
from gpuwatch_workloads.support.compiling import compiled
from tests.built_ins.harness import OpenShelf, assert_four_workers_equal_one, refusal, set_up, tiny

ONE_LAYER = {"layers": 1, "hidden_size": 32}


def _graphs():
    return counters["stats"]["unique_graphs"]


class CountingHooks(Hooks):
    def __init__(self):
        self.compiled = []

    @contextlib.contextmanager
    def compiling(self):
        before = _graphs()
        yield
        self.compiled.append(_graphs() - before)


def compiles_once(workload, device="cpu", **params):
    """In both modes. Gives the number of graphs."""
    torch._dynamo.reset()
    before, hooks = _graphs(), CountingHooks()
    eager = assert_four_workers_equal_one(workload, device, steps=3, **params)
    for mode in ("default", "reduce-overhead"):
        options = {"steps": 3, "hooks": hooks, "compile": mode} | params
        result = assert_four_workers_equal_one(workload, device, **options)
        torch.testing.assert_close(result, eager, atol=1e-3, rtol=1e-3)
    assert hooks.compiled == [_graphs() - before] + [0] * 9, (hooks.compiled, _graphs() - before)
    return hooks.compiled[0]


def llama():
    return {"model": tiny("LlamaForCausalLM", num_hidden_layers=1)[0], "seq_len": 5}


def check_gemma_compiled_with_no_cache():
    assert compiles_once(gemma, cache="none", **ONE_LAYER) == 1


def check_gemma_compiled_with_a_dynamic_cache():
    assert compiles_once(gemma, cache="dynamic", **ONE_LAYER) == 1


def check_gemma_compiled_with_a_static_cache():
    assert compiles_once(gemma, cache="static", streams=2, **ONE_LAYER) == 1


def check_twelve_workers_join_while_the_others_step():
    torch._dynamo.reset()
    shelf, hooks, done = OpenShelf(), CountingHooks(), threading.Event()
    params = {"cache": "static", "compile": "default"} | ONE_LAYER
    expected, before = set_up(gemma, shelf=shelf, hooks=hooks, **params)[0](), _graphs()

    def work(joined):
        try:
            step = set_up(gemma, shelf=shelf, hooks=hooks, **params)[0]
        finally:
            joined.set()
        agreed = [torch.equal(step(), expected)]
        while not done.wait(0.01):
            agreed.append(torch.equal(step(), expected))
        return all(agreed)

    with ThreadPoolExecutor(12) as threads:
        workers = []
        for _ in range(12):
            workers.append(threads.submit(work, joined := threading.Event()))
            joined.wait()
        done.set()
    assert [each.result() for each in workers] == [True] * 12
    assert (hooks.compiled, _graphs()) == ([1] + [0] * 12, before)


def check_threads_that_use_several_variants_never_miss_one():
    with mock.patch.object(torch, "compile", functools.partial(torch.compile, backend="eager")):
        increment = compiled(lambda values: values + 1, "default")
    variants, before = [torch.ones([2] * dimensions) for dimensions in (1, 2, 3)], _graphs()

    def use_all(times):
        for values in variants * times:
            increment(values)

    use_all(1)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(use_all, [3000] * 4))
    assert _graphs() - before == 3


def check_generate_compiled_with_no_cache():
    assert compiles_once(hf, task="generate", cache="none", new_tokens=12, **llama()) == 2


def check_generate_compiled_with_a_dynamic_cache():
    assert compiles_once(hf, task="generate", cache="dynamic", new_tokens=12, **llama()) in (2, 3)


def check_generate_compiled_with_a_static_cache():
    assert compiles_once(hf, task="generate", cache="static", new_tokens=12, **llama()) == 2


def check_training_compiled():
    assert compiles_once(hf, task="train", **llama()) >= 1


def check_a_compiler_that_fails_is_explained():
    torch._dynamo.reset()
    with torch._inductor.config.patch({"cpp.cxx": ("false",), "fx_graph_cache": False}):
        said = refusal(gemma, compile="default", seq_len=3, **ONE_LAYER)
    assert said.startswith("torch.compile failed (")
    assert "C++" in said
