"""Levenberg–Marquardt for a batch of small networks, with weight priors set by the evidence (MacKay)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from caveat.io.progress import Advance
from caveat.methods.small.network import Layout

EVIDENCE_EVERY = 4
PROBE = 0.1
"""The share of a step at which the network's bend along it is measured."""
BAND = 64
FIRST_RIDGE = 0.01
RIDGE_LIMITS = (1e-11, 1e5)


class Solution(NamedTuple):
    weights: Tensor
    noise: Tensor
    """Each member's noise variance."""
    curvature: Tensor
    """L, (members, size, size), such that the weights' covariance matrix is noise · (L Lᵀ)⁻¹."""


def fit_weights(
    layout: Layout,
    weights: Tensor,
    x: Tensor,
    y: Tensor,
    used: Tensor,
    steps: int,
    advance: Advance,
    warm: bool = False,
    gives_up: Callable[[float, Tensor], bool] | None = None,
) -> Solution:
    """Minimises |y − f|² + Σ ridge · weight² for each member, with each residual times its row's `used`.

    `x` is (members, rows, inputs); `y` and `used` are (members, rows). `warm` weights come from a fit.
    `gives_up` is shown the share of the steps that is done, and the weights, every few steps.
    """
    used, count = used.double(), used.count_nonzero(dim=1)
    groups = torch.nn.functional.one_hot(layout.prior_groups()).to(weights)
    ridge = weights.new_full((len(weights), groups.shape[1]), FIRST_RIDGE)
    damping = weights.new_full((len(weights), 1), 10.0)

    def residuals(trial: Tensor) -> Tensor:
        return (y - layout.predict(trial, x)) * used

    if warm:
        # The usual first prior would flatten a close fit, and take most of the steps to relax again.
        misfit = residuals(weights).square().sum(dim=1, keepdim=True) / count[:, None]
        ridge = (misfit * groups.sum(dim=0) / (weights.square() @ groups + 1e-30)).clamp(
            RIDGE_LIMITS[0], FIRST_RIDGE
        )
        damping = ridge.mean(dim=1, keepdim=True).sqrt()
    gram = weights.new_zeros(len(weights), layout.size, layout.size)
    for step in range(steps + 1):
        output, jacobian = layout.linearise(weights, x, used)
        residual = (y - output) * used
        _fill_upper_triangle(gram, jacobian)
        if step == steps or (step >= 8 and step % EVIDENCE_EVERY == 0):
            curvature = _factorise(gram, ridge @ groups.T)
            variances = torch.cholesky_inverse(curvature).diagonal(dim1=1, dim2=2)
            determined = ((1 - variances * (ridge @ groups.T)).clamp(0, 1) @ groups).clamp(min=1e-3)
            freedom = (count - determined.sum(dim=1)).clamp(min=1)
            noise = residual.square().sum(dim=1) / freedom
            if step == steps or (gives_up is not None and gives_up(step / steps, weights)):
                break
            wanted = noise[:, None] * determined / (weights.square() @ groups + 1e-30)
            ridge = wanted.clamp(ridge / 4, ridge * 4).clamp(*RIDGE_LIMITS)

        penalty = ridge @ groups.T
        factor = _factorise(gram, penalty + damping)
        velocity = _solve(factor, _times(jacobian, residual) - penalty * weights)
        # Geodesic acceleration (Transtrum and Sethna, arXiv 1201.5885) follows narrow, curved valleys.
        change = (residual - residuals(weights + PROBE * velocity)) / PROBE
        bend = 2 / PROBE * (change - (velocity[:, None] @ jacobian)[:, 0])
        acceleration = -0.5 * _solve(factor, _times(jacobian, bend))
        # A shorter step along the same curve costs far less than another factorisation.
        lengths = weights.new_tensor([0.0, 0.25, 0.5, 1.0])
        trials = weights + lengths[:, None, None] * velocity + lengths[:, None, None] ** 2 * acceleration
        costs = torch.stack(
            [residuals(trial).square().sum(1) + (penalty * trial**2).sum(1) for trial in trials]
        )
        best = costs.nan_to_num(torch.inf).argmin(dim=0)
        weights = trials[best, torch.arange(len(best))]
        damping = (damping * weights.new_tensor([10.0, 3.0, 1.5, 0.4])[best, None]).clamp(1e-12, 1e8)
        advance(1 / steps)
    return Solution(weights, noise, curvature)


def _fill_upper_triangle(gram: Tensor, jacobian: Tensor) -> None:
    """Of J Jᵀ, which is all that its factorisation reads. Torch has no symmetric product."""
    for start in range(0, gram.shape[1], BAND):
        band = slice(start, start + BAND)
        gram[:, band, start:] = jacobian[:, band] @ jacobian[:, start:].mT


def _factorise(gram: Tensor, diagonal: Tensor) -> Tensor:
    matrix = gram.clone()
    entries = matrix.diagonal(dim1=1, dim2=2)
    # The floor keeps the matrix positive in spite of round-off.
    entries.add_(diagonal + 1e-13 * entries.amax(dim=1, keepdim=True))
    return torch.linalg.cholesky(matrix.mT)


def _times(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector[:, None] @ matrix.mT)[:, 0]


def _solve(factor: Tensor, vector: Tensor) -> Tensor:
    half = torch.linalg.solve_triangular(factor, vector[..., None], upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True)[..., 0]
