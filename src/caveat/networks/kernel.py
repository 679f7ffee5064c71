"""The covariance function of the Gaussian processes."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

MIN_NOISE = 1e-11
"""As a share of the signal's variance. Much less, and round-off breaks the Cholesky factorisation."""
ADDITIVE_TERMS = 4
MAX_LOG_WARP = 3.5
OFF = 16.0
"""A setting this far from zero switches a part off."""


@dataclass(frozen=True)
class Kernel:
    """A squared exponential for analytic functions, a Matérn 5/2 for rough ones, and an additive part.

    The first two share a length and a warp for each input. `settings` is (..., 3 · inputs + 3), in
    unbounded units. Inputs are (..., rows, inputs), with the training range at −1 to 1.
    """

    settings: Tensor

    @staticmethod
    def start(inputs: int, flavour: str) -> tuple[Tensor, Tensor]:
        """Initial settings, and which of them are free, for the flavour "smooth", "additive" or "matern"."""
        additive, matern = flavour == "additive", flavour == "matern"
        values = [
            -0.5 * math.log(inputs),
            0.0,
            -2.0 if additive else -OFF,
            OFF if matern else -1.0,
            0.0,
            -2.5,
        ]
        free = [True, not matern, additive, not matern, not matern, True]
        counts = torch.tensor([inputs] * 3 + [1] * 3)
        return torch.tensor(values).double().repeat_interleave(counts), torch.tensor(free).repeat_interleave(
            counts
        )

    @property
    def per_input(self) -> tuple[Tensor, ...]:
        """Logarithms of the inverse length, the warp and the additive amplitude: (..., 1, inputs) each."""
        return self.settings[..., None, :-3].chunk(3, dim=-1)

    @property
    def rough_variance(self) -> Tensor:
        return torch.sigmoid(2 * self.settings[..., -3, None, None])

    @property
    def smooth_variance(self) -> Tensor:
        return torch.sigmoid(-2 * self.settings[..., -3, None, None])

    @property
    def rough_rate(self) -> Tensor:
        """The inverse length of the Matérn part over that of the squared exponential, times √5."""
        return 5**0.5 * self.settings[..., -2, None, None].exp()

    @property
    def noise(self) -> Tensor:
        return (2 * self.settings[..., -1, None]).exp() + MIN_NOISE

    def embed(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates in which the kernel is isotropic, and the features of its additive part."""
        log_inverse_length, warp, log_amplitude = self.per_input
        # log(1 + bend·x) reaches the logarithm of any positive input; it goes on straight past the data.
        bend = (warp.clamp(-MAX_LOG_WARP, MAX_LOG_WARP) + 1e-9).tanh()
        inside = x.clamp(-1, 1)
        warped = (bend * inside).log1p() + bend * (x - inside) / (1 + bend * inside)
        warped = (warped - 0.5 * (-bend.square()).log1p()) / bend.atanh()
        orders = torch.arange(1, ADDITIVE_TERMS, device=x.device)[:, None]
        waves = torch.cos(warped[..., None, :] * orders * 0.8 + (orders - 1) * torch.pi / 2) / orders
        additive = torch.cat([warped[..., None, :], waves], dim=-2) * log_amplitude.exp()[..., None, :]
        return warped * log_inverse_length.exp(), additive.flatten(-2)

    def parts(self, z: Tensor, other: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Between embedded points: the squared exponential, the Matérn's scaled distance s, and exp(−s)."""
        squared = z.square().sum(-1, keepdim=True) + other.square().sum(-1)[..., None, :]
        squared = squared.sub_(z @ other.mT, alpha=2).clamp_(min=0)
        s = squared.sqrt().mul_(self.rough_rate)
        # Denormal results are a hundred times slower to work with.
        smooth = squared.mul_(-0.5).clamp_(min=-100).exp_().mul_(self.smooth_variance)
        return smooth, s, s.neg().clamp_(min=-100).exp_()

    def rough(self, s: Tensor, decay: Tensor) -> Tensor:
        return s.div(3).add_(1).mul_(s).add_(1).mul_(decay).mul_(self.rough_variance)

    def __call__(self, x: Tensor, other: Tensor) -> Tensor:
        (z, features), (other_z, other_features) = self.embed(x), self.embed(other)
        smooth, s, decay = self.parts(z, other_z)
        return smooth.add_(self.rough(s, decay)).add_(features @ other_features.mT)

    def paired(self, x: Tensor, other: Tensor) -> Tensor:
        """The covariance of each row of `x` with the same row of `other`: (..., rows)."""
        by_row = Kernel(self.settings[..., None, :])
        return by_row(x[:, None], other[:, None])[..., 0, 0]


def factorise(covariance: Tensor, noise: Tensor, used: Tensor) -> Tensor:
    """The Cholesky factor of `covariance` plus noise, with rows that are not `used` cut loose. In place."""
    if not used.all():
        covariance.mul_(used[..., None]).mul_(used[..., None, :])
    diagonal = covariance.diagonal(dim1=-2, dim2=-1)
    diagonal.add_(torch.where(used, noise, 1.0))
    factor, failed = torch.linalg.cholesky_ex(covariance.mT)
    for jitter in (1e-10, 1e-8, 1e-6, 1e-4, 1e-2):
        if not failed.any():
            break
        diagonal.mul_(1 + jitter * (failed > 0)[..., None])
        factor, failed = torch.linalg.cholesky_ex(covariance)
    return factor
