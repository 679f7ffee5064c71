"""The fitted members of every kind, with their weights."""

from typing import Annotated, Any

import torch
from torch import Tensor

from caveat.io.records import Array, Record
from caveat.methods.blend import blend
from caveat.methods.gp.network import GaussianProcesses
from caveat.methods.mlp.network import Perceptrons
from caveat.methods.pooled import Pooled
from caveat.methods.published.custom import Custom
from caveat.methods.published.relu import Rectifiers
from caveat.methods.published.transformer import Transformers
from caveat.methods.sampling import Sampling
from caveat.methods.small.network import SmallNetworks
from caveat.training.network import Network, stored_as
from caveat.uncertainty.prediction import Prediction

StoredNetwork = Annotated[
    Network, stored_as(Perceptrons, SmallNetworks, GaussianProcesses, Rectifiers, Transformers, Custom)
]


class Ensemble(Record):
    networks: list[StoredNetwork]
    labels: list[str]
    weights: Array
    """(kinds, targets)"""
    hedged_weights: Array
    """The weights between the levels of a grid."""
    curve: Array | None
    sampling: Sampling | None
    """For a published method, which has one network."""

    def predict(self, x: Tensor, off_levels: Tensor | None = None) -> tuple[Prediction, Tensor]:
        """`off_levels` runs from 0 on the data's levels to 1 well between them, for each row.

        Also gives the off-grid variance: that between the kinds there, which calibration never saw.
        """
        predictions = [self._predict(network, x) for network in self.networks]
        blended = blend(predictions, torch.from_numpy(self.weights))
        if off_levels is None:
            return blended, torch.zeros_like(blended.mean)
        hedged, share = blend(predictions, torch.from_numpy(self.hedged_weights)), off_levels[:, None]
        mean = blended.mean.lerp(hedged.mean, share)
        # The hedge favours kinds that agree, so their disagreement alone understates its error.
        off_grid = 2 * share**2 * hedged.between + (mean - blended.mean) ** 2 / 2
        return blended._replace(mean=mean), off_grid

    def mean(self, x: Tensor, off_levels: Tensor | None = None) -> Tensor:
        """That of `predict`, without the variances."""
        means = self._means(x)
        usual, hedged = (
            (torch.from_numpy(weights)[:, None] * means).sum(dim=0)
            for weights in (self.weights, self.hedged_weights)
        )
        return usual if off_levels is None else usual.lerp(hedged, off_levels[:, None])

    def members(self, x: Tensor) -> Tensor:
        """The mean of every member of every kind: (members, rows, targets)."""
        return torch.cat([self._members(network, x).double() for network in self.networks])

    def correlation(self, x: Tensor, other: Tensor) -> Tensor:
        """Of the model's errors at paired rows, from how its members and its kinds move together."""
        weights, rows = torch.from_numpy(self.weights)[:, None], (x, other)
        means = [self._means(side) for side in rows]
        offsets = [mean - (weights * mean).sum(dim=0) for mean in means]

        def covariance(i: int, j: int) -> Tensor:
            within = torch.stack([self._covariance(net, rows[i], rows[j]).double() for net in self.networks])
            return (weights * (within + offsets[i] * offsets[j])).sum(dim=0)

        size = (covariance(0, 0) * covariance(1, 1)).clamp(min=1e-300).sqrt()
        return (covariance(0, 1) / size).clamp(-1, 1)

    def _predict(self, network: Any, x: Tensor) -> Pooled:
        return Pooled.of(network(x)) if self.sampling is None else self.sampling.predict(network, x)

    def _means(self, x: Tensor) -> Tensor:
        """(kinds, rows, targets)"""
        if self.sampling is not None:
            return self._predict(self.networks[0], x).mean[None]
        return torch.stack([network.means(x).double().mean(dim=0) for network in self.networks])

    def _members(self, network: Any, x: Tensor) -> Tensor:
        return network.means(x) if self.sampling is None else self.sampling.members(network, x).mean

    def _covariance(self, network: Any, x: Tensor, other: Tensor) -> Tensor:
        if self.sampling is None:
            return network.covariance(x, other)
        return self.sampling.covariance(network, x, other)
