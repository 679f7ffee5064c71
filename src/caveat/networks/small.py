"""Small float64 networks, one for each target, whose curvature gives each member a variance."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import torch
from torch import Tensor

from caveat.networks.base import Members, Network

SHARPNESS = 1.7
"""The activation is a · sigmoid(1.7 a), which is close to GELU and has a cheap derivative."""


@dataclass(frozen=True)
class Layout:
    """Two hidden layers, with a member's weights in one flat vector: (members, size)."""

    inputs: int
    first: int
    second: int

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each layer's bias is its last row."""
        return [(self.inputs + 1, self.first), (self.first + 1, self.second), (self.second + 1, 1)]

    @property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    def prior_groups(self) -> Tensor:
        """Which prior each weight has: one for each input, the first biases, and each later layer."""
        sizes = [self.first] * (self.inputs + 1) + [rows * columns for rows, columns in self.shapes[1:]]
        return torch.repeat_interleave(torch.tensor(sizes))

    def initial(self, members: int, generator: torch.Generator) -> Tensor:
        layers = [
            torch.randn(members, rows * columns, generator=generator, dtype=torch.float64) / math.sqrt(rows)
            for rows, columns in self.shapes
        ]
        return 0.7 * torch.cat(layers, dim=1)

    def predict(self, weights: Tensor, x: Tensor) -> Tensor:
        """(members, rows), from `x` of shape (rows, inputs) or (members, rows, inputs)."""
        return self._forward(self._layers(weights), x)[0]

    def linearise(self, weights: Tensor, x: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Predictions, and their derivatives times `scale`, (members, rows): (members, size, rows)."""
        layers = self._layers(weights)
        output, activations, gates = self._forward(layers, x)
        jacobian = weights.new_empty(len(weights), self.size, x.shape[-2])
        blocks = jacobian.split([rows * columns for rows, columns in self.shapes], dim=1)
        delta = scale[:, None]
        for index in (2, 1, 0):
            block = blocks[index].unflatten(1, self.shapes[index])
            torch.mul(activations[index][:, :, None], delta[:, None], out=block[:, :-1])
            block[:, -1] = delta
            if index:
                gate = gates[index - 1]
                delta = (layers[index][:, :-1] @ delta) * (gate + SHARPNESS * activations[index] * (1 - gate))
        return output, jacobian

    def _layers(self, weights: Tensor) -> list[Tensor]:
        pieces = weights.split([rows * columns for rows, columns in self.shapes], dim=1)
        return [piece.unflatten(1, shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def _forward(self, layers: list[Tensor], x: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        activations, gates = [x.mT.contiguous().expand(len(layers[0]), -1, -1)], []
        for layer in layers[:-1]:
            summed = torch.baddbmm(layer[:, -1:].mT, layer[:, :-1].mT, activations[-1])
            gates.append(torch.sigmoid(SHARPNESS * summed))
            activations.append(summed * gates[-1])
        last = layers[-1]
        return torch.baddbmm(last[:, -1:], last[:, :-1].mT, activations[-1])[:, 0], activations, gates


class SmallNetworks(Network):
    kind = "small"
    sizes: Tensor
    """The fields of the `Layout`."""
    weights: Tensor
    """(targets, members, size)"""
    noise: Tensor
    """(targets, members)"""
    root: Tensor
    """(targets, some members, size, size): R such that Rᵀ R is the covariance matrix of the weights.

    A variance costs a hundred times what a mean does, so a fitted model keeps it for its first members only.
    """

    @classmethod
    def of(cls, layout: Layout, weights: Tensor, noise: Tensor, curvature: Tensor) -> Self:
        """From each member's Cholesky factor L, where the weights' covariance matrix is noise · (L Lᵀ)⁻¹."""
        identity = torch.eye(layout.size, dtype=torch.float64)
        root = torch.linalg.solve_triangular(curvature, identity, upper=False) * noise.sqrt()[..., None, None]
        return cls({"sizes": torch.tensor(astuple(layout)), "weights": weights, "noise": noise, "root": root})

    def forward(self, x: Tensor) -> Members:
        layout, x = Layout(*self.sizes.tolist()), x.double()
        mean = torch.stack([layout.predict(weights, x) for weights in self.weights], dim=2)
        variance = torch.stack(
            [self._whitened(target, x).square().sum(1) for target in range(len(self.root))], dim=2
        )
        if len(variance) < len(mean):
            variance = variance.mean(dim=0, keepdim=True)
        return Members(mean, self.noise.T[:, None], variance)

    def covariance(self, x: Tensor, other: Tensor) -> Tensor:
        own = [
            (self._whitened(t, x) * self._whitened(t, other)).sum(1).mean(0) for t in range(len(self.root))
        ]
        return super().covariance(x, other) + torch.stack(own, dim=1)

    def _whitened(self, target: int, x: Tensor) -> Tensor:
        weights, x = self.weights[target, : self.root.shape[1]], x.double()
        _, jacobian = Layout(*self.sizes.tolist()).linearise(
            weights, x, x.new_ones(len(weights), x.shape[-2])
        )
        return self.root[target] @ jacobian
