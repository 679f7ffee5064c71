"""The covariance function of the Gaussian processes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

MIN_NOISE = 1e-11
"""As a share of the signal's variance. Much less, and round-off breaks the Cholesky factorisation."""
ADDITIVE_TERMS = 4
MAX_LOG_WARP = 3.5
CURVED_PAST = (0.8, 2.0)
"""How far past the data a warp is followed: as a share of the way to its pole, and on the other side."""
OFF = 16.0
"""A hyperparameter this far from zero switches a part off."""
ORDERS = torch.arange(1, ADDITIVE_TERMS, dtype=torch.float64)[:, None]
FREQUENCIES = 0.8 * ORDERS
PHASES = ((ORDERS.float() - 1) * math.pi / 2).double() + math.pi / 2
"""Of sines, which every ONNX runtime has in float64. Saved models rest on the rounding to float32."""


class Kernel:
    """A squared exponential for analytic functions, a Matérn 5/2 for rough ones, and an additive part.

    The first two share a length and a warp for each input. `hyperparameters` is (..., 3 · inputs + 3), in
    unbounded units. Inputs are (..., rows, inputs), with the training range at −1 to 1.
    """

    def __init__(self, hyperparameters: Tensor, curved_past: Sequence[float] = CURVED_PAST) -> None:
        self.hyperparameters, self.curved_past = hyperparameters, curved_past
        self.per_input = hyperparameters[..., None, :-3].chunk(3, dim=-1)
        """Logarithms of the inverse length, the warp and the additive amplitude: (..., 1, inputs) each."""
        log_inverse_length, warp, log_amplitude = self.per_input
        self.inverse_length, self.amplitude = log_inverse_length.exp(), log_amplitude.exp()[..., None, :]
        self.bend = (warp.clamp(-MAX_LOG_WARP, MAX_LOG_WARP) + 1e-9).tanh()
        self.middle, self.half_range = 0.5 * (-self.bend.square()).log1p(), self.bend.atanh()
        # A kink at the data's edge would be an error that no rehearsal sees. So a warp straightens only
        # near its pole, and far out on the other side.
        edge = self.bend.abs()
        self.curved = -edge - curved_past[0] * (1 - edge), edge + curved_past[1]
        self.rough_variance = torch.sigmoid(2 * hyperparameters[..., -3, None, None])
        self.smooth_variance = torch.sigmoid(-2 * hyperparameters[..., -3, None, None])
        self.rough_rate = 5**0.5 * hyperparameters[..., -2, None, None].exp()
        """The inverse length of the Matérn part over that of the squared exponential, times √5."""
        self.noise = (2 * hyperparameters[..., -1, None]).exp() + MIN_NOISE

    @staticmethod
    def start(inputs: int, family: str) -> tuple[Tensor, Tensor]:
        """Initial hyperparameters, and which are free, for the family "smooth", "additive" or "matern"."""
        additive, matern = family == "additive", family == "matern"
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

    def embed(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates in which the kernel is isotropic, and the features of its additive part."""
        # log(1 + bend·x) reaches the logarithm of any positive input.
        bent = self.bend * x
        curved = bent.clamp(*self.curved)
        warped = (curved.log1p() + (bent - curved) / (1 + curved) - self.middle) / self.half_range
        line = warped[..., None, :]
        additive = torch.cat([line, (line * FREQUENCIES + PHASES).sin() / ORDERS], dim=-2) * self.amplitude
        return warped * self.inverse_length, additive.flatten(-2)

    def parts(self, z: Tensor, other: Tensor, norms: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Between embedded points: the squared exponential, the Matérn's scaled distance s, and exp(−s).

        `norms` are the squared lengths of the points `z`, if they are at hand.
        """
        norms = (z * z).sum(-1, keepdim=True) if norms is None else norms
        squared = norms + (other * other).sum(-1)[..., None, :]
        # The floor keeps the square root's slope finite. Nothing changes a root or an exponential in place,
        # as gradients need those.
        squared = squared.sub_(z @ other.mT, alpha=2).clamp_(min=2.0**-120)
        s = squared.mul(self.rough_rate.square()).sqrt_()
        # Denormal results are a hundred times slower to work with.
        smooth = squared.mul_(-0.5).clamp_(min=-100).add_(self.smooth_variance.log()).exp_()
        return smooth, s, s.neg().clamp_(min=-100).exp_()

    def rough(self, s: Tensor, decay: Tensor) -> Tensor:
        return s.div(3).add_(1).mul_(s).add_(1).mul_(decay).mul_(self.rough_variance)

    def between(
        self,
        z: Tensor,
        features: Tensor,
        other_z: Tensor,
        other_features: Tensor,
        norms: Tensor | None = None,
    ) -> Tensor:
        """The covariance of two sets of embedded points."""
        smooth, s, decay = self.parts(z, other_z, norms)
        return self.rough(s, decay).add_(smooth).add_(features @ other_features.mT)

    def __call__(self, x: Tensor, other: Tensor) -> Tensor:
        return self.between(*self.embed(x), *self.embed(other))

    def paired(self, x: Tensor, other: Tensor) -> Tensor:
        """The covariance of each row of `x` with the same row of `other`: (..., rows)."""
        by_row = Kernel(self.hyperparameters[..., None, :], self.curved_past)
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
