"""The default method: trains each kind of member that can pay at the table's size, and blends them."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo
from torch import Tensor

from caveat.errors import CaveatError
from caveat.methods.blend import Blended, blend, choose_weights, hedge_weights
from caveat.methods.gradient import GradientLearner, GradientSettings
from caveat.methods.kriging import FEW_ROWS, ProcessLearner, bundle_targets
from caveat.methods.learner import Cut, Learner, Prediction, Task
from caveat.methods.sampling import Sampling
from caveat.methods.second_order import SmallLearner
from caveat.networks import Network
from caveat.progress import Advance, part
from caveat.records import Array, Record, fetch, set_aside
from caveat.training.losses import residual
from caveat.training.threads import in_turn, side_by_side

SMALL_TABLE_ROWS = 3000
LIMITS = {"gp": (8000, 300), "small": (20_000, 150)}
"""The rows and inputs above which a kind is refused even when asked for."""
DIVERGED = 100.0
"""A typical error, in units of the target's spread."""
MIN_REHEARSED_WEIGHT = 0.2


def _restore(value: Any, info: ValidationInfo) -> Network:
    if isinstance(value, Network):
        return value
    if value["kind"] not in Network.registry:
        raise ValueError(f"a network must be one of {', '.join(Network.registry)}; got {value['kind']!r}")
    state = {name: torch.from_numpy(fetch(key, info)) for name, key in value["state"].items()}
    return Network.registry[value["kind"]](state)


def _describe(network: Network, info: SerializationInfo) -> dict[str, Any]:
    state = {name: set_aside(tensor.cpu().numpy(), info) for name, tensor in network.state_dict().items()}
    return {"kind": network.kind, "state": state}


StoredNetwork = Annotated[Network, PlainValidator(_restore), PlainSerializer(_describe)]


class Ensemble(Record):
    networks: list[StoredNetwork]
    labels: list[str]
    weights: Array
    """(kinds, targets)"""
    hedged_weights: Array
    """The weights between the levels of a grid."""
    curve: Array | None = None
    sampling: Sampling | None = None
    """For a published method, which has one network."""

    def predict(self, x: Tensor, between: Tensor | None = None) -> tuple[Blended, Tensor]:
        """`between` runs from 0 on the data's levels to 1 well between them, for each row.

        Also gives the variance between the kinds that are hedged there, which calibration never saw.
        """
        predictions = [self._predict(network, x) for network in self.networks]
        blended = blend(predictions, torch.from_numpy(self.weights))
        if between is None:
            return blended, torch.zeros_like(blended.mean)
        hedged, share = blend(predictions, torch.from_numpy(self.hedged_weights)), between[:, None]
        mean = blended.mean.lerp(hedged.mean, share)
        # The hedge favours kinds that agree, so their disagreement alone understates its error.
        unsettled = 2 * share**2 * hedged.disagreement + (mean - blended.mean) ** 2 / 2
        return blended._replace(mean=mean), unsettled

    def mean(self, x: Tensor, between: Tensor | None = None) -> Tensor:
        """That of `predict`, without the variances."""
        means = self._means(x)
        usual, hedged = (
            (torch.from_numpy(weights)[:, None] * means).sum(dim=0)
            for weights in (self.weights, self.hedged_weights)
        )
        return usual if between is None else usual.lerp(hedged, between[:, None])

    def members(self, x: Tensor) -> Tensor:
        """The mean of every member of every kind: (members, rows, targets)."""
        return torch.cat([self._members(network, x).double() for network in self.networks])

    def correlation(self, x: Tensor, other: Tensor) -> Tensor:
        """Of the model's errors at paired rows, from how its members and its kinds move together."""
        weights, rows = torch.from_numpy(self.weights)[:, None], (x, other)
        means = [self._means(side) for side in rows]
        offsets = [mean - (weights * mean).sum(dim=0) for mean in means]

        def covariance(i: int, j: int) -> Tensor:
            within = torch.stack([self._covariance(net, rows[i], rows[j]).double() for net in self.networks])
            return (weights * (within + offsets[i] * offsets[j])).sum(dim=0)

        size = (covariance(0, 0) * covariance(1, 1)).clamp(min=1e-300).sqrt()
        return (covariance(0, 1) / size).clamp(-1, 1)

    def _predict(self, network: Any, x: Tensor) -> Prediction:
        return Prediction.of(network(x)) if self.sampling is None else self.sampling.predict(network, x)

    def _means(self, x: Tensor) -> Tensor:
        """(kinds, rows, targets)"""
        if self.sampling is not None:
            return self._predict(self.networks[0], x).mean[None]
        return torch.stack([network.means(x).double().mean(dim=0) for network in self.networks])

    def _members(self, network: Any, x: Tensor) -> Tensor:
        return network.means(x) if self.sampling is None else self.sampling.members(network, x).mean

    def _covariance(self, network: Any, x: Tensor, other: Tensor) -> Tensor:
        if self.sampling is None:
            return network.covariance(x, other)
        return self.sampling.covariance(network, x, other)


