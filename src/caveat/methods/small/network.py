"""Small float64 networks, one for each target, whose curvature gives each member a variance."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from caveat._util.pieces import in_pieces
from caveat.training.network import Members, Network

SHARPNESS = 1.7
"""The activation is a · sigmoid(1.7 a), which is close to GELU and has a cheap derivative."""
ROWS_AT_ONCE = 128
Layers = list[tuple[Tensor, Tensor]]
"""Each layer's matrices, (members, fan-out, fan-in), and biases, (members, fan-out, 1)."""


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
        return _forward(self.layers(weights), x)[0]

    def linearise(self, weights: Tensor, x: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        """Predictions, and their derivatives times `scale`, (members, rows): (members, size, rows)."""
        layers = self.layers(weights)
        output, activations, gates = _forward(layers, x)
        jacobian = weights.new_empty(len(weights), self.size, x.shape[-2])
        steps = _backward(layers, activations, gates, scale)
        for block, (activation, delta) in zip(reversed(self._blocks(jacobian)), steps, strict=True):
            torch.mul(activation[:, :, None], delta[:, None], out=block[:, :-1])
            block[:, -1] = delta
        return output, jacobian

    def layers(self, weights: Tensor) -> Layers:
        return [(block[:, :-1].mT, block[:, -1:].mT) for block in self._blocks(weights)]

    def matrices(self, weights: Tensor) -> list[Tensor]:
        """Views of `weights`, (..., size), as (..., fan-in + 1, fan-out)."""
        return self._blocks(weights, axis=-1)

    def _blocks(self, flat: Tensor, axis: int = 1) -> list[Tensor]:
        pieces = flat.split([rows * columns for rows, columns in self.shapes], dim=axis)
        return [piece.unflatten(axis, shape) for piece, shape in zip(pieces, self.shapes, strict=True)]


def _forward(layers: Layers, x: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    *hidden, (last, last_bias) = layers
    activations, gates = [x.mT.contiguous().expand(len(last), -1, -1)], []
    for matrix, bias in hidden:
        summed = torch.baddbmm(bias, matrix, activations[-1])
        gates.append(torch.sigmoid(SHARPNESS * summed))
        activations.append(summed * gates[-1])
    return torch.baddbmm(last_bias, last, activations[-1])[:, 0], activations, gates


def _backward(
    layers: Layers, activations: list[Tensor], gates: list[Tensor], scale: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """From the last layer to the first: its input, and the derivative with respect to its sum."""
    delta = scale[:, None]
    for index in (2, 1):
        yield activations[index], delta
        gate = gates[index - 1]
        delta = (layers[index][0].mT @ delta) * (gate + SHARPNESS * activations[index] * (1 - gate))
    yield activations[0], delta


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
    columns: Tensor
    """(targets, members, inputs): the encoded inputs that each member reads. Empty if all read all."""

    @classmethod
    def of(
        cls, layout: Layout, weights: Tensor, noise: Tensor, curvature: Tensor, columns: Tensor | None = None
    ) -> Self:
        """From each member's Cholesky factor L, where the weights' covariance matrix is noise · (L Lᵀ)⁻¹."""
        identity = torch.eye(layout.size, dtype=torch.float64)
        root = torch.linalg.solve_triangular(curvature, identity, upper=False) * noise.sqrt()[..., None, None]
        state = {"sizes": torch.tensor(astuple(layout)), "weights": weights, "noise": noise, "root": root}
        return cls(state | {"columns": torch.empty(0, dtype=torch.int64) if columns is None else columns})

    @property
    def screened(self) -> bool:
        return self.columns.numel() > 0

    def inputs(self, x: Tensor, members: int) -> Tensor:
        """As each target's first `members` read them: (targets · members, rows, inputs), or one for all."""
        x = x.double() if x.ndim == 2 else x.double().repeat(len(self.weights), 1, 1)
        if not self.screened:
            return x
        columns = self.columns[:, :members].flatten(0, 1)
        if x.ndim == 3:
            return x.take_along_dim(columns[:, None], dim=2)
        return x.T.index_select(0, columns.flatten()).unflatten(0, columns.shape).mT

    def forward(self, x: Tensor) -> Members:
        # A member's own rows are few, and do not lie along the first axis.
        rows = ROWS_AT_ONCE if x.ndim == 2 else len(x)
        mean, variance = in_pieces(self._predict, x, rows=rows, axis=1)
        return Members(mean, self.noise.T[:, None], variance)

    def means(self, x: Tensor) -> Tensor:
        return in_pieces(lambda x: [self._means(x)], x, rows=ROWS_AT_ONCE, axis=1)[0]

    def covariance(self, x: Tensor, other: Tensor) -> Tensor:
        def own(x: Tensor, other: Tensor) -> list[Tensor]:
            return [self._by_target((self._whitened(x) * self._whitened(other)).sum(dim=1)).mean(dim=0)]

        return super().covariance(x, other) + in_pieces(own, x, other, rows=ROWS_AT_ONCE)[0]

    def _predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        mean, whitened = self._means(x), self._whitened(x)
        variance = self._by_target((whitened * whitened).sum(dim=1))
        return mean, variance.mean(dim=0, keepdim=True) if len(variance) < len(mean) else variance

    def _means(self, x: Tensor) -> Tensor:
        members = self.weights.shape[1]
        return self._by_target(_forward(self._layers(members), self.inputs(x, members))[0])

    def _whitened(self, x: Tensor) -> Tensor:
        """`root` times the Jacobian, built as in `Layout.linearise` but so that it has gradients."""
        layers = self._layers(self.root.shape[1])
        output, activations, gates = _forward(layers, self.inputs(x, self.root.shape[1]))
        blocks: list[Tensor] = []
        for activation, delta in _backward(layers, activations, gates, torch.ones_like(output)):
            blocks = [(activation[:, :, None] * delta[:, None]).flatten(1, 2), delta, *blocks]
        return self.root.flatten(0, 1) @ torch.cat(blocks, dim=1)

    def _layers(self, members: int) -> Layers:
        """Of each target's first `members`, in one batch."""
        if members not in self._unpacked:
            layers = Layout(*self.sizes.tolist()).layers(self.weights[:, :members].flatten(0, 1))
            self._unpacked[members] = [(matrix.contiguous(), bias.contiguous()) for matrix, bias in layers]
        return self._unpacked[members]

    @cached_property
    def _unpacked(self) -> dict[int, Layers]:
        return {}

    def _by_target(self, values: Tensor) -> Tensor:
        return values.unflatten(0, (len(self.weights), -1)).permute(1, 2, 0)
