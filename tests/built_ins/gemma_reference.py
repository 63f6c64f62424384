"""Gemma's forward pass in numpy, which takes only the weights and sizes from transformers."""

import numpy as np


def forward(model, tokens):
    """The logits of one sequence."""
    config = model.config
    weights = {name: each.double().numpy() for name, each in model.model.state_dict().items()}

    def linear(name, values):
        return values @ weights[f"{name}.weight"].T

    def norm(name, values):
        scale = np.sqrt((values**2).mean(-1, keepdims=True) + config.rms_norm_eps)
        return values / scale * (1 + weights[f"{name}.weight"])

    def heads(values):
        return values.reshape(len(tokens), -1, config.head_dim).swapaxes(0, 1)

    state = weights["embed_tokens.weight"][tokens] * config.hidden_size**0.5
    for layer in (f"layers.{index}" for index in range(config.num_hidden_layers)):
        normed = norm(f"{layer}.input_layernorm", state)
        parts = (heads(linear(f"{layer}.self_attn.{part}_proj", normed)) for part in "qkv")
        state = state + linear(f"{layer}.self_attn.o_proj", _attend(*parts))
        normed = norm(f"{layer}.post_attention_layernorm", state)
        gate, up = (linear(f"{layer}.mlp.{part}_proj", normed) for part in ("gate", "up"))
        state = state + linear(f"{layer}.mlp.down_proj", _gelu(gate) * up)
    return linear("embed_tokens", norm("norm", state))


def _attend(queries, keys, values):
    _, length, width = queries.shape
    scores = _rotate(queries) @ _rotate(keys).swapaxes(1, 2) / width**0.5
    shares = np.tril(np.exp(scores - scores.max(-1, keepdims=True)))
    mixed = shares / shares.sum(-1, keepdims=True) @ values
    return mixed.swapaxes(0, 1).reshape(length, -1)


def _rotate(values):
    _, length, width = values.shape
    angles = np.outer(np.arange(length), 10_000.0 ** (-np.arange(0, width, 2) / width))
    real, imaginary = np.split(values, 2, axis=-1)
    turned = (real + 1j * imaginary) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=-1)


def _gelu(values):
    return values / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (values + 0.044715 * values**3)))