@dataclass(frozen=True)
class Training:
    """A fitted ensemble, with what calibration needs to know about it."""

    ensemble: Ensemble
    learners: list[Learner]
    held_out: Blended
    surplus: Tensor
    """The variance by which `held_out`, made by few members, is worse than the whole ensemble."""

    @classmethod
    def run(cls, task: Task, learners: list[Learner], probes: Tensor, advance: Advance) -> Self:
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
        weights, by_row = choose_weights(errors, groups, task.rng(5))
        hedged = weights
        if len(probes) and len(fitted) > 1:
            means = np.array([fit.network.means(probes).double().mean(dim=0).numpy() for _, fit in fitted])
            hedged = hedge_weights(np.nanmean(errors**2, axis=1), means)
        chosen = np.flatnonzero((weights + hedged).any(axis=1))
        learners, fits = [fitted[kind][0] for kind in chosen], [fitted[kind][1] for kind in chosen]
        row_weights = torch.from_numpy(by_row[chosen])
        surplus = row_weights.square() * torch.stack([fit.surplus * fit.held_out.spread for fit in fits])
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
        return cls(ensemble, learners, held_out, surplus.sum(dim=0))

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Blended:
        """The cuts' test rows, as predicted by the kinds that carry the ensemble."""
        weights = self.ensemble.weights * (self.ensemble.weights >= MIN_REHEARSED_WEIGHT - 1e-9)
        kinds = np.flatnonzero(weights.any(axis=1))
        predictions = [
            self.learners[k].rehearse(cuts, thorough, part(advance, 1 / len(kinds))) for k in kinds
        ]
        return blend(predictions, torch.from_numpy(weights[kinds] / weights.sum(axis=0)))


def _is_sound(held_out: Prediction, y: Tensor) -> bool:
    finite = torch.stack(held_out).isfinite().all(dim=0) | y.isnan()
    return bool(finite.all() and (held_out.mean - y).abs().nanmedian() < DIVERGED)


def choose_learners(task: Task, network: str, settings: GradientSettings, gridded: bool) -> list[Learner]:
    rows, inputs, targets = int(task.distinct.sum()), task.data.x.shape[1], task.data.y.shape[1]
    censored = bool(task.data.censored.any())
    if network in LIMITS:
        if censored:
            raise CaveatError(f"Targets that are lower bounds need network='mlp' or 'auto'; got {network!r}.")
        if rows > LIMITS[network][0] or inputs > LIMITS[network][1]:
            raise CaveatError(
                f"network={network!r} takes {LIMITS[network][0]:,} rows and {LIMITS[network][1]} inputs; "
                f"got {rows:,} and {inputs}."
            )
    small_table = network == "auto" and rows <= SMALL_TABLE_ROWS and not censored
    learners: list[Learner] = []
    if network in ("auto", "mlp"):
        learners.append(GradientLearner(task, settings))
    if network == "small" or (
        small_table and inputs <= 40 and targets <= 8 and rows * targets <= SMALL_TABLE_ROWS
    ):
        learners.append(SmallLearner(task, settings.steps))
    if network == "gp" or (small_table and inputs <= 100):
        bundle = bundle_targets(task.data.y[task.distinct].numpy())
        # Each pattern of failed runs needs a process of its own, and with few rows those are cheap.
        if network == "gp" or (bundle.max() + 1) * rows <= 6 * SMALL_TABLE_ROWS:
            # With many scattered rows the first flavour finds the Matérn kernel itself, if that suits.
            flavours = ["smooth", *["matern"] * (gridded or rows <= FEW_ROWS)]
            # A few levels cannot pin down the additive part between them.
            flavours += ["additive"] * (rows <= FEW_ROWS and not gridded)
            learners += [ProcessLearner(task, bundle, flavour, settings.steps) for flavour in flavours]
    return learners
