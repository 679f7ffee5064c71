"""Error bars among the training data, calibrated for each target on rows that members left out."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.calibration.scale import Errors, StudentScale, matching_factor
from caveat.errors import CaveatError
from caveat.methods.blend import Blended
from caveat.records import Array, Record
from caveat.training.data import TrainingSet

CHECK_FOLDS = 8
TREND_RANGES = ((0.01, 0.99), (0.5, 0.99))
MIN_SCALE = 1e-9
"""In units of a target's spread: the round-off of the members themselves."""


class HeldOutRows(NamedTuple):
    data: TrainingSet
    groups: np.ndarray
    sparsity: Tensor
    leverage: np.ndarray
    """Each row's pull on the baseline, which was fitted with the row in."""
    representative: np.ndarray
    """All rows shape the bars, but only these set their width: the others were chosen, not drawn."""


class Checked(NamedTuple):
    """The held-out rows, (rows, targets), in standardised units."""

    mean: np.ndarray
    scale: np.ndarray
    """Matched on other rows, so that the coverage it gives is a measurement."""


class Calibration(Record):
    """Each array has a leading axis of targets."""

    coefficients: Array
    """Of the variances that `_variances` lists."""
    slopes: Array
    """Of the squared scale's logarithm, along the quantities that `_trends` lists."""
    trend_limits: Array
    floor: Array
    """The least squared scale. It is a discrete target's step, so that spikes on its values gain nothing."""
    dof: Array
    noise_factor: Array
    groups: Array
    """How many groups the calibration rests on."""

    def squared_scale(self, blended: Blended, sparsity: Tensor) -> Tensor:
        trends = _trends(blended, sparsity).clamp(*torch.from_numpy(self.trend_limits).unbind(dim=1))
        summed = (_variances(blended) * torch.from_numpy(self.coefficients)).sum(dim=2)
        growth = (trends * torch.from_numpy(self.slopes)).sum(dim=2).exp()
        return (summed * growth).clamp(min=torch.from_numpy(self.floor))

    def raw(self, weights: np.ndarray, noise: bool) -> Self:
        """The members' own variances, as a Gaussian, in place of the calibrated ones.

        The papers' methods count no `noise`.
        """
        ones = np.ones_like(self.dof)
        plain = {
            "coefficients": np.column_stack([*weights * noise, ones, ones, 0 * ones]),
            "slopes": 0 * self.slopes,
            "dof": 1e7 * ones,
            "noise_factor": ones * noise,
            "floor": self.floor if noise else ones * MIN_SCALE**2,
            "groups": np.full(len(ones), 2**52),
        }
        return self.model_copy(update=plain)

    @classmethod
    def fit(
        cls,
        held_out: Blended,
        surplus: Tensor,
        blend: np.ndarray,
        rows: HeldOutRows,
        resolution: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Self, Checked]:
        """`surplus` is the variance by which `held_out` is worse than all; `blend` weighs the kinds."""
        y = rows.data.y.double().numpy()
        variances, trends = _variances(held_out).numpy(), _trends(held_out, rows.sparsity).numpy()
        error = (y - held_out.mean.numpy()) / (1 - rows.leverage[:, None])
        claimed = (held_out.noise + held_out.doubt).numpy() + MIN_SCALE**2
        checked = Checked(y - error, np.full(y.shape, np.nan))
        fitted = []
        for target, weights in enumerate(blend.T):
            known = ~np.isnan(y[:, target]), target
            # Sparsity counts only from the median up, where rows begin to lack neighbours.
            limits = np.column_stack(
                [np.quantile(trends[known][:, j], ends) for j, ends in enumerate(TREND_RANGES)]
            )
            limits = limits.clip(-3, 3)
            censored, groups = rows.data.censored.numpy()[known], rows.groups[known[0]]
            errors = Errors(error[known], censored, groups, variances[known], trends[known].clip(*limits))
            student = StudentScale.fit(
                errors, np.array([*weights, 1.0, 0.5, 0.1 * np.median(claimed[known])])
            )
            z, squared = student.scores(errors, rng), student.squared(errors)
            drawn = rows.representative[known[0]]
            if not drawn.any():
                raise CaveatError("Error bars need representative rows that the members left out; got none.")
            z, squared, groups = z[drawn], squared[drawn], groups[drawn]
            known = known[0] & rows.representative, target
            gain = _ensemble_gain(z, surplus.numpy()[known] / squared)
            factor = gain * matching_factor(z, groups, student.dof) ** 2
            floor = max(resolution[target] ** 2 / 12, MIN_SCALE**2)
            checked.scale[known] = np.sqrt(
                np.maximum(squared * _crossed_factors(z, groups, student.dof) ** 2, floor)
            )
            fitted.append(
                {
                    "coefficients": factor * student.coefficients,
                    "slopes": student.slopes,
                    "trend_limits": limits,
                    "floor": floor,
                    "dof": student.dof,
                    "noise_factor": factor * np.median(squared / claimed[known]),
                    "groups": len(np.unique(groups)),
                }
            )
        return cls(**{name: np.array([each[name] for each in fitted]) for name in cls.model_fields}), checked


def _trends(blended: Blended, sparsity: Tensor) -> Tensor:
    """(rows, targets, 2): errors often grow with the prediction, and where data are thin."""
    return torch.stack([blended.mean, sparsity[:, None].expand_as(blended.mean)], dim=2)


def _crossed_factors(z: np.ndarray, groups: np.ndarray, dof: float) -> np.ndarray:
    """Each row's matching factor, from the rows of other groups."""
    fold, factors = np.unique(groups, return_inverse=True)[1] % CHECK_FOLDS, np.ones(len(z))
    for part in range(fold.max() + 1 if fold.any() else 0):
        factors[fold == part] = matching_factor(z[fold != part], groups[fold != part], dof)
    return factors


def _variances(blended: Blended) -> Tensor:
    """(rows, targets, parts): each kind's noise, the doubt within kinds and between them, and a constant."""
    others = torch.stack([blended.doubt, blended.disagreement, torch.ones_like(blended.mean)], dim=2)
    return torch.cat([blended.noises, others], dim=2)


def _ensemble_gain(z: np.ndarray, surplus: np.ndarray) -> float:
    """The whole ensemble's squared error over that of the two members that left a row out."""
    return float(np.clip(1 - surplus.mean() / (np.mean(z**2) + 1e-300), 0.6, 1))
