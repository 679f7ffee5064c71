"""Which rows each network of a published method is trained on. Groups go whole."""

from dataclasses import replace

import numpy as np

from caveat.errors import CaveatError
from caveat.methods.learner import Task
from caveat.methods.recipe import RESAMPLED, Recipe
from caveat.training.streams import Stream

MEMBERS = {"ensemble": 8, "bagging": 16, "bootstrap": 24, "mixed": 16, "epochs": 32}
FRACTIONS = {"bagging": 0.5, "mixed": 0.5}
USUAL_FRACTION = 0.8
WANTED_GROUPS = 19
"""For calibration: enough for a 95 % interval. A small table gives up to half of its groups for that."""


def draw_counts(task: Task, recipe: Recipe) -> np.ndarray:
    """(networks, rows): how often each network has each row."""
    folds, rng = task.folds, task.rng(Stream.RESAMPLING)
    groups, members = len(folds.withheld), recipe.members or MEMBERS.get(recipe.method, 1)
    fraction = recipe.fraction or (
        1.0 if recipe.replacement else FRACTIONS.get(recipe.method, USUAL_FRACTION)
    )
    if recipe.trained:
        return np.zeros((1, len(folds.groups)), np.uint8)
    if recipe.method == "ensemble":
        return (~folds.left_out(members // 2, repeats=2)).astype(np.uint8)
    size = int(np.clip(round(fraction * groups), 1, groups - (not recipe.replacement)))
    if recipe.method in RESAMPLED:
        draws = (rng.choice(groups, size, replace=recipe.replacement) for _ in range(members))
        counts = np.array([np.bincount(draw, minlength=groups).astype(np.uint8) for draw in draws])
        return counts[:, folds.groups]
    spare = groups - size
    if recipe.calibrate and recipe.fraction is None:
        spare = max(spare, min(WANTED_GROUPS, groups // 2))
    counts = np.ones((1, groups), np.uint8)
    # Only these groups have rows to be scored on, so a large table gives up no more.
    counts[0, rng.permutation(np.unique(folds.groups[folds.rows]))[:spare]] = 0
    return counts[:, folds.groups]


def with_held_out_rows(task: Task, counts: np.ndarray, targets: list[str]) -> Task:
    """Keeps, of the rows to calibrate on, those that enough networks lack to give a spread."""
    rows = task.folds.rows
    rows = rows[(counts[:, rows] == 0).sum(axis=0) >= min(len(counts), 2)]
    exact = ~(task.data.y.isnan() | task.data.censored).numpy()
    for name, found in zip(targets, exact[rows].any(axis=0), strict=True):
        if not found:
            raise CaveatError(
                f"Error bars need rows that the members left out; got none for {name!r}. Use more members, "
                "a smaller fraction, or the default method."
            )
    return replace(task, folds=replace(task.folds, rows=rows))
