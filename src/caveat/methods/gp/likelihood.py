"""The marginal likelihood of a batch of Gaussian processes, and its gradient."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from caveat.methods.gp.kernel import FREQUENCIES, MAX_LOG_WARP, ORDERS, PHASES, Kernel, factorise


class Sample(NamedTuple):
    """The rows of each member of a batch. An axis of members may have length one."""

    x: Tensor
    """(members, rows, inputs), from −1 to 1."""
    y: Tensor
    """(members, rows, targets). Targets that share a kernel are strongly correlated, and count as one."""
    used: Tensor
    """(members, rows); false for padding."""
    variances: Tensor | None = None
    """(members, rows): of each row's noise, as a multiple of the kernel's."""

    @classmethod
    def whole(cls, x: Tensor, y: Tensor, variances: Tensor | None = None) -> Self:
        used = torch.ones(1, len(x), dtype=torch.bool)
        return cls(x[None], y[None], used, None if variances is None else variances.reshape(-1, len(x)))

    def first(self, rows: int) -> Sample:
        return Sample(*(field[:, :rows] for field in self if field is not None))


class Solved(NamedTuple):
    cost: Tensor
    """Each member's negative log marginal likelihood, with the signal variance σ² at its optimum."""
    factor: Tensor
    alpha: Tensor
    """K⁻¹ y / σ, over the root of the number of targets."""


def solve(covariance: Tensor, noise: Tensor, sample: Sample) -> Solved:
    """Overwrites `covariance`."""
    noise = noise if sample.variances is None else noise * sample.variances
    factor, y = factorise(covariance, noise, sample.used), sample.y * sample.used[..., None]
    alpha, rows = torch.cholesky_solve(y, factor), sample.used.sum(dim=1)
    signal = ((y * alpha).sum(dim=1, keepdim=True) / rows[:, None, None]).clamp_(min=1e-200)
    cost = factor.diagonal(dim1=1, dim2=2).log().sum(dim=1) + rows / 2 * signal.log().mean(dim=(1, 2))
    return Solved(cost, factor, alpha * (signal * y.shape[2]).rsqrt())


def solve_kernel(kernel: Kernel, sample: Sample) -> Solved:
    points = kernel.embed(sample.x)
    return solve(kernel.between(points, points), kernel.noise, sample)


def cost_and_gradient(kernel: Kernel, sample: Sample) -> tuple[Tensor, Tensor]:
    """The gradient is Σ W ∘ ∂K / 2, with W = K⁻¹ − ααᵀ. Automatic differentiation takes twice as long."""
    warped = kernel.warp(sample.x)
    points = kernel.embed_warped(warped)
    smooth, s, decay = kernel.parts(points, points)
    rough = kernel.rough(s, decay)
    covariance = rough.clone() if smooth is None else rough + smooth
    if points.features is not None:
        covariance.baddbmm_(points.features, points.features.mT)
    cost, factor, alpha = solve(covariance, kernel.noise, sample)
    # The inverse is symmetric, and LAPACK leaves it in column order.
    weight = torch.cholesky_inverse(factor).mT.baddbmm_(alpha, alpha.mT, alpha=-1)
    diagonal = weight.diagonal(dim1=1, dim2=2).mul_(sample.used)

    def total(pairs: Tensor) -> Tensor:
        return pairs.sum(dim=(1, 2), keepdim=True)

    diagonal = diagonal if sample.variances is None else diagonal * sample.variances
    by_noise = diagonal.sum(dim=1)[:, None, None] * (2 * kernel.hyperparameters[:, -1, None, None]).exp()
    by_share = total(rough.mul_(weight)) * kernel.smooth_variance
    # The Matérn part falls with the squared distance by rate² · (1 + s) · decay / 6.
    slope = decay.addcmul_(decay, s).mul_(weight)
    by_rate = total(s.square_().mul_(slope)) / -6
    slope.mul_(kernel.rough_rate.square() / 3)
    if smooth is not None:
        by_share -= total(smooth.mul_(weight)) * kernel.rough_variance
        slope.add_(smooth)
    by_z = slope @ points.z - slope.sum(dim=2, keepdim=True) * points.z
    by_warped, by_amplitude = by_z * kernel.inverse_length, torch.zeros_like(kernel.inverse_length)
    if points.features is not None:
        by_features = (weight @ points.features).unflatten(2, (-1, warped.shape[2]))
        by_amplitude = (
            (by_features.flatten(2) * points.features).view_as(by_features).sum(dim=(1, 2))[:, None]
        )
        rates = (warped[:, :, None] * FREQUENCIES + PHASES).cos_().mul_(FREQUENCIES / ORDERS)
        by_warped += (by_features[:, :, 0] + (by_features[:, :, 1:] * rates).sum(dim=2)) * kernel.amplitude[
            :, 0
        ]
    # Within the data a warp of w is log(cosh w + x sinh w) / w.
    bending = ((kernel.bend + sample.x) / (1 + kernel.bend * sample.x) - warped) / kernel.half_range
    by_warp = (by_warped * bending).sum(dim=1, keepdim=True) * (kernel.per_input[1].abs() <= MAX_LOG_WARP)
    by_length = (by_z * points.z).sum(dim=1, keepdim=True)
    return cost, torch.cat([by_length, by_warp, by_amplitude, by_share, by_rate, by_noise], dim=2)[:, 0]
