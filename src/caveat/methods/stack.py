"""Trains the kinds of member, and weighs them into one ensemble."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from caveat.errors import CaveatError
from caveat.io.progress import Advance, part
from caveat.methods.blend import blend, choose_weights, hedge_weights
from caveat.methods.ensemble import Ensemble
from caveat.methods.learner import Cut, Learner, Task
from caveat.methods.pooled import Pooled
from caveat.training.losses import residual
from caveat.training.streams import Stream
from caveat.training.threads import in_turn, side_by_side
from caveat.uncertainty.prediction import Prediction

DIVERGED = 100.0
"""A typical error, in units of the target's spread."""
MIN_REHEARSED_WEIGHT = 0.2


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
        # The user's function may work only in the calling thread, as one that reads a database does.
        run_all = side_by_side if task.data.augment is None else in_turn
        fits = run_all([each.fit for each in learners], [each.cost for each in learners], advance)
        sample = task.data.rows(task.folds.rows)
        fitted = [pair for pair in zip(learners, fits, strict=True) if _is_sound(pair[1].held_out, sample.y)]
        if not fitted:
            raise CaveatError("Training diverged. Lower the learning rate, or leave it at its default.")
        errors = np.array(
            [residual(fit.held_out.mean, sample.y, sample.censored).numpy() for _, fit in fitted]
        )
        groups = np.unique(task.folds.groups[task.folds.rows], return_inverse=True)[1]
        weights, by_row = choose_weights(errors, groups, task.rng(Stream.STACKING))
        hedged = weights
        if len(probes) and len(fitted) > 1:
            means = np.array([fit.network.means(probes).double().mean(dim=0).numpy() for _, fit in fitted])
            hedged = hedge_weights(np.nanmean(errors**2, axis=1), means)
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
            curve=next((fit.curve for _, fit in fitted if fit.curve is not None), None),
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


def _is_sound(held_out: Pooled, y: Tensor) -> bool:
    finite = torch.stack(held_out).isfinite().all(dim=0) | y.isnan()
    return bool(finite.all() and (held_out.mean - y).abs().nanmedian() < DIVERGED)
