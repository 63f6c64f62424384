"""What `hf` is asked to do with a model: whether it can be done, its inputs and its memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import gpuwatch
from gpuwatch_workloads.support import sizing
from gpuwatch_workloads.support.pretrained import Blueprint

_USUAL_IMAGE_SIZE = 224
# Values alive at once in a convolutional network or a vision transformer, for each input value.
_IMAGE_COPIES = 32
# Weights, gradients, two moments, and the optimizer's scratch space.
_TRAINED_COPIES = 5


@dataclass(frozen=True)
class Job:
    model: Blueprint
    task: str
    batch: int
    seq_len: int
    new_tokens: int
    image_size: int | None
    dtype: str
    cache: str

    def __post_init__(self) -> None:
        if refusal := self._why_not():
            raise gpuwatch.UsageError(refusal)

    @property
    def takes_images(self) -> bool:
        return bool(self.model.skeleton.main_input_name == "pixel_values")

    @property
    def positions(self) -> int:
        """The last token that is generated is never fed back."""
        return self.seq_len + (self.new_tokens - 1 if self.task == "generate" else 0)

    @property
    def items(self) -> int:
        if self.takes_images:
            return self.batch
        return self.batch * (self.new_tokens if self.task == "generate" else self.seq_len)

    @property
    def weight_bytes(self) -> int:
        return self.model.values * sizing.ITEM_BYTES[self.dtype]

    @property
    def kept_bytes(self) -> int:
        """What each worker holds between steps."""
        return _TRAINED_COPIES * self.weight_bytes if self.task == "train" else 0

    @property
    def passing_bytes(self) -> int:
        """What each worker holds only during a step."""
        if self.takes_images:
            return math.prod(self._image_shape) * _IMAGE_COPIES * sizing.ITEM_BYTES[self.dtype]
        config, tokens = self._text_config, self.batch * self.positions
        if self.task == "train":
            return sizing.training_bytes(config, self.dtype, tokens=tokens)
        scored = self.batch if self.task == "generate" else tokens
        if self.model.skeleton.get_output_embeddings() is None:
            scored = 0
        cached = 0 if self.cache == "none" else tokens
        return sizing.inference_bytes(
            config, self.dtype, tokens=tokens, scored=scored, cached=cached
        )

    def inputs(self, device: str) -> dict[str, Any]:
        """The same random ones in every worker. A tokenizer would not change the time."""
        import torch

        generator = torch.Generator().manual_seed(0)
        if self.takes_images:
            images = torch.randn(self._image_shape, generator=generator)
            return {"pixel_values": images.to(device, getattr(torch, self.dtype))}
        config = self._text_config
        tokens = torch.randint(config.vocab_size, (self.batch, self.seq_len), generator=generator)
        if isinstance(padding := getattr(config, "pad_token_id", None), int):
            tokens[tokens == padding] = (padding + 1) % config.vocab_size
        names = ["input_ids", *["decoder_input_ids"] * self.model.config.is_encoder_decoder]
        return dict.fromkeys(names, tokens.to(device))

    @property
    def _text_config(self) -> Any:
        return self.model.config.get_text_config()

    @property
    def _image_shape(self) -> tuple[int, ...]:
        config = getattr(self.model.config, "vision_config", self.model.config)
        size = self.image_size or getattr(config, "image_size", None) or _USUAL_IMAGE_SIZE
        sides = (size, size) if isinstance(size, int) else size
        return (self.batch, getattr(config, "num_channels", 3), *sides)

    def _why_not(self) -> str | None:
        model = self.model
        kind = type(model.skeleton).__name__
        if not self.takes_images and model.skeleton.main_input_name != "input_ids":
            return (
                f"{model.name} takes {model.skeleton.main_input_name}, and hf makes only tokens "
                "and images. Write a workload of your own for it."
            )
        if self.task != "forward" and not model.is_causal:
            return (
                f"task={self.task} needs a causal language model, and {model.name} is a {kind}. "
                "Use -p task=forward."
            )
        if self.cache != "none" and (self.task == "train" or not model.is_causal):
            user = "Training" if model.is_causal else f"A {kind}"
            return f"{user} has no use for cache={self.cache}. Leave the parameter out."
        if self.task == "train" and self.dtype == "float16":
            return "AdamW turns float16 weights into NaN. Use -p dtype=bfloat16 or float32."
        if self.task == "train" and self.seq_len < 2:
            return "Training predicts each token from those before it. Use a seq_len of 2 or more."
        most = getattr(self._text_config, "max_position_embeddings", None) or 0
        if not self.takes_images and 0 < most < self.positions:
            lower = "seq_len or new_tokens" if self.task == "generate" else "seq_len"
            return (
                f"{model.name} has {most:,} positions, and this needs {self.positions:,}. "
                f"Lower {lower}."
            )
        return None
