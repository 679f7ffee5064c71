"""Error bars among the training data, calibrated for each target on rows that members left out."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.errors import CaveatError
from caveat.io.records import Array, Record
from caveat.uncertainty.prediction import Prediction
from caveat.uncertainty.scale import StudentScale, TargetErrors, matching_factor

CHECK_FOLDS = 8
TREND_RANGES = ((0.01, 0.99), (0.5, 0.99))
MIN_SCALE = 1e-9
"""In units of a target's spread: the round-off of the members themselves."""


class HeldOut(NamedTuple):
    """Rows that were predicted by members that never saw their group. Arrays are (rows, targets)."""

    error: np.ndarray
    """The truth less the prediction; NaN where there is no truth."""
    censored: np.ndarray
    prediction: Prediction
    finite_ensemble: np.ndarray
    """The variance by which those few members are worse than all."""
    groups: np.ndarray
    """(rows,), like `sparsity`."""
    sparsity: np.ndarray | float = 0.0
    representative: np.ndarray | None = None
    """(rows, samples). All rows shape the bars, but only these set their width: the others were chosen,
    not drawn. The bars hold for every sample, and the first is the one that is reported."""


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
    group_count: Array
    """How many groups the calibration rests on."""

    def squared_scale(self, predicted: Prediction, sparsity: Tensor) -> Tensor:
        trends = _trends(predicted, sparsity).clamp(*torch.from_numpy(self.trend_limits).unbind(dim=1))
        summed = (_variances(predicted) * torch.from_numpy(self.coefficients)).sum(dim=2)
        growth = (trends * torch.from_numpy(self.slopes)).sum(dim=2).exp()
        return (summed * growth).clamp(min=torch.from_numpy(self.floor))

    def noise(self, predicted: Prediction, squared_scale: Tensor) -> Tensor:
        """The part of a squared scale that more simulations would not remove."""
        noise = predicted.noise * torch.from_numpy(self.noise_factor)
        return noise.minimum(squared_scale * predicted.noise / (predicted.noise + predicted.within + 1e-300))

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
            "group_count": np.full(len(ones), 2**52),
        }
        return self.model_copy(update=plain)

    @classmethod
    def fit(
        cls, held_out: HeldOut, blend: np.ndarray, resolution: np.ndarray, rng: np.random.Generator
    ) -> tuple[Self, np.ndarray]:
        """`blend` weighs the kinds, (kinds, targets).

        Also gives the held-out rows' scales, matched on other rows so that their coverage is a measurement.
        """
        error, predicted = held_out.error, held_out.prediction
        sparsity = torch.tensor(np.broadcast_to(held_out.sparsity, len(error)))
        variances, trends = _variances(predicted).numpy(), _trends(predicted, sparsity).numpy()
        claimed = (predicted.noise + predicted.within).numpy() + MIN_SCALE**2
        samples = (
            np.ones((len(error), 1), bool) if held_out.representative is None else held_out.representative
        )
        scales, fitted = np.full(error.shape, np.nan), []
        for target, weights in enumerate(blend.T):
            known = ~np.isnan(error[:, target]), target
            # Sparsity counts only from the median up, where rows begin to lack neighbours.
            limits = np.column_stack(
                [np.quantile(trends[known][:, j], ends) for j, ends in enumerate(TREND_RANGES)]
            )
            limits, groups = limits.clip(-3, 3), held_out.groups[known[0]]
            errors = TargetErrors(
                error[known], held_out.censored[known], groups, variances[known], trends[known].clip(*limits)
            )
            student = StudentScale.fit(
                errors, np.array([*weights, 1.0, 0.5, 0.1 * np.median(claimed[known])])
            )
            z, squared = student.scores(errors, rng), student.squared(errors)
            drawn, *others = samples[known[0]].T
            if not drawn.any():
                raise CaveatError("Error bars need representative rows that the members left out; got none.")
            finite_ensemble = held_out.finite_ensemble[known] / squared
            factor = max(
                _ensemble_gain(z[rows], finite_ensemble[rows])
                * matching_factor(z[rows], groups[rows], student.dof) ** 2
                for rows in (drawn, *others)
                if rows.any()
            )
            floor = max(resolution[target] ** 2 / 12, MIN_SCALE**2)
            crossed = squared[drawn] * _crossed_factors(z[drawn], groups[drawn], student.dof) ** 2
            scales[known[0] & samples[:, 0], target] = np.sqrt(np.maximum(crossed, floor))
            fitted.append(
                {
                    "coefficients": factor * student.coefficients,
                    "slopes": student.slopes,
                    "trend_limits": limits,
                    "floor": floor,
                    "dof": student.dof,
                    "noise_factor": factor * np.median((squared / claimed[known])[drawn]),
                    "group_count": len(np.unique(groups[drawn])),
                }
            )
        return cls(**{name: np.array([each[name] for each in fitted]) for name in cls.model_fields}), scales


def _trends(predicted: Prediction, sparsity: Tensor) -> Tensor:
    """(rows, targets, 2): errors often grow with the prediction, and where data are thin."""
    return torch.stack([predicted.mean, sparsity[:, None].expand_as(predicted.mean)], dim=2)


def _crossed_factors(z: np.ndarray, groups: np.ndarray, dof: float) -> np.ndarray:
    """Each row's matching factor, from the rows of other groups."""
    fold, factors = np.unique(groups, return_inverse=True)[1] % CHECK_FOLDS, np.ones(len(z))
    for part in range(fold.max() + 1 if fold.any() else 0):
        factors[fold == part] = matching_factor(z[fold != part], groups[fold != part], dof)
    return factors


def _variances(predicted: Prediction) -> Tensor:
    """(rows, targets, parts): each kind's noise, the within- and between-model variances, a constant."""
    others = torch.stack([predicted.within, predicted.between, torch.ones_like(predicted.mean)], dim=2)
    return torch.cat([predicted.noises, others], dim=2)


def _ensemble_gain(z: np.ndarray, finite_ensemble: np.ndarray) -> float:
    """The whole ensemble's squared error over that of the two members that left a row out."""
    return float(np.clip(1 - finite_ensemble.mean() / (np.mean(z**2) + 1e-300), 0.6, 1))
