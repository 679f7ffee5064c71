"""Trains the kinds of member, and weighs them into one ensemble."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.errors import CaveatError
from caveat.io.progress import Advance, part
from caveat.methods.blend import blend, choose_weights, hedge_weights, needed_kinds
from caveat.methods.ensemble import Ensemble
from caveat.methods.learner import Cut, Fitted, Learner, Task
from caveat.methods.pooled import Pooled
from caveat.methods.race import Outrun, Race
from caveat.training.losses import residual
from caveat.training.streams import Stream
from caveat.uncertainty.prediction import Prediction

DIVERGED = 100.0
"""A typical error, in units of the target's spread."""
MIN_REHEARSED_WEIGHT = 0.2
PRUNED_ABOVE_ROWS = 3000
"""With so many held-out rows, a small gain is known to be small, and is not worth slower predictions."""


@dataclass(frozen=True)
class Stack:
    """A fitted ensemble, with what calibration needs to know about it."""

    ensemble: Ensemble
    learners: list[Learner]
    held_out: Prediction
    finite_ensemble: Tensor
    """The variance by which `held_out`, made by few members, is worse than the whole ensemble."""

    @classmethod
    def train(cls, task: Task, learners: list[Learner], probes: Tensor, advance: Advance) -> Self:
        """`probes` are encoded points between the levels of the inputs; there are none in scattered data."""
        race, fitted, curve = _run_race(task, learners, probes, advance)
        errors = torch.stack(race.errors).numpy()
        if len(task.folds.rows) > PRUNED_ABOVE_ROWS and not len(probes):
            needed = needed_kinds(errors)
            fitted, errors = [fitted[kind] for kind in needed], errors[needed]
        groups = np.unique(task.folds.groups[task.folds.rows], return_inverse=True)[1]
        weighed = task.data.weighed(torch.from_numpy(errors), task.folds.rows).numpy()
        weights, by_row = choose_weights(weighed, groups, task.rng(Stream.STACKING))
        hedged = weights
        if len(race.between_levels) > 1:
            hedged = hedge_weights(np.nanmean(errors**2, axis=1), torch.stack(race.between_levels).numpy())
        chosen = np.flatnonzero((weights + hedged).any(axis=1))
        learners, fits = [fitted[kind][0] for kind in chosen], [fitted[kind][1] for kind in chosen]
        row_weights = torch.from_numpy(by_row[chosen])
        finite_ensemble = row_weights.square() * torch.stack(
            [fit.finite_ensemble * fit.held_out.between_members for fit in fits]
        )
        ensemble = Ensemble(
            networks=[fit.network for fit in fits],
            labels=[learner.label for learner in learners],
            weights=weights[chosen],
            hedged_weights=hedged[chosen],
            sampling=fits[0].sampling,
            curve=curve,
        )
        # Calibration must weigh the variances that predictions will have, against errors that are honest.
        mean = blend([fit.held_out for fit in fits], row_weights).mean
        held_out = blend([fit.by_all or fit.held_out for fit in fits], row_weights)._replace(mean=mean)
        return cls(ensemble, learners, held_out, finite_ensemble.sum(dim=0))

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Prediction:
        """The cuts' test rows, as predicted by the kinds that carry the ensemble."""
        weights = self.ensemble.weights * (self.ensemble.weights >= MIN_REHEARSED_WEIGHT - 1e-9)
        kinds = np.flatnonzero(weights.any(axis=1))
        predictions = [
            self.learners[k].rehearse(cuts, thorough, part(advance, 1 / len(kinds))) for k in kinds
        ]
        return blend(predictions, torch.from_numpy(weights[kinds] / weights.sum(axis=0)))


@dataclass
class _Share:
    """Of the progress bar. It never advances past its `size`, so a kind that ends early can fill it."""

    advance: Advance
    size: float
    done: float = 0.0

    def __call__(self, share: float) -> None:
        share = min(share, 1 - self.done)
        self.done += share
        self.advance(share * self.size)


def _run_race(
    task: Task, learners: list[Learner], probes: Tensor, advance: Advance
) -> tuple[Race, list[tuple[Learner, Fitted]], np.ndarray | None]:
    """Also gives the kinds that finished, and the training curve of the one that has any."""
    race, fitted, curve, sample = Race(), [], None, task.data.rows(task.folds.rows)
    for learner in learners:
        share = _Share(advance, learner.cost / sum(each.cost for each in learners))
        try:
            fit = learner.fit(share, race)
        except Outrun as stopped:
            curve = curve if stopped.curve is None else stopped.curve
            continue
        finally:
            share(1.0)
        if _is_sound(fit.held_out, sample.y):
            fitted.append((learner, fit))
            curve = curve if fit.curve is None else fit.curve
            race.errors.append(residual(fit.held_out.mean, sample.y, sample.censored))
            if len(probes):
                race.between_levels.append(fit.network.means(probes).double().mean(dim=0))
    if not fitted:
        raise CaveatError("Training diverged. Lower the learning rate, or leave it at its default.")
    return race, fitted, curve


def _is_sound(held_out: Pooled, y: Tensor) -> bool:
    finite = torch.stack(held_out).isfinite().all(dim=0) | y.isnan()
    return bool(finite.all() and (held_out.mean - y).abs().nanmedian() < DIVERGED)
