"""Carries an earlier fit's networks over to a table with more rows, whose scalings and sizes differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.networks import Network, Perceptrons, Processes, SmallNetworks
from caveat.networks.small import Layout
from caveat.tables.inputs import InputEncoder
from caveat.tables.targets import TargetEncoder


@dataclass(frozen=True)
class Recoding:
    """old x = new x @ `matrix` + `shift`, and new y = `gain` · old y + `offset`."""

    matrix: Tensor
    shift: Tensor
    gain: Tensor
    offset: Tensor

    @classmethod
    def between(
        cls, old: InputEncoder, new: InputEncoder, old_y: TargetEncoder, new_y: TargetEncoder
    ) -> Self | None:
        """None if the change is more than new units and new categories."""
        if _form(old, old_y) != _form(new, new_y):
            return None
        numbers, before = len(new.scaled), _encoded_names(old)
        matrix = np.array([[name == other for other in before] for name in _encoded_names(new)], float)
        matrix[:numbers, :numbers] *= new.scale / old.scale
        shift = np.pad((new.centre - old.centre) / old.scale, (0, old.width - numbers))
        # What a baseline leaves has a mean of zero in both fits.
        offset = (old_y.coefficients[0] - new_y.coefficients[0]) / new_y.scale * (not new_y.baseline)
        return cls(*map(torch.from_numpy, (matrix, shift, old_y.scale / new_y.scale, offset)))

    def carry(self, network: Network) -> Network | None:
        """A copy for the new encoding. Only what a fit starts from is brought up to date."""
        if isinstance(network, Perceptrons):
            return self._perceptrons(network)
        if isinstance(network, SmallNetworks):
            return self._small(network)
        return network if isinstance(network, Processes) and len(self.matrix) == len(self.shift) else None

    def _perceptrons(self, network: Perceptrons) -> Perceptrons:
        state = {name: tensor.clone() for name, tensor in network.weights().items()}
        numbers, last = network.phase.shape[-1], state[f"layer{len(state) - 3}"]
        state["phase"] += network.frequency * self.shift[:numbers]
        state["frequency"] *= self.matrix.diagonal()[:numbers]
        state["layer0"] = self._first(state["layer0"])
        last[..., : len(self.gain)] *= self.gain
        last[:, -1, : len(self.gain)] += self.offset
        return Perceptrons(state)

    def _small(self, network: SmallNetworks) -> SmallNetworks:
        inputs, *hidden = network.sizes.tolist()
        first, second, last = small_layers(Layout(inputs, *hidden), network.weights)
        last = last * self.gain[:, None, None, None]
        last[..., -1, 0] += self.offset[:, None]
        weights = torch.cat([layer.flatten(2) for layer in (self._first(first), second, last)], dim=2)
        return SmallNetworks({"sizes": torch.tensor([len(self.matrix), *hidden]), "weights": weights})

    def _first(self, layer: Tensor) -> Tensor:
        """Its rows are the inputs, then any others, then the bias."""
        read, rest = layer[..., : len(self.shift), :], layer[..., len(self.shift) :, :].clone()
        rest[..., -1, :] += self.shift.to(layer) @ read
        return torch.cat([self.matrix.to(layer) @ read, rest], dim=-2)


def small_layers(layout: Layout, weights: Tensor) -> list[Tensor]:
    """Views of `weights`, (..., size), as (..., fan-in + 1, fan-out)."""
    pieces = weights.split([rows * columns for rows, columns in layout.shapes], dim=-1)
    return [piece.unflatten(-1, shape) for piece, shape in zip(pieces, layout.shapes, strict=True)]


def transplant(old: list[Tensor], fresh: list[Tensor]) -> bool:
    """Writes the `old` layers into the `fresh` ones, if they fit. Units that are new begin unheard."""
    pairs = list(zip(old, fresh, strict=False))
    if len(old) != len(fresh) or any(
        len(layer) != len(room) or layer.shape[1] > room.shape[1] or layer.shape[2] > room.shape[2]
        for layer, room in pairs
    ):
        return False
    for layer, room in pairs:
        kept = room[..., : layer.shape[2]].zero_()
        kept[:, : layer.shape[1] - 1], kept[:, -1] = layer[:, :-1], layer[:, -1]
    return True


def _form(inputs: InputEncoder, targets: TargetEncoder) -> tuple:
    logs = (inputs.log_floor > 0).tolist(), targets.log.tolist()
    return (
        inputs.scaled,
        inputs.features,
        list(inputs.columns.categories),
        targets.names,
        targets.baseline,
        logs,
    )


def _encoded_names(inputs: InputEncoder) -> list[tuple[str, ...]]:
    labels = [(name, label) for name, known in inputs.columns.categories.items() for label in known]
    return [*((name,) for name in inputs.scaled), *labels]
