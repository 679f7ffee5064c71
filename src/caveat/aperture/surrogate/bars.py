"""Error bars of one quantity, calibrated at each turn bin on configurations that members left out."""

from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import special

from caveat.aperture.surrogate.survival import Moments
from caveat.io import Array, Record
from caveat.uncertainty import Calibration, HeldOut, Prediction

UNIT = 1 / 6
"""Of the network's radius. Calibration expects targets of about unit spread, about zero."""
MAX_ROWS = 6000
"""For each length of run."""


class Truth(NamedTuple):
    """(rows, turns), in the network's radius."""

    da: np.ndarray
    censored: np.ndarray
    groups: np.ndarray


class Bars(Record):
    calibration: Calibration
    any_seed: Array
    """What not knowing the seed adds to the squared scale."""
    mae: Array
    """Held out, like `coverage`, which is of the 90 % interval."""
    coverage: Array

    @classmethod
    def fit(
        cls,
        held_out: Moments,
        any_seed: Moments,
        truth: Truth,
        finite_ensemble: float,
        seed_factor: float,
        step: float,
        rng: np.random.Generator,
    ) -> Self:
        """`finite_ensemble` is the share of the spread by which the held-out members are worse than all.

        `seed_factor` multiplies what not knowing the seed costs among the tracked ones.
        """
        lengths, order = np.isfinite(truth.da).sum(axis=1), rng.permutation(len(truth.da))
        rows = np.concatenate([order[lengths[order] == each][:MAX_ROWS] for each in np.unique(lengths)])
        predicted = _as_prediction(Moments(*(each[rows] for each in held_out)))
        error = (truth.da[rows] - 0.5) / UNIT - predicted.mean.numpy()
        sample = HeldOut(
            error,
            truth.censored[rows],
            predicted,
            finite_ensemble * predicted.within.numpy(),
            truth.groups[rows],
        )
        ones = np.ones((1, error.shape[1]))
        calibration, scales = Calibration.fit(sample, ones, ones[0] * step / UNIT, rng)

        exact = np.where(truth.censored, np.nan, truth.da)
        known, unknown = ((each.centre.numpy() - exact) for each in (held_out, any_seed))
        misses = np.where(sample.censored, np.nan, np.abs(error))
        covered = misses <= scales * special.stdtrit(calibration.dof, 0.95)
        # Lower bounds alone can set no upper one.
        groups = np.array([len(np.unique(truth.groups[each])) for each in np.isfinite(exact).T])
        return cls(
            calibration=calibration.model_copy(
                update={"group_count": np.minimum(calibration.group_count, groups)}
            ),
            any_seed=seed_factor * np.nan_to_num(_average(unknown**2 - known**2)).clip(min=0),
            mae=_average(np.abs(known)),
            coverage=_average(np.where(np.isnan(misses), np.nan, covered)),
        )

    def at(self, bins: np.ndarray) -> Calibration:
        return Calibration(
            **{name: getattr(self.calibration, name)[bins] for name in Calibration.model_fields}
        )

    def squared_scale(self, moments: Moments, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And the part of it that is noise. `bins` says whose calibration each turn count takes."""
        predicted = _as_prediction(moments.by_row())
        squared = self.at(bins).squared_scale(predicted, torch.zeros(len(predicted.mean))) * UNIT**2
        noise = squared * predicted.noise / (predicted.noise + predicted.within + 1e-300)
        return squared.reshape_as(moments.centre).numpy(), noise.reshape_as(moments.centre).numpy()


def _average(values: np.ndarray) -> np.ndarray:
    """Over the rows that are not NaN, with no warning if there are none."""
    return torch.from_numpy(values).nanmean(dim=0).numpy()


def _as_prediction(moments: Moments) -> Prediction:
    centre, noise, spread = (each.double() for each in moments)
    return Prediction(
        (centre - 0.5) / UNIT, noise[..., None] / UNIT**2, noise / UNIT**2, spread / UNIT**2, 0 * spread
    )
