"""Gaussian processes as members with a variance."""

from functools import cached_property

import torch
from torch import Tensor

from caveat.networks.base import Members, Network
from caveat.networks.kernel import Kernel, factorise


class Processes(Network):
    """Members differ in their kernels' settings. Targets with the same entry in `bundle` share a kernel."""

    kind = "gp"
    x: Tensor
    y: Tensor
    """(rows, targets); NaN where a target is not known. A bundle's targets are known on the same rows."""
    low: Tensor
    high: Tensor
    settings: Tensor
    """(bundles, members, settings)"""
    bundle: Tensor

    @cached_property
    def posteriors(self) -> list["Posterior"]:
        """Worked out on first use: the factors would be most of a model's file."""
        x = to_unit(self.x, self.low, self.high)
        return [
            Posterior(Kernel(settings), x, self.y[:, self.bundle == index])
            for index, settings in enumerate(self.settings)
        ]

    def forward(self, x: Tensor) -> Members:
        x = to_unit(x, self.low, self.high)
        return self.merge([posterior.predict(x) for posterior in self.posteriors])

    def merge(self, bundles: list[Members]) -> Members:
        """Puts the bundles' targets back in their order."""
        order = self.bundle.argsort(stable=True).argsort()
        return Members(*(torch.cat(field, dim=2)[..., order] for field in zip(*bundles, strict=True)))

    def covariance(self, x: Tensor, other: Tensor) -> Tensor:
        first, second = to_unit(x, self.low, self.high), to_unit(other, self.low, self.high)
        own = self.merge([posterior.predict(first, second) for posterior in self.posteriors]).variance
        return super().covariance(x, other) + own.mean(dim=0)


def to_unit(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (2 * x.double() - low - high) / torch.where(high > low, high - low, 2.0)


class Posterior:
    """A batch of kernels, each conditioned on the rows at which `y`, (rows, targets), is known."""

    def __init__(self, kernel: Kernel, x: Tensor, y: Tensor) -> None:
        self.known = ~y.isnan().any(dim=1)
        self.kernel, self.x, self.y = kernel, x[self.known], y[self.known]
        self.factor = factorise(kernel(self.x, self.x), kernel.noise, self.known[self.known])
        self.weights = torch.cholesky_solve(self.y, self.factor)
        # The most likely variance of each process, (members, 1, targets).
        self.signal = (self.y * self.weights).mean(dim=1, keepdim=True).clamp(min=0)
        self.noise = kernel.noise[..., None] * self.signal

    def predict(self, x: Tensor, other: Tensor | None = None) -> Members:
        """With `other`, the variance is the covariance with its paired rows."""
        cross = self.kernel(x, self.x)
        whitened = self._whiten(cross)
        if other is None:
            variance = (self.kernel.paired(x, x) - whitened.square().sum(dim=1)).clamp(min=0)
        else:
            variance = self.kernel.paired(x, other) - (
                whitened * self._whiten(self.kernel(other, self.x))
            ).sum(dim=1)
        return Members(
            cross @ self.weights, self.noise.expand(-1, len(x), -1), variance[..., None] * self.signal
        )

    def leave_out(self, groups: Tensor) -> Members:
        """Each training row as predicted without its group, in closed form; NaN where it is not known."""
        precision = torch.cholesky_inverse(self.factor)
        mean, total = self.y.new_full((2, len(precision), len(groups), self.y.shape[1]), torch.nan)
        positions = self.known.nonzero()[:, 0]
        _, group, sizes = groups[self.known].unique(return_inverse=True, return_counts=True)
        order = group.argsort(stable=True)
        for size in sizes.unique().tolist():
            rows = order[sizes[group[order]] == size].reshape(-1, size)
            covariance = torch.linalg.inv_ex(precision[:, rows[:, :, None], rows[:, None, :]]).inverse
            mean[:, positions[rows]] = self.y[rows] - covariance @ self.weights[:, rows]
            total[:, positions[rows]] = covariance.diagonal(dim1=2, dim2=3)[..., None] * self.signal[:, None]
        return Members(mean, self.noise.expand_as(mean), (total - self.noise).clamp(min=0))

    def _whiten(self, cross: Tensor) -> Tensor:
        return torch.linalg.solve_triangular(self.factor, cross.mT, upper=False)
