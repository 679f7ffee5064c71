"""A first guess at whether a target is easier to learn as its logarithm."""

from itertools import combinations_with_replacement

import numpy as np

SAMPLE_ROWS = 1500
MIN_GAIN = 0.15
"""Of log-likelihood a row. A smaller gain is not worth turning the mean into a median."""
COARSE_LEVELS = 4
"""The nodes of so coarse a grid cannot show which scale is the smoother between them."""


def wants_log(x: np.ndarray, y: np.ndarray) -> bool:
    """Compares how well a quadratic in the standardised inputs `x` predicts `y` and its logarithm."""
    if not allows_log(y):
        return False
    sample = np.random.default_rng(0).permutation(len(y))[:SAMPLE_ROWS]
    x, y = x[sample], y[sample] / y.max()
    if spans_decades(y, 5):
        return True
    if not spans_decades(y) and all(len(np.unique(column)) <= COARSE_LEVELS for column in x.T):
        return False
    plain, logarithmic = _leave_one_out_errors(_quadratic_terms(x), np.column_stack([y, np.log(y)])).T
    gain = (
        np.log(np.abs(plain).mean() + 1e-15) - np.log(np.abs(logarithmic).mean() + 1e-15) - np.log(y).mean()
    )
    undone = y * np.expm1(-logarithmic.clip(-50, 50))
    no_less_accurate = np.abs(undone).mean() < 1.1 * np.abs(plain).mean()
    return bool(gain > MIN_GAIN and (no_less_accurate or spans_decades(y)))


def allows_log(y: np.ndarray) -> bool:
    """Whether a target varies enough for its scale to matter, and has no zeros, even as round-off."""
    zeros = y < 1e-13 * y.max()
    rounded = 0 < zeros.mean() < 0.5 and y[~zeros].min() > 1e-6 * y.max()
    return bool(y.min() > 0 and y.max() >= 1.2 * y.min() and not rounded)


def spans_decades(y: np.ndarray, decades: int = 3) -> bool:
    """Then a target's small values matter too, and only a log scale can tell them apart."""
    low, high = np.quantile(y, [0.05, 0.95])
    return bool(high > 10**decades * low)


def _quadratic_terms(x: np.ndarray) -> np.ndarray:
    x = np.arcsinh(x[:, :100].astype(float) / 3)
    pairs = list(combinations_with_replacement(range(x.shape[1]), 2))
    if len(pairs) > min(len(x) / 3, 200):
        pairs = [(first, second) for first, second in pairs if first == second]
    return np.column_stack([x, *(x[:, first] * x[:, second] for first, second in pairs)])


def _leave_one_out_errors(terms: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Of ridge regression, with the best of a few penalties for each column of `y`."""
    basis, strength, _ = np.linalg.svd(terms - terms.mean(axis=0), full_matrices=False)
    y = y - y.mean(axis=0)
    errors = []
    for penalty in (1e-4, 1e-2, 1e-1, 1.0, 10.0):
        shrunk = basis * (strength**2 / (strength**2 + penalty))
        leverage = (shrunk * basis).sum(axis=1, keepdims=True) + 1 / len(y)
        errors.append((y - shrunk @ (basis.T @ y)) / np.maximum(1 - leverage, 1e-9))
    stacked = np.array(errors)
    return stacked[np.abs(stacked).mean(axis=1).argmin(axis=0), :, np.arange(y.shape[1])].T
