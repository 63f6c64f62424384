"""Finds a model's files, in a folder or on the Hugging Face Hub, or says why it cannot."""

from __future__ import annotations

import contextlib
import io
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gpuwatch
from gpuwatch.figures import memory

_CONFIG = "config.json"
# In transformers' order of preference.
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_MIB = 1 << 20
_NOTE_EVERY_S = 0.5


def is_folder(model: str) -> bool:
    # Path would raise for a name that is too long, or for an unknown ~user.
    return os.path.isdir(os.path.expanduser(model))  # noqa: PTH111, PTH112


def folder_of(model: str) -> Path:
    """Where the model's config.json is. The weights of a Hub model may not be there yet."""
    if is_folder(model):
        folder = Path(model).expanduser()
        if not os.access(folder / _CONFIG, os.R_OK):
            raise gpuwatch.UsageError(
                f"The folder '{model}' has no {_CONFIG} that can be read. "
                "Name one that save_pretrained() wrote."
            )
        return folder
    import huggingface_hub as hub

    with _explained(model):
        # The cache first: 64 hosts would each ask the Hub, and a session must see one revision.
        cached = hub.try_to_load_from_cache(model, _CONFIG)
        if isinstance(cached, str):
            return Path(cached).parent
        _ask_once(model, _CONFIG)
        return Path(str(hub.hf_hub_download(model, _CONFIG))).parent


def fetch_weights(model: str, note: Callable[[str], None]) -> None:
    """Download into `folder_of(model)` whatever it lacks of the weights."""
    folder = folder_of(model)
    found = next((name for name in _WEIGHTS if (folder / name).is_file()), None)
    if not is_folder(model):
        with _explained(model):
            try:
                found = _download_weights(model, folder, found, note)
            finally:
                note("")
    if found is None:
        raise gpuwatch.UsageError(
            f"'{model}' has no weights that PyTorch can load, such as {_WEIGHTS[0]}. "
            "Add -p weights=random to build it from its config alone."
        )


def _download_weights(
    model: str, folder: Path, found: str | None, note: Callable[[str], None]
) -> str | None:
    import huggingface_hub as hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def download(name: str, label: str) -> None:
        if not (folder / name).is_file():
            # The config's own revision, which its folder is named for.
            _ask_once(model, name, folder.name)
            note(label)
            hub.hf_hub_download(model, name, revision=folder.name, tqdm_class=_bar(label, note))

    for name in [found] if found else _WEIGHTS:
        try:
            download(name, "downloading")
        except RemoteEntryNotFoundError:
            continue
        if name.endswith(".json"):
            shards = sorted(set(json.loads((folder / name).read_text())["weight_map"].values()))
            for number, shard in enumerate(shards, 1):
                download(shard, f"downloading file {number} of {len(shards)}")
        return name
    return None


def _ask_once(model: str, name: str, revision: str | None = None) -> None:
    """A download would retry for half a minute, and then hide the cause."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(model, name, revision=revision)
    get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)


def _bar(label: str, note: Callable[[str], None]) -> Any:
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            quiet = {"file": io.StringIO(), "mininterval": _NOTE_EVERY_S, "disable": False}
            super().__init__(**options | quiet)

        def display(self, *_: object, **__: object) -> None:
            if self.total:
                note(f"{label}: {self.n / self.total:.0%} of {memory(self.total / _MIB)}")

    return Bar


@contextlib.contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise gpuwatch.UsageError(_why_not(model, error)) from None


def _why_not(model: str, error: Exception) -> str:
    from huggingface_hub import constants, errors

    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.HFValidationError):
        return (
            f"'{model}' is neither a folder nor a Hub name. "
            "Give a folder that holds a config.json, or a name such as distilbert/distilgpt2."
        )
    if isinstance(error, errors.GatedRepoError):
        return (
            f"'{model}' is gated. Accept its terms at {constants.ENDPOINT}/{model}, "
            "then run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.RemoteEntryNotFoundError):
        missing = error.response.url.path.rpartition("/")[2]
        return f"'{model}' on the Hub has no {missing}. Choose a model in transformers' format."
    if status in (401, 403, 404):
        return (
            f"There is no folder '{model}', and the Hub offers no model of that name. "
            "Check the spelling; for a private model, run `hf auth login` or set HF_TOKEN."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        return (
            f"'{model}' has not been downloaded, and HF_HUB_OFFLINE is set. "
            "Unset it, or give a folder that holds the model."
        )
    if isinstance(error, OSError) and error.strerror:
        return (
            f"Cannot save '{model}' in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Set HF_HOME to a folder with room that you can write to."
        )
    cause = f"HTTP {status}" if status else str(error).partition("\n")[0] or type(error).__name__
    return (
        f"Cannot get '{model}' from {constants.ENDPOINT} ({cause}). "
        "Check the network and try again, or give a folder that holds the model."
    )
