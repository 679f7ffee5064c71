"""Fits the kernels of a batch of Gaussian processes by their marginal likelihood."""

import torch
from torch import Tensor
from torch.optim.rprop import rprop

from caveat.io.progress import Advance
from caveat.methods.gp.kernel import OFF, Kernel, factorise

EARLY_LIMIT = 4.0
FIRST_STEP = 0.2


def fit_kernels(
    hyperparameters: Tensor, free: Tensor, x: Tensor, y: Tensor, used: Tensor, steps: int, advance: Advance
) -> Tensor:
    """Improves the `free` ones of a batch of `hyperparameters`, on the `used` rows of each `y`.

    `y` is (batch, rows, targets), and `used` (batch, rows).

    Rprop looks only at the sign of each derivative, so the batch's problems do not affect one another,
    and the round-off of a nearly singular kernel does no harm.
    """
    hyperparameters = hyperparameters.clone()
    state = (
        [torch.zeros_like(hyperparameters)],
        [torch.full_like(hyperparameters, FIRST_STEP)],
        [torch.zeros(())],
    )
    for step in range(steps):
        # An input or a part that is switched off has no gradient, so it may go only once the rest settles.
        limit = EARLY_LIMIT + (OFF - EARLY_LIMIT) * (step / steps) ** 3
        hyperparameters[..., :-1] = torch.where(free, hyperparameters.clamp(-limit, limit), hyperparameters)[
            ..., :-1
        ]
        trial = hyperparameters.clone().requires_grad_()
        kernel = Kernel(torch.where(free, trial, hyperparameters))
        gradient = torch.autograd.grad(likelihood_surrogate(kernel, x, y, used) + _prior(kernel), trial)
        rprop(
            [hyperparameters],
            [*gradient],
            *state,
            step_size_min=1e-3,
            step_size_max=0.7,
            etaminus=0.5,
            etaplus=1.2,
        )
        hyperparameters.clamp_(-OFF, OFF)
        advance(1 / steps)
    return hyperparameters


def _prior(kernel: Kernel) -> Tensor:
    """Few inputs matter, and warps are mild, unless the data say otherwise."""
    log_inverse_length, warp, log_amplitude = kernel.per_input
    sparsity = (log_inverse_length.exp() + log_amplitude.exp()).sum()
    return sparsity + 8 * warp.square().sum() + 0.5 * kernel.rough_rate.div(5**0.5).log().square().sum()


def likelihood_surrogate(kernel: Kernel, x: Tensor, y: Tensor, used: Tensor) -> Tensor:
    """A number with the gradient of the negative log marginal likelihood, though not its value.

    That gradient is Σ W ∘ ∂K, with W = (K⁻¹ − ααᵀ/σ²)/2 and the signal variance σ² at its optimum.
    Summing over the pairs of rows here leaves only arrays of one entry a row to automatic
    differentiation. A column of zeros in `y` is padding. Targets that share a kernel are strongly
    correlated, so together they count as one.
    """
    z, features = kernel.embed(x)
    with torch.no_grad():
        smooth, s, decay = kernel.parts(z, z)
        rough = kernel.rough(s, decay)
        factor = factorise((features @ features.mT).add_(smooth).add_(rough), kernel.noise, used)
        y = y * used[..., None]
        alpha = torch.cholesky_solve(y, factor)
        signal = (y * alpha).sum(dim=1, keepdim=True) / used.sum(dim=1)[:, None, None]
        alpha *= (signal * (signal > 0).sum(dim=2, keepdim=True)).clamp(min=1e-200).rsqrt()
        # The inverse is symmetric, and LAPACK leaves it in column order.
        weight = torch.cholesky_inverse(factor).mT.baddbmm_(alpha, alpha.mT, beta=0.5, alpha=-0.5)
        weight.diagonal(dim1=1, dim2=2).mul_(used)
        by_rough = rough.mul_(weight).sum(dim=(1, 2), keepdim=True)
        by_smooth = smooth.mul_(weight).sum(dim=(1, 2), keepdim=True)
        # Derivatives of the Matérn part with respect to the squared distance, and to its rate.
        slope = decay.addcmul_(decay, s).mul_(weight).mul_(-kernel.rough_variance / 3)
        by_rate = (slope * s).mul_(s).sum(dim=(1, 2), keepdim=True)
        slope.mul_(kernel.rough_rate.square() / 2).sub_(smooth, alpha=0.5)
        by_z = 4 * (slope.sum(dim=2, keepdim=True) * z - slope @ z)
        by_features = 2 * weight @ features
        by_noise = weight.diagonal(dim1=1, dim2=2).sum(dim=1, keepdim=True)
    return (
        (by_z * z).sum()
        + (by_features * features).sum()
        + (by_noise * kernel.noise).sum()
        + (by_smooth * kernel.smooth_variance.log() + by_rough * kernel.rough_variance.log()).sum()
        + (by_rate * kernel.rough_rate.log()).sum()
    )
