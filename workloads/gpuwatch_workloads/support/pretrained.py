"""Builds the transformers model that a Hub name or a folder describes."""

from __future__ import annotations

import contextlib
import copy
import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gpuwatch
from gpuwatch_workloads.support import hub

_MAX_CAUSE = 300


@dataclass(frozen=True)
class Blueprint:
    """All that is known of a model before its weights are read."""

    source: str | None
    config: Any
    trust_remote_code: bool
    builder: Any
    skeleton: Any
    """The model on the meta device."""
    is_causal: bool

    @property
    def name(self) -> str:
        return f"'{self.source}'" if self.source else "The default model"

    @property
    def values(self) -> int:
        return sum(each.numel() for each in self.skeleton.parameters())

    def build(self, *, random: bool, dtype: Any) -> Any:
        """On the CPU. Unless it is `random`, `hub.fetch_weights` must come first."""
        import torch
        import transformers

        transformers.logging.disable_progress_bar()  # it would fill the log
        config = copy.deepcopy(self.config)
        # The same weights in every host, so that all workers do the same work.
        with torch.random.fork_rng(devices=[]), explained(f"{self.name} cannot be loaded"):
            torch.default_generator.manual_seed(0)
            if random or self.source is None:
                return _from_config(self.builder, config, self.trust_remote_code, dtype)
            options = _where(self.source, self.trust_remote_code)
            # Newer versions would fetch kernels from the Hub, which are remote code too.
            options["use_kernels"] = False
            return self.builder.from_pretrained(**options, config=config, dtype=dtype)


def load_config(model: str | None, trust_remote_code: bool) -> Any:
    folder = None if model is None else hub.folder_of(model)
    import transformers

    if model is None or folder is None:
        return transformers.GPT2Config(n_layer=6)  # distilgpt2's sizes
    with explained(f"The config.json of '{model}' cannot be read", "Mend it, or fetch it again."):
        fields = json.loads((folder / "config.json").read_bytes())
        kind = fields.get("model_type")
        if kind is None or (kind in transformers.CONFIG_MAPPING and "auto_map" not in fields):
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if kind in transformers.CONFIG_MAPPING or (trust_remote_code and "auto_map" in fields):
            return transformers.AutoConfig.from_pretrained(**_where(model, trust_remote_code))
    if "auto_map" in fields:
        raise gpuwatch.UsageError(
            f"'{model}' needs Python code of its own to run. "
            "If you have read that code and trust it, add -p trust_remote_code=true."
        )
    raise gpuwatch.UsageError(
        f"'{model}' is of type '{kind}', which transformers {transformers.__version__} does not "
        "know. Upgrade transformers, or choose another model."
    )


@functools.cache
def blueprint(model: str | None, trust_remote_code: bool) -> Blueprint:
    import torch

    config = load_config(model, trust_remote_code)
    with explained(f"'{model}' cannot be built"), torch.device("meta"):
        builder, is_causal = _builder(config, trust_remote_code)
        skeleton = _from_config(builder, copy.deepcopy(config), trust_remote_code, torch.float32)
    return Blueprint(model, config, trust_remote_code, builder, skeleton, is_causal)


@contextlib.contextmanager
def explained(
    what: str, remedy: str = "Check its files, or choose another model."
) -> Iterator[None]:
    """transformers fails in too many ways to list, and its tracebacks are of no use to a user."""
    try:
        yield
    except Exception as error:
        if isinstance(error, gpuwatch.UsageError | MemoryError) or "out of memory" in str(error):
            raise
        cause = " ".join(str(error).split())[:_MAX_CAUSE].rstrip(".")
        raise gpuwatch.UsageError(f"{what} ({type(error).__name__}: {cause}). {remedy}") from None


def _builder(config: Any, trust_remote_code: bool) -> tuple[Any, bool]:
    """The class that fits the saved weights, head included, and whether it predicts tokens."""
    import transformers
    from transformers.models.auto import modeling_auto as auto

    if trust_remote_code and (own := getattr(config, "auto_map", None)):
        if "AutoModelForCausalLM" in own:
            return transformers.AutoModelForCausalLM, True
        if names := [name for name in own if name.startswith("AutoModel")]:
            return getattr(transformers, names[0]), False
    causal = auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    for name in config.architectures or ():
        if saved_as := getattr(transformers, name, None):
            return saved_as, name in causal.values()
    # BERT and its kin can be built as decoders, but were not trained as such.
    is_encoder = config.model_type in auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    if config.model_type in causal and not is_encoder and not config.is_encoder_decoder:
        return transformers.AutoModelForCausalLM, True
    return transformers.AutoModel, False


def _from_config(builder: Any, config: Any, trust_remote_code: bool, dtype: Any) -> Any:
    if hasattr(builder, "from_config"):
        return builder.from_config(config, trust_remote_code=trust_remote_code, dtype=dtype)
    return builder._from_config(config, dtype=dtype)


def _where(model: str, trust_remote_code: bool) -> dict[str, Any]:
    # Given a Hub name, transformers fetches the model's code itself.
    by_name = trust_remote_code and not hub.is_folder(model)
    folder = hub.folder_of(model)
    return {
        "pretrained_model_name_or_path": model if by_name else str(folder),
        "trust_remote_code": trust_remote_code,
    } | ({"revision": folder.name} if by_name else {})
