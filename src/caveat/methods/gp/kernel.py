"""The covariance function of the Gaussian processes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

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


class Embedded(NamedTuple):
    """Points in the coordinates in which a kernel is isotropic. Each field is (..., rows, ·)."""

    z: Tensor
    norms: Tensor
    """The squared lengths of `z`."""
    features: Tensor | None
    """Of the additive part, if there is one."""

    @property
    def variance(self) -> Tensor:
        """The prior's. Those of the kernel's first two parts sum to one."""
        ones = torch.ones_like(self.norms[..., 0])
        return ones if self.features is None else ones + (self.features * self.features).sum(dim=-1)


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
        # A part that is off in every member is not worked out.
        self.has_additive = bool((log_amplitude > -OFF).any())
        self.has_smooth = bool((hyperparameters[..., -3] < OFF).any())

    def warp(self, x: Tensor) -> Tensor:
        # log(1 + bend·x) reaches the logarithm of any positive input.
        bent = self.bend * x
        curved = bent.clamp(*self.curved)
        return (curved.log1p() + (bent - curved) / (1 + curved) - self.middle) / self.half_range

    def features(self, warped: Tensor) -> Tensor:
        """Of the additive part: (..., rows, terms, inputs)."""
        line = warped[..., None, :]
        return torch.cat([line, (line * FREQUENCIES + PHASES).sin() / ORDERS], dim=-2) * self.amplitude

    def embed(self, x: Tensor) -> Embedded:
        return self.embed_warped(self.warp(x))

    def embed_warped(self, warped: Tensor) -> Embedded:
        z = warped * self.inverse_length
        features = self.features(warped).flatten(-2) if self.has_additive else None
        return Embedded(z, (z * z).sum(-1, keepdim=True), features)

    def parts(self, points: Embedded, others: Embedded) -> tuple[Tensor | None, Tensor, Tensor]:
        """The squared exponential, the Matérn's scaled distance s, and its variance times exp(−s)."""
        ones, other_ones = torch.ones_like(points.norms), torch.ones_like(others.norms)
        left = torch.cat([points.z, points.norms, ones], dim=-1)
        right = torch.cat([others.z, -0.5 * other_ones, -0.5 * others.norms], dim=-1)
        # Minus half the squared distance. The ceiling keeps the square root's slope finite. Nothing changes a
        # root or an exponential in place, as gradients need those.
        exponent = (left @ right.mT).clamp_(max=-(2.0**-121))
        s = exponent.mul(-2 * self.rough_rate.square()).sqrt_()
        # Denormal results are a hundred times slower to work with.
        decay = (self.rough_variance.log() - s).clamp_(min=-100).exp_()
        if not self.has_smooth:
            return None, s, decay
        return exponent.add_(self.smooth_variance.log()).clamp_(min=-100).exp_(), s, decay

    @staticmethod
    def rough(s: Tensor, decay: Tensor) -> Tensor:
        return s.add(3).mul_(s).div_(3).add_(1).mul_(decay)

    def between(self, points: Embedded, others: Embedded) -> Tensor:
        """The covariance of two sets of points."""
        smooth, s, decay = self.parts(points, others)
        covariance = self.rough(s, decay) if smooth is None else self.rough(s, decay).add_(smooth)
        if points.features is None or others.features is None:
            return covariance
        return covariance.add_(points.features @ others.features.mT)

    def __call__(self, x: Tensor, other: Tensor) -> Tensor:
        return self.between(self.embed(x), self.embed(other))

    def paired(self, x: Tensor, other: Tensor) -> Tensor:
        """The covariance of each row of `x` with the same row of `other`: (..., rows)."""
        by_row = Kernel(self.hyperparameters[..., None, :], self.curved_past)
        return by_row(x[:, None], other[:, None])[..., 0, 0]


def inputs_on(hyperparameters: Tensor) -> Tensor:
    """Whether each input has a length or an additive part: (..., inputs)."""
    log_inverse_length, _, log_amplitude = hyperparameters[..., :-3].chunk(3, dim=-1)
    return log_inverse_length.maximum(log_amplitude) > -OFF


def of_inputs(hyperparameters: Tensor, columns: Tensor) -> Tensor:
    """Those that a kernel of only these inputs has."""
    return hyperparameters[..., _places(columns, hyperparameters.shape[-1] // 3 - 1)]


def among_inputs(hyperparameters: Tensor, columns: Tensor, inputs: int) -> Tensor:
    """Undoes `of_inputs`, with the other inputs off."""
    off = torch.tensor([-OFF, 0, -OFF, 0]).double().repeat_interleave(torch.tensor([inputs] * 3 + [3]))
    whole = off.repeat(*hyperparameters.shape[:-1], 1)
    whole[..., _places(columns, inputs)] = hyperparameters
    return whole


def _places(columns: Tensor, inputs: int) -> Tensor:
    return torch.cat([columns, inputs + columns, 2 * inputs + columns, 3 * inputs + torch.arange(3)])


def to_unit(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return (2 * x.double() - low - high) / torch.where(high > low, high - low, 2.0)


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
