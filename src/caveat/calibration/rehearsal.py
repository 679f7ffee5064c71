"""Rehearses extrapolation: members are trained without an edge or a middle of the data, then asked for it."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from caveat.calibration.domain import Domain, Position
from caveat.calibration.support import ABOVE, BELOW, HOLE
from caveat.calibration.territory import Territory
from caveat.methods.ensemble import Training
from caveat.methods.learner import Cut, Task
from caveat.progress import Advance
from caveat.training.losses import residual

REHEARSED_INPUTS = 3
MAX_TRAINING_ROWS = 20_000
MAX_TEST_ROWS = 400
CONTROL_SHARE = 0.1
MIN_KEPT_ROWS = 5
MIN_OUTSIDE_SHARE = 0.2
"""A cut that leaves nearly all of its rows among the data rehearses nothing."""


@dataclass(frozen=True)
class Scene:
    """One cut's outcome. Its first `controls` rows were held out at random, to show the usual error."""

    input: int
    side: int
    controls: int
    position: Position
    variance: Tensor
    """What the members themselves claimed."""
    error: Tensor


def rehearse(
    task: Task,
    training: Training,
    territory: Territory,
    domain: Domain,
    anchor_rows: np.ndarray,
    advance: Advance,
) -> list[Scene]:
    rng, data, groups = task.rng(6), task.data, task.folds.groups
    rows = rng.permutation(len(data.y))[:MAX_TRAINING_ROWS]
    known = ~data.y[rows].isnan().numpy()
    plans = []
    for (column, side), removed in _removals(territory, domain, rows).items():
        control_groups = rng.permutation(groups.max() + 1) < CONTROL_SHARE * groups.max()
        control = control_groups[groups[rows]] & ~removed[rows]
        kept = ~removed[rows] & ~control
        if removed[rows].any() and known[kept].sum(axis=0).max() >= MIN_KEPT_ROWS:
            controls, asked = rows[control][: MAX_TEST_ROWS // 2], rows[removed[rows]][:MAX_TEST_ROWS]
            cut = Cut(rows[kept], np.concatenate([controls, asked]))
            position = territory.without(removed, domain, anchor_rows).locate(territory.points[cut.test])
            if position.distance[len(controls) :].count_nonzero() >= max(2, MIN_OUTSIDE_SHARE * len(asked)):
                plans.append((cut, column, side, len(controls), position))
    if not plans:
        return []
    predicted = training.rehearse([plan[0] for plan in plans], False, advance)
    scenes, start = [], 0
    for cut, column, side, controls, position in plans:
        own = predicted.rows(np.arange(start, start := start + len(cut.test)))
        error = residual(own.mean, data.y[cut.test], data.censored[cut.test])
        error[:, (~data.y[cut.train].isnan()).sum(dim=0) < MIN_KEPT_ROWS] = np.nan
        variance = own.noise + own.doubt + own.disagreement
        scenes.append(Scene(column, side, controls, position, variance, error))
    return scenes


def _removals(territory: Territory, domain: Domain, rows: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """The rows that each scene removes, by its input and side. `rows` is the sample that takes part."""
    importance = domain.weights[: len(domain.support.ends)]
    removals: dict[tuple[int, int], np.ndarray] = {}
    for column in np.argsort(-importance, kind="stable")[:REHEARSED_INPUTS].tolist():
        values = territory.points[:, column].numpy()
        removals |= {(column, side): removed for side, removed in _slices(values, values[rows]).items()}
    return removals


def _slices(values: np.ndarray, sample: np.ndarray) -> dict[int, np.ndarray]:
    """The outer quarters and the middle third. Equal values go together, so a grid loses whole levels."""
    levels, counts = np.unique(sample, return_counts=True)
    if len(levels) < 2:
        return {}
    below = np.cumsum(counts)[:-1] / len(sample)

    def boundary(share: float) -> int:
        return int(np.abs(below - share).argmin())

    removals = {BELOW: values <= levels[boundary(1 / 4)], ABOVE: values > levels[boundary(3 / 4)]}
    if len(levels) > 2:
        first = min(boundary(1 / 3), len(levels) - 3)
        removals[HOLE] = (values > levels[first]) & (values <= levels[max(boundary(2 / 3), first + 1)])
    return removals
