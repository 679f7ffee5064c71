"""Weighs the kinds of member against each other, target by target, by their held-out errors."""

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from caveat.methods.pooled import Pooled
from caveat.uncertainty.prediction import Prediction

DRAWS = 12
MIN_WEIGHT = 0.04
LEAST_GAIN = 0.03
"""The share of a blend's squared error that a kind must remove to be worth its cost."""


def blend(predictions: list[Pooled], weights: Tensor) -> Prediction:
    """`weights` is (kinds, targets), or (kinds, rows, targets)."""
    weights = weights[:, None] if weights.ndim == 2 else weights
    means, noises, spreads, variances = map(torch.stack, zip(*predictions, strict=True))
    mean = (weights * means).sum(dim=0)
    return Prediction(
        mean,
        noises.movedim(0, -1),
        (weights * noises).sum(dim=0),
        (weights * (spreads + variances)).sum(dim=0),
        (weights * (means - mean).square()).sum(dim=0),
    )


def choose_weights(
    errors: np.ndarray, groups: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """From `errors`, (kinds, rows, targets), the weights to use and the weights to judge each row by.

    Weights are fitted on random halves of the groups and averaged, which steadies them in a small table.
    A row is judged by the halves that lack it, so the choice cannot flatter its error.
    """
    kinds, _, targets = errors.shape
    if kinds == 1:
        return np.ones((1, targets)), np.ones(errors.shape)
    count = groups.max() + 1
    halves = np.array([rng.permutation(count) < count // 2 for _ in range(DRAWS)])[:, groups]
    halves = np.vstack([halves, ~halves])
    errors = np.nan_to_num(errors)
    drawn = np.array(
        [[_best_weights(errors[:, half, target]) for target in range(targets)] for half in halves]
    )
    weights = drawn.mean(axis=0).T
    by_row = np.einsum("dr,dtk->krt", ~halves, drawn, optimize=True)
    used = weights >= MIN_WEIGHT
    weights, by_row = weights * used, (by_row + 1e-12) * used[:, None]
    return weights / weights.sum(axis=0), by_row / by_row.sum(axis=0)


def needed_kinds(errors: np.ndarray) -> list[int]:
    """Those left when kinds are dropped, one by one, that add little to the blend on every target."""
    errors, kept = np.nan_to_num(errors), list(range(len(errors)))

    def squares(kinds: list[int]) -> np.ndarray:
        return np.array([blended_squares(target) for target in np.moveaxis(errors[kinds], 2, 0)]) + 1e-300

    whole = squares(kept)
    while len(kept) > 1:
        rest = min(
            ([each for each in kept if each != kind] for kind in kept),
            key=lambda rest: max(squares(rest) / whole),
        )
        if max(squares(rest) / whole) > 1 + LEAST_GAIN:
            break
        kept = rest
    return kept


def blended_squares(errors: np.ndarray) -> float:
    """The sum of squares of the best blend of one target's `errors`, (kinds, rows)."""
    return float(np.square(_best_weights(errors) @ errors).sum())


def _best_weights(errors: np.ndarray) -> np.ndarray:
    """The non-negative weights of sum one with the least squared error."""
    sizes = np.linalg.norm(errors, axis=1) + 1e-100
    system = np.vstack([errors.T / sizes, sizes.min() / sizes])
    weights = nnls(system, np.append(np.zeros(errors.shape[1]), 1.0))[0] / sizes
    return weights / weights.sum()


def hedge_weights(held_out_squares: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Weights, (kinds, targets), for the space between the levels of a grid, where no held-out row lies.

    Kinds that all fit the nodes can differ widely between them. From their `means` at points there,
    (kinds, points, targets), each is charged its distance from their median as well as its held-out error.
    """
    apart = np.mean((means[:, None] - means) ** 2, axis=2)
    closest_pair = np.sort(apart, axis=1)[:, 1].min(axis=0)
    cost = (
        held_out_squares
        + np.mean((means - np.median(means, axis=0)) ** 2, axis=1)
        + closest_pair / 4
        + 1e-100
    )
    weights = (cost.min(axis=0) / cost) ** 2
    weights *= weights >= MIN_WEIGHT * weights.sum(axis=0)
    return weights / weights.sum(axis=0)
