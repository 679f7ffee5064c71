"""The default method: trains each kind of member that can pay at the table's size, and blends them."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo
from torch import Tensor

from caveat.errors import CaveatError
from caveat.methods.blend import Blended, blend, choose_weights
from caveat.methods.gradient import GradientLearner, GradientSettings
from caveat.methods.kriging import FEW_ROWS, ProcessLearner, bundle_targets
from caveat.methods.learner import Cut, Learner, Prediction, Task
from caveat.methods.second_order import SmallLearner
from caveat.networks import Network
from caveat.progress import Advance, part
from caveat.records import Array, Record, fetch, set_aside
from caveat.training.losses import residual

SMALL_TABLE_ROWS = 3000
LIMITS = {"gp": (8000, 300), "small": (20_000, 150)}
"""The rows and inputs above which a kind is refused even when asked for."""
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


class Ensemble(Record):
    networks: list[Annotated[Network, PlainValidator(_restore), PlainSerializer(_describe)]]
    labels: list[str]
    weights: Array
    """(kinds, targets)"""

    def predict(self, x: Tensor) -> Blended:
        return blend([Prediction.of(network(x)) for network in self.networks], torch.from_numpy(self.weights))

    def correlation(self, x: Tensor, other: Tensor) -> Tensor:
        """Of the model's errors at paired rows, from how its members and its kinds move together."""
        weights = torch.from_numpy(self.weights)[:, None]

        def covariance(first: Tensor, second: Tensor) -> Tensor:
            within = torch.stack([network.covariance(first, second).double() for network in self.networks])
            means = [
                torch.stack([net(rows).mean.double().mean(0) for net in self.networks])
                for rows in (first, second)
            ]
            offsets = [mean - (weights * mean).sum(dim=0) for mean in means]
            return (weights * (within + offsets[0] * offsets[1])).sum(dim=0)

        size = (covariance(x, x) * covariance(other, other)).clamp(min=1e-300).sqrt()
        return (covariance(x, other) / size).clamp(-1, 1)


@dataclass(frozen=True)
class Training:
    """A fitted ensemble, with what calibration needs to know about it."""

    ensemble: Ensemble
    learners: list[Learner]
    held_out: Blended
    surplus: Tensor
    """The variance by which `held_out`, made by few members, is worse than the whole ensemble."""

    @classmethod
    def run(cls, task: Task, network: str, settings: GradientSettings, advance: Advance) -> Self:
        learners = _choose_learners(task, network, settings)
        total = sum(learner.cost for learner in learners)
        fits = [learner.fit(part(advance, learner.cost / total)) for learner in learners]
        sample = task.data.rows(task.folds.rows)
        errors = torch.stack([residual(fit.held_out.mean, sample.y, sample.censored) for fit in fits])
        sound = (errors.isfinite() | sample.y.isnan()).flatten(1).all(dim=1).numpy()
        if not sound.any():
            raise CaveatError("Training diverged. Lower the learning rate, or leave it at its default.")
        groups = np.unique(task.folds.groups[task.folds.rows], return_inverse=True)[1]
        weights, by_row = choose_weights(errors[sound].numpy(), groups, task.rng(5))
        chosen = weights.any(axis=1)
        learners, fits = ([items[k] for k in np.flatnonzero(sound)[chosen]] for items in (learners, fits))
        row_weights = torch.from_numpy(by_row[chosen])
        surplus = row_weights.square() * torch.stack([fit.surplus * fit.held_out.spread for fit in fits])
        ensemble = Ensemble(
            networks=[fit.network for fit in fits],
            labels=[learner.label for learner in learners],
            weights=weights[chosen],
        )
        return cls(ensemble, learners, blend([fit.held_out for fit in fits], row_weights), surplus.sum(dim=0))

    def rehearse(self, cuts: list[Cut], thorough: bool, advance: Advance) -> Blended:
        """The cuts' test rows, as predicted by the kinds that carry the ensemble."""
        weights = self.ensemble.weights * (self.ensemble.weights >= MIN_REHEARSED_WEIGHT - 1e-9)
        kinds = np.flatnonzero(weights.any(axis=1))
        predictions = [
            self.learners[k].rehearse(cuts, thorough, part(advance, 1 / len(kinds))) for k in kinds
        ]
        return blend(predictions, torch.from_numpy(weights[kinds] / weights.sum(axis=0)))


def _choose_learners(task: Task, network: str, settings: GradientSettings) -> list[Learner]:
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
            flavours = ("smooth", "matern", "additive") if rows <= FEW_ROWS else ("smooth",)
            learners += [ProcessLearner(task, bundle, flavour, settings.steps) for flavour in flavours]
    return learners
