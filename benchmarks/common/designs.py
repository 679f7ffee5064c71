"""Designs that people really run. Each takes the number of inputs and gives points of the unit cube.

`target` is the function that will be learned, for the designs that follow it.
"""

import numpy as np
from scipy.optimize import minimize

from benchmarks.common.functions import grid_design

ROWS = 120


def one_at_a_time(inputs, rng, target):
    base, levels = rng.uniform(0.3, 0.7, inputs), np.linspace(0, 1, 7)
    return np.vstack([np.where(np.arange(inputs) == j, levels[:, None], base) for j in range(inputs)])


def two_at_a_time(inputs, rng, target):
    """Planes through one point, for some of the pairs of inputs."""
    x = np.tile(rng.uniform(0.3, 0.7, inputs), (ROWS, 1))
    first = np.arange(ROWS) % (inputs - 1)
    x[np.arange(ROWS), first], x[np.arange(ROWS), first + 1] = rng.random((2, ROWS))
    return x


def tied(inputs, rng, target):
    x = rng.random((ROWS, inputs))
    x[:, 1] = x[:, 0]
    return x


def correlated(inputs, rng, target):
    """At 0.998."""
    x = rng.random((ROWS, inputs))
    x[:, 2] = (x[:, 0] + 0.018 * rng.standard_normal(ROWS)).clip(0, 1)
    return x


def mixture(inputs, rng, target):
    return np.hstack([rng.dirichlet([1, 1, 1], ROWS), rng.random((ROWS, inputs - 3))])


def circle(inputs, rng, target):
    x, angle = rng.random((ROWS, inputs)), rng.uniform(0, 2 * np.pi, ROWS)
    x[:, 0], x[:, 1] = 0.5 + 0.5 * np.cos(angle), 0.5 + 0.5 * np.sin(angle)
    return x


def two_levels(inputs, rng, target):
    x = rng.random((ROWS, inputs))
    x[:, : (inputs + 1) // 2] = x[:, : (inputs + 1) // 2].round()
    return x


def grid(inputs, rng, target):
    return grid_design(ROWS, inputs, rng)


def central_composite(inputs, rng, target):
    corners = np.unique(rng.choice([0.2, 0.8], (64, inputs)), axis=0)
    return np.vstack([corners, 0.5 + 0.5 * np.eye(inputs), 0.5 - 0.5 * np.eye(inputs), [[0.5] * inputs]])


def _paths(count, steps, inputs, rng):
    time = np.linspace(0, 1, steps)[:, None]
    rate, phase = rng.uniform(2, 5, (count, 1, inputs)), rng.uniform(0, 2 * np.pi, (count, 1, inputs))
    return (0.5 + 0.5 * np.sin(rate * time + phase)).reshape(-1, inputs)


def few_trajectories(inputs, rng, target):
    return _paths(4, 50, inputs, rng)


def random_walks(inputs, rng, target):
    """Twelve short ones, in shuffled order."""
    steps = 0.02 * rng.standard_normal((12, 15, inputs)).cumsum(axis=1)
    return rng.permutation((rng.random((12, 1, inputs)) + steps).clip(0, 1).reshape(-1, inputs))


def clusters(inputs, rng, target):
    centres = rng.uniform(0.1, 0.9, (10, 1, inputs))
    return (centres + 0.04 * rng.standard_normal((10, 12, inputs))).clip(0, 1).reshape(-1, inputs)


def near_repeats(inputs, rng, target):
    """Fifty designs, each run three times with slightly other settings."""
    return (
        (rng.random((50, 1, inputs)) + 0.01 * rng.standard_normal((50, 3, inputs)))
        .clip(0, 1)
        .reshape(-1, inputs)
    )


def configurations(inputs, rng, target):
    """Twenty settings of all inputs but the last, which is scanned for each."""
    settings = rng.random((20, inputs - 1)).repeat(8, axis=0)
    return np.column_stack([settings, np.tile(np.linspace(0, 1, 8), 20)])


def optimiser(inputs, rng, target):
    """A few random runs, then the history of Nelder and Mead's search."""
    history = list(rng.random((2 * inputs, inputs)))

    def objective(point):
        history.append(point.copy())
        return target(point[None])[0]

    options = {"maxfev": ROWS, "initial_simplex": np.array(history[: inputs + 1])}
    minimize(objective, history[0], method="Nelder-Mead", bounds=[(0, 1)] * inputs, options=options)
    return np.array(history)


def zoom(inputs, rng, target):
    """Rounds of random runs in a box that shrinks around the best so far."""
    x = rng.random((20, inputs))
    for size in (0.3, 0.1, 0.03):
        best = x[target(x).argmax()]
        x = np.vstack([x, (best + size * rng.uniform(-0.5, 0.5, (35, inputs))).clip(0, 1)])
    return x


def scattered(inputs, rng, target):
    return rng.random((ROWS, inputs))


def fails_in_a_corner(x):
    return x[:, 0] + x[:, 1] > 1.3


def fails_in_a_band(x):
    return np.abs(x[:, 0] - 0.7 * x[:, 2] - 0.15) < 0.1
