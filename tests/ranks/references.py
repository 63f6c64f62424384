"""What one process computes with transformers' own models, and a look into the workloads'."""

import contextlib
import functools
from unittest import mock

import torch
from torch.distributed.tensor import DTensor
from transformers import BloomModel, GPT2LMHeadModel

from gpuwatch_workloads import bloom, gpt2
from gpuwatch_workloads.support import bloom_block, gpt2_model
from tests.ranks.plan_files import SEQ_LEN, TINY

# Twelve heads are no power of two, which gives ALiBi slopes of two kinds.
BLOOM = {"hidden_size": 96, "heads": 12, "batch": 2, "seq_len": 8}
GPT2 = TINY | {"seq_len": SEQ_LEN}


@contextlib.contextmanager
def results_of(module, name):
    results, function = [], getattr(module, name)

    def watched(*arguments):
        results.append(function(*arguments))
        return results[-1]

    with mock.patch.object(module, name, watched):
        yield results


def bloom_in_one_process(lone_worker):
    """The output and the input's gradient, with the mask and the bias that BloomModel makes."""
    with results_of(bloom_block, "build") as blocks, results_of(bloom_block, "inputs") as inputs:
        bloom.bloom(lone_worker, **BLOOM)
    model = BloomModel(bloom.model_config(**BLOOM)).eval()
    model.h[0].load_state_dict(blocks[0].state_dict())
    model.word_embeddings_layernorm = model.ln_f = torch.nn.Identity()
    hidden = inputs[0][0].clone().requires_grad_()
    output = model(inputs_embeds=hidden, use_cache=False).last_hidden_state
    return output.detach(), torch.autograd.grad(output.norm(), hidden)[0]


@functools.cache
def gpt2_in_one_process(batch, layers=2, steps=1):
    """The last step's loss, and its gradients by name."""
    config = gpt2.model_config(layers=layers, **GPT2)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = GPT2LMHeadModel(config)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    batches = gpt2_model.batches(config, range(batch), SEQ_LEN, "cpu")
    for _ in range(steps):
        tokens = next(batches)
        assert len(tokens.unique(dim=0)) == batch
        optimizer.zero_grad()
        logits = model(tokens).logits
        loss = torch.nn.functional.cross_entropy(logits[:, :-1].mT, tokens[:, 1:])
        loss.backward()
        optimizer.step()
    return loss.detach(), gradients_of(model)


def gradients_of(model):
    """By name, and whole: under FSDP every rank must call this."""
    return {
        name: each.grad.full_tensor() if isinstance(each.grad, DTensor) else each.grad
        for name, each in model.named_parameters()
        if each.grad is not None
    }


def assert_same(found, expected):
    # The expected values are the CPU's, and a card's kernels add up in another order.
    atol = 2e-5 if torch.cuda.is_available() else 2e-6
    torch.testing.assert_close(found, expected, atol=atol, rtol=1e-4, check_device=False)
