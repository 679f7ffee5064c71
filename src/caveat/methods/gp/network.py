"""Gaussian processes as members with a variance."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from caveat._util.pieces import CACHED_NUMBERS, in_pieces
from caveat.methods.gp.kernel import Kernel, factorise
from caveat.training.network import Members, Network

MIN_ROWS_AT_ONCE = 128
"""Fewer rows would not pay for reading the Cholesky factor from memory."""


class GaussianProcesses(Network):
    """Members differ in their hyperparameters. Targets with the same entry in `kernel_of` share a kernel."""

    kind = "gp"
    x: Tensor
    y: Tensor
    """(rows, targets); NaN where not known. Targets that share a kernel are known on the same rows."""
    low: Tensor
    high: Tensor
    hyperparameters: Tensor
    """(kernels, members, hyperparameters)"""
    kernel_of: Tensor
    curved_past: Tensor

    def kernel(self, index: int, members: slice = slice(None)) -> Kernel:
        return Kernel(self.hyperparameters[index, members], self.curved_past.tolist())

    @cached_property
    def posteriors(self) -> list[Posterior]:
        """Worked out on first use: the factors would be most of a model's file."""
        x = to_unit(self.x, self.low, self.high)
        return [
            Posterior(self.kernel(index), x, self.y[:, self.kernel_of == index])
            for index in range(len(self.hyperparameters))
        ]

    def forward(self, x: Tensor) -> Members:
        x = to_unit(x, self.low, self.high)
        return self.merge([posterior.predict(x) for posterior in self.posteriors])

    def means(self, x: Tensor) -> Tensor:
        x = to_unit(x, self.low, self.high)
        return self._in_order([posterior.mean(x) for posterior in self.posteriors])

    def merge(self, by_kernel: list[Members]) -> Members:
        return Members(*map(self._in_order, zip(*by_kernel, strict=True)))

    def _in_order(self, by_kernel: Sequence[Tensor]) -> Tensor:
        """Puts the kernels' targets back in their order."""
        return (
            by_kernel[0]
            if len(by_kernel) == 1
            else torch.cat([*by_kernel], dim=2).index_select(2, self._order)
        )

    @cached_property
    def _order(self) -> Tensor:
        return self.kernel_of.argsort(stable=True).argsort()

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
        self.embedded = kernel.embed(self.x)
        self.norms = self.embedded[0].square().sum(dim=-1, keepdim=True)
        self.rows_at_once = max(CACHED_NUMBERS // self.norms.numel(), MIN_ROWS_AT_ONCE)
        self.factor = factorise(self._cross(*self.embedded), kernel.noise, self.known[self.known])
        self.whiten: Callable[[Tensor], Tensor] = partial(
            torch.linalg.solve_triangular, self.factor, upper=False
        )
        self.weights = torch.cholesky_solve(self.y, self.factor)
        # The most likely variance of each process, (members, 1, targets).
        self.signal = (self.y * self.weights).mean(dim=1, keepdim=True).clamp(min=0)
        self.noise = kernel.noise[..., None] * self.signal

    def predict(self, x: Tensor, other: Tensor | None = None) -> Members:
        """With `other`, the variance is the covariance with its paired rows."""
        arrays = (x,) if other is None else (x, other)
        mean, variance = in_pieces(self._predict, *arrays, rows=self.rows_at_once, axis=1)
        return Members(mean, self.noise.expand_as(mean), variance[..., None] * self.signal)

    def mean(self, x: Tensor) -> Tensor:
        def work(x: Tensor) -> list[Tensor]:
            return [self._cross(*self.kernel.embed(x)).mT @ self.weights]

        return in_pieces(work, x, rows=self.rows_at_once, axis=1)[0]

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

    def _predict(self, x: Tensor, other: Tensor | None = None) -> tuple[Tensor, Tensor]:
        z, features = self.kernel.embed(x)
        cross = self._cross(z, features)
        mean, whitened = cross.mT @ self.weights, self.whiten(cross)
        if other is None:
            # The variances of the kernel's first two parts sum to one.
            prior = 1 + (features * features).sum(dim=-1)
            return mean, (prior - (whitened * whitened).sum(dim=1)).relu()
        explained = whitened * self.whiten(self._cross(*self.kernel.embed(other)))
        return mean, self.kernel.paired(x, other) - explained.sum(dim=1)

    def _cross(self, z: Tensor, features: Tensor) -> Tensor:
        """The covariance with embedded points: (members, training rows, rows)."""
        return self.kernel.between(*self.embedded, z, features, self.norms)
