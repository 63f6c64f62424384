"""hf by Hub name, against mock_hub."""

import contextlib
import socket
from pathlib import Path
from unittest import mock

import torch
from huggingface_hub import constants

from gpuwatch_workloads.hf import hf, model_config
from tests.built_ins import mock_hub
from tests.built_ins.harness import NotingHooks, free_memory, new_folder, refusal, set_up, tiny


def published(name, folder=None):
    mock_hub.models[name] = Path(folder or tiny("LlamaForCausalLM")[0])
    mock_hub.downloads.clear()
    return name


@contextlib.contextmanager
def hub_down():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        with mock.patch.multiple(
            constants, ENDPOINT=endpoint, HUGGINGFACE_CO_URL_TEMPLATE=template
        ):
            yield endpoint


def check_a_download_shows_its_progress_and_is_not_needed_twice():
    (folder, saved), shards, hooks = tiny("LlamaForCausalLM"), new_folder(), NotingHooks()
    saved.save_pretrained(shards, max_shard_size="40KB")
    expected = set_up(hf, model=folder)[0]()

    assert torch.equal(set_up(hf, hooks=hooks, model=published("mock/whole"))[0](), expected)
    assert mock_hub.downloads == ["config.json", "model.safetensors"]
    assert hooks.notes[-2].startswith("downloading: 100% of ")
    assert hooks.notes[-1] == ""
    step = set_up(hf, hooks=hooks, model=published("mock/shards", shards))[0]
    assert torch.equal(step(), expected)
    count = len([*shards.glob("*.safetensors")])
    assert hooks.notes[-2].startswith(f"downloading file {count} of {count}: 100% of ")
    with hub_down():
        for name in ("mock/whole", "mock/shards"):
            assert torch.equal(set_up(hf, model=name)[0](), expected)


def check_weights_are_downloaded_only_if_they_will_be_used():
    name = published("mock/unused")
    assert model_config(model=name).hidden_size == 32
    set_up(hf, model=name, weights="random")
    with free_memory(1000):
        assert "is free" in refusal(hf, model=name)
    assert mock_hub.downloads == ["config.json"]


def check_a_gated_model_gets_its_remedy():
    assert refusal(hf, model="mock/gated") == (
        f"'mock/gated' is gated. Accept its terms at {constants.ENDPOINT}/mock/gated, "
        "then run `hf auth login` or set HF_TOKEN."
    )


def check_a_misspelt_model_gets_its_remedy():
    assert "no model of that name. Check the spelling" in refusal(hf, model="mock/hwole")


def check_a_repository_without_a_model_is_explained():
    folder = new_folder()
    assert "has no config.json" in refusal(hf, model=published("mock/empty", folder))
    tiny("LlamaForCausalLM")[1].config.save_pretrained(folder)
    assert "Add -p weights=random" in refusal(hf, model="mock/empty")


def check_an_unreachable_hub_gets_its_remedy():
    with hub_down() as endpoint:
        said = refusal(hf, model="mock/far")
    assert said.startswith(f"Cannot get 'mock/far' from {endpoint} (")
    assert "refused). Check the network" in said
    assert "(HTTP 503)" in refusal(hf, model="mock/busy")
    with mock.patch.object(constants, "HF_HUB_OFFLINE", True):
        assert "HF_HUB_OFFLINE is set" in refusal(hf, model="mock/far")


def check_a_cache_that_cannot_be_written_is_named():
    Path("a-file").touch()
    with mock.patch.object(constants, "HF_HUB_CACHE", "a-file/hub"):
        assert "Cannot save 'mock/full' in a-file/hub" in refusal(hf, model=published("mock/full"))
