"""The BERT-style regressor of the dynamic-aperture paper, with one token for each input."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from caveat.training.body import Body, Dropout, affine, glorot, no_dropout, point_estimates
from caveat.training.network import Members

SITES = ["embedding", "attention", "hidden", "feedforward", "pooled", "head"]
"""The second to fourth are in every block: before, inside and after its feed-forward network."""


class TransformerSize(NamedTuple):
    blocks: int
    heads: int
    width: int
    feedforward: int


class Transformers(Body):
    """Each dense layer is (members, fan-in + 1, fan-out), and each norm (members, 2, 1, 1, width)."""

    kind = "transformer"
    size: Tensor
    tokens: Tensor
    """The token of each encoded column. A category's columns share one."""
    embedding: Tensor
    position: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__(state)
        self.shape = TransformerSize(*self.size.tolist())

    @classmethod
    def initial(
        cls, members: int, tokens: list[int], targets: int, size: TransformerSize, generator: torch.Generator
    ) -> Self:
        width = size.width

        def dense(fan_in: int, fan_out: int) -> Tensor:
            return functional.pad(glorot(members, fan_in, fan_out, generator), (0, 0, 0, 1))

        def norm() -> Tensor:
            return torch.tensor([1.0, 0.0]).reshape(2, 1, 1, 1).repeat(members, 1, 1, 1, width)

        state = {
            "size": torch.tensor(size),
            "tokens": torch.tensor(tokens),
            "embedding": 0.5 * torch.randn(members, len(tokens), 1, width, generator=generator),
            "position": 0.5 * torch.randn(members, 1, max(tokens) + 1, width, generator=generator),
        }
        for block in range(size.blocks):
            state |= {
                f"attend{block}": dense(width, 3 * width),
                f"merge{block}": dense(width, width),
                f"first_norm{block}": norm(),
                f"widen{block}": dense(width, size.feedforward),
                f"narrow{block}": dense(size.feedforward, width),
                f"second_norm{block}": norm(),
            }
        return cls(state | {"head": dense(width, width), "output": 0.1 * dense(width, targets)})

    @property
    def sites(self) -> list[str]:
        return SITES

    @property
    def usual_sites(self) -> list[str]:
        return ["attention", "feedforward"]

    @property
    def activations(self) -> int:
        return self.position.shape[2] * super().activations

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Members:
        size, tokens = self.shape, self.position.shape[2]

        def drop(site: str, values: Tensor, block: int = 0) -> Tensor:
            mask = dropout(site, values.shape[2:], block)
            return values if mask is None else values * mask

        def dense(name: str, values: Tensor) -> Tensor:
            return affine(values.flatten(1, 2), self.get_buffer(name)).unflatten(1, (-1, tokens))

        def norm(name: str, values: Tensor) -> Tensor:
            gain, bias = self.get_buffer(name).unbind(dim=1)
            return torch.addcmul(bias, functional.layer_norm(values, [size.width]), gain)

        owner = self.tokens[:, None] == torch.arange(tokens, device=x.device)
        embedded = x.to(self.embedding.dtype) @ (self.embedding * owner[..., None]).flatten(2)
        hidden = drop("embedding", embedded.unflatten(2, (tokens, -1)) + self.position)
        for block in range(size.blocks):
            attended = dense(f"merge{block}", _attend(dense(f"attend{block}", hidden), size.heads))
            hidden = norm(f"first_norm{block}", hidden + drop("attention", attended, block))
            inner = drop("hidden", dense(f"widen{block}", hidden).relu(), block)
            fed = drop("feedforward", dense(f"narrow{block}", inner), block)
            hidden = norm(f"second_norm{block}", hidden + fed)
        pooled = drop("pooled", hidden.mean(dim=2))
        head = drop("head", affine(pooled, self.get_buffer("head")).relu())
        return point_estimates(affine(head, self.get_buffer("output")))


def _attend(projected: Tensor, heads: int) -> Tensor:
    """Self-attention, from (members, rows, tokens, queries + keys + values)."""
    query, key, value = projected.flatten(0, 1).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(query, key, value)
    return mixed.transpose(1, 2).flatten(2).unflatten(0, projected.shape[:2])
