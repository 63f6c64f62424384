"""Sets workloads up as a host does, for the checks that run with the real torch."""

import contextlib
import functools
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from torch.utils._pytree import tree_leaves

from gpuwatch import UsageError
from gpuwatch.host.api import Shelf, Worker
from gpuwatch.host.devices import Placement
from gpuwatch.host.hooks import Hooks
from gpuwatch_workloads.support import memory

SMALL = {"layers": 2, "hidden_size": 64}
# Weights this large make each token depend on those before it, so that a lost cache shows.
_SIZES = {"hidden_size": 32, "num_attention_heads": 2, "initializer_range": 0.5}
_TEXT = _SIZES | {"num_hidden_layers": 2, "vocab_size": 50, "max_position_embeddings": 64}
_TINY = {
    "GPT2LMHeadModel": _TEXT | {"bos_token_id": 0, "eos_token_id": 0},
    "LlamaForCausalLM": _TEXT | {"intermediate_size": 48, "num_key_value_heads": 1},
    "MistralForCausalLM": _TEXT
    | {"intermediate_size": 48, "num_key_value_heads": 1, "sliding_window": 7},
    "BertForMaskedLM": _TEXT | {"intermediate_size": 48},
    "T5ForConditionalGeneration": {"d_model": 16, "d_ff": 16, "num_layers": 1, "vocab_size": 50},
    "ViTForImageClassification": _SIZES | {"num_hidden_layers": 1, "image_size": 32},
    "ResNetModel": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
}


class OpenShelf(Shelf):
    built = None

    def get(self, key, builder):
        self.built = super().get(key, builder)
        return self.built


class NotingHooks(Hooks):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


def set_up(workload, device="cpu", shelf=None, hooks=None, phase=None, index=0, **params):
    """The step, its worker, and what the workload shares."""
    shelf = shelf or OpenShelf()
    worker = Worker(
        _index=index, _placement=Placement(device), _shelf=shelf, _hooks=hooks, _phase=phase
    )
    return workload(worker, **params), worker, shelf.built


def refusal(workload, **params):
    with pytest.raises(UsageError) as caught:
        set_up(workload, **params)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def free_memory(size_bytes):
    return mock.patch.object(memory, "free_bytes", return_value=size_bytes)


@contextlib.contextmanager
def calls_of(model):
    """The keyword arguments of each call of the model."""
    calls = []
    with model.register_forward_pre_hook(lambda *call: calls.append(call[2]), with_kwargs=True):
        yield calls


def assert_four_workers_equal_one(workload, device="cpu", steps=5, **params):
    """Gives the lone worker's result. Each worker is set up in its own thread, one at a time."""
    shelf, turn, together = OpenShelf(), threading.Lock(), threading.Barrier(4, timeout=200)

    def results(step):
        return [torch.stack(tree_leaves(step())).cpu() for _ in range(steps)]

    def work(_):
        try:
            with turn:
                step = set_up(workload, device, shelf, **params)[0]
                if device != "cpu":
                    torch.cuda.synchronize()
                    torch.cuda.set_stream(torch.cuda.Stream())
        finally:
            together.wait()
        return results(step)

    alone = results(set_up(workload, device, shelf, **params)[0])
    with ThreadPoolExecutor(4) as threads:
        for each in threads.map(work, range(4)):
            torch.testing.assert_close(each, alone, atol=0, rtol=0, msg=lambda m: f"{params}: {m}")
    return alone[-1]


def new_folder():
    return Path(tempfile.mkdtemp(dir="."))


@functools.cache
def tiny(architecture, **changes):
    """A saved model's folder, and the model."""
    kind = getattr(transformers, architecture)
    torch.manual_seed(1)
    model, folder = kind(kind.config_class(**_TINY[architecture] | changes)).eval(), new_folder()
    model.save_pretrained(folder)
    return str(folder), model
