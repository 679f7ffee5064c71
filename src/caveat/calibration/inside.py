"""Error bars among the training data, calibrated for each target on rows that members left out."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.calibration.scale import Errors, StudentScale, matching_factor
from caveat.methods.blend import Blended
from caveat.methods.ensemble import Training
from caveat.records import Array, Record
from caveat.training.data import TrainingSet

CHECK_FOLDS = 8
MIN_SCALE = 1e-9
"""In units of a target's spread: the round-off of the members themselves."""


class Checked(NamedTuple):
    """The held-out rows, (rows, targets), in standardised units."""

    mean: np.ndarray
    scale: np.ndarray
    """Matched on other rows, so that the coverage it gives is a measurement."""


class Calibration(Record):
    """Each array has a leading axis of targets."""

    coefficients: Array
    """Of the variances that `_variances` lists."""
    slope: Array
    trend_limits: Array
    floor: Array
    """The least squared scale. A discrete target gets the width of its steps, so that it gains nothing by spikes."""
    dof: Array
    noise_factor: Array
    groups: Array
    """How many groups the calibration rests on."""

    def squared_scale(self, blended: Blended) -> Tensor:
        low, high = torch.from_numpy(self.trend_limits).T
        trend = torch.exp(torch.from_numpy(self.slope) * blended.mean.clamp(low, high))
        summed = (_variances(blended) * torch.from_numpy(self.coefficients)).sum(dim=2)
        return (summed * trend).clamp(min=torch.from_numpy(self.floor))

    def squared_noise(self, blended: Blended) -> Tensor:
        """The part of the squared scale that more data would not remove."""
        return torch.minimum(blended.noise * torch.from_numpy(self.noise_factor), self.squared_scale(blended))

    def raw(self, weights: np.ndarray) -> Self:
        """The members' own variances, as a Gaussian, in place of the calibrated ones."""
        ones = np.ones_like(self.dof)
        coefficients = np.column_stack([*weights, ones, ones, 0 * ones])
        plain = {
            "slope": 0 * ones,
            "dof": 1e7 * ones,
            "noise_factor": ones,
            "groups": np.full(len(ones), 2**52),
        }
        return self.model_copy(update={"coefficients": coefficients, **plain})

    @classmethod
    def fit(
        cls,
        training: Training,
        sample: TrainingSet,
        groups: np.ndarray,
        leverage: np.ndarray,
        resolution: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[Self, Checked]:
        """`leverage` is each row's pull on the baseline, which was fitted with the row in."""
        held_out = training.held_out
        variances, y = _variances(held_out).numpy(), sample.y.double().numpy()
        error = (y - held_out.mean.numpy()) / (1 - leverage[:, None])
        checked = Checked(y - error, np.full(y.shape, np.nan))
        fold = rng.permutation(groups.max() + 1)[groups] % CHECK_FOLDS
        fitted = []
        for target, weights in enumerate(training.ensemble.weights.T):
            known = ~np.isnan(y[:, target])
            mean = held_out.mean[known, target].numpy()
            limits = np.quantile(mean, [0.01, 0.99]).clip(-3, 3)
            rows = Errors(
                error[known, target],
                sample.censored[known, target].numpy(),
                groups[known],
                variances[known, target],
                mean.clip(*limits),
            )
            own = (held_out.noise + held_out.doubt)[known, target].numpy() + MIN_SCALE**2
            student = StudentScale.fit(rows, np.array([*weights, 1.0, 0.5, 0.1 * np.median(own)]))
            z, squared = student.scores(rows, rng), student.squared(rows)
            shrink = _ensemble_gain(z, training.surplus[known, target].numpy() / squared)
            factor = shrink * matching_factor(z, rows.groups, student.dof) ** 2
            floor = max(resolution[target] ** 2 / 12, MIN_SCALE**2)
            for part in np.unique(fold[known]):
                others = fold[known] != part
                elsewhere = (
                    matching_factor(z[others], rows.groups[others], student.dof) if others.any() else 1.0
                )
                checked.scale[known & (fold == part), target] = np.sqrt(
                    np.maximum(squared[~others] * elsewhere**2, floor)
                )
            noise_factor = factor * np.median(squared / own)
            count = len(np.unique(rows.groups))
            fitted.append(
                (
                    factor * student.coefficients,
                    student.slope,
                    limits,
                    floor,
                    student.dof,
                    noise_factor,
                    count,
                )
            )
        return cls(
            **dict(zip(cls.model_fields, map(np.array, zip(*fitted, strict=True)), strict=True))
        ), checked


def _variances(blended: Blended) -> Tensor:
    """(rows, targets, parts): each kind's noise, the doubt within kinds and between them, and a constant."""
    others = torch.stack([blended.doubt, blended.disagreement, torch.ones_like(blended.mean)], dim=2)
    return torch.cat([blended.noises, others], dim=2)


def _ensemble_gain(z: np.ndarray, surplus: np.ndarray) -> float:
    """The whole ensemble's squared error over that of the two members that left a row out."""
    return float(np.clip(1 - surplus.mean() / (np.mean(z**2) + 1e-300), 0.6, 1))
