"""hf, on tiny models saved to a folder."""

import contextlib
import copy
import json
import os
import shutil
from pathlib import Path

import torch
import transformers

from gpuwatch_workloads.hf import hf, model_config
from tests.built_ins.harness import (
    assert_four_workers_equal_one,
    calls_of,
    free_memory,
    new_folder,
    refusal,
    set_up,
    tiny,
)

CAUSAL = ("GPT2LMHeadModel", "LlamaForCausalLM", "MistralForCausalLM")
CACHES = ("none", "dynamic", "static")
OWN_CODE = """
import os, transformers
os.environ["OWN_CODE_RAN"] = "yes"

class OwnConfig(transformers.LlamaConfig):
    model_type = "own"

class OwnModel(transformers.LlamaForCausalLM):
    config_class = OwnConfig
"""


def edited(architecture, **fields):
    """A copy of a tiny model's folder, with these fields in its config."""
    folder = shutil.copytree(tiny(architecture)[0], new_folder(), dirs_exist_ok=True)
    config = Path(folder, "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | fields))
    return str(folder)


def check_the_version_of_transformers_is_the_one_asked_for():
    assert transformers.__version__.startswith(os.environ.get("EXPECTED_TRANSFORMERS", "5") + ".")


def check_forward_gives_what_the_saved_model_gives():
    shapes = {
        "GPT2LMHeadModel": (2, 5), "BertForMaskedLM": (2, 5), "T5ForConditionalGeneration": (2, 5),
        "ViTForImageClassification": (2, 3, 32, 32), "ResNetModel": (2, 3, 224, 224),
    }  # fmt: skip
    for architecture, shape in shapes.items():
        folder, saved = tiny(architecture)
        step, worker, model = set_up(hf, model=folder, batch=2, seq_len=5)
        with calls_of(model) as calls:
            output = step()
        assert calls[0][saved.main_input_name].shape == shape
        assert worker.items_per_step == (10 if len(shape) == 2 else 2)
        assert not output.requires_grad
        torch.testing.assert_close(output, saved(**calls[0])[0], atol=1e-4, rtol=1e-4)


def check_images_have_the_size_asked_for():
    step, _, model = set_up(hf, model=tiny("ResNetModel")[0], image_size=40)
    with calls_of(model) as calls:
        step()
    assert calls[0]["pixel_values"].shape == (1, 3, 40, 40)
    fixed_size = tiny("ViTForImageClassification")[0]
    assert "fails on these images" in refusal(hf, model=fixed_size, image_size=40)


def check_generate_makes_the_tokens_that_transformers_does_and_counts_them():
    for architecture in CAUSAL:
        folder, saved = tiny(architecture)
        for cache in CACHES:
            params = {"model": folder, "cache": cache, "batch": 2, "seq_len": 5, "new_tokens": 8}
            step, worker, model = set_up(hf, task="generate", **params)
            with calls_of(model) as calls:
                made = step()
            fed = [call["input_ids"] for call in calls]
            lengths = [*range(5, 13)] if cache == "none" else [5] + [1] * 7
            assert [each.shape[1] for each in fed] == lengths
            expected = saved.generate(
                fed[0], attention_mask=torch.ones(2, 5), max_new_tokens=8, eos_token_id=None
            )
            assert made.tolist() == expected[:, 5:].tolist(), (architecture, cache)
            assert len(made.unique()) > 4
            assert worker.items_per_step == made.numel() == 16


def check_generate_goes_on_past_the_end_of_text():
    params = {"task": "generate", "seq_len": 5}
    first = set_up(hf, model=tiny("GPT2LMHeadModel")[0], new_tokens=1, **params)[0]()
    folder = edited("GPT2LMHeadModel", eos_token_id=first.item())
    Path(folder, "generation_config.json").unlink()
    made = set_up(hf, model=folder, new_tokens=9, **params)[0]()
    assert (made.shape, made[0, 0]) == ((1, 9), first.item())


def check_four_workers_generate_what_one_does():
    params = {"model": tiny("LlamaForCausalLM")[0], "seq_len": 5, "new_tokens": 4}
    for cache in CACHES:
        assert_four_workers_equal_one(hf, steps=3, task="generate", cache=cache, **params)
        assert_four_workers_equal_one(hf, steps=3, task="forward", cache=cache, **params)


def check_each_phase_holds_its_own_work():
    def phases_of(**params):
        log = []

        @contextlib.contextmanager
        def phase(name):
            with torch.autograd.profiler.profile() as profile:
                yield
            names = [event.name for event in profile.function_events]
            parts = ("aten::embedding", "aten::embedding_backward", "Optimizer.step#AdamW.step")
            log.append((name, *map(names.count, parts)))

        set_up(hf, phase=phase, model=tiny("LlamaForCausalLM")[0], seq_len=4, **params)[0]()
        return log

    assert phases_of(task="generate", new_tokens=4) == [
        ("first_token", 1, 0, 0), ("later_tokens", 3, 0, 0)
    ]  # fmt: skip
    assert phases_of(task="train") == [
        ("forward", 1, 0, 0), ("backward", 0, 1, 0), ("optimizer", 0, 0, 1)
    ]  # fmt: skip


def check_training_matches_a_plain_loop_and_touches_nothing_shared():
    folder, saved = tiny("LlamaForCausalLM")
    weights = Path(folder, "model.safetensors").read_bytes()
    params = {"model": folder, "batch": 2, "seq_len": 6}
    forward, _, shared = set_up(hf, **params)
    with calls_of(shared) as calls:
        forward()
    model, tokens, expected = copy.deepcopy(saved), calls[0]["input_ids"], []
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    for shift in range(12):
        batch = (tokens + shift) % 50
        expected.append(model(batch, labels=batch).loss)
        optimizer.zero_grad()
        expected[-1].backward()
        optimizer.step()

    step, worker, shared = set_up(hf, task="train", **params)
    with torch.no_grad():
        losses = [step() for _ in range(11)]  # set-up took the first
    torch.testing.assert_close(losses, expected[1:], atol=1e-5, rtol=1e-5)
    assert abs(losses[-1] - saved(batch, labels=batch).loss) > 1e-3
    assert worker.items_per_step == 12
    torch.testing.assert_close(shared.state_dict(), saved.state_dict(), atol=0, rtol=0)
    assert Path(folder, "model.safetensors").read_bytes() == weights
    assert_four_workers_equal_one(hf, steps=3, task="train", **params)


def check_random_weights_need_only_a_config():
    folder = edited("LlamaForCausalLM")
    Path(folder, "model.safetensors").unlink()
    assert "Add -p weights=random" in refusal(hf, model=folder)
    first, second = (set_up(hf, model=folder, weights="random")[0]() for _ in range(2))
    assert torch.equal(first, second)
    assert not torch.allclose(first, set_up(hf, model=tiny("LlamaForCausalLM")[0])[0]())
    for weights, source in (("random", folder), ("pretrained", tiny("ResNetModel")[0])):
        assert set_up(hf, model=source, weights=weights, dtype="bfloat16")[0]().itemsize == 2


def check_a_models_own_code_runs_only_when_asked():
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    folder = edited("LlamaForCausalLM", model_type="own", auto_map=classes)
    known = edited("LlamaForCausalLM", auto_map=classes)
    for each in (folder, known):
        Path(each, "own.py").write_text(OWN_CODE)
    assert "add -p trust_remote_code=true" in refusal(hf, model=folder)
    model = set_up(hf, model=known)[2]
    assert (type(model).__name__, model.use_kernels) == ("LlamaForCausalLM", False)
    assert "OWN_CODE_RAN" not in os.environ
    model = set_up(hf, model=folder, trust_remote_code=True, task="generate", new_tokens=2)[2]
    assert type(model).__name__ == "OwnModel"


def check_what_a_model_cannot_do_is_explained():
    gpt2, bert = tiny("GPT2LMHeadModel")[0], tiny("BertForMaskedLM")[0]
    broken_config, broken_weights, speech = new_folder(), edited("GPT2LMHeadModel"), new_folder()
    (broken_config / "config.json").write_text("{")
    Path(broken_weights, "model.safetensors").write_bytes(b"cut short")
    transformers.WhisperConfig().save_pretrained(speech)
    cases = [
        ("needs a causal language model", {"model": bert, "task": "generate"}),
        ("has no use for cache=static", {"model": bert, "cache": "static"}),
        ("Training has no use for", {"model": gpt2, "task": "train", "cache": "dynamic"}),
        ("NaN", {"model": gpt2, "task": "train", "dtype": "float16"}),
        ("seq_len of 2 or more", {"model": gpt2, "task": "train", "seq_len": 1}),
        ("64 positions, and this needs 65", {"model": gpt2, "task": "generate", "seq_len": 50}),
        ("takes input_features", {"model": str(speech)}),
        ("has no config.json", {"model": str(new_folder())}),
        ("cannot be read", {"model": str(broken_config)}),
        ("cannot be loaded", {"model": broken_weights}),
        ("of type 'novel'", {"model": edited("GPT2LMHeadModel", model_type="novel")}),
        *[("neither a folder nor a Hub name", {"model": name}) for name in ("./a", "", "a" * 999)],
    ]
    for expected, params in cases:
        assert expected in refusal(hf, **params)
    assert set_up(hf, model=gpt2, task="generate", seq_len=61, new_tokens=4)[0]().shape == (1, 4)


def check_a_model_that_does_not_fit_is_refused_from_its_config():
    llama_7b = new_folder()
    transformers.LlamaConfig().save_pretrained(llama_7b)
    with free_memory(8 << 30):
        assert "needs 25.1 GiB of RAM, and 8.00 GiB is free" in refusal(hf, model=str(llama_7b))
        assert "needs 12.6 GiB" in refusal(hf, model=str(llama_7b), dtype="bfloat16")
        assert "needs 151 GiB" in refusal(hf, model=str(llama_7b), task="train")
        assert "8.00 GiB is free" in refusal(hf, model=tiny("ResNetModel")[0], batch=10_000)


def check_the_default_model_has_distilgpt2s_sizes():
    config = model_config(batch=1)
    assert (config.n_layer, config.n_embd, config.vocab_size) == (6, 768, 50257)
