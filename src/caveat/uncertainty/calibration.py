"""Error bars among the training data, calibrated for each target on rows that members left out."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from caveat.errors import CaveatError
from caveat.io.records import Array, Record
from caveat.uncertainty.conformal import highest_level
from caveat.uncertainty.curves import Ramps, fit_curves
from caveat.uncertainty.prediction import Prediction
from caveat.uncertainty.scale import MATCHED_LEVEL, TargetErrors, information, matching_factor

CHECK_FOLDS = 8
MIN_SCALE = 1e-9
"""In units of a target's spread: the round-off of the members themselves."""
CONSTANT_SHARE = 0.1
"""Of the members' typical variance: what the constant part is expected to be."""
MAX_GAIN = 0.4
"""The share of two members' squared error that the whole ensemble can remove."""


class HeldOut(NamedTuple):
    """Rows that were predicted by members that never saw their group. Arrays are (rows, targets)."""

    error: np.ndarray
    """The truth less the prediction; NaN where there is no truth."""
    censored: np.ndarray
    prediction: Prediction
    finite_ensemble: np.ndarray
    """The variance by which those few members are worse than all."""
    groups: np.ndarray
    """(rows,)"""
    covariates: np.ndarray
    """(rows, any number): what the size of the errors may follow, besides the prediction."""
    representative: np.ndarray | None = None
    """(rows, samples). All rows shape the bars, but only these set their width: the others were chosen,
    not drawn. The bars hold for every sample, and the first is the one that is reported."""


class Calibration(Record):
    """Each array has a leading axis of targets."""

    coefficients: Array
    """Of the variances that `_variances` lists."""
    covariate: Array
    """With `start` and `width`, the `Ramps`, by each of which the log of the squared scale has a `rise`."""
    start: Array
    width: Array
    rise: Array
    floor: Array
    """The least squared scale. It is a discrete target's step, so that spikes on its values gain nothing."""
    dof: Array
    noise_factor: Array
    group_count: Array
    """How many groups the calibration rests on."""

    def squared_scale(self, predicted: Prediction, covariates: Tensor) -> Tensor:
        summed = (_variances(predicted) * torch.from_numpy(self.coefficients)).sum(dim=2)
        if self.rise.size:
            start, width, rise = map(torch.from_numpy, (self.start, self.width, self.rise))
            values = torch.cat([covariates, predicted.mean], dim=1).index_select(1, self._columns(covariates))
            steps = ((values.unflatten(1, rise.shape) - start) / width).clamp(0, 1)
            summed = summed * (steps * rise).sum(dim=2).exp()
        return summed.clamp(min=torch.from_numpy(self.floor))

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
            "rise": 0 * self.rise,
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
        variances = _variances(held_out.prediction).numpy()
        fitted = [
            _fit_target(held_out, variances[:, j], j, weights, rng) for j, weights in enumerate(blend.T)
        ]
        floor, most = np.maximum(resolution**2 / 12, MIN_SCALE**2), max(len(each.rise) for each in fitted)

        def padded(arrays: Iterable[np.ndarray], spare: int = 0) -> np.ndarray:
            return np.array([np.pad(each, (0, most - len(each)), constant_values=spare) for each in arrays])

        calibration = cls(
            coefficients=np.array([each.coefficients for each in fitted]),
            covariate=padded(each.ramps.covariate for each in fitted),
            start=padded(each.ramps.start for each in fitted),
            width=padded((each.ramps.width for each in fitted), spare=1),
            rise=padded(each.rise for each in fitted),
            floor=floor,
            dof=np.array([each.dof for each in fitted]),
            noise_factor=np.array([each.noise_factor for each in fitted]),
            group_count=np.array([each.group_count for each in fitted]),
        )
        return calibration, np.sqrt(np.maximum(np.column_stack([each.checked for each in fitted]), floor))

    def _columns(self, covariates: Tensor) -> Tensor:
        """Of each ramp, among the covariates and then the targets' predictions."""
        own = covariates.shape[1] + np.arange(len(self.covariate))[:, None]
        return torch.from_numpy(np.where(self.covariate == 0, own, self.covariate - 1).ravel())


