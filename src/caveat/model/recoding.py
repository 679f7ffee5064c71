"""Carries an earlier fit's networks over to a table with more rows, whose scalings and sizes differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.encoding.inputs import InputEncoder
from caveat.encoding.targets import TargetEncoder
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.mlp.network import Perceptrons
from caveat.methods.small.network import Layout, SmallNetworks
from caveat.training.network import Network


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
        matrix[:numbers, :numbers] *= new.std / old.std
        shift = np.pad((new.centre - old.centre) / old.std, (0, old.width - numbers))
        # What a baseline leaves has a mean of zero in both fits.
        offset = (old_y.coefficients[0] - new_y.coefficients[0]) / new_y.std * (not new_y.baseline)
        return cls(*map(torch.from_numpy, (matrix, shift, old_y.std / new_y.std, offset)))

    def carry(self, network: Network) -> Network | None:
        """A copy for the new encoding. Only what a fit starts from is brought up to date."""
        if isinstance(network, Perceptrons):
            return self._perceptrons(network)
        if isinstance(network, SmallNetworks):
            return None if network.screened else self._small(network)
        return (
            network
            if isinstance(network, GaussianProcesses) and len(self.matrix) == len(self.shift)
            else None
        )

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
        first, second, last = Layout(inputs, *hidden).matrices(network.weights)
        last = last * self.gain[:, None, None, None]
        last[..., -1, 0] += self.offset[:, None]
        weights = torch.cat([layer.flatten(2) for layer in (self._first(first), second, last)], dim=2)
        return SmallNetworks({"sizes": torch.tensor([len(self.matrix), *hidden]), "weights": weights})

    def _first(self, layer: Tensor) -> Tensor:
        """Its rows are the inputs, then any others, then the bias."""
        read, rest = layer[..., : len(self.shift), :], layer[..., len(self.shift) :, :].clone()
        rest[..., -1, :] += self.shift.to(layer) @ read
        return torch.cat([self.matrix.to(layer) @ read, rest], dim=-2)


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
