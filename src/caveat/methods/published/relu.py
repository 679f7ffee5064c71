"""The plain perceptron of the nuclear paper: ReLU units, Glorot's weights and no noise output."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from caveat.training.body import (
    Body,
    Dropout,
    few_rows,
    glorot,
    layer_sites,
    no_dropout,
    point_estimates,
    product,
)
from caveat.training.network import Members


class Rectifiers(Body):
    """`weights0`, … are (members, fan-out, fan-in), and `bias0`, … are (members, fan-out, 1).

    Activations keep the rows last, so that even a layer of eight units fills the processor's vectors.
    """

    kind = "relu"
    weights0: Tensor

    def __init__(self, state: Mapping[str, Tensor]) -> None:
        super().__init__(state)
        # A step of a small network takes so little time that looking these up in each would show.
        sites = layer_sites(len(state) // 2 - 1)
        self.layers = [(site, f"weights{index}", f"bias{index}") for index, site in enumerate(sites)]

    @classmethod
    def initial(cls, members: int, sizes: list[int], generator: torch.Generator) -> Self:
        state = {}
        for index, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            state[f"weights{index}"] = glorot(members, fan_in, fan_out, generator).mT.contiguous()
            state[f"bias{index}"] = torch.zeros(members, fan_out, 1)
        return cls(state)

    @property
    def sites(self) -> list[str]:
        return [site for site, _, _ in self.layers]

    def forward(self, x: Tensor, dropout: Dropout = no_dropout) -> Members:
        hidden = (x[None] if x.ndim == 2 else x).to(self.weights0.dtype).mT
        for site, weights_name, bias_name in self.layers:
            weights, bias = getattr(self, weights_name), getattr(self, bias_name)
            if site != "input":
                hidden = hidden.relu_()
            mask = dropout(site, weights.shape[2:])
            if mask is not None and few_rows(mask, hidden.shape[2], weights):
                hidden = functional.linear(hidden.mT * mask, weights[0], bias.flatten()).mT
                continue
            if mask is not None:
                hidden, weights = (
                    (hidden, weights * mask) if mask.shape[1] == 1 else (hidden * mask.mT, weights)
                )
            hidden = product(bias, weights, hidden)
        return point_estimates(hidden.mT)