class _TargetFit(NamedTuple):
    coefficients: np.ndarray
    ramps: Ramps
    rise: np.ndarray
    dof: float
    noise_factor: float
    group_count: int
    checked: np.ndarray
    """The squared scales of the reported rows; NaN for the others."""


def _fit_target(
    held_out: HeldOut, variances: np.ndarray, target: int, weights: np.ndarray, rng: np.random.Generator
) -> _TargetFit:
    rows = np.flatnonzero(~np.isnan(held_out.error[:, target]))
    cells, groups, predicted = (rows, target), held_out.groups[rows], held_out.prediction
    samples = (
        [np.ones(len(rows), bool)] if held_out.representative is None else held_out.representative[rows].T
    )
    if not (reported := samples[0]).any():
        raise CaveatError("Error bars need representative rows that the members left out; got none.")
    claimed = predicted.noise.numpy()[cells] + predicted.within.numpy()[cells] + MIN_SCALE**2
    ramps, errors, student = fit_curves(
        TargetErrors(
            held_out.error[cells], held_out.censored[cells], groups, variances[rows], np.empty((len(rows), 0))
        ),
        np.column_stack([predicted.mean.numpy()[cells], held_out.covariates[rows]]),
        np.array([*weights, 1.0, 1.0, CONSTANT_SHARE * np.median(claimed)]),
    )
    # Each row is scored by a scale that was fitted without its group.
    flattery, variance = student.flattery(errors)
    z, squared = (
        student.scores(errors, rng) * np.exp(flattery / 2),
        student.squared(errors) * np.exp(-flattery),
    )
    # Few rows say little of the scale, so its logarithm is raised by its own variance.
    finite_ensemble, allowance = (
        held_out.finite_ensemble[cells] / squared,
        np.exp(variance.mean()),
    )
    factor = allowance * max(
        _ensemble_gain(z[drawn], finite_ensemble[drawn])
        * matching_factor(z[drawn], groups[drawn], student.dof) ** 2
        for drawn in samples
        if drawn.any()
    )
    checked = np.full(len(held_out.error), np.nan)
    checked[rows[reported]] = (
        allowance * squared[reported] * _crossed_factors(z[reported], groups[reported], student.dof) ** 2
    )
    # It bounds the noise from above, and so is that of the rows with the highest curves.
    curves = errors.steps @ student.rises
    noise_factor = factor * np.median(squared / claimed * np.exp(curves.max() - curves))
    matched = z / matching_factor(z, groups, student.dof) / np.sqrt(allowance)
    flags, rises = _top_up_categories(held_out.covariates[rows], matched, groups, student.dof)
    of_flags = 1 + flags, np.zeros(len(flags)), np.ones(len(flags))
    return _TargetFit(
        factor * student.coefficients,
        Ramps(*map(np.concatenate, zip(ramps.cautious(student.rises, len(rows)), of_flags, strict=True))),
        np.concatenate([student.rises, rises]),
        student.dof,
        noise_factor,
        len(np.unique(groups[reported])),
        checked,
    )


def _top_up_categories(
    covariates: np.ndarray, z: np.ndarray, groups: np.ndarray, dof: float
) -> tuple[np.ndarray, np.ndarray]:
    """The flags among the covariates whose rows are a minority that needs wider bars, and the rise for each.

    The common width is that of the majority. So each minority is also calibrated as a table of its own.
    """
    z, rises = z.copy(), np.zeros(covariates.shape[1])
    for flag in np.flatnonzero(np.isin(covariates, (0, 1)).all(axis=0) & (covariates.mean(axis=0) < 1 / 2)):
        own = covariates[:, flag] == 1
        if highest_level(count := len(np.unique(groups[own]))) >= MATCHED_LEVEL:
            allowance = 1 / (count * information(dof))
            rises[flag] = max(2 * np.log(matching_factor(z[own], groups[own], dof)) + allowance, 0)
            z[own] *= np.exp(-rises[flag] / 2)
    return np.flatnonzero(rises), rises[rises > 0]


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
    return float(1 - min(finite_ensemble.mean() / (np.mean(z**2) + 1e-300), MAX_GAIN))
