"""A batch of kernels, conditioned on rows."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from caveat._util.pieces import CACHED_NUMBERS, in_pieces
from caveat.methods.gp.kernel import Embedded, Kernel, factorise
from caveat.training.network import Members

MIN_ROWS_AT_ONCE = 128
"""Fewer rows would not pay for reading the Cholesky factor from memory."""
LEAST_SHARE = 1e-16
"""Of the prior variance. Less is round-off."""


class Posterior:
    """Conditioned on the rows at which `y`, (rows, targets), is known.

    A variance costs the square of the rows, so it may rest on the first `variance_rows` alone. The share of
    the prior that they leave is then raised to `exponent`, which makes up for the others among the data and
    leaves the prior far from them. `gain` multiplies each target's variances, and `variances`
    each row's noise.
    """

    def __init__(
        self,
        kernel: Kernel,
        x: Tensor,
        y: Tensor,
        variance_rows: int | None = None,
        exponent: float = 1.0,
        gain: Tensor | float = 1.0,
        variances: Tensor | None = None,
    ) -> None:
        self.known = ~y.isnan().any(dim=1)
        self.kernel, self.x, self.y, self.exponent = kernel, x[self.known], y[self.known], exponent
        self.points = kernel.embed(self.x)
        self.rows_at_once = max(CACHED_NUMBERS // self.points.norms.numel(), MIN_ROWS_AT_ONCE)
        self.variances = y.new_ones(len(y)) if variances is None else variances
        noise = kernel.noise * self.variances[self.known]
        self.factor = factorise(kernel.between(self.points, self.points), noise, self.known[self.known])
        self.variance_factor = self.factor[:, :variance_rows, :variance_rows].mT.contiguous().mT
        self.whiten: Callable[[Tensor], Tensor] = partial(
            torch.linalg.solve_triangular, self.variance_factor, upper=False
        )
        self.weights = torch.cholesky_solve(self.y, self.factor)
        # The most likely variance of each process, (members, 1, targets).
        self.signal = gain * (self.y * self.weights).mean(dim=1, keepdim=True).clamp(min=0)
        self.noise = kernel.noise[..., None] * self.signal

    def predict(self, x: Tensor, other: Tensor | None = None) -> Members:
        """With `other`, the variance is the covariance with its paired rows."""
        arrays = (x,) if other is None else (x, other)
        mean, variance = in_pieces(self._predict, *arrays, rows=self.rows_at_once, axis=1)
        return Members(mean, self.noise.expand_as(mean), variance[..., None] * self.signal)

    def mean(self, x: Tensor) -> Tensor:
        def work(x: Tensor) -> list[Tensor]:
            return [self.kernel.between(self.kernel.embed(x), self.points) @ self.weights]

        return in_pieces(work, x, rows=self.rows_at_once, axis=1)[0]

    def leave_out(self, groups: Tensor) -> Members:
        """Each training row as predicted from all outside its group, in closed form; NaN if not known."""
        precision = torch.cholesky_inverse(self.factor)
        mean, total = self.y.new_full((2, len(precision), len(groups), self.y.shape[1]), torch.nan)
        positions = self.known.nonzero()[:, 0]
        for rows in groups_by_size(groups[self.known]):
            covariance = torch.linalg.inv_ex(precision[:, rows[:, :, None], rows[:, None, :]]).inverse
            mean[:, positions[rows]] = self.y[rows] - covariance @ self.weights[:, rows]
            total[:, positions[rows]] = covariance.diagonal(dim1=2, dim2=3)[..., None] * self.signal[:, None]
        return Members(
            mean, self.noise.expand_as(mean), (total - self.noise * self.variances[:, None]).clamp(min=0)
        )

    def _predict(self, x: Tensor, other: Tensor | None = None) -> tuple[Tensor, Tensor]:
        mean, whitened, variance, shrinkage = self._explain(self.kernel.embed(x))
        if other is None:
            return mean, variance * shrinkage
        _, other_whitened, _, other_shrinkage = self._explain(self.kernel.embed(other))
        covariance = self.kernel.paired(x, other) - (whitened * other_whitened).sum(dim=1)
        return mean, covariance * (shrinkage * other_shrinkage) ** 0.5

    def _explain(self, points: Embedded) -> tuple[Tensor, Tensor, Tensor, Tensor | float]:
        # This way round, each point's covariances lie together in memory, as the solver wants them.
        cross, prior = self.kernel.between(points, self.points), points.variance
        whitened = self.whiten(cross[..., : self.variance_factor.shape[1]].mT)
        variance = (prior - (whitened * whitened).sum(dim=1)).relu()
        if self.exponent == 1:
            return cross @ self.weights, whitened, variance, 1.0
        shrinkage = ((variance / prior).clamp(min=LEAST_SHARE).log() * (self.exponent - 1)).exp()
        return cross @ self.weights, whitened, variance, shrinkage


def groups_by_size(groups: Tensor) -> Iterator[Tensor]:
    """For each size of group, the rows of those groups: (groups, size)."""
    _, group, sizes = groups.unique(return_inverse=True, return_counts=True)
    order = group.argsort(stable=True)
    for size in sizes.unique().tolist():
        yield order[sizes[group[order]] == size].reshape(-1, size)
