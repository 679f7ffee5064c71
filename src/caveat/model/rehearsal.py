"""Rehearses extrapolation: members are trained without an edge or a middle of the data, then asked for it."""

import math

import numpy as np
from torch import Tensor

from caveat._util.position import ABOVE, BELOW, HOLE
from caveat._util.rows import first_rows
from caveat.domain.region import Region
from caveat.domain.survey import Survey
from caveat.io.progress import Advance
from caveat.methods.learner import Cut, Task
from caveat.methods.stack import Stack
from caveat.model.verdicts import NOT_REHEARSED, Rehearsed
from caveat.training.losses import residual
from caveat.training.streams import Stream
from caveat.uncertainty.calibration import Calibration
from caveat.uncertainty.configurations import NewConfigurations
from caveat.uncertainty.widening import Scene

REHEARSED_INPUTS = 3
MAX_TRAINING_ROWS = 20_000
MAX_TEST_ROWS = 400
CONTROL_SHARE = 0.1
MIN_KEPT_ROWS = 5
MIN_OUTSIDE_SHARE = 0.2
"""A cut that leaves nearly all of its rows among the data rehearses nothing."""
MIN_REHEARSED_CONFIGURATIONS = 8


def rehearse_cuts(
    task: Task,
    stack: Stack,
    survey: Survey,
    region: Region,
    anchor_rows: np.ndarray,
    advance: Advance,
) -> list[Scene]:
    rng, data, groups = task.rng(Stream.CUTS), task.data, task.folds.groups
    rows = rng.permutation(len(data.y))[:MAX_TRAINING_ROWS]
    known = ~data.y[rows].isnan().numpy()
    plans = []
    for (column, side), removed in _removals(survey, region, rows).items():
        control_groups = rng.permutation(groups.max() + 1) < CONTROL_SHARE * groups.max()
        control = control_groups[groups[rows]] & ~removed[rows]
        kept = ~removed[rows] & ~control
        if removed[rows].any() and known[kept].sum(axis=0).max() >= MIN_KEPT_ROWS:
            controls, asked = rows[control][: MAX_TEST_ROWS // 2], rows[removed[rows]][:MAX_TEST_ROWS]
            cut = Cut(rows[kept], np.concatenate([controls, asked]))
            position = survey.without(removed, region, anchor_rows).locate(survey.points[cut.test])
            if position.distance[len(controls) :].count_nonzero() >= max(2, MIN_OUTSIDE_SHARE * len(asked)):
                plans.append((cut, column, side, len(controls), position))
    if not plans:
        return []
    predicted = stack.rehearse([plan[0] for plan in plans], False, advance)
    scenes, start = [], 0
    for cut, column, side, controls, position in plans:
        own = predicted.rows(np.arange(start, start := start + len(cut.test)))
        error = residual(own.mean, data.y[cut.test], data.censored[cut.test])
        error[:, (~data.y[cut.train].isnan()).sum(dim=0) < MIN_KEPT_ROWS] = np.nan
        variance = own.noise + own.within + own.between
        scenes.append(Scene(column, side, controls, position, variance, error))
    return scenes


def rehearsed_limits(scenes: list[Scene], span: np.ndarray) -> Rehearsed:
    if not scenes:
        return NOT_REHEARSED
    gaps = [
        each.position.gaps.size[each.controls :, each.input].numpy() / span[each.input] for each in scenes
    ]
    distance = _rehearsed_limit([scene.distances for scene in scenes])
    return Rehearsed(distance=distance, gap=_rehearsed_limit(gaps), beyond="further than the fit rehearsed")


def rehearse_configurations(
    task: Task, stack: Stack, survey: Survey, calibration: Calibration, sparsity: Tensor, advance: Advance
) -> NewConfigurations:
    """`sparsity` is that of the held-out rows, each seen without its configuration."""
    rng, ids, sample = task.rng(Stream.CLUSTERS), survey.groups, task.folds.rows
    count = ids.max() + 1
    quarter = rng.permutation(count)[ids] % 4
    # Few configurations need more of the quarters rehearsed. A large table's sample may miss one.
    quarters = np.unique(quarter[sample])[: math.ceil(4 * MIN_REHEARSED_CONFIGURATIONS / count)]
    positions = {part: np.flatnonzero(quarter[sample] == part) for part in quarters}
    cuts = [Cut(np.flatnonzero(quarter != part), sample[positions[part]]) for part in quarters]
    asked = np.concatenate(list(positions.values()))
    rows, predicted = task.data.rows(sample[asked]), stack.rehearse(cuts, True, advance)
    # Members are less sure of a new configuration by themselves, and that need not be added again.
    as_new = stack.held_out.rows(asked)._replace(within=predicted.within, between=predicted.between)
    return NewConfigurations.fit(
        np.flatnonzero(np.isin(survey.owners, survey.configuration)).tolist(),
        survey.points[rng.permutation(first_rows(ids))],
        residual(predicted.mean, rows.y, rows.censored).numpy(),
        calibration.squared_scale(as_new, sparsity[asked]).numpy(),
        ids[sample[asked]],
        calibration.dof,
    )


def _rehearsed_limit(by_scene: list[np.ndarray]) -> float:
    """Not the very furthest: one stray row, or one skewed input, must not vouch for every direction."""
    return 1.001 * float(np.quantile([np.quantile(values, 0.98) for values in by_scene], 0.8))


def _removals(survey: Survey, region: Region, rows: np.ndarray) -> dict[tuple[int, int], np.ndarray]:
    """The rows that each scene removes, by its input and side. `rows` is the sample that takes part."""
    importance = region.weights[: len(region.support.ends)]
    removals: dict[tuple[int, int], np.ndarray] = {}
    for column in np.argsort(-importance, kind="stable")[:REHEARSED_INPUTS].tolist():
        values = survey.points[:, column].numpy()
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
