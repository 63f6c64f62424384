"""What GPT-2's layers take in memory, worked out without building them."""

from __future__ import annotations

from dataclasses import dataclass

from gpuwatch_workloads.support.sizing import ITEM_BYTES

POSITIONS = 1024  # unless a sequence is longer


@dataclass(frozen=True)
class Sizes:
    """Every figure is in bytes. Those for activations are estimates of a step's peak."""

    layers: int
    hidden_size: int
    vocab_size: int
    positions: int
    dtype: str

    @property
    def row(self) -> int:
        return self.hidden_size * ITEM_BYTES[self.dtype]

    @property
    def tied_matrix(self) -> int:
        return self.vocab_size * self.row

    @property
    def embedding(self) -> int:
        return self.tied_matrix + self.positions * self.row

    @property
    def block(self) -> int:
        return (12 * self.hidden_size + 13) * self.row

    @property
    def head(self) -> int:
        return self.tied_matrix + 2 * self.row

    @property
    def weights(self) -> int:
        return self.embedding + self.layers * self.block + self.head - self.tied_matrix

    @property
    def as_built(self) -> int:
        """transformers builds in float32, and gives the head a matrix before it ties it."""
        return (self.weights + self.tied_matrix) * 4 // ITEM_BYTES[self.dtype]

    def block_activations(self, tokens: int) -> int:
        return 32 * tokens * self.row

    def head_activations(self, tokens: int) -> int:
        """The logits, their logarithms and a gradient of each; the loss is in float32."""
        return 4 * tokens * self.vocab_size * 4

    def training(self, tokens: int, shards: int) -> int:
        """With gradients, Adam's two moments, and its temporaries or DDP's buckets."""
        gathered = 3 * (self.embedding + self.block) if shards > 1 else 0
        activations = self.layers * self.block_activations(tokens) + self.head_activations(tokens)
        return 5 * self.weights // shards + gathered + activations
