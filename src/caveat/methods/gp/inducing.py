"""Condenses many rows into a bounded number of inducing points, and predicts each row without its group."""

from typing import NamedTuple

import torch
from scipy.linalg.lapack import dpstrf
from torch import Tensor

from caveat.methods.gp.kernel import Kernel, factorise
from caveat.methods.gp.posterior import LEAST_SHARE, Posterior, groups_by_size
from caveat.training.network import Members

VARIANCE_ROWS = 300
CANDIDATES = 2000
"""The rows from which inducing points are picked."""
NEGLIGIBLE = 1e-3
"""No point is added where the others leave less than this share of the noise's variance unexplained."""
ROWS_AT_ONCE = 256
FOLDS = 8


class Condensed(NamedTuple):
    """A process on these rows and values has the mean that all rows give. See `Posterior` for the rest."""

    rows: Tensor
    y: Tensor
    exponent: float
    gain: Tensor
    held_out: Members
    """Of every row that was given."""


class Regression(NamedTuple):
    """A fit to all rows."""

    values: Tensor
    """To condition on at the inducing points."""
    signal: Tensor
    held_out: Tensor
    variance: Tensor
    """Of each held-out row, in units of the signal."""


def condense(
    kernel: Kernel, x: Tensor, y: Tensor, groups: Tensor, limit: int, variances: Tensor | None = None
) -> Condensed:
    """For a kernel of one member, and rows in random order. Up to `limit` rows, the mean is exact."""
    variances = y.new_ones(len(y)) if variances is None else variances
    noise, points = float(kernel.noise), kernel.embed(x[:CANDIDATES])
    covariance = kernel.between(points, points)[0]
    rows, factor = _pivots(covariance.clone(), max(NEGLIGIBLE * noise * float(variances.min()), 1e-14))
    if len(x) <= limit:
        exact = Posterior(kernel, x, y, variances=variances)
        mean, _, variance = exact.leave_out(groups)
        signal = exact.signal[0, 0]
        fit = Regression(y[rows], signal, mean[0], variance[0].sum(dim=1) / (signal.sum() + 1e-300))
    else:
        rows = rows[: min(len(factor), limit)]
        fit = _regress(kernel, x, y, variances, groups, rows, factor[: len(rows), : len(rows)])

    prior = kernel.embed(x).variance[0]
    count = min(len(rows), VARIANCE_ROWS)
    enough = float(factor.diagonal()[:count][-1] ** 2 / 4)
    shares = (_held_out_variance(kernel, x, variances, groups, covariance, count, enough) / prior).clamp(
        LEAST_SHARE, 1
    )
    wanted = (fit.variance / prior).clamp(LEAST_SHARE, 1)
    exponent = float((wanted.log().mean() / (shares.log().mean() - 1e-9)).clamp(1, 3))
    variance = (prior * shares**exponent)[:, None] * fit.signal
    gain = fit.signal / (
        Posterior(kernel, x[rows], fit.values, variances=variances[rows]).signal[0, 0] + 1e-300
    )
    held_out = Members(fit.held_out[None], (noise * fit.signal).expand_as(variance)[None], variance[None])
    return Condensed(rows, fit.values, exponent, gain, held_out)


def _regress(
    kernel: Kernel, x: Tensor, y: Tensor, variances: Tensor, groups: Tensor, rows: Tensor, factor: Tensor
) -> Regression:
    """Ridge regression on the kernels at `rows`, whose own covariance has the Cholesky `factor`."""
    inducing, features = kernel.embed(x[rows]), x.new_empty(len(x), len(rows))
    for piece, room in zip(x.split(ROWS_AT_ONCE), features.split(ROWS_AT_ONCE), strict=True):
        room.copy_(kernel.between(kernel.embed(piece), inducing)[0])
    torch.linalg.solve_triangular(factor, features.T, upper=False, out=features.T)
    # What the inducing points cannot express is as good as noise.
    missed = (kernel.embed(x).variance[0] - features.norm(dim=1).square()).relu()
    noise = kernel.noise + missed.mean()
    # In these units every row has the same noise.
    units = ((kernel.noise * variances[:, None] + missed.mean()) / noise).sqrt()
    features, y = features.div_(units), y / units
    root = factorise((features.T @ features)[None], noise, torch.ones(len(rows), dtype=torch.bool))[0]
    torch.linalg.solve_triangular(root, features.T, upper=False, out=features.T)
    projected = features.T @ y
    residual = y - features @ projected
    coefficients = torch.linalg.solve_triangular(root.T, projected, upper=True)
    signal = (residual.square().sum(dim=0) / noise[0] + coefficients.square().sum(dim=0)) / len(y)

    errors = torch.empty_like(y)
    for alike in groups_by_size(groups):
        for members in alike.split(max(CANDIDATES // alike.shape[1], 1)):
            errors[members] = _without_group(features[members], residual[members])
    leverage = features.norm(dim=1).square().clamp(max=1 - 1e-12)
    weights = torch.linalg.solve_triangular(factor.T, coefficients, upper=True)
    values = factor @ coefficients + kernel.noise * variances[rows, None] * weights
    variance = noise[0] * units[:, 0] ** 2 * leverage / (1 - leverage) + missed
    return Regression(values, signal, (y - errors) * units, variance)


def _without_group(features: Tensor, residual: Tensor) -> Tensor:
    """(I − F Fᵀ)⁻¹ r for each group, by way of whichever of F Fᵀ and Fᵀ F is the smaller."""
    rows, count = features.shape[1:]
    identity = torch.eye(min(rows, count), dtype=features.dtype)
    if rows <= count:
        return torch.linalg.solve_ex(identity - features @ features.mT, residual).result
    return (
        residual
        + features @ torch.linalg.solve_ex(identity - features.mT @ features, features.mT @ residual).result
    )


def _held_out_variance(
    kernel: Kernel,
    x: Tensor,
    variances: Tensor,
    groups: Tensor,
    covariance: Tensor,
    count: int,
    tolerance: float,
) -> Tensor:
    """At each row, in units of the signal, given `count` points that were picked without its fold.

    A new row had no chance to be picked, so a row that had would not show what variance it gets.
    """
    variance, folds = kernel.embed(x).variance[0].clone(), groups.unique(return_inverse=True)[1] % FOLDS
    for fold in folds.unique():
        if len(others := (folds[: len(covariance)] != fold).nonzero()[:, 0]):
            rows = others[_pivots(covariance[others[:, None], others], tolerance)[0][:count]]
            given = Posterior(kernel, x[rows], x.new_ones(len(rows), 1), variances=variances[rows])
            variance[folds == fold] = (
                given.predict(x[folds == fold]).variance.flatten() / given.signal.flatten()
            )
    return variance


def _pivots(covariance: Tensor, tolerance: float) -> tuple[Tensor, Tensor]:
    """An order in which each row is the one of which those before it tell least, and its Cholesky factor.

    Both hold only until no variance is above `tolerance`. Overwrites `covariance`.
    """
    factor, pivots, rank, _ = dpstrf(covariance.numpy().T, tol=tolerance, lower=1, overwrite_a=1)
    return torch.from_numpy(pivots).long() - 1, torch.from_numpy(factor[:rank, :rank]).tril()
