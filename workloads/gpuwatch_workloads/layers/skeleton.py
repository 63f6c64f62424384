"""A causal model without weights, in which layers are found by running it and filled one by one."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from gpuwatch.errors import UsageError
from gpuwatch.host.failures import cause_of
from gpuwatch.records.layers import EMBEDDING, HEAD, WHOLE, Layer

_FAMILIES = "Layers are timed for causal language models, such as GPT-2, Llama, Gemma or BLOOM."
# Lists in a config that tell blocks apart where their weights do not.
_KINDS_BY_BLOCK = ("layer_types", "attention_layers", "no_rope_layers")


@dataclass(frozen=True)
class Part:
    """What is timed as one: a layer, or the whole model."""

    name: str
    modules: Sequence[nn.Module]  # each stands for its own parameters, without its children's
    block: nn.Module | None = None

    def parameters(self) -> list[nn.Parameter]:
        found = (each for module in self.modules for each in module.parameters(recurse=False))
        return list(dict.fromkeys(found))


def bytes_of(tensors: Iterable[torch.Tensor]) -> int:
    return sum(each.numel() * each.element_size() for each in tensors)


@contextlib.contextmanager
def replaced(modules: Iterable[nn.Module], forward: Callable[..., Any]) -> Iterator[None]:
    before = [(module, vars(module).get("forward")) for module in modules]
    for module, _ in before:
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, own in before:
            del vars(module)["forward"]
            vars(module).update({"forward": own} if own else {})


class Skeleton:
    def __init__(self, config: Any, dtype: torch.dtype, device: str, *, remote_code: bool) -> None:
        self.dtype, self.device = dtype, device
        self.model = _on_meta(config, dtype, remote_code)
        self.config = self.model.config.get_text_config()
        self.accepted = set(inspect.signature(self.model.forward).parameters)
        self.table = self.model.get_input_embeddings()
        self.output = self.model.get_output_embeddings()
        self.blocks = self._find_blocks()
        if not isinstance(self.table, nn.Embedding) or not isinstance(self.output, nn.Linear):
            raise self._refusal("it lacks a plain embedding or output matrix")
        # transformers renamed the argument, and a model's own code may have either name.
        self.cache_argument = "cache" if "cache" in self.accepted else "past_key_values"
        attends = hasattr(self.config, "num_attention_heads")
        if not attends or self.cache_argument not in self.accepted:
            raise self._refusal("it has no key-value cache")
        self.tied = self.table.weight is self.output.weight
        self.width: int = self.table.embedding_dim
        self.vocab_size: int = self.table.num_embeddings
        large = {self.table, self.output, *(m for each in self.blocks for m in each.modules())}
        # Norms, positions and the like. Every pass runs through them, so they are always filled.
        self.glue = Part("", [each for each in self.model.modules() if each not in large])
        self._in_tuple = True

    def _refusal(self, why: str) -> UsageError:
        return UsageError(f"{type(self.model).__name__} cannot be cut up: {why}. {_FAMILIES}")

    def _find_blocks(self) -> list[nn.Module]:
        count = getattr(self.config, "num_hidden_layers", None)
        lists = [each for each in self.model.modules() if isinstance(each, nn.ModuleList)]
        if not (fitting := [each for each in lists if len(each) == count and count]):
            raise self._refusal("it has no list of blocks")
        return list(max(fitting, key=lambda each: bytes_of(each.parameters())))

    def as_from_block(self, hidden: torch.Tensor) -> Any:
        return (hidden, None) if self._in_tuple else hidden

    def pass_on(self, hidden_states: torch.Tensor, *_: Any, **__: Any) -> Any:
        """Stands in for a block."""
        return self.as_from_block(hidden_states)

    def look_up_noise(self, tokens: torch.Tensor) -> torch.Tensor:
        """Stands in for the embedding's table."""
        return torch.randn(*tokens.shape, self.width, dtype=self.dtype, device=self.device)

    def find_layers(self) -> tuple[list[Layer], list[Part]]:
        """Every layer, and those that need timing. The glue must be filled."""
        # A tuple first: a model that expects none fails on it, where the reverse may pass unseen.
        for self._in_tuple in (True, False):
            try:
                ran = self._trace()
                break
            except Exception as error:
                cause = cause_of(error)
        else:
            raise self._refusal(f"it does not run without its blocks ({cause})")
        if [each for each in ran if each in self.blocks] != self.blocks:
            raise self._refusal("it does not run each block once, in order")
        parts = [Part(EMBEDDING, ran[: ran.index(self.blocks[0])])]
        layers = [Layer(EMBEDDING, EMBEDDING, bytes_of(parts[0].parameters()))]
        first_of_kind: dict[object, Part] = {}
        for index, block in enumerate(self.blocks):
            part = Part(f"block.{index}", list(block.modules()), block)
            measured = first_of_kind.setdefault(self._kind(index), part)
            layers.append(Layer(part.name, measured.name, bytes_of(part.parameters())))
        head = Part(HEAD, ran[ran.index(self.blocks[-1]) + 1 :])
        layers.append(Layer(HEAD, HEAD, bytes_of(head.parameters())))
        return layers, [*parts, *first_of_kind.values(), head]

    def whole(self) -> Part:
        return Part(WHOLE, list(self.model.modules()))

    def _trace(self) -> list[nn.Module]:
        """The modules outside the blocks, and the blocks, in the order that they are called."""
        ran: list[nn.Module] = []
        with contextlib.ExitStack() as stack, torch.no_grad():
            for module in (*self.glue.modules, *self.blocks, self.table, self.output):
                stack.enter_context(module.register_forward_pre_hook(lambda m, _: ran.append(m)))
            stack.enter_context(replaced(self.blocks, self.pass_on))
            stack.enter_context(replaced([self.table], self.look_up_noise))
            stack.enter_context(replaced([self.output], lambda hidden: hidden))
            tokens = torch.zeros(2, 3, dtype=torch.long, device=self.device)
            if self.model.eval()(input_ids=tokens, use_cache=False).logits.shape[:2] != (2, 3):
                raise ValueError("the logits have another shape")
        return ran

    def _kind(self, index: int) -> object:
        lists = (getattr(self.config, name, None) or () for name in _KINDS_BY_BLOCK)
        shapes = tuple((name, each.shape) for name, each in self.blocks[index].named_parameters())
        return shapes, *(str(each[index]) for each in lists if index < len(each))

    @contextlib.contextmanager
    def filled(self, part: Part) -> Iterator[None]:
        """Give the part random weights on the device, for a while."""
        empty = [
            (module, name, tensor)
            for module in dict.fromkeys(part.modules)
            for name, tensor in (*module._parameters.items(), *module._buffers.items())
            if tensor is not None and tensor.is_meta
        ]
        made: dict[torch.Tensor, torch.Tensor] = {}  # so that tied weights stay tied
        try:
            for module, name, tensor in empty:
                if tensor not in made:
                    made[tensor] = torch.zeros_like(tensor, device=self.device)
                    if isinstance(tensor, nn.Parameter):
                        made[tensor] = nn.Parameter(made[tensor], tensor.requires_grad)
                setattr(module, name, made[tensor])
            for module in dict.fromkeys(module for module, _, _ in empty):
                self.model._init_weights(module)  # also works out buffers, such as rotary angles
            yield
        finally:
            for module, name, tensor in empty:
                setattr(module, name, tensor)


def _on_meta(config: Any, dtype: torch.dtype, remote_code: bool) -> Any:
    import transformers

    kind = type(config)
    # transformers puts a causal head on BERT or BART too, which is not the model that was meant.
    encoder = kind in transformers.MODEL_FOR_MASKED_LM_MAPPING
    causal = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or (
        remote_code and "AutoModelForCausalLM" in getattr(config, "auto_map", {})
    )
    if not causal or config.is_encoder_decoder or (encoder and not vars(config).get("is_decoder")):
        raise UsageError(f"This is a '{config.model_type}' model, which is not causal. {_FAMILIES}")
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(
            config, dtype=dtype, trust_remote_code=remote_code
        )
